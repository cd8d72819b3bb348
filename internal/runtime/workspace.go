package runtime

import (
	"context"
	"fmt"
	"time"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/home"
	"github.com/belay/belay/internal/snapshot"
	"github.com/belay/belay/internal/state"
	"github.com/belay/belay/internal/store"
)

// offline reports whether commands are cut off from everything but the workspace.
func (w *work) offline() (bool, error) {
	env, err := w.environments.Lookup(w.brief.Profile.Environment)
	if err != nil {
		return false, err
	}
	return env.Capabilities().Isolated && !w.brief.Profile.Network, nil
}

// OpenWorkspace opens the workspace that a brief describes, in dir. Skipped is as
// in [snapshot.Options].
func (r *Runtime) OpenWorkspace(ctx context.Context, brief state.Brief, dir home.Workspace, network bool, skipped func(path, why string)) (belay.Workspace, error) {
	env, err := r.environments.Lookup(brief.Profile.Environment)
	if err != nil {
		return nil, err
	}
	spec := belay.WorkspaceSpec{
		Files:   snapshot.Open(r.store, dir.Files(), snapshot.Options{Index: dir.Index(), Ignore: brief.Ignore, MaxBytes: brief.MaxBytes, Owned: true, Skipped: skipped}),
		Scratch: dir.Scratch(),
		Cache:   r.home.BuildCache(brief.Source()),
		Path:    brief.Path,
		WorkDir: brief.WorkDir,
		Env:     brief.Env,
		Network: network,
	}
	if brief.Root != "" {
		if spec.Root, err = snapshot.Unpack(ctx, r.store, brief.Root, r.home.Images()); err != nil {
			return nil, fmt.Errorf("unpack the image: %w", err)
		}
	}
	return env.Open(ctx, spec)
}

func (w *work) openWorkspace(ctx context.Context, network bool) error {
	if w.seat.workspace != nil && w.seat.network == network {
		return nil
	}
	w.seat.closeWorkspace()
	workspace, err := w.OpenWorkspace(ctx, w.brief, w.home.Workspace(w.run.ID), network, w.seat.skipped.Add)
	if err == nil {
		w.seat.workspace, w.seat.network = workspace, network
	}
	return err
}

// prepare puts the workspace at the step's input state. Unless this process
// left it there, that ends every process in it and restores the files.
func (w *work) prepare(ctx context.Context, network bool) error {
	if err := w.openWorkspace(ctx, network); err != nil {
		return err
	}
	if w.seat.at == w.state.Workspace {
		return nil
	}
	w.seat.at = ""
	if err := w.seat.workspace.Restore(ctx, w.state.Workspace); err != nil {
		return err
	}
	w.seat.at = w.state.Workspace
	w.state.Lost, w.state.Background = w.state.Lost || w.state.Background, false
	return nil
}

// act records that the step is about to change things.
func (w *work) act(ctx context.Context) error {
	err := w.attempt.Act(ctx)
	if err == nil {
		w.acted, w.seat.at = true, ""
	}
	return err
}

// snapshot makes the files as they are part of the step's state. On a full disk
// it waits for room, which spares running the step again.
func (w *work) snapshot(ctx context.Context) error {
	for {
		// No run refers to the snapshot until the commit.
		err := w.hold(ctx)
		var taken string
		if err == nil {
			taken, err = w.seat.workspace.Snapshot(ctx)
		}
		if err == nil && w.home.Full() == "" {
			w.state.Workspace, w.seat.at = taken, taken
			return nil
		}
		if err != nil && !store.IsFull(err) {
			return err
		}
		w.release() // so that gc can make room
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(lookAgain):
		}
	}
}
