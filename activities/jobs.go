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

func registerJobs(w worker.Worker, jobs job.Activities) {
	registerJob(w, job.StartActivity, jobs.Start)
	registerJob(w, job.AwaitActivity, jobs.Await)
	registerJob(w, job.CancelActivity, func(ctx context.Context, run string) (struct{}, error) { return struct{}{}, jobs.Cancel(ctx, run) })
	registerJob(w, job.PullWorkflow, jobs.Follow)
	registerJob(w, job.IssuesWorkflow, jobs.Watch)
}

func registerJob[In, Out any](w worker.Worker, name string, do func(context.Context, In) (Out, error)) {
	var e executor // with no time to drain, since a job mostly waits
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
