// Package server runs a home's server, and keeps it running in the background.
package server

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"net/url"
	"os"
	"strconv"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"go.temporal.io/sdk/client"
	temporalworker "go.temporal.io/sdk/worker"
	"go.uber.org/dig"
	"go.uber.org/fx"
	"go.uber.org/zap"
	"go.uber.org/zap/zapcore"

	"github.com/belay/belay/internal/dispatch"
	"github.com/belay/belay/internal/home"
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

// An Engine starts Temporal, and returns its address and its Web UI.
type Engine func(dir string, port int, credential home.Credential, log *zap.Logger) (frontend string, ui http.Handler, stop func() error, err error)

// A temporalUI serves Temporal's Web UI.
type temporalUI http.Handler

// Serve is the server: the engine, a worker and the front ends, until ctx ends or the home is deleted.
func Serve(ctx context.Context, dir home.Dir, engine Engine) error {
	nameProcess()
	self := home.Server{PID: os.Getpid(), Version: Version(), Build: Build(), Started: time.Now()}
	claim, err := dir.Claim(ctx)
	if err != nil {
		return err
	}
	if err := errors.Join(claim.Describe(self), dir.Credential().Make()); err != nil {
		return err
	}

	// Otherwise the SDK hashes the whole executable, and panics if that is gone.
	temporalworker.SetBinaryChecksum(self.Build)
	log, metrics := newLogger(), newMetrics()
	door, listener, err := listen(ctx, dir, cmp.Or(port(claim.Previous.URL), defaultHTTPPort))
	if err != nil {
		return errors.Join(err, claim.Release())
	}
	self.URL = door.URL
	app := fx.New(
		fx.NopLogger,
		fx.Supply(log, door, metrics, fx.Annotate(metrics, fx.As(new(prometheus.Registerer)))),
		fx.Provide(func(life fx.Lifecycle) (client.Client, temporalUI, error) {
			// After a crash, keep the ports that links and scripts know.
			frontendPort := cmp.Or(port("//"+claim.Previous.Temporal), defaultFrontendPort)
			frontend, ui, stop, err := engine(dir.Engine(), frontendPort, dir.Credential(), log.Named("temporal"))
			if err != nil {
				return nil, nil, err
			}
			life.Append(fx.StopHook(stop))
			self.Temporal = frontend
			c, err := dispatch.Dial(ctx, dir, frontend, log.Named("sdk"))
			if err == nil {
				life.Append(fx.StopHook(c.Close))
			}
			return c, ui, err
		}),
		worker.Module(worker.Options{Home: string(dir)}),
		frontEnds(dir, listener),
	)
	starting, cancel := context.WithTimeout(context.WithoutCancel(ctx), startTimeout)
	defer cancel()
	if err := app.Start(starting); err != nil {
		return dig.RootCause(err) // without the account of who needed what
	}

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

func waitForEnd(ctx context.Context, claim *home.Claim) {
	for !claim.Lost() {
		select {
		case <-ctx.Done():
			return
		case <-time.After(2 * time.Second):
		}
	}
}

func newLogger() *zap.Logger {
	format := zap.NewProductionEncoderConfig()
	format.EncodeTime, format.EncodeDuration = zapcore.RFC3339NanoTimeEncoder, zapcore.StringDurationEncoder
	core := zapcore.NewCore(zapcore.NewJSONEncoder(format), zapcore.Lock(os.Stderr), zap.InfoLevel)
	log := zap.New(zapcore.NewSamplerWithOptions(core, time.Minute, 20, 0))
	zap.RedirectStdLog(log)
	return log
}

func port(address string) int {
	u, err := url.Parse(address)
	if err != nil {
		return 0
	}
	n, _ := strconv.Atoi(u.Port())
	return n
}
