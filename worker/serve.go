package worker

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"sync"
	"time"

	"go.temporal.io/api/enums/v1"
	"go.temporal.io/api/operatorservice/v1"
	"go.temporal.io/api/serviceerror"
	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/interceptor"
	temporalworker "go.temporal.io/sdk/worker"
	"go.uber.org/fx"
	"go.uber.org/zap"
	"google.golang.org/grpc/codes"

	"github.com/belay/belay/internal/config"
	"github.com/belay/belay/internal/config/home"
	"github.com/belay/belay/internal/providers"
	"github.com/belay/belay/internal/run/step"
	"github.com/belay/belay/internal/runtime"
	"github.com/belay/belay/internal/runtime/ahead"
	"github.com/belay/belay/internal/runtime/observe"
	"github.com/belay/belay/internal/runtime/session"
	"github.com/belay/belay/internal/runtime/visits"
	"github.com/belay/belay/internal/store"
	"github.com/belay/belay/internal/temporal/dispatch"
	"github.com/belay/belay/internal/temporal/relay"
	"github.com/belay/belay/workflows"
)

// deps holds the parts that a worker's start and its background loops use.
type deps struct {
	fx.In
	Home    home.Dir
	Config  step.WorkerConfig
	Queues  []temporalworker.Worker
	Client  client.Client
	Store   *store.Store
	Opener  session.Opener
	Runtime *runtime.Runtime
	Runner  *ahead.Runner
	Feed    *observe.Feed
	Relay   relay.Relay
	Log     *zap.Logger
}

func serve(life fx.Lifecycle, d deps) {
	life.Append(fx.StopHook(d.Runtime.Close))
	life.Append(fx.StartHook(d.addSearchAttributes))
	if d.Config.Worker != "" {
		if dispatch.HasNoCredential(d.Home) {
			d.Log.Error(dispatch.OpenWarning)
		}
		life.Append(fx.StartHook(d.Store.Probe)) // or a wrong bucket would show only at the first large file
	}
	life.Append(fx.StartHook(d.publishOffer))
	life.Append(d.takeVisits())
	life.Append(fx.StartHook(reconciler{d}.reclaim))
	life.Append(fx.StartStopHook(d.poll, d.drain))
	life.Append(background(reconciler{d}.run))
	life.Append(background((&cleaner{deps: d}).run))
	life.Append(background(d.releaseMachines))
	life.Append(background(d.watchIssues))
}

// newQueues returns a Temporal worker for the queue, and in a cluster one for the worker's own too.
func newQueues(c client.Client, cfg step.WorkerConfig) []temporalworker.Worker {
	// A poll brings one task, so the default two fall far behind a Temporal that is busy or distant.
	pollers := temporalworker.NewPollerBehaviorAutoscaling(temporalworker.PollerBehaviorAutoscalingOptions{
		MinimumNumberOfPollers: 2, InitialNumberOfPollers: 2, MaximumNumberOfPollers: 16,
	})
	options := temporalworker.Options{
		WorkflowTaskPollerBehavior: pollers,
		ActivityTaskPollerBehavior: pollers,
		Identity:                   cfg.Identity(),
		Interceptors:               []interceptor.WorkerInterceptor{workflows.Interceptor()},
		// After draining, steps need time to record that they were cut short.
		WorkerStopTimeout:            cfg.Drain + 15*time.Second,
		MaxHeartbeatThrottleInterval: 2 * time.Second, // which is also how long the SDK waits for one
		// Only the worker's concurrency bounds its steps. The default is 1,000.
		MaxConcurrentActivityExecutionSize: math.MaxInt32,
		// A busy machine can starve a workflow for longer than the default second.
		DeadlockDetectionTimeout: 10 * time.Second,
	}
	shared := temporalworker.New(c, cfg.Queue, options)
	workflows.Register(shared)
	if cfg.Worker == "" {
		return []temporalworker.Worker{shared}
	}
	options.DisableWorkflowWorker = true
	return []temporalworker.Worker{shared, temporalworker.New(c, cfg.OwnQueue(), options)}
}

func (d deps) poll() (err error) {
	for _, queue := range d.Queues {
		err = cmp.Or(err, queue.Start())
	}
	return err
}

func (d deps) drain(ctx context.Context) {
	d.Runner.Stop(ctx)
	var stopped sync.WaitGroup
	for _, queue := range d.Queues {
		stopped.Go(queue.Stop)
	}
	stopped.Wait()
}

// takeVisits lets people into the environments of this worker's runs. Runs go on without that.
func (d deps) takeVisits() fx.Hook {
	stop := func() {}
	return fx.StartStopHook(func() {
		if stopServing, err := visits.Serve(d.Home.WorkerSocket(d.Config.Queue), d.Runtime); err == nil {
			stop = stopServing
		} else {
			d.Log.Warn("exec --live, cp and forward will not work", zap.Error(err))
		}
	}, func() { stop() })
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

// publishOffer records what this worker can do, so that a task that needs more
// is refused before it starts.
func (d deps) publishOffer(ctx context.Context) error {
	// A broken config file is reported by whatever needs it, and must not keep
	// the worker from starting.
	settings, _ := config.Load(d.Home.Config())
	offer := store.Offer{Environments: providers.Offer(ctx, d.Opener.Environments), Tools: d.Runtime.Tools(), Variables: settings.Fingerprints()}
	return d.Store.Queues.SetOffer(ctx, d.Config.Queue, offer)
}

// addSearchAttributes adds those that the namespace lacks, since Temporal starts
// no workflow that has an unknown one.
func (d deps) addSearchAttributes(ctx context.Context) error {
	operator, namespace := d.Client.OperatorService(), dispatch.Namespace(d.Home)
	known, err := operator.ListSearchAttributes(ctx, &operatorservice.ListSearchAttributesRequest{Namespace: namespace})
	missing := map[string]enums.IndexedValueType{}
	for _, name := range step.Attributes() {
		if _, ok := known.GetCustomAttributes()[name]; !ok {
			missing[name] = enums.INDEXED_VALUE_TYPE_KEYWORD
		}
	}
	if err == nil && len(missing) > 0 {
		_, err = operator.AddSearchAttributes(ctx, &operatorservice.AddSearchAttributesRequest{Namespace: namespace, SearchAttributes: missing})
	}
	switch serviceerror.ToStatus(err).Code() {
	case codes.OK, codes.AlreadyExists:
		return nil
	case codes.PermissionDenied, codes.Unimplemented: // as on Temporal Cloud
		d.Log.Warn("the namespace must have these search attributes, as keywords", zap.Strings("names", step.Attributes()), zap.Error(err))
		return nil
	default:
		return fmt.Errorf("add search attributes to the namespace %s: %w", namespace, err)
	}
}
