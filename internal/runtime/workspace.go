package runtime

import (
	"context"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/snapshot"
)

// offline reports whether commands are cut off from everything but the workspace.
func (w *work) offline() (bool, error) {
	env, err := w.environments.Lookup(w.brief.Profile.Environment)
	if err != nil {
		return false, err
	}
	return env.Capabilities().Isolated && !w.brief.Profile.Network, nil
}

func (w *work) openWorkspace(ctx context.Context) error {
	if w.seat.workspace != nil {
		return nil
	}
	env, err := w.environments.Lookup(w.brief.Profile.Environment)
	if err != nil {
		return err
	}
	dir := w.home.Workspace(w.run.ID)
	workspace, err := env.Open(ctx, belay.WorkspaceSpec{
		Files: snapshot.Open(w.store, dir.Files(), snapshot.Options{
			Index: dir.Index(), Ignore: w.brief.Ignore, MaxBytes: w.brief.MaxBytes, Owned: true,
		}),
		Scratch: dir.Scratch(),
		Cache:   w.home.BuildCache(w.brief.Path),
		Path:    w.brief.Path,
		WorkDir: w.brief.WorkDir,
		Env:     w.brief.Env,
		Network: w.brief.Profile.Network,
	})
	if err == nil {
		w.seat.workspace = workspace
	}
	return err
}

// prepare puts the workspace at the step's input state. Unless this process
// left it there, that ends every process in it and restores the files.
func (w *work) prepare(ctx context.Context) error {
	if err := w.openWorkspace(ctx); err != nil {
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
	w.lostProcesses = w.lostProcesses || w.state.Background
	w.state.Background = false
	return nil
}
