package tools

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"regexp"
	"sync"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/model"
)

var validName = regexp.MustCompile(`^[\w-]{1,64}$`)

// Function returns the tool that calls a user's Go function.
func Function(t belay.Tool) (Tool, error) {
	validate, err := validator(t.Schema)
	switch {
	case !validName.MatchString(t.Name):
		return Tool{}, fmt.Errorf("the tool name %q will not do: use up to 64 letters, digits, dashes and underscores", t.Name)
	case t.Run == nil:
		return Tool{}, fmt.Errorf("the tool %s has no function", t.Name)
	case err != nil:
		return Tool{}, fmt.Errorf("read the schema of the tool %s: %w", t.Name, err)
	}
	timeout := cmp.Or(t.Timeout, DefaultTimeout)
	bind := func(arguments json.RawMessage) (Call, error) {
		return Call{Run: func(ctx context.Context, scope Scope) (Result, error) {
			limited, cancel := context.WithTimeoutCause(ctx, timeout, fmt.Errorf("timed out after %s", timeout))
			defer cancel()
			output, err := Contain(limited, scope.Scope, func(ctx context.Context, scope belay.Scope) (string, error) { return t.Run(ctx, scope, arguments) })
			switch {
			case err == nil:
				return Result{Output: scope.BoundAndKeep(ctx, output)}, nil
			case ctx.Err() != nil, errors.Is(err, errBroken):
				return Result{}, err
			}
			return Result{Output: scope.BoundAndKeep(ctx, err.Error()), Failed: true}, nil
		}}, validate(arguments)
	}
	return Tool{Tool: model.Tool{Name: t.Name, Description: t.Description, Schema: Portable(t.Schema)}, Effect: Reaches, Idempotent: t.Idempotent || t.Concurrent, Concurrent: t.Concurrent, Bind: bind}, nil
}

// Contain calls a user's function so that it cannot harm the step. A panic is an
// error, the function is left behind if ctx ends first, and its scope is dead
// from the moment that Contain returns.
func Contain(ctx context.Context, scope belay.Scope, fn func(context.Context, belay.Scope) (string, error)) (string, error) {
	ctx, end := context.WithCancelCause(ctx)
	g := &guardedScope{scope: scope, ctx: ctx, end: end}
	defer g.revoke()
	return runRecovering(ctx, func() (string, error) { return fn(ctx, g.wrap()) })
}

func runRecovering(ctx context.Context, fn func() (string, error)) (string, error) {
	type outcome struct {
		output string
		err    error
	}
	done := make(chan outcome, 1)
	go func() {
		o := outcome{err: errors.New("the function never returned")} // runtime.Goexit
		defer func() {
			if p := recover(); p != nil {
				o.err = fmt.Errorf("panic: %v", p)
			}
			done <- o
		}()
		o.output, o.err = fn()
	}()
	select {
	case o := <-done:
		return o.output, cmp.Or(context.Cause(ctx), o.err)
	case <-ctx.Done():
		return "", context.Cause(ctx)
	}
}

// broken reports whether an error of a workspace's means that it must be restored.
func broken(ctx context.Context, err error) bool {
	_, ofPath := errors.AsType[*fs.PathError](err)
	return err != nil && !ofPath && ctx.Err() == nil
}

var (
	errReturned = errors.New("the tool or hook has returned")
	errBroken   = errors.New("the workspace is broken")
)

// A guardedScope wraps the scope given to a user's function, so that it stops working once the
// function has returned.
type guardedScope struct {
	scope belay.Scope
	ctx   context.Context //nolint:containedctx // it ends when the scope is revoked
	end   context.CancelCauseFunc
	// These are held for reading through each use. A command's output may emit.
	working, emitting sync.RWMutex
}

func (g *guardedScope) wrap() belay.Scope {
	wrapped := g.scope
	wrapped.Workspace, wrapped.Metadata = g, maps.Clone(wrapped.Metadata)
	wrapped.Progress = func(line string) { g.ifActive(&g.emitting, func() { g.scope.Progress(line) }) }
	wrapped.Emit = func(name string, value any) (err error) {
		g.ifActive(&g.emitting, func() { err = g.scope.Emit(name, value) })
		return err
	}
	return wrapped
}

// revoke disables the scope, and waits for the uses in flight to stop.
func (g *guardedScope) revoke() {
	g.end(errReturned)
	g.working.Lock()
	defer g.working.Unlock()
	g.emitting.Lock()
	defer g.emitting.Unlock()
}

// ifActive calls use unless the scope has been revoked.
func (g *guardedScope) ifActive(busy *sync.RWMutex, use func()) {
	busy.RLock()
	defer busy.RUnlock()
	if g.ctx.Err() == nil {
		use()
	}
}

// access does something in the workspace, until the scope is revoked.
func (g *guardedScope) access(ctx context.Context, do func(context.Context) error) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(g.ctx, cancel)()
	err := errReturned
	g.ifActive(&g.working, func() {
		err = do(ctx)
		if broken(ctx, err) {
			g.end(fmt.Errorf("%w: %w", errBroken, err))
		}
	})
	return err
}

func (g *guardedScope) Run(ctx context.Context, cmd belay.Command) (exit belay.Exit, err error) {
	if len(cmd.Args) == 0 {
		return exit, &fs.PathError{Op: "run", Err: errors.New("the command has no arguments")}
	}
	cmd.Output, cmd.Stderr = g.guard(cmd.Output), g.guard(cmd.Stderr)
	err = g.access(ctx, func(ctx context.Context) error {
		exit, err = g.scope.Workspace.Run(ctx, cmd)
		return err
	})
	return exit, err
}

func (g *guardedScope) ReadFile(ctx context.Context, path string, limit int64) (data []byte, err error) {
	err = g.access(ctx, func(ctx context.Context) error {
		data, err = g.scope.Workspace.ReadFile(ctx, path, limit)
		return err
	})
	return data, err
}

func (g *guardedScope) WriteFile(ctx context.Context, path string, data []byte) error {
	return g.access(ctx, func(ctx context.Context) error { return g.scope.Workspace.WriteFile(ctx, path, data) })
}

// guard keeps a user's writer from panicking in the workspace's goroutine, or holding it up for good.
func (g *guardedScope) guard(w io.Writer) io.Writer {
	if w == nil {
		return nil
	}
	return writerFunc(func(p []byte) (int, error) {
		data := bytes.Clone(p)
		_, err := runRecovering(g.ctx, func() (string, error) {
			_, _ = w.Write(data) // as for any command, a failed write only loses output
			return "", nil
		})
		if err != nil {
			g.end(err)
		}
		return len(p), nil
	})
}

type writerFunc func([]byte) (int, error)

func (f writerFunc) Write(p []byte) (int, error) { return f(p) }
