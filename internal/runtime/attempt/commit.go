package attempt

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/base/crash"
	"github.com/belay/belay/internal/base/digest"
	"github.com/belay/belay/internal/run"
	"github.com/belay/belay/internal/run/step"
	"github.com/belay/belay/internal/runtime/ahead"
	"github.com/belay/belay/internal/store/state"
)

// Commit makes the attempt's outcome permanent, with a checkpoint if it ends a turn.
func (a *Attempt) Commit(ctx context.Context) (step.Result, error) {
	out := a.Out
	if out.Next.Kind == "" && out.Finished == nil {
		out.Next = run.Next(a.Input, out)
	}
	if out.KeepsState {
		return a.CommitEffects(ctx, out.Effects)
	}
	// The work is done and may have been paid for, so it is kept even if the step is being cancelled.
	ctx = context.WithoutCancel(ctx)
	ahead.Committing(ctx)
	streamed, err := a.Stream.close()
	if err == nil {
		ctx, err = a.Hold(ctx)
	}
	if err != nil {
		return step.Result{}, err
	}
	crash.Point(ctx, "worked")

	known := a.Session.Transcript
	if out.Rewrote {
		known = state.Transcript{}
	}
	transcript, err := known.Append(ctx, a.Batch, out.Messages[len(known.Messages):]...)
	if err != nil {
		return step.Result{}, err
	}
	out.State.Transcript = transcript.Head
	hash, err := a.saveState(ctx, out.EndsTurn(len(known.Messages)))
	if err != nil {
		return step.Result{}, err
	}

	out.Events = slices.Concat(streamed, a.environmentEvents(), out.Events)
	commit := run.Commit{Fence: a.Fence(), Began: a.Record, StateHash: hash, Turn: out.State.Turn, GitCommits: out.State.History.Commits, Effects: out.Effects}
	rec, err := a.Deps.Store.Apply(ctx, a.Record.ID, commit, a.Batch)
	if err == nil {
		a.Session.Transcript = transcript
	}
	return rec.Position(), err
}

func (a *Attempt) saveState(ctx context.Context, checkpoint bool) (digest.Hash, error) {
	saved, before := &a.Out.State, a.Out.State.Before
	if !checkpoint {
		return state.Save(ctx, a.Batch, *saved)
	}
	saved.Before = saved.Workspace
	hash, saveErr := state.Save(ctx, a.Batch, *saved)
	changed, err := a.Files.ChangesSince(ctx, before)
	a.Out.Log(belay.Checkpoint{State: hash.String(), Changed: len(changed.Changes)})
	return hash, cmp.Or(saveErr, err)
}

// CommitEffects commits the attempt without reading or changing the run's state.
func (a *Attempt) CommitEffects(ctx context.Context, effects run.Effects) (step.Result, error) {
	hash, err := digest.Parse(a.Record.Head.State)
	if err != nil {
		return step.Result{}, fmt.Errorf("read the run's state: %w", err)
	}
	commit := run.Commit{Fence: a.Fence(), Began: a.Record, StateHash: hash, Turn: a.Record.Turns, GitCommits: a.Record.Commits, Effects: effects}
	rec, err := a.Deps.Store.Apply(ctx, a.Record.ID, commit, nil)
	return rec.Position(), err
}
