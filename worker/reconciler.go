package worker

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"go.temporal.io/api/enums/v1"
	"go.temporal.io/sdk/temporal"
	"go.uber.org/zap"
	"golang.org/x/sync/errgroup"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/base/clock"
	"github.com/belay/belay/internal/run"
	"github.com/belay/belay/internal/run/step"
	"github.com/belay/belay/internal/temporal/dispatch"
)

const (
	reconcileEvery = 5 * time.Second
	// listLag is how late Temporal may list a workflow as closed.
	listLag = 2 * time.Minute
)

// A reconciler repairs the ways in which the store and Temporal can disagree: a
// recorded run whose workflow never started, an order that it never received,
// and an open run whose workflow was terminated, which runs no code.
type reconciler struct{ deps }

// run looks at every open run once, and from then on only at suspects, so that
// runs which wait cost nothing. The workers of a cluster take turns at that.
func (r reconciler) run(ctx context.Context) {
	r.each(ctx, r.Store.OpenRuns, r.reconcile)
	for clock.Sleep(ctx, reconcileEvery) == nil {
		if r.Config.Worker == "" || r.Store.Queues.TakeTurn(ctx, "reconcile "+r.Config.Queue, reconcileEvery) {
			r.each(ctx, r.suspects, r.reconcile)
		}
	}
}

// suspects returns the runs that should be at work and show no sign of it, and
// those whose workflows were terminated lately.
func (r reconciler) suspects(ctx context.Context) ([]run.Record, error) {
	runs, err := r.Store.ToCheck(ctx, time.Now())
	broken, listErr := dispatch.Broken(ctx, r.Client, r.Config.Queue, time.Now().Add(-listLag))
	for _, id := range broken {
		rec, err := r.Store.Run(ctx, id)
		if err == nil && !rec.Status.Ended() && !slices.ContainsFunc(runs, func(other run.Record) bool { return other.ID == id }) {
			runs = append(runs, rec)
		}
	}
	return runs, cmp.Or(err, listErr)
}

func (r reconciler) reconcile(ctx context.Context, rec run.Record, w dispatch.Workflow) error {
	switch {
	case w.Epoch > rec.Epoch:
		return nil // the run has moved on since it was listed
	case w.Epoch == 0 && r.parentLaunches(ctx, rec):
		return nil
	case w.Epoch < rec.Epoch:
		return dispatch.Start(ctx, r.Client, rec)
	case w.Status == enums.WORKFLOW_EXECUTION_STATUS_RUNNING:
		if w.Idle && rec.Status != belay.Waiting && rec.Joining == nil {
			return dispatch.Wake(ctx, r.Client, rec)
		}
		return dispatch.Nudge(ctx, r.Client, rec)
	case w.Status == enums.WORKFLOW_EXECUTION_STATUS_CONTINUED_AS_NEW, w.Status == enums.WORKFLOW_EXECUTION_STATUS_PAUSED:
		return nil
	}
	ending := step.Ending{Status: belay.Failed, Reason: "its workflow closed as " + w.Status.String()}
	if w.Status == enums.WORKFLOW_EXECUTION_STATUS_TERMINATED {
		ending = step.Ending{Status: belay.Cancelled, Reason: "its workflow was terminated in Temporal"}
	}
	// With the workflow closed, no later step can begin.
	latest, err := r.Store.Run(ctx, rec.ID)
	if err != nil {
		return err
	}
	id := step.ID{Run: rec.ID, Epoch: rec.Epoch, Number: latest.Step.Number + 1}
	_, err = r.Runtime.Step(ctx, step.Finish, step.Input{ID: id, Ending: ending})
	return err
}

// parentLaunches reports whether a child's parent has yet to start its workflow.
func (r reconciler) parentLaunches(ctx context.Context, child run.Record) bool {
	parent, err := r.Store.Run(ctx, child.Parent)
	return err == nil && parent.Step.Number == parent.Head.Number &&
		slices.ContainsFunc(parent.Head.Children, func(l step.Launch) bool { return l.Start.Run == child.ID })
}

// reclaim fails the activities that this worker held when it last ran, which
// Temporal would otherwise retry only after their heartbeats time out. It must
// finish before the worker takes any new one.
func (r reconciler) reclaim(ctx context.Context) {
	lost := temporal.NewApplicationErrorWithOptions("the worker was restarted", "Retry", temporal.ApplicationErrorOptions{NextRetryDelay: time.Millisecond})
	held := func(ctx context.Context) ([]run.Record, error) {
		runs, err := r.Store.OpenRuns(ctx)
		return slices.DeleteFunc(runs, func(rec run.Record) bool {
			return rec.Status == belay.Waiting && rec.Head.Next.Kind == step.Wait || rec.Worker != r.Config.Worker && rec.Worker != ""
		}), err
	}
	r.each(ctx, held, func(ctx context.Context, rec run.Record, w dispatch.Workflow) error {
		var err error
		for activity, holder := range w.Busy {
			if holder == r.Config.Identity() {
				err = errors.Join(err, r.Client.CompleteActivityByID(ctx, dispatch.Namespace(r.Home), rec.ID, w.RunID, activity, nil, lost))
			}
		}
		if rec.Status == belay.Waiting && rec.Head.Next.Kind != step.Wait {
			_, wakeErr := r.Store.Apply(ctx, rec.ID, run.Wake{AsRead: rec}, nil) // this process may have the key that it lacked
			err = errors.Join(err, wakeErr)
		}
		return err
	})
}

// each visits the listed runs that are on this queue. It only logs a failure, since the next
// round or Temporal's own time-outs will make up for it.
func (r reconciler) each(ctx context.Context, list func(context.Context) ([]run.Record, error), visit func(context.Context, run.Record, dispatch.Workflow) error) {
	warn := func(id string, err error) {
		if err != nil && ctx.Err() == nil {
			r.Log.Warn("could not reconcile", zap.String("run", id), zap.Error(err))
		}
	}
	runs, err := list(ctx)
	warn("", err)
	var group errgroup.Group
	group.SetLimit(8)
	for _, rec := range slices.DeleteFunc(runs, func(rec run.Record) bool { return rec.Queue != r.Config.Queue }) {
		group.Go(func() error {
			w, err := dispatch.Describe(ctx, r.Client, rec)
			if err == nil {
				err = visit(ctx, rec, w)
			}
			warn(rec.ID, err)
			return nil
		})
	}
	_ = group.Wait()
}
