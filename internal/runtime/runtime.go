// Package runtime is what a step does. It knows nothing of Temporal.
//
// Every step follows one protocol. It begins an attempt in the store, which
// fences off earlier ones. It puts the workspace back to the recorded state
// unless it knows it to be there. It works, streaming events. Then it commits
// its state and closing events at once, or has no effect at all.
package runtime

import (
	"context"
	"fmt"

	"go.uber.org/zap"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/config"
	"github.com/belay/belay/internal/home"
	"github.com/belay/belay/internal/model"
	"github.com/belay/belay/internal/step"
	"github.com/belay/belay/internal/store"
	"github.com/belay/belay/internal/tools"
)

// A Dialer returns the client for a wire format.
type Dialer func(config.Format, model.Endpoint) model.Client

// A Runtime executes steps, of many runs at once.
type Runtime struct {
	home         home.Dir
	store        *store.Store
	environments *belay.Registry
	dial         Dialer
	tools        tools.Set
	log          *zap.Logger
	seats        seats
}

// New returns a runtime that keeps its workspaces in dir.
func New(dir home.Dir, s *store.Store, environments *belay.Registry, dial Dialer, log *zap.Logger) *Runtime {
	return &Runtime{home: dir, store: s, environments: environments, dial: dial, tools: tools.Builtin(), log: log}
}

// Step makes one attempt at a step. It is idempotent: a step that has committed
// returns its result again and does nothing.
//
// A failure that ends the run is a result. An error is [step.ErrStale], a
// [*step.RetryError], ctx's, or the store's.
func (r *Runtime) Step(ctx context.Context, kind step.Kind, in step.Input) (step.Result, error) {
	attempt, err := r.store.Begin(ctx, in.ID)
	if err != nil {
		return step.Result{}, err
	}
	if attempt.Done {
		return attempt.Run.Head, nil
	}
	ctx, seat, leave := r.seats.take(ctx, in.Run)
	defer leave()

	w := &work{Runtime: r, seat: seat, attempt: attempt, run: attempt.Run, batch: r.store.NewBatch()}
	defer w.release()
	w.stream = newStream(ctx, attempt)
	result, err := w.do(w.stream.ctx, kind, in)
	if err != nil {
		return w.giveUp(ctx, kind, err)
	}
	return result, nil
}

func (w *work) do(ctx context.Context, kind step.Kind, in step.Input) (step.Result, error) {
	if kind == step.Finish {
		return w.finish(ctx, in.Ending)
	}
	if err := w.load(ctx); err != nil {
		return step.Result{}, err
	}
	if w.run.Step.Acts > 0 && w.home.Full() != "" {
		_ = w.prepare(ctx, w.brief.Profile.Network) // the interrupted try may be what filled it
	}
	if full := w.home.Full(); full != "" {
		return step.Result{}, &setback{status: belay.Running, reason: full, after: lookAgain, quiet: true}
	}
	switch kind { //nolint:exhaustive // Finish is above
	case step.Model:
		return w.callModel(ctx)
	case step.Tool:
		return w.callTool(ctx)
	case step.Compact:
		return w.compact(ctx)
	case step.Setup:
		return w.setUp(ctx)
	case step.Fork:
		if err := w.prepare(ctx, w.brief.Profile.Network); err != nil {
			return step.Result{}, err
		}
		return w.commit(ctx, w.next())
	case step.Resume:
		return w.commit(ctx, w.next())
	}
	return step.Result{}, fmt.Errorf("unknown kind of step %q", kind)
}

// Close ends the processes of every workspace. Call it once steps have stopped.
func (r *Runtime) Close() { r.seats.vacateAll() }
