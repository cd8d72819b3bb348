package worker

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"go.temporal.io/api/enums/v1"
	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/temporal"
	"go.uber.org/zap"
	"golang.org/x/sync/errgroup"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/dispatch"
	"github.com/belay/belay/internal/home"
	"github.com/belay/belay/internal/runtime"
	"github.com/belay/belay/internal/step"
	"github.com/belay/belay/internal/store"
)

const reconcileEvery = 5 * time.Second

// A reconciler mends the ways in which the store and Temporal can disagree: a
// recorded run whose workflow never started, an order that it never heard of,
// and an open run whose workflow was terminated, which runs no code.
type reconciler struct {
	client  client.Client
	store   *store.Store
	runtime *runtime.Runtime
	opts    Options
	log     *zap.Logger

	cancel context.CancelFunc
	loop   sync.WaitGroup
}

func newReconciler(c client.Client, s *store.Store, r *runtime.Runtime, opts Options, log *zap.Logger) *reconciler {
	return &reconciler{client: c, store: s, runtime: r, opts: opts, log: log}
}

func (r *reconciler) start() {
	ctx, cancel := context.WithCancel(context.Background())
	r.cancel = cancel
	r.loop.Go(func() {
		for {
			r.eachOpenRun(ctx, r.mend)
			select {
			case <-ctx.Done():
				return
			case <-time.After(reconcileEvery):
			}
		}
	})
}

func (r *reconciler) stop() {
	r.cancel()
	r.loop.Wait()
}

func (r *reconciler) mend(ctx context.Context, run store.Run, w dispatch.Workflow) error {
	switch {
	case w.Epoch > run.Epoch:
		return nil // the run has moved on since it was listed
	case w.Epoch == 0 && r.parentLaunches(ctx, run):
		return nil
	case w.Epoch < run.Epoch:
		return dispatch.Start(ctx, r.client, run)
	case w.Status == enums.WORKFLOW_EXECUTION_STATUS_RUNNING:
		if w.Idle && run.Status != belay.Waiting && run.Joining == nil {
			return dispatch.Wake(ctx, r.client, run)
		}
		return dispatch.Nudge(ctx, r.client, run)
	case w.Status == enums.WORKFLOW_EXECUTION_STATUS_CONTINUED_AS_NEW, w.Status == enums.WORKFLOW_EXECUTION_STATUS_PAUSED:
		return nil
	}
	ending := step.Ending{Status: belay.Failed, Reason: "its workflow closed as " + w.Status.String()}
	if w.Status == enums.WORKFLOW_EXECUTION_STATUS_TERMINATED {
		ending = step.Ending{Status: belay.Cancelled, Reason: "its workflow was terminated in Temporal"}
	}
	// With the workflow closed, no later step can begin.
	latest, err := r.store.Run(ctx, run.ID)
	if err != nil {
		return err
	}
	id := step.ID{Run: run.ID, Epoch: run.Epoch, Number: latest.Step.Number + 1}
	_, err = r.runtime.Step(ctx, step.Finish, step.Input{ID: id, Ending: ending})
	return err
}

// parentLaunches reports whether a child's parent has yet to start its workflow.
func (r *reconciler) parentLaunches(ctx context.Context, child store.Run) bool {
	parent, err := r.store.Run(ctx, child.Parent)
	return err == nil && parent.Step.Number == parent.Head.Number &&
		slices.ContainsFunc(parent.Head.Children, func(l step.Launch) bool { return l.Start.Run == child.ID })
}

// reclaim fails the activities that this worker held when it last ran, which
// Temporal would otherwise retry only after their heartbeats time out. It must
// finish before the worker takes any new one.
func (r *reconciler) reclaim(ctx context.Context) {
	lost := temporal.NewApplicationErrorWithOptions("the worker was restarted", "Retry", temporal.ApplicationErrorOptions{NextRetryDelay: time.Millisecond})
	r.eachOpenRun(ctx, func(ctx context.Context, run store.Run, w dispatch.Workflow) error {
		var err error
		for activity, holder := range w.Busy {
			if holder == r.opts.identity() {
				err = errors.Join(err, r.client.CompleteActivityByID(ctx, home.Namespace, run.ID, w.RunID, activity, nil, lost))
			}
		}
		if run.Status == belay.Waiting && run.Head.Next.Kind != step.Wait {
			err = errors.Join(err, r.store.Wake(ctx, run)) // this process may have the key that it lacked
		}
		return err
	})
}

// eachOpenRun visits the queue's open runs. It only logs a failure, since the next
// round or Temporal's own time-outs will make up for it.
func (r *reconciler) eachOpenRun(ctx context.Context, visit func(context.Context, store.Run, dispatch.Workflow) error) {
	warn := func(run string, err error) {
		if err != nil && ctx.Err() == nil {
			r.log.Warn("could not reconcile", zap.String("run", run), zap.Error(err))
		}
	}
	runs, err := r.store.OpenRuns(ctx)
	warn("", err)
	var group errgroup.Group
	group.SetLimit(8)
	for _, run := range slices.DeleteFunc(runs, func(run store.Run) bool { return run.Queue != r.opts.Queue }) {
		group.Go(func() error {
			w, err := dispatch.Describe(ctx, r.client, run)
			if err == nil {
				err = visit(ctx, run, w)
			}
			warn(run.ID, err)
			return nil
		})
	}
	_ = group.Wait()
}
