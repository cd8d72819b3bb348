package runtime

import (
	"context"

	"github.com/belay/belay/internal/base/crash"
	"github.com/belay/belay/internal/run"
	"github.com/belay/belay/internal/run/step"
	"github.com/belay/belay/internal/runtime/session"
	"github.com/belay/belay/internal/store/state"
)

// Checkpoint gives a name to a run's present state, and leaves the run as it is.
//
// If no step is at work on the files, they are snapshotted afresh, with what
// background processes have written. A call in flight is left out: going on
// from the checkpoint runs that call from its start, and so only once.
func (r *Runtime) Checkpoint(ctx context.Context, request step.CheckpointRequest) (err error) {
	s := r.deps.Store
	ctx, release, err := s.Objects.Hold(crash.In(ctx, "naming"))
	if err != nil {
		return err
	}
	defer release()
	rec, err := s.Run(ctx, request.Run)
	if err != nil {
		return err
	}
	defer func() { err = redact(rec, err) }()
	present, err := state.Named(ctx, s.Objects, rec.Head.State)
	if err != nil {
		return err
	}
	r.sessions.IfFilesIdle(rec.ID, func(s *session.Session) {
		if s.At == present.Workspace && s.IsOpen() && rec.Worker == r.deps.Worker {
			present.Workspace, err = s.Workspace.Snapshot(ctx)
		}
	})
	if err != nil {
		return err
	}
	batch := s.Objects.NewBatch()
	hash, err := state.Save(ctx, batch, present)
	if err != nil {
		return err
	}
	crash.Point(ctx, "worked")
	defer crash.Point(ctx, "committed")
	_, err = s.Apply(ctx, rec.ID, run.NameCheckpoint{AsRead: rec, Name: request.Name, Turn: present.Turn, State: hash}, batch)
	return err
}
