// Package worker assembles the process that executes runs.
package worker

import (
	"context"
	"time"

	"go.temporal.io/sdk/client"
	temporalworker "go.temporal.io/sdk/worker"
	"go.uber.org/fx"

	"github.com/belay/belay/activities"
	"github.com/belay/belay/internal/home"
	"github.com/belay/belay/internal/providers"
	"github.com/belay/belay/internal/runtime"
	"github.com/belay/belay/internal/step"
	"github.com/belay/belay/internal/store"
	"github.com/belay/belay/workflows"
)

// Options configure a worker.
type Options struct {
	// Home is where state lives. The default is BELAY_HOME, or else the
	// platform's usual place.
	Home string
	// Identity names the worker to Temporal. It must stay the same across
	// restarts, and no two live workers may share it: at start, a worker takes
	// back at once whatever this identity was doing.
	Identity string
}

// Module returns a worker for an fx application, which must provide a Temporal
// [client.Client] and a *zap.Logger.
//
// The module provides the worker's *belay.Registry, which holds "sandbox"
// and "local". Invoke a function on it to add or replace environments.
func Module(opts Options) fx.Option {
	return fx.Module("worker",
		fx.Provide(providers.Environments),
		fx.Supply(opts, fx.Private),
		fx.Provide(fx.Private,
			func() (home.Dir, error) { return home.Open(opts.Home) },
			func() runtime.Dialer { return providers.Dial },
			openStore, runtime.New, newTemporalWorker, newReconciler,
		),
		activities.Module(),
		fx.Invoke(serve),
	)
}

func openStore(life fx.Lifecycle, dir home.Dir) (*store.Store, error) {
	s, err := store.Open(context.Background(), dir.Store())
	if err == nil {
		life.Append(fx.StopHook(s.Close))
	}
	return s, err
}

func newTemporalWorker(c client.Client, opts Options) temporalworker.Worker {
	w := temporalworker.New(c, step.Queue, temporalworker.Options{
		Identity: opts.Identity,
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
