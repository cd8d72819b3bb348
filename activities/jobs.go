package activities

import (
	"context"
	"errors"

	"go.temporal.io/sdk/activity"
	"go.temporal.io/sdk/temporal"
	"go.temporal.io/sdk/worker"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/temporal/job"
)

func registerJobs(w worker.Worker, h *heartbeats, jobs job.Activities) {
	e := executor{heartbeats: h} // with no time to drain, since a job mostly waits
	registerJob(w, e, job.StartActivity, jobs.Start)
	registerJob(w, e, job.AwaitActivity, jobs.Await)
	registerJob(w, e, job.CancelActivity, func(ctx context.Context, run string) (struct{}, error) { return struct{}{}, jobs.Cancel(ctx, run) })
	registerJob(w, e, job.PullWorkflow, jobs.Follow)
	registerJob(w, e, job.IssuesWorkflow, jobs.Watch)
}

func registerJob[In, Out any](w worker.Worker, e executor, name string, do func(context.Context, In) (Out, error)) {
	w.RegisterActivityWithOptions(func(ctx context.Context, in In) (out Out, err error) {
		err = e.execute(ctx, func(ctx context.Context) error {
			out, err = do(ctx, in)
			return err
		})
		if errors.Is(err, belay.ErrInvalid) {
			err = temporal.NewNonRetryableApplicationError(err.Error(), "Invalid", nil)
		}
		return out, err
	}, activity.RegisterOptions{Name: name})
}
