package worker

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"go.temporal.io/sdk/client"
	"go.uber.org/fx"
	"go.uber.org/zap"

	"github.com/belay/belay"
	"github.com/belay/belay/activities"
	"github.com/belay/belay/internal/access"
	"github.com/belay/belay/internal/base/lockfile"
	"github.com/belay/belay/internal/config/home"
	"github.com/belay/belay/internal/config/oauth"
	"github.com/belay/belay/internal/providers"
	"github.com/belay/belay/internal/providers/browser"
	"github.com/belay/belay/internal/providers/mcp"
	"github.com/belay/belay/internal/run/step"
	"github.com/belay/belay/internal/runtime"
	"github.com/belay/belay/internal/runtime/ahead"
	"github.com/belay/belay/internal/runtime/attempt"
	"github.com/belay/belay/internal/runtime/modelcall"
	"github.com/belay/belay/internal/runtime/observe"
	"github.com/belay/belay/internal/runtime/session"
	"github.com/belay/belay/internal/runtime/telemetry"
	"github.com/belay/belay/internal/store"
	"github.com/belay/belay/internal/temporal/dispatch"
	"github.com/belay/belay/internal/temporal/relay"
	"github.com/belay/belay/starter"
)

// Module is [Start] for an fx application, which must provide a Temporal
// [client.Client] and a *zap.Logger. If it provides a [prometheus.Registerer],
// that gets the worker's metrics.
func Module(opts Options) fx.Option {
	opts.Queue = cmp.Or(opts.Queue, step.Queue)
	return fx.Module("worker",
		fx.Supply(opts, fx.Private),
		fx.Provide(fx.Private, claimQueue, openStore, newOpener, newFeed, newTelemetry, newRuntime, newRunner, newRelay, newQueues),
		activities.Module(),
		fx.Invoke(serve),
	)
}

// claimQueue opens the home, as the one worker that it has for its queue.
func claimQueue(life fx.Lifecycle, opts Options) (_ home.Dir, cfg step.WorkerConfig, _ error) {
	cfg = step.WorkerConfig{Queue: opts.Queue, Concurrency: opts.Concurrency, Drain: opts.Drain}
	if !step.ValidName(opts.Queue) {
		return home.Dir{}, cfg, belay.Invalid("the queue %q will not do: %s", opts.Queue, step.NameRule)
	}
	if opts.Concurrency < 0 || opts.Drain < 0 {
		return home.Dir{}, cfg, belay.Invalid("a worker's concurrency and its time to drain cannot be negative")
	}
	dir, err := home.Open(opts.Home)
	if err != nil {
		return home.Dir{}, cfg, err
	}
	ctx, cancel := context.WithTimeout(context.Background(), time.Second)
	defer cancel()
	lock, err := lockfile.Wait(ctx, dir.QueueLock(opts.Queue), lockfile.Exclusive)
	if errors.Is(err, lockfile.ErrHeld) {
		err = belay.Invalid("the queue %q has a worker already in %s; give this one a queue of its own, or in a cluster a home of its own", opts.Queue, dir)
	}
	if err != nil {
		return home.Dir{}, cfg, err
	}
	life.Append(fx.StopHook(lock.Close))
	if dir.InCluster() {
		cfg.Worker, err = dir.WorkerName()
	}
	return dir, cfg, err
}

func openStore(life fx.Lifecycle, dir home.Dir, c client.Client) (*store.Store, error) {
	s, err := store.Open(context.Background(), dir.Store())
	if err == nil {
		s.OnWake = dispatch.Nudger(func(context.Context) (client.Client, error) { return c, nil })
		life.Append(fx.StopHook(s.Close))
	}
	return s, err
}

func newOpener(dir home.Dir, s *store.Store, opts Options) session.Opener {
	return session.NewOpener(dir, s, providers.Environments(dir, opts.Environments))
}

func newFeed(life fx.Lifecycle, s *store.Store, dir home.Dir, cfg step.WorkerConfig, opts Options, log *zap.Logger) (*observe.Feed, error) {
	observers := []observe.Observer{observe.Notifier(s, dir, log)}
	for _, o := range opts.Observers {
		observers = append(observers, observe.Observer{Observer: o})
	}
	feed, err := observe.New(s, cfg.Worker, observers, log)
	if err != nil {
		return nil, err
	}
	life.Append(fx.StartStopHook(func(ctx context.Context) error {
		runs, err := s.Unobserved(ctx)
		for _, run := range runs {
			if run.Queue == opts.Queue && run.Worker == cfg.Worker {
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

func newRuntime(opener session.Opener, cfg step.WorkerConfig, feed *observe.Feed, t *telemetry.Telemetry, opts Options, log *zap.Logger) (*runtime.Runtime, error) {
	return runtime.New(attempt.Deps{
		Opener: opener, Worker: cfg.Worker, Models: modelcall.New(providers.Dial), Connect: mcp.Client{Logins: oauth.Logins(opener.Home.MCPLogins())}.Open, Browse: browser.Open, StartAgent: providers.StartAgent,
		Hooks: opts.Hooks, Telemetry: t, Log: log,
	}, opts.Tools, feed.Follow)
}

func newRunner(r *runtime.Runtime, c client.Client, s *store.Store, cfg step.WorkerConfig) *ahead.Runner {
	return ahead.New(r, dispatch.Workflows{Client: c, Store: s}, cfg.Concurrency)
}

func newRelay(life fx.Lifecycle, dir home.Dir, s *store.Store, log *zap.Logger) (relay.Relay, error) {
	c, err := starter.Open(context.Background(), starter.Options{Home: dir.String()})
	if err != nil {
		return relay.Relay{}, err
	}
	life.Append(fx.StopHook(c.Close))
	return relay.Relay{Client: c.For(access.Operator("a Temporal signal", "signal"), nil), Store: s, Log: log}, nil
}
