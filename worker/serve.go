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

	"github.com/belay/belay/activities"
	"github.com/belay/belay/internal/clock"
	"github.com/belay/belay/internal/observe"
	"github.com/belay/belay/internal/relay"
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
	Self       self
	Options    Options
	Client     client.Client
	Store      *store.Store
	Runtime    *runtime.Runtime
	Relay      relay.Relay
	Feed       *observe.Feed
	Reconciler *reconciler
	Log        *zap.Logger
}

func serve(life fx.Lifecycle, s servant, offer offerer) {
	life.Append(fx.StopHook(s.Runtime.Close))
	life.Append(fx.StartHook(func(ctx context.Context) error { return addSearchAttributes(ctx, s.Client, s.Log) }))
	life.Append(fx.StartHook(offer.publish))
	life.Append(fx.StartHook(s.Reconciler.reclaim))
	life.Append(s.poll())
	life.Append(background(s.Reconciler.run))
	if s.Self.name != "" {
		life.Append(background(s.tidy))
	}
}

// poll takes work from the worker's queue, and in a cluster from one of its own too.
func (s servant) poll() fx.Hook {
	options := temporalworker.Options{
		Identity:     s.Self.identity(),
		Interceptors: []interceptor.WorkerInterceptor{workflows.Interceptor()},
		// After draining, steps need time to record that they were cut short.
		WorkerStopTimeout:            s.Options.Drain + 15*time.Second,
		MaxHeartbeatThrottleInterval: 2 * time.Second,
		// A busy machine can starve a workflow for longer than the default second.
		DeadlockDetectionTimeout: 10 * time.Second,
	}
	queues := []temporalworker.Worker{temporalworker.New(s.Client, s.Self.queue, options)}
	workflows.Register(queues[0])
	if options.DisableWorkflowWorker = true; s.Self.name != "" {
		queues = append(queues, temporalworker.New(s.Client, step.OwnQueue(s.Self.queue, s.Self.name), options))
	}
	activities.Register(activities.Options{
		Step: s.Runtime.Step, Checkpoint: s.Runtime.Checkpoint, Relay: s.Relay.Do,
		Worker: s.Self.name, Queue: s.Self.queue, Concurrency: s.Options.Concurrency, Drain: s.Options.Drain,
	}, queues...)

	return fx.StartStopHook(func() (err error) {
		for _, queue := range queues {
			err = cmp.Or(err, queue.Start())
		}
		return err
	}, func() {
		var stopped sync.WaitGroup
		for _, queue := range queues {
			stopped.Go(queue.Stop)
		}
		stopped.Wait()
	})
}

// tidy sees to what the moves of runs leave behind in a cluster.
func (s servant) tidy(ctx context.Context) {
	for clock.Sleep(ctx, tidyEvery) == nil {
		runs, err := s.Store.Unobserved(ctx)
		for _, run := range runs {
			if run.Queue == s.Self.queue && time.Since(run.Updated) > abandonment {
				err = errors.Join(err, s.Feed.Follow(ctx, run))
			}
		}
		if err := errors.Join(err, s.Runtime.Tidy(ctx)); err != nil && ctx.Err() == nil {
			s.Log.Warn("could not tidy up", zap.Error(err))
		}
	}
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
