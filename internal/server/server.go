// Package server runs a home's server, and keeps it running in the background.
package server

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"net/netip"
	"os"
	"time"

	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/contrib/envconfig"
	temporalworker "go.temporal.io/sdk/worker"
	"go.uber.org/dig"
	"go.uber.org/fx"
	"go.uber.org/zap"
	"go.uber.org/zap/zapcore"

	"github.com/belay/belay/internal/base/clock"
	"github.com/belay/belay/internal/base/crash"
	"github.com/belay/belay/internal/config/home"
	"github.com/belay/belay/internal/run"
	"github.com/belay/belay/internal/store"
	"github.com/belay/belay/internal/temporal/dispatch"
	"github.com/belay/belay/starter"
	"github.com/belay/belay/worker"
)

// The ports that a server tries first. They are not Temporal's own, so that a
// development server for other work can run beside it.
const (
	defaultFrontendPort = 17233
	defaultHTTPPort     = 18233
)

const (
	startTimeout = 2 * time.Minute
	stopTimeout  = 30 * time.Second
)

// An Engine is the parts of Temporal that only the command links.
type Engine struct {
	// Start starts Temporal, and returns its address and its Web UI.
	Start func(ctx context.Context, dir string, port int, credential home.Credential, log *zap.Logger) (frontend string, ui http.Handler, stop func() error, err error)
	// NewUI returns the Web UI of another Temporal.
	NewUI func(envconfig.ClientConfigProfile) (http.Handler, error)
}

// Serve is the server, until ctx ends or the home is deleted: the engine, a worker
// and the front ends. In a cluster it is only the front ends, and keeps nothing.
func Serve(ctx context.Context, dir home.Dir, engine Engine) error {
	nameProcess()
	watchdog := watchdogPipe()
	if err := cmp.Or(loadKeys(dir), checkStore(ctx, dir)); err != nil {
		return err
	}
	crash.Point(ctx, "store")
	self := home.Server{PID: os.Getpid(), Version: Version(), Build: Build(), Started: time.Now()}
	claim, err := dir.Claim(ctx)
	if err != nil {
		return err
	}
	if err := errors.Join(claim.Describe(self), dir.Credential().Make(ctx)); err != nil {
		return err
	}

	// Otherwise the SDK hashes the whole executable, and panics if that is gone.
	temporalworker.SetBinaryChecksum(self.Build)
	log := newLogger()
	// After a crash, keep the ports that links, scripts and proxies know.
	authenticator, listeners, err := listen(ctx, dir, cmp.Or(claim.Previous.Port, defaultHTTPPort))
	if err != nil {
		return errors.Join(err, claim.Release())
	}
	self.URL, self.PageURL, self.Port = authenticator.URL, authenticator.PageURL(), portOf(listeners[0])
	if err := claim.Describe(self); err != nil { // a notice may be due before the server is ready
		return errors.Join(err, claim.Release())
	}
	parts := fx.Provide(engine.clusterUI)
	if !dir.InCluster() {
		var stopListening func() error
		if err = withStore(ctx, dir, func(s *store.Store) error { return applyToBusy(ctx, s, run.SkipDowntime{}) }); err == nil {
			self.KeyPort, stopListening, err = listenForKeys(ctx, dir, watchdog)
		}
		if err != nil {
			return errors.Join(err, claim.Release())
		}
		defer stopListening() //nolint:errcheck // the process is ending
		parts = fx.Options(fx.Provide(func(life fx.Lifecycle) (client.Client, temporalUI, error) {
			frontendPort := cmp.Or(port(claim.Previous.Temporal), defaultFrontendPort)
			frontend, ui, stop, err := engine.Start(ctx, dir.Engine(), frontendPort, dir.Credential(), log.Named("temporal"))
			if err != nil {
				return nil, temporalUI{}, err
			}
			crash.Point(ctx, "engine")
			life.Append(fx.StopHook(stop))
			self.Temporal = frontend
			c, err := dispatch.Dial(ctx, dir, frontend, log.Named("sdk"))
			if err == nil {
				life.Append(fx.StopHook(c.Close))
			}
			return c, temporalUI{Handler: ui, url: thisServer}, err
		}), localTasks(dir), worker.Module(worker.Options{Home: dir.String()}))
	}
	app := fx.New(fx.NopLogger, fx.Supply(log, authenticator), supplyMetrics(), parts, frontEnds(dir, listeners))
	starting, cancel := context.WithTimeout(context.WithoutCancel(ctx), startTimeout)
	defer cancel()
	if err := app.Start(starting); err != nil {
		return dig.RootCause(err) // without fx's chain of dependencies
	}

	crash.Point(ctx, "started")
	self.Ready, self.Booted = true, time.Now()
	if err = claim.Describe(self); err == nil {
		log.Info("ready", zap.String("url", self.URL), zap.Duration("after", self.Booted.Sub(self.Started)))
		waitForEnd(ctx, claim)
		self.Ready = false
		err = claim.Describe(self)
	}
	stopping, cancel := context.WithTimeout(context.WithoutCancel(ctx), stopTimeout)
	defer cancel()
	return errors.Join(err, app.Stop(stopping), claim.Release())
}

