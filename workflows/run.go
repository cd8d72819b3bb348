// Package workflows holds Belay's Temporal workflows.
//
// They only decide what runs next. Files and the conversation never pass
// through a run's, so its history grows by a constant for each step.
package workflows

import (
	"errors"
	"fmt"
	"strings"
	"time"

	"go.temporal.io/sdk/temporal"
	"go.temporal.io/sdk/worker"
	"go.temporal.io/sdk/workflow"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/base/text"
	"github.com/belay/belay/internal/run/step"
	"github.com/belay/belay/internal/temporal/job"
)

// Register adds the workflows to a worker, which must have the [Interceptor].
func Register(r worker.WorkflowRegistry) {
	r.RegisterWorkflowWithOptions(runWorkflow, workflow.RegisterOptions{Name: step.RunWorkflow})
	r.RegisterWorkflowWithOptions(checkpointWorkflow, workflow.RegisterOptions{Name: step.CheckpointWorkflow})
	r.RegisterWorkflowWithOptions(taskWorkflow, workflow.RegisterOptions{Name: job.TaskWorkflow})
	r.RegisterWorkflowWithOptions(batchWorkflow, workflow.RegisterOptions{Name: job.BatchWorkflow})
	r.RegisterWorkflowWithOptions(pollWorkflow, workflow.RegisterOptions{Name: job.PullWorkflow})
	r.RegisterWorkflowWithOptions(pollWorkflow, workflow.RegisterOptions{Name: job.IssuesWorkflow})
}

// A run is the workflow's whole state.
type run struct {
	id, task string
	epoch    int
	// last is the latest result, with the number of the latest step begun.
	last step.Result
	// lastStep is the label of the step that gave it, if this execution has made one.
	lastStep string
	mail     *mailbox
}

// runWorkflow executes steps until one says that the run has finished.
func runWorkflow(ctx workflow.Context, start step.Start) (step.Progress, error) {
	if start.Run == "" || start.Epoch == 0 {
		return step.Progress{}, temporal.NewNonRetryableApplicationError("only Belay starts this workflow; to run a task, start one of the type "+job.TaskWorkflow, "Invalid", nil)
	}
	r := &run{id: start.Run, task: start.Task, epoch: start.Epoch, last: start.From, mail: mailboxOf(ctx)}
	if err := workflow.SetQueryHandler(ctx, step.ProgressQuery, func() (step.Progress, error) { return r.progress(), nil }); err != nil {
		return step.Progress{}, err
	}
	r.mail.relay(ctx, r.id)

	for {
		r.launchChildren(ctx)
		r.mail.drain(ctx)
		next := &r.last.Next
		if next.Kind == "" {
			return r.close(ctx)
		}
		*next = next.After(ctx.Err() != nil, r.mail.woken)
		if next.Kind != step.Finish && workflow.GetInfo(ctx).GetContinueAsNewSuggested() {
			return r.progress(), workflow.NewContinueAsNewError(ctx, step.RunWorkflow, step.Start{Run: r.id, Epoch: r.epoch, Task: r.task, From: r.last})
		}
		if err := r.show(ctx); err != nil {
			return r.progress(), err
		}
		if next.Kind == step.Wait {
			_ = workflow.Await(ctx, func() bool { return r.mail.woken || workflow.GetInfo(ctx).GetContinueAsNewSuggested() }) // or cancelled
		} else if err := r.step(ctx); err != nil {
			return r.progress(), err
		}
	}
}

// step executes the next step. It fails only if the run is no longer ours.
func (r *run) step(ctx workflow.Context) error {
	next := r.last.Next
	r.last.Number++
	r.mail.woken = false // the step will see whatever the nudge was about
	ctx, cancel := workflow.WithCancel(ctx)
	defer cancel()
	if next.Kind == step.Finish {
		ctx, _ = workflow.NewDisconnectedContext(ctx)
	}

	in := step.Input{ID: step.ID{Run: r.id, Epoch: r.epoch, Number: r.last.Number}, Ending: next.Ending}
	activity := executeNear(ctx, r.last.Worker, activityOptions(next.Label), string(next.Kind), in)
	if workflow.Await(ctx, func() bool { return activity.IsReady() || r.mail.interrupt == in.Number }) == nil && !activity.IsReady() {
		cancel()
	}
	var result step.Result
	err := activity.Get(ctx, &result)

	var failure *temporal.ApplicationError
	switch {
	case err == nil:
		r.last, r.lastStep = result, next.Label
	case errors.As(err, &failure) && failure.Type() == step.StaleType, next.Kind == step.Finish:
		return err
	case ctx.Err() == nil:
		r.last.Next = step.End(next.Turn, belay.Failed, text.Line(err.Error(), 400))
	}
	return nil
}

