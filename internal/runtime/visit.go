package runtime

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"net"
	"time"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/base/clock"
	"github.com/belay/belay/internal/base/crash"
	"github.com/belay/belay/internal/base/text"
	"github.com/belay/belay/internal/run"
	"github.com/belay/belay/internal/runtime/session"
	"github.com/belay/belay/internal/runtime/visits"
	"github.com/belay/belay/internal/store/state"
)

// busyWait is how long a visit that has ended waits for a step to leave the files, so that its changes can be stored by themselves.
const busyWait = time.Second

// What a person is told of their changes.
const (
	withCall    = "a call of the agent's is at work on the files; what you changed is recorded with that call, and undone if it is rolled back"
	readOnlyRun = "what you changed is not kept, because "
)

// A visit is a person's use of the environment of a run that is open.
type visit struct {
	session.Visit
	*Runtime
	id   string
	live *session.Live
}

var _ visits.Host = (*Runtime)(nil)

// Exec implements [visits.Host].
func (r *Runtime) Exec(ctx context.Context, id string, edit belay.Edited, cmd belay.Command) (result visits.Result, _ error) {
	v, err := r.visit(ctx, id)
	if err != nil {
		return result, err
	}
	defer v.leave()
	if edit.What != "" {
		defer v.BeginEdit()()
	}
	before := v.filesAt()
	exit, err := v.live.Run(ctx, cmd)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return result, belay.Invalid("there is no program %q in the run's environment; for a command line, use: -- sh -c '…'", cmd.Args[0])
	case v.Live() != v.live:
		return result, errEnded(id)
	case edit.What == "":
		return visits.Result{Code: exit.Code}, err
	}
	note, recordErr := v.record(crash.In(context.WithoutCancel(ctx), "visit"), edit, before)
	return visits.Result{Code: exit.Code, Note: note}, cmp.Or(recordErr, err)
}

// Dial implements [visits.Host].
func (r *Runtime) Dial(ctx context.Context, id string, port int) (_ net.Conn, done func(), _ error) {
	v, err := r.visit(ctx, id)
	if err != nil {
		return nil, nil, err
	}
	dialer, ok := v.live.Access.(interface {
		Dial(context.Context, int) (net.Conn, error)
	})
	if !ok {
		v.leave()
		return nil, nil, belay.Invalid("the environment of run %s cannot forward a port, since its workspace has no Dial method", id)
	}
	conn, err := dialer.Dial(ctx, port)
	if err != nil {
		v.leave()
		return nil, nil, belay.Invalid("nothing in run %s listens on port %d", id, port)
	}
	return conn, v.leave, nil
}

func errEnded(id string) error {
	return run.WrongState("the environment of run %s has ended or was started again, so what you changed since the run's last step is not kept", id)
}

// visit returns once the run's environment is running. It starts that if no step is about to.
func (r *Runtime) visit(ctx context.Context, id string) (*visit, error) {
	v := &visit{Visit: r.sessions.Visit(id), Runtime: r, id: id}
	for {
		rec, err := r.deps.Store.Run(ctx, id)
		switch {
		case err != nil:
		case rec.Status.Ended() || rec.CancelReason != "":
			err = run.WrongState("run %s has ended, so it has no environment that is running", id)
		case rec.Worker != r.deps.Worker && rec.Worker != "":
			err = belay.Invalid("run %s is on the worker %s; do this there, with that worker's BELAY_HOME", id, rec.Worker)
		default:
			v.IfFilesIdle(func(s *session.Session, alone bool) { err = v.start(ctx, s, alone) })
		}
		if v.live = v.Live(); err == nil && v.live != nil {
			return v, nil
		}
		if err = cmp.Or(err, clock.Sleep(ctx, 20*time.Millisecond)); err != nil {
			v.leave()
			return nil, err
		}
	}
}