// checkStore opens the store, so that one from a later Belay is refused before anything is written.
func checkStore(ctx context.Context, dir home.Dir) error {
	return withStore(ctx, dir, func(*store.Store) error { return nil })
}

func withStore(ctx context.Context, dir home.Dir, do func(*store.Store) error) error {
	s, err := store.Open(ctx, dir.Store())
	if err != nil {
		return err
	}
	return errors.Join(do(s), s.Close())
}

func waitForEnd(ctx context.Context, claim *home.Claim) {
	for !claim.Lost() {
		if clock.Sleep(ctx, 2*time.Second) != nil {
			return
		}
	}
}

// Work is a worker on its own, until ctx ends and it has drained. It has a port,
// for probes and metrics, only if the variables give it one.
func Work(ctx context.Context, dir home.Dir, opts worker.Options) error {
	temporalworker.SetBinaryChecksum(Build())
	log, probes := newLogger(), fx.Options()
	c, err := dispatch.Connect(ctx, dir, log.Named("sdk"))
	if err != nil {
		return err
	}
	defer c.Close()
	if os.Getenv(listenVariable) != "" {
		if err := dir.Credential().Make(ctx); err != nil {
			return err
		}
		authenticator, listeners, err := listen(ctx, dir, 0)
		if err != nil {
			return err
		}
		probes = fx.Options(fx.Supply(authenticator), fx.Invoke(func(h httpServer) error { return h.serve(dir, listeners, func(*http.ServeMux, *starter.Client) {}) }))
	}

	opts.Home = dir.String()
	app := fx.New(fx.NopLogger, fx.Supply(log, fx.Annotate(c, fx.As(new(client.Client)))), supplyMetrics(), worker.Module(opts), probes)
	if err := app.Start(ctx); err != nil {
		return dig.RootCause(err) // without fx's chain of dependencies
	}
	log.Info("ready", zap.String("queue", opts.Queue))
	<-ctx.Done()
	log.Info("draining", zap.Duration("for up to", opts.Drain))
	return app.Stop(context.WithoutCancel(ctx))
}

func newLogger() *zap.Logger {
	format := zap.NewProductionEncoderConfig()
	format.EncodeTime, format.EncodeDuration = zapcore.RFC3339NanoTimeEncoder, zapcore.StringDurationEncoder
	core := zapcore.NewCore(zapcore.NewJSONEncoder(format), zapcore.Lock(os.Stderr), zap.InfoLevel)
	log := zap.New(zapcore.NewSamplerWithOptions(core, time.Minute, 20, 0))
	zap.RedirectStdLog(log)
	return log
}

// port returns that of an address, or 0.
func port(address string) int {
	parsed, _ := netip.ParseAddrPort(address)
	return int(parsed.Port())
}
