// Package dispatch connects to Temporal, and starts the workflow of a recorded run.
package dispatch

import (
	"context"
	"errors"
	"time"

	"go.temporal.io/api/serviceerror"
	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/temporal"

	"github.com/belay/belay/internal/run"
	"github.com/belay/belay/internal/run/step"
	"github.com/belay/belay/internal/temporal/job"
)

// closeTimeout is how long a workflow whose run has ended gets to close by itself.
const closeTimeout = time.Second

// Start makes sure that an open run has a workflow for its epoch. It is
// idempotent, and safe to race: a second workflow for a run that has meanwhile
// ended learns that from its first step.
func Start(ctx context.Context, c client.Client, rec run.Record) error {
	launch := rec.Launch()
	for {
		_, err := c.ExecuteWorkflow(ctx, options(launch, rec.Queue), step.RunWorkflow, launch.Start)
		if _, taken := errors.AsType[*serviceerror.WorkflowExecutionAlreadyStarted](err); !taken {
			return err
		}
		current, err := Describe(ctx, c, rec)
		// A workflow that is relaying signals has more to lose than time, so that
		// one is left to the reconciler.
		if err != nil || current.Epoch >= rec.Epoch || current.Relaying {
			return err
		}
		if !current.Working {
			limited, cancel := context.WithTimeout(ctx, closeTimeout)
			_ = c.GetWorkflow(limited, rec.ID, current.RunID).Get(limited, nil) // however it closes
			cancel()
		}
		// The store has fenced off that epoch, so its workflow can do nothing more.
		err = c.TerminateWorkflow(ctx, rec.ID, current.RunID, "the run went on in a new workflow")
		if err != nil && !IsNotFound(err) {
			return err
		}
	}
}

// Nudge tells a run's workflow of what has been asked of the run in the store,
// if it needs to hear. It is harmless to repeat.
func Nudge(ctx context.Context, c client.Client, rec run.Record) error {
	if nudge, due := rec.Nudge(); due {
		return signal(ctx, c, rec, nudge)
	}
	return nil
}

// Wake has a run's workflow go on if it is waiting.
func Wake(ctx context.Context, c client.Client, rec run.Record) error {
	return signal(ctx, c, rec, step.Nudge{})
}

// Poll has the workflow of some type that polls for a subject look now. It starts one if there is none.
func Poll(ctx context.Context, c client.Client, queue, workflow, subject string) error {
	id := job.WorkflowID(workflow, subject)
	_, err := c.SignalWithStartWorkflow(ctx, id, step.NudgeSignal, step.Nudge{}, client.StartWorkflowOptions{ID: id, TaskQueue: queue, WorkflowTaskTimeout: step.TaskTimeout}, workflow, subject)
	return err
}

func signal(ctx context.Context, c client.Client, rec run.Record, nudge step.Nudge) error {
	if err := c.SignalWorkflow(ctx, rec.ID, "", step.NudgeSignal, nudge); !IsNotFound(err) {
		return err
	}
	return nil
}

// Nudger returns a [store.Store.OnWake] that nudges. The reconciler makes up for a failure.
func Nudger(connect func(context.Context) (client.Client, error)) func(context.Context, run.Record) {
	return func(ctx context.Context, rec run.Record) {
		ctx, cancel := context.WithTimeout(ctx, 2*time.Second)
		defer cancel()
		if c, err := connect(ctx); err == nil {
			_ = Nudge(ctx, c, rec)
		}
	}
}

func options(launch step.Launch, queue string) client.StartWorkflowOptions {
	var attributes []temporal.SearchAttributeUpdate
	for _, attribute := range launch.Attributes {
		attributes = append(attributes, temporal.NewSearchAttributeKeyKeyword(attribute[0]).ValueSet(attribute[1]))
	}
	return client.StartWorkflowOptions{
		ID:                                       launch.Start.Run,
		TaskQueue:                                queue,
		WorkflowExecutionErrorWhenAlreadyStarted: true,
		WorkflowTaskTimeout:                      step.TaskTimeout,
		Memo:                                     map[string]any{step.EpochMemo: launch.Epoch},
		TypedSearchAttributes:                    temporal.NewSearchAttributes(attributes...),
		StaticSummary:                            launch.Summary,
		StaticDetails:                            launch.Details,
	}
}
