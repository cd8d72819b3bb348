// Package dispatch connects to Temporal, and starts the workflow of a recorded run.
package dispatch

import (
	"context"
	"errors"
	"fmt"

	"go.temporal.io/api/enums/v1"
	"go.temporal.io/api/serviceerror"
	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/converter"
	"go.temporal.io/sdk/temporal"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/step"
	"github.com/belay/belay/internal/store"
	"github.com/belay/belay/internal/text"
)

// Start makes sure that an open run has a workflow for its epoch. It is
// idempotent, and safe to race: a second workflow for a run that has meanwhile
// ended learns that from its first step.
func Start(ctx context.Context, c client.Client, run store.Run) error {
	for {
		_, err := c.ExecuteWorkflow(ctx, options(run), step.RunWorkflow, step.Start{Run: run.ID, Epoch: run.Epoch, Task: run.Task, From: resumeAt(run)})
		if _, taken := errors.AsType[*serviceerror.WorkflowExecutionAlreadyStarted](err); !taken {
			return err
		}
		current, err := Describe(ctx, c, run)
		if err != nil || current.Epoch >= run.Epoch {
			return err
		}
		// The store has fenced off that epoch, so its workflow can do nothing more.
		err = c.TerminateWorkflow(ctx, run.ID, current.RunID, "the run went on in a new workflow")
		if err != nil && !IsNotFound(err) {
			return err
		}
	}
}

// resumeAt is the run's head. A step that began after it and never committed
// keeps its number, so that its tries are remembered.
func resumeAt(run store.Run) step.Result {
	from := run.Head
	from.Number = max(from.Number, run.Step.Number-1)
	return from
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
	return client.StartWorkflowOptions{
		ID:                                       run.ID,
		TaskQueue:                                step.Queue,
		WorkflowExecutionErrorWhenAlreadyStarted: true,
		WorkflowTaskTimeout:                      step.TaskTimeout,
		Memo:                                     map[string]any{step.EpochMemo: step.Epoch{Number: run.Epoch, Created: run.Created}},
		TypedSearchAttributes:                    temporal.NewSearchAttributes(attributes...),
		// Temporal takes 400 bytes of summary.
		StaticSummary: text.Markdown(text.Line(run.Task, 80)),
		StaticDetails: text.Markdown(text.Line(fmt.Sprintf("%s on %s, in %s", run.Model, run.Dir, run.Environment), 1000)),
	}
}

// A Workflow is Temporal's view of a run.
type Workflow struct {
	RunID string
	// Epoch is 0 if the run has never had a workflow.
	Epoch  int
	Status enums.WorkflowExecutionStatus
	// Busy maps each activity that a worker has taken to that worker's identity.
	Busy map[string]string
}

// Describe returns a run's latest workflow.
func Describe(ctx context.Context, c client.Client, run store.Run) (Workflow, error) {
	described, err := c.DescribeWorkflowExecution(ctx, run.ID, "")
	if IsNotFound(err) {
		return Workflow{}, nil
	}
	if err != nil {
		return Workflow{}, err
	}
	info := described.GetWorkflowExecutionInfo()
	w := Workflow{RunID: info.GetExecution().GetRunId(), Status: info.GetStatus(), Busy: map[string]string{}}
	for _, a := range described.GetPendingActivities() {
		if a.GetState() != enums.PENDING_ACTIVITY_STATE_SCHEDULED {
			w.Busy[a.GetActivityId()] = a.GetLastWorkerIdentity()
		}
	}
	var epoch step.Epoch
	if err := converter.GetDefaultDataConverter().FromPayload(info.GetMemo().GetFields()[step.EpochMemo], &epoch); err != nil {
		return Workflow{}, fmt.Errorf("read the epoch of workflow %s: %w", run.ID, err)
	}
	if epoch.Created.Equal(run.Created) {
		w.Epoch = epoch.Number
	}
	return w, nil
}

// IsNotFound reports whether Temporal said that a workflow or activity is absent, or closed.
func IsNotFound(err error) bool {
	_, ok := errors.AsType[*serviceerror.NotFound](err)
	return ok
}
