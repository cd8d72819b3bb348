package workflows

import (
	"encoding/json"
	"errors"
	"time"

	"go.temporal.io/sdk/temporal"
	"go.temporal.io/sdk/workflow"

	"github.com/belay/belay/internal/temporal/job"
)

// taskWorkflow runs a task that has the keys of a task file, and returns the run however that has ended.
func taskWorkflow(ctx workflow.Context, input json.RawMessage) (job.Result, error) {
	info := workflow.GetInfo(ctx)
	// A reset keeps the original id, and so finds the same run.
	return runTask(ctx, job.Start{Input: input, Workflow: info.WorkflowExecution.ID, ID: "task-" + info.OriginalRunID}, true)
}

// batchWorkflow runs a task on each of its repositories.
func batchWorkflow(ctx workflow.Context, batch job.Batch) (err error) {
	if batch.ID == "" {
		batch.ID = batch.Schedule + workflow.GetInfo(ctx).WorkflowStartTime.UTC().Format("-20060102-150405")
		_ = workflow.Sleep(ctx, time.Second) // so that the next firing has another id; or cancelled
	}
	queue := job.NewQueue(batch)
	for queue.Left() > 0 && workflow.Await(ctx, func() bool { return queue.Room() > 0 }) == nil && ctx.Err() == nil {
		start, ended := queue.Next()
		workflow.Go(ctx, func(ctx workflow.Context) {
			result, runErr := runTask(ctx, start, false)
			err = errors.Join(err, runErr)
			ended(result.Usage)
		})
	}
	anyway, _ := workflow.NewDisconnectedContext(ctx)
	_ = workflow.Await(anyway, queue.Idle) // which cannot be cancelled
	if ctx.Err() != nil {
		return ctx.Err()
	}
	return err
}

// runTask starts a run and waits for it. If ctx is cancelled, so is the run.
func runTask(ctx workflow.Context, start job.Start, whole bool) (result job.Result, _ error) {
	ctx = withJobOptions(ctx)
	anyway, _ := workflow.NewDisconnectedContext(ctx)
	var id string
	// A start is seen through, or a cancel could miss its run.
	if err := workflow.ExecuteActivity(anyway, job.StartActivity, start).Get(anyway, &id); err != nil {
		if refusal, ok := errors.AsType[*temporal.ApplicationError](err); ok {
			return result, refusal
		}
		return result, err
	}
	workflow.SetCurrentDetails(ctx, "Watch it with `belay logs "+id+" --follow`.")
	err := workflow.ExecuteActivity(ctx, job.AwaitActivity, job.Await{Run: id, Whole: whole}).Get(ctx, &result)
	if ctx.Err() == nil {
		return result, err
	}
	if err := workflow.ExecuteActivity(anyway, job.CancelActivity, id).Get(anyway, nil); err != nil {
		return result, err
	}
	return result, ctx.Err()
}

func withJobOptions(ctx workflow.Context) workflow.Context {
	return workflow.WithActivityOptions(ctx, workflow.ActivityOptions{
		StartToCloseTimeout: 7 * 24 * time.Hour,
		HeartbeatTimeout:    10 * time.Second,
		RetryPolicy:         &temporal.RetryPolicy{InitialInterval: 200 * time.Millisecond, MaximumInterval: time.Minute},
	})
}
