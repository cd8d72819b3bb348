// Package dispatch connects to Temporal, and starts the workflow of a recorded run.
package dispatch

import (
	"context"
	"errors"
	"fmt"
	"time"

	"go.temporal.io/api/serviceerror"
	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/temporal"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/step"
	"github.com/belay/belay/internal/store"
	"github.com/belay/belay/internal/text"
)

// closing is how long a workflow whose run has ended gets to close by itself.
const closing = time.Second

// Start makes sure that an open run has a workflow for its epoch. It is
// idempotent, and safe to race: a second workflow for a run that has meanwhile
// ended learns that from its first step.
func Start(ctx context.Context, c client.Client, run store.Run) error {
	for {
		_, err := c.ExecuteWorkflow(ctx, options(run), step.RunWorkflow, step.Start{Run: run.ID, Epoch: run.Epoch, Task: summary(run), From: run.Position()})
		if _, taken := errors.AsType[*serviceerror.WorkflowExecutionAlreadyStarted](err); !taken {
			return err
		}
		current, err := Describe(ctx, c, run)
		// A workflow that is relaying signals has more to lose than time, so that
		// one is left to the reconciler.
		if err != nil || current.Epoch >= run.Epoch || current.Relaying {
			return err
		}
		if !current.Working {
			patience, cancel := context.WithTimeout(ctx, closing)
			_ = c.GetWorkflow(patience, run.ID, current.RunID).Get(patience, nil) // however it closes
			cancel()
		}
		// The store has fenced off that epoch, so its workflow can do nothing more.
		err = c.TerminateWorkflow(ctx, run.ID, current.RunID, "the run went on in a new workflow")
		if err != nil && !IsNotFound(err) {
			return err
		}
	}
}

// Nudge tells a run's workflow of what has been asked of the run in the store,
// if it needs to hear. It is harmless to repeat.
func Nudge(ctx context.Context, c client.Client, run store.Run) error {
	switch {
	case run.Step.Cut != "" && run.Step.Number > run.Head.Number:
		return signal(ctx, c, run, step.Nudge{Cut: run.Step.Number})
	case run.Head.Next.Kind == step.Wait && run.Status == belay.Running:
		return Wake(ctx, c, run)
	}
	return nil
}

// Wake has a run's workflow go on if it is waiting.
func Wake(ctx context.Context, c client.Client, run store.Run) error {
	return signal(ctx, c, run, step.Nudge{})
}

func signal(ctx context.Context, c client.Client, run store.Run, nudge step.Nudge) error {
	if err := c.SignalWorkflow(ctx, run.ID, "", step.NudgeSignal, nudge); !IsNotFound(err) {
		return err
	}
	return nil
}

func summary(run store.Run) string {
	if run.Confidential {
		return step.Withheld
	}
	return run.Task
}

func options(run store.Run) client.StartWorkflowOptions {
	keyword := func(name, value string) temporal.SearchAttributeUpdate {
		return temporal.NewSearchAttributeKeyKeyword(name).ValueSet(value)
	}
	attributes := []temporal.SearchAttributeUpdate{
		keyword(step.StatusAttribute, string(belay.Running)),
		keyword(step.ModelAttribute, run.Model),
		keyword(step.ProfileAttribute, run.Profile),
	}
	if run.Parent != "" {
		attributes = append(attributes, keyword(step.ParentAttribute, run.Parent))
	}
	details := fmt.Sprintf("%s on %s, in %s", run.Model, run.Dir, run.Environment)
	if run.Confidential {
		details = run.Model + " in " + run.Environment
	}
	return client.StartWorkflowOptions{
		ID:                                       run.ID,
		TaskQueue:                                run.Queue,
		WorkflowExecutionErrorWhenAlreadyStarted: true,
		WorkflowTaskTimeout:                      step.TaskTimeout,
		Memo:                                     map[string]any{step.EpochMemo: step.Epoch{Number: run.Epoch, Created: run.Created}},
		TypedSearchAttributes:                    temporal.NewSearchAttributes(attributes...),
		// Temporal takes 400 bytes of summary.
		StaticSummary: text.Markdown(text.Line(summary(run), 80)),
		StaticDetails: text.Markdown(text.Line(details, 1000)),
	}
}
