// Package worker executes runs.
//
// The server has a worker of its own. Start another, on a queue of its own, to
// give runs tools, hooks, environments and observers that are written in Go.
package worker

import (
	"context"
	"encoding/json"
	"fmt"
	"sync"
	"time"

	"go.temporal.io/sdk/client"
	"go.uber.org/dig"
	"go.uber.org/fx"
	"go.uber.org/zap"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/config/home"
	"github.com/belay/belay/internal/temporal/dispatch"
	"github.com/belay/belay/internal/tools"
)

// Options configure a worker.
type Options struct {
	// Home is where state lives. The default is BELAY_HOME, or else the
	// platform's usual place.
	Home string
	// Queue is what a task names to be run by this worker. Outside a cluster,
	// a queue has one worker at a time. The default is the server's own queue.
	Queue string
	// Concurrency bounds the steps that run at once. The default is no bound.
	Concurrency int
	// Drain is how long steps in flight may take to finish once the worker is
	// stopped. The default is to cut them short at once.
	Drain time.Duration

	// Tools are offered to every run, beside the built-in ones.
	Tools []belay.Tool
	// Hooks run in every run, after those of its profile.
	Hooks []belay.Hook
	// Observers get the events of every run on the queue.
	Observers []belay.Observer
	// Environments are added to "sandbox", "local" and those of the config file, or replace them.
	Environments map[string]belay.Environment
}

// NewTool returns a tool whose schema follows from the struct A. A field is
// required unless it has omitempty, and its jsonschema tag describes it.
//
// It panics if A cannot be written as JSON.
func NewTool[A any](name, description string, run func(context.Context, belay.Scope, A) (string, error)) belay.Tool {
	schema, err := tools.SchemaOf[A]()
	if err != nil {
		panic(fmt.Errorf("make the tool %s: %w", name, err))
	}
	return belay.Tool{Name: name, Description: description, Schema: schema, Run: func(ctx context.Context, scope belay.Scope, arguments json.RawMessage) (string, error) {
		var args A
		if err := json.Unmarshal(arguments, &args); err != nil {
			return "", err
		}
		return run(ctx, scope, args)
	}}
}

// Start starts a worker beside the home's server, or in the cluster that
// BELAY_DATABASE_URL names, and returns once tasks can name its queue.
// It carries on through restarts of the server. Log may be nil.
//
// The runs of a worker that is stopped or killed go on when one next starts.
func Start(ctx context.Context, opts Options, log *zap.Logger) (stop func() error, _ error) {
	if log == nil {
		log = zap.NewNop()
	}
	dir, err := home.Open(opts.Home)
	if err != nil {
		return nil, err
	}
	c, err := dispatch.Connect(ctx, dir, log)
	if err != nil {
		return nil, err
	}
	app := fx.New(fx.NopLogger, fx.Supply(log, fx.Annotate(c, fx.As(new(client.Client)))), Module(opts))
	if err := app.Start(ctx); err != nil {
		c.Close()
		return nil, dig.RootCause(err) // without fx's chain of dependencies
	}
	return sync.OnceValue(func() error {
		defer c.Close()
		return app.Stop(context.WithoutCancel(ctx))
	}), nil
}
