package worker

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/interceptor"
	temporalworker "go.temporal.io/sdk/worker"
	"go.uber.org/fx"
	"go.uber.org/zap"

	"github.com/belay/belay"
	"github.com/belay/belay/activities"
	"github.com/belay/belay/internal/dispatch"
	"github.com/belay/belay/internal/home"
	"github.com/belay/belay/internal/lockfile"
	"github.com/belay/belay/internal/observe"
	"github.com/belay/belay/internal/providers"
	"github.com/belay/belay/internal/providers/browser"
	"github.com/belay/belay/internal/providers/mcp"
	"github.com/belay/belay/internal/relay"
	"github.com/belay/belay/internal/runtime"
	"github.com/belay/belay/internal/step"
	"github.com/belay/belay/internal/store"
	"github.com/belay/belay/internal/telemetry"
	"github.com/belay/belay/starter"
	"github.com/belay/belay/workflows"
)

// Module is [Start] for an fx application, which must provide a Temporal
// [client.Client] and a *zap.Logger. If it provides a [prometheus.Registerer],
// that gets the worker's metrics.
func Module(opts Options) fx.Option {
	opts.Queue = cmp.Or(opts.Queue, step.Queue)
	return fx.Module("worker",
		fx.Supply(opts, fx.Private),
		fx.Provide(fx.Private, claimQueue, openStore, environments, newFeed, newTelemetry, newRuntime, newRelay, newTemporalWorker, newReconciler),
		activities.Module(),
		fx.Invoke(serve),
	)
}

// identity names a worker to Temporal. It is the same across restarts, so that
// a worker can take back at once whatever it was doing.
func (o Options) identity() string { return "belay@" + o.Queue }

// claimQueue opens the home, as the one worker of its queue.
func claimQueue(life fx.Lifecycle, opts Options) (home.Dir, error) {
	if !step.ValidName(opts.Queue) {
		return "", fmt.Errorf("the queue %q will not do: %s", opts.Queue, step.NameRule)
	}
	dir, err := home.Open(opts.Home)
	if err != nil {
		return "", err
	}
	var lock io.Closer
	life.Append(fx.StartStopHook(func(ctx context.Context) (err error) {
		ctx, cancel := context.WithTimeout(ctx, time.Second)
		defer cancel()
		if lock, err = lockfile.Wait(ctx, dir.QueueLock(opts.Queue), lockfile.Exclusive); errors.Is(err, lockfile.ErrHeld) {
			return fmt.Errorf("the queue %q has a worker already; give this one a queue of its own", opts.Queue)
		}
		return err
	}, func() error { return lock.Close() }))
	return dir, nil
}

func openStore(life fx.Lifecycle, dir home.Dir, c client.Client) (*store.Store, error) {
	s, err := store.Open(context.Background(), dir.Store())
	if err == nil {
		s.Stir = dispatch.Stirrer(func(context.Context) (client.Client, error) { return c, nil })
		life.Append(fx.StopHook(s.Close))
	}
	return s, err
}

func environments(dir home.Dir, opts Options) (*belay.Registry, error) {
	registry, err := providers.Environments(dir)
	for name, env := range opts.Environments {
		if registry.Replace(name, env) != nil {
			err = errors.Join(err, registry.Register(name, env))
		}
	}
	return registry, err
}

func newFeed(life fx.Lifecycle, s *store.Store, dir home.Dir, opts Options, log *zap.Logger) (*observe.Feed, error) {
	observers := []observe.Observer{observe.Notifier(s, dir, log)}
	for _, o := range opts.Observers {
		observers = append(observers, observe.Observer{Observer: o})
	}
	feed, err := observe.New(s, observers, log)
	if err != nil {
		return nil, err
	}
	life.Append(fx.StartStopHook(func(ctx context.Context) error {
		runs, err := s.Unobserved(ctx)
		for _, run := range runs {
			if run.Queue == opts.Queue {
				err = errors.Join(err, feed.Follow(ctx, run))
			}
		}
		return err
	}, feed.Close))
	return feed, nil
}

type metrics struct {
	fx.In
	Registry prometheus.Registerer `optional:"true"`
}

func newTelemetry(life fx.Lifecycle, s *store.Store, m metrics, log *zap.Logger) (*telemetry.Telemetry, error) {
	t, err := telemetry.New(context.Background(), s, m.Registry, log)
	if err == nil {
		life.Append(fx.StopHook(t.Close))
	}
	return t, err
}

func newRuntime(dir home.Dir, s *store.Store, registry *belay.Registry, feed *observe.Feed, t *telemetry.Telemetry, opts Options, log *zap.Logger) (*runtime.Runtime, error) {
	return runtime.New(runtime.Options{
		Home: dir, Store: s, Environments: registry, Dial: providers.Dial, Connect: mcp.Open, Browse: browser.Open, StartAgent: providers.StartAgent,
		Tools: opts.Tools, Hooks: opts.Hooks, Begun: feed.Follow, Telemetry: t, Log: log,
	})
}

func newRelay(life fx.Lifecycle, dir home.Dir, s *store.Store, log *zap.Logger) (relay.Relay, error) {
	c, err := starter.Open(context.Background(), starter.Options{Home: string(dir)})
	if err == nil {
		life.Append(fx.StopHook(c.Close))
	}
	return relay.Relay{Client: c, Store: s, Log: log}, err
}

func newTemporalWorker(c client.Client, opts Options) temporalworker.Worker {
	w := temporalworker.New(c, opts.Queue, temporalworker.Options{
		Identity:     opts.identity(),
		Interceptors: []interceptor.WorkerInterceptor{workflows.Interceptor()},
		// Steps are told to stop at once. This is their time to record that.
		WorkerStopTimeout:            15 * time.Second,
		MaxHeartbeatThrottleInterval: 2 * time.Second,
		// A busy machine can starve a workflow for longer than the default second.
		DeadlockDetectionTimeout: 10 * time.Second,
	})
	workflows.Register(w)
	return w
}

func serve(life fx.Lifecycle, c client.Client, w temporalworker.Worker, r *runtime.Runtime, mend *reconciler, offer offerer) {
	life.Append(fx.StopHook(r.Close))
	life.Append(fx.StartHook(func(ctx context.Context) error { return addSearchAttributes(ctx, c) }))
	life.Append(fx.StartHook(offer.publish))
	life.Append(fx.StartHook(mend.reclaim))
	life.Append(fx.StartStopHook(w.Start, w.Stop))
	life.Append(fx.StartStopHook(mend.start, mend.stop))
}
