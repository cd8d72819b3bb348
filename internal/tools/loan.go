package tools

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"sync"

	"github.com/belay/belay"
)

var (
	errReturned = errors.New("the tool or hook has returned")
	errBroken   = errors.New("the workspace is broken")
)

// A loan is a scope in the hands of a user's function, which may keep it too long.
type loan struct {
	scope belay.Scope
	ctx   context.Context //nolint:containedctx // it ends with the loan
	end   context.CancelCauseFunc
	// These are held for reading through each use. A command's output may emit.
	working, emitting sync.RWMutex
}

func (l *loan) lend() belay.Scope {
	lent := l.scope
	lent.Workspace, lent.Metadata = l, maps.Clone(lent.Metadata)
	lent.Progress = func(line string) { l.while(&l.emitting, func() { l.scope.Progress(line) }) }
	lent.Emit = func(name string, value any) (err error) {
		l.while(&l.emitting, func() { err = l.scope.Emit(name, value) })
		return err
	}
	return lent
}

// recall ends the loan, and waits for the uses in flight to stop.
func (l *loan) recall() {
	l.end(errReturned)
	l.working.Lock()
	defer l.working.Unlock()
	l.emitting.Lock()
	defer l.emitting.Unlock()
}

// while calls use unless the loan has ended.
func (l *loan) while(busy *sync.RWMutex, use func()) {
	busy.RLock()
	defer busy.RUnlock()
	if l.ctx.Err() == nil {
		use()
	}
}

// access does something in the workspace, for no longer than the loan lasts.
func (l *loan) access(ctx context.Context, do func(context.Context) error) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(l.ctx, cancel)()
	err := errReturned
	l.while(&l.working, func() {
		if err = do(ctx); broken(ctx, err) {
			l.end(fmt.Errorf("%w: %w", errBroken, err))
		}
	})
	return err
}

func (l *loan) Run(ctx context.Context, cmd belay.Command) (exit belay.Exit, err error) {
	if len(cmd.Args) == 0 {
		return exit, &fs.PathError{Op: "run", Err: errors.New("the command has no arguments")}
	}
	cmd.Output, cmd.Stderr = l.guard(cmd.Output), l.guard(cmd.Stderr)
	err = l.access(ctx, func(ctx context.Context) error {
		exit, err = l.scope.Workspace.Run(ctx, cmd)
		return err
	})
	return exit, err
}

func (l *loan) ReadFile(ctx context.Context, path string, limit int64) (data []byte, err error) {
	err = l.access(ctx, func(ctx context.Context) error {
		data, err = l.scope.Workspace.ReadFile(ctx, path, limit)
		return err
	})
	return data, err
}

func (l *loan) WriteFile(ctx context.Context, path string, data []byte) error {
	return l.access(ctx, func(ctx context.Context) error { return l.scope.Workspace.WriteFile(ctx, path, data) })
}

// guard keeps a user's writer from panicking in the workspace's goroutine, or holding it up for good.
func (l *loan) guard(w io.Writer) io.Writer {
	if w == nil {
		return nil
	}
	return writerFunc(func(p []byte) (int, error) {
		data := bytes.Clone(p)
		_, err := contained(l.ctx, func() (string, error) {
			_, _ = w.Write(data) // as for any command, a failed write only loses output
			return "", nil
		})
		if err != nil {
			l.end(err)
		}
		return len(p), nil
	})
}

type writerFunc func([]byte) (int, error)

func (f writerFunc) Write(p []byte) (int, error) { return f(p) }
