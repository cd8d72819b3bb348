package worker

import (
	"cmp"
	"context"
	"errors"
	"sync"
	"time"

	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/interceptor"
	temporalworker "go.temporal.io/sdk/worker"
	"go.uber.org/fx"
	"go.uber.org/zap"

	"github.com/belay/belay/internal/clock"
	"github.com/belay/belay/internal/observe"
	"github.com/belay/belay/internal/runtime"
	"github.com/belay/belay/internal/step"
	"github.com/belay/belay/internal/store"
	"github.com/belay/belay/workflows"
)

const (
	tidyEvery = 30 * time.Second
	// abandonment is how long a worker has to pass on the last events of a run, before another does.
	abandonment = 5 * time.Minute
)

// A servant is a worker's parts.
type servant struct {
	fx.In
	Post       step.Post
	Queues     []temporalworker.Worker
	Client     client.Client
	Store      *store.Store
	Runtime    *runtime.Runtime
	Feed       *observe.Feed
	Reconciler *reconciler
	Log        *zap.Logger
}

func serve(life fx.Lifecycle, s servant, offer offerer) {
	life.Append(fx.StopHook(s.Runtime.Close))
	life.Append(fx.StartHook(func(ctx context.Context) error { return addSearchAttributes(ctx, s.Client, s.Log) }))
	if s.Post.Worker != "" {
		life.Append(fx.StartHook(s.Store.Probe)) // or a wrong bucket would show only at the first large file
	}
	life.Append(fx.StartHook(offer.publish))
	life.Append(fx.StartHook(s.Reconciler.reclaim))
	life.Append(fx.StartStopHook(s.poll, s.drain))
	life.Append(background(s.Reconciler.run))
	if s.Post.Worker != "" {
		life.Append(background(func(ctx context.Context) { s.tidy(ctx, offer) }))
	}
}

// newQueues returns a Temporal worker for the queue, and in a cluster one for the worker's own too.
func newQueues(c client.Client, post step.Post) []temporalworker.Worker {
	options := temporalworker.Options{
		Identity:     post.Identity(),
		Interceptors: []interceptor.WorkerInterceptor{workflows.Interceptor()},
		// After draining, steps need time to record that they were cut short.
		WorkerStopTimeout:            post.Drain + 15*time.Second,
		MaxHeartbeatThrottleInterval: 2 * time.Second,
		// A busy machine can starve a workflow for longer than the default second.
		DeadlockDetectionTimeout: 10 * time.Second,
	}
	shared := temporalworker.New(c, post.Queue, options)
	if workflows.Register(shared); post.Worker == "" {
		return []temporalworker.Worker{shared}
	}
	options.DisableWorkflowWorker = true
	return []temporalworker.Worker{shared, temporalworker.New(c, post.OwnQueue(), options)}
}

func (s servant) poll() (err error) {
	for _, queue := range s.Queues {
		err = cmp.Or(err, queue.Start())
	}
	return err
}

func (s servant) drain() {
	var stopped sync.WaitGroup
	for _, queue := range s.Queues {
		stopped.Go(queue.Stop)
	}
	stopped.Wait()
}

// tidy sees to what the moves of runs leave behind in a cluster, and what workers do:
// the last to start has the queue's offer, and may be gone.
func (s servant) tidy(ctx context.Context, offer offerer) {
	for clock.Sleep(ctx, tidyEvery) == nil {
		if err := errors.Join(offer.publish(ctx), s.adopt(ctx), s.Runtime.Tidy(ctx)); err != nil && ctx.Err() == nil {
			s.Log.Warn("could not tidy up", zap.Error(err))
		}
	}
}

// adopt gives observers the last events of runs whose workers were lost before they could.
func (s servant) adopt(ctx context.Context) error {
	if !s.Store.TakeTurn(ctx, "adopt "+s.Post.Queue, abandonment) {
		return nil
	}
	runs, err := s.Store.Unobserved(ctx)
	for _, run := range runs {
		if run.Queue == s.Post.Queue && time.Since(run.Updated) > abandonment {
			err = errors.Join(err, s.Feed.Follow(ctx, run))
		}
	}
	return err
}

// background runs a function for as long as the worker does.
func background(run func(context.Context)) fx.Hook {
	ctx, cancel := context.WithCancel(context.Background())
	var running sync.WaitGroup
	return fx.StartStopHook(func() { running.Go(func() { run(ctx) }) }, func() {
		cancel()
		running.Wait()
	})
}