// close gives the workflow the outcome that suits the run's.
func (r *run) close(ctx workflow.Context) (step.Progress, error) {
	p := r.progress()
	switch err := r.show(ctx); {
	case err != nil:
		return p, err
	case p.Status == belay.Failed:
		return p, temporal.NewNonRetryableApplicationError(p.Reason, "RunFailed", nil, p)
	case p.Status == belay.Stopped && workflow.GetVersion(ctx, "stopped-fails", workflow.DefaultVersion, 1) == 1:
		return p, temporal.NewNonRetryableApplicationError(p.Reason, "RunStopped", nil, p)
	case p.Status == belay.Cancelled && ctx.Err() != nil:
		return p, ctx.Err()
	}
	return p, nil
}

func (r *run) progress() step.Progress {
	next := r.last.Next
	p := step.Progress{Status: belay.Running, Turn: next.Turn, Step: next.Label, Spend: r.last.Spend, Checkpoint: r.last.Checkpoint, State: r.last.State}
	p.Environment, p.Machine, p.Answer, p.Verdict = r.last.Environment, r.last.Machine, r.last.Answer, r.last.Verdict
	if next.Kind == "" {
		p.Status, p.Reason = next.Ending.Status, next.Ending.Reason
	}
	if next.Kind == step.Wait && next.Join == nil {
		p.Status = belay.Waiting
	}
	return p
}

// show updates the Temporal UI. The details cost no history, since the UI asks
// for them with a query.
func (r *run) show(ctx workflow.Context) error {
	p := r.progress()
	workflow.SetCurrentDetails(ctx, r.details(p, workflow.GetInfo(ctx).Namespace))

	key := temporal.NewSearchAttributeKeyKeyword(step.StatusAttribute)
	if shown, _ := workflow.GetTypedSearchAttributes(ctx).GetKeyword(key); shown == string(p.Status) {
		return nil
	}
	return workflow.UpsertTypedSearchAttributes(ctx, key.ValueSet(string(p.Status)))
}

// details returns Markdown. Its links are for the UI that Belay's server serves.
func (r *run) details(p step.Progress, namespace string) string {
	parts := []string{text.Markdown(r.task), fmt.Sprintf("**%s** %s", p.Status, text.Markdown(p.Step+p.Reason))}
	add := func(title, words string) {
		if words != "" {
			parts = append(parts, title+": "+text.Markdown(text.Line(words, 4000)))
		}
	}
	add("Answer", p.Answer)
	add("Verdict", p.Verdict)
	if r.lastStep != "" && r.last.Outcome != "" && p.Step != "" {
		add("Last step", r.lastStep+" ("+r.last.Outcome+")")
	}
	return strings.Join(append(parts,
		fmt.Sprintf("Last checkpoint: turn %d. Spent: %s.", p.Checkpoint, text.Markdown(p.Spend.String())),
		fmt.Sprintf("[The run in Belay](/runs/%s) · [All of its executions](%s) · `belay logs %[1]s --follow`", r.id, step.ExecutionsPath(namespace, r.id)),
	), "\n\n")
}

// activityOptions retries for ever. A step that should not be retried says so
// with a result, and one that knows when to retry says that with its error.
func activityOptions(label string) workflow.ActivityOptions {
	return workflow.ActivityOptions{
		Summary:             text.Markdown(label),
		StartToCloseTimeout: 7 * 24 * time.Hour,
		HeartbeatTimeout:    step.HeartbeatTimeout,
		// A cancelled step may commit all the same, and the next must come after it.
		WaitForCancellation: true,
		RetryPolicy:         &temporal.RetryPolicy{InitialInterval: 200 * time.Millisecond, MaximumInterval: 10 * time.Second},
	}
}