// start brings the workspace to the run's state, as a step would.
func (v *visit) start(ctx context.Context, s *session.Session, alone bool) error {
	rec, at, err := v.load(ctx)
	if err == nil && alone {
		err = s.LoadSettings(ctx, v.deps.Opener, rec)
	}
	switch {
	case err != nil || !s.HasSettings(rec):
		return err
	case s.Lacks != "":
		return belay.Invalid("%s", s.Lacks)
	case len(s.Spec.Attempts) > 0 && at.Turn == 0:
		return run.WrongState("the attempts of run %s each have an environment of their own; `belay show %[1]s` lists them", v.id)
	case s.Live() == nil || !s.IsOpen():
		if err := s.OpenWorkspace(ctx, v.deps.Opener, s.AccessIn(at, false)); err != nil {
			return err
		}
		if err := s.Restore(ctx, rec.EditedFiles(at.Workspace)); err != nil {
			return err
		}
	}
	if s.InSetup(at) {
		return nil
	}
	return s.StartServices(ctx)
}

func (v *visit) load(ctx context.Context) (run.Record, run.State, error) {
	rec, err := v.deps.Store.Run(ctx, v.id)
	if err != nil {
		return rec, run.State{}, err
	}
	at, err := state.Named(ctx, v.deps.Objects, rec.Head.State)
	return rec, at, err
}

// filesAt returns the snapshot that the files were last at, or "" if a step is at work on them.
func (v *visit) filesAt() (snapshot string) {
	v.IfFilesIdle(func(s *session.Session, _ bool) { snapshot = s.At })
	return snapshot
}

// record stores what the person has done, unless the files are still at the snapshot before, and has the run take it.
func (v *visit) record(ctx context.Context, what belay.Edited, before string) (note string, err error) {
	ctx, release, err := v.deps.Objects.Hold(ctx)
	if err != nil {
		return "", err
	}
	defer release()
	for deadline := time.Now().Add(busyWait); time.Now().Before(deadline); time.Sleep(10 * time.Millisecond) {
		if v.IfFilesIdle(func(s *session.Session, _ bool) { note, err = v.recordIdle(ctx, s, what, before) }) {
			return note, err
		}
	}
	rec, err := v.deps.Store.Run(ctx, v.id)
	if err == nil {
		_, err = v.post(ctx, rec, run.Edit{Edited: what})
	}
	return withCall, err
}

func (v *visit) recordIdle(ctx context.Context, s *session.Session, what belay.Edited, before string) (note string, _ error) {
	if s.Live() != v.live {
		return "", errEnded(v.id)
	}
	rec, at, err := v.load(ctx)
	if err != nil {
		return "", err
	}
	edit := run.Edit{Edited: what}
	if edit.Snapshot, err = s.Workspace.Snapshot(ctx); err != nil || edit.Snapshot == before && s.At == before {
		return "", err
	}
	if s.At != rec.EditedFiles(at.Workspace) {
		return "", errEnded(v.id)
	}
	crash.Point(ctx, "snapshotted")
	stored, err := v.post(ctx, rec, edit)
	switch frozen := s.Spec.Frozen(at); {
	case err != nil:
		return "", err
	case !stored:
		return withCall, nil
	case frozen != "":
		note = readOnlyRun + frozen
	}
	s.At = edit.Snapshot
	return note, nil
}

// post gives the run an edit, and reports whether that has kept its snapshot.
func (v *visit) post(ctx context.Context, rec run.Record, edit run.Edit) (stored bool, _ error) {
	edit.What = text.Line(v.live.Mask.Hide(edit.What), 300)
	rec, err := v.deps.Store.Apply(ctx, v.id, run.RecordEdit{AsRead: rec, Edit: edit}, nil)
	if errors.Is(err, run.ErrChanged) {
		return false, errEnded(v.id)
	} else if err != nil {
		return false, err
	}
	crash.Point(ctx, "recorded")
	v.deps.Store.OnWake(ctx, rec)
	return rec.Edits[len(rec.Edits)-1].Snapshot != "", nil
}

func (v *visit) leave() {
	v.closeWhenIdle(v.id)
	v.End()
}
