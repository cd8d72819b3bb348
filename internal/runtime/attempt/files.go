package attempt

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"syscall"
	"time"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/base/clock"
	"github.com/belay/belay/internal/base/crash"
	"github.com/belay/belay/internal/files/changeset"
	"github.com/belay/belay/internal/files/snapshot"
	"github.com/belay/belay/internal/run"
	"github.com/belay/belay/internal/store/database"
)

// longestOutage is how long a cluster's worker keeps the outcome of a call that it cannot store.
const longestOutage = 5 * time.Minute

// Files keeps the session's workspace and the attempt's state in step with each other.
type Files struct {
	a *Attempt
	// touched says that the attempt may have changed the workspace.
	touched bool
	// edits is the session's count as the attempt began.
	edits int64
}

// Frozen says why the run may not change its files, or "".
func (f *Files) Frozen() string { return f.a.Spec.Frozen(f.a.Out.State) }

// Open opens the workspace, whatever is in it.
func (f *Files) Open(ctx context.Context) error {
	return f.a.Session.OpenWorkspace(ctx, f.a.Deps.Opener, f.a.Session.AccessIn(f.a.Out.State, f.mayReadGuarded()))
}

// Prepare puts the workspace at the attempt's state, with its services running. Unless this
// process left it there, that ends every process in it and restores the files.
func (f *Files) Prepare(ctx context.Context) error { return f.PrepareAt(ctx, f.a.Out.State.Workspace) }

// PrepareAt is [Files.Prepare] with other files than those of the attempt's state.
func (f *Files) PrepareAt(ctx context.Context, snapshot string) error {
	s, state := f.a.Session, &f.a.Out.State
	err := f.Open(ctx)
	if err == nil && s.At != snapshot {
		err = s.Restore(ctx, snapshot)
	} else if err == nil {
		s.AdmitVisitors() // it may only have been warmed up
	}
	if s.Restored {
		state.Lost, state.Background, s.Restored = state.Lost || state.Background, false, false
	}
	if err != nil || s.InSetup(*state) {
		return err
	}
	return s.StartServices(ctx)
}

// PrepareMeanwhile puts the files in place while the attempt waits for a model, so that the first
// call finds them, and then lets others use them. The attempt must leave the workspace alone until
// it has called finish, which waits for the files if they are wanted.
func (f *Files) PrepareMeanwhile(ctx context.Context) (finish func(wanted bool)) {
	s, state := f.a.Session, f.a.Out.State
	ctx, cancel := context.WithCancel(ctx)
	unlocked := make(chan func(), 1)
	// A machine may be out of reach for long, and a run that waits for its model keeps no sandbox.
	if s.Workspace != nil || s.Capabilities.Remote || f.a.Record.WaitReason != "" {
		unlocked <- s.UnlockFiles()
	} else {
		access := s.AccessIn(state, f.mayReadGuarded())
		go func() {
			s.WarmUp(ctx, f.a.Deps.Opener, access, state.Workspace)
			unlocked <- s.UnlockFiles()
		}()
	}
	return func(wanted bool) {
		defer cancel()
		if !wanted {
			cancel()
		}
		relock := <-unlocked
		relock()
	}
}

// Touch notes that the workspace may no longer be at the attempt's state.
func (f *Files) Touch() {
	f.TouchOnly()
	f.a.watchNetwork()
}

// TouchOnly is [Files.Touch] for a step that runs nothing, and so need not watch the network.
func (f *Files) TouchOnly() { f.touched, f.a.Session.At = true, "" }

// Touched reports whether [Files.Touch] has been called.
func (f *Files) Touched() bool { return f.touched }

// StartChange records in the store that the attempt is about to have effects, in the workspace too.
func (f *Files) StartChange(ctx context.Context) error {
	err := f.a.StartEffects(ctx)
	if err == nil {
		f.Touch()
		crash.Point(ctx, "acting")
	}
	return err
}

// OnWorker returns the session's directory on the worker, with the files that the workspace was prepared with.
func (f *Files) OnWorker(ctx context.Context) (*os.Root, error) {
	s := f.a.Session
	if s.Remote() != nil {
		if err := s.Files.Restore(ctx, s.At); err != nil {
			return nil, err
		}
	}
	return os.OpenRoot(s.Files.Dir())
}

// EditOnWorker has the workspace take what edit does to that directory. Its processes live on
// if it works in that very directory, or is remote. Otherwise it is restored.
func (f *Files) EditOnWorker(ctx context.Context, edit func() error) error {
	s := f.a.Session
	if local, ok := s.Workspace.(belay.Files); ok && local.Dir() == s.Files.Dir() {
		return edit()
	}
	ctx, err := f.a.Hold(ctx)
	if err != nil {
		return err
	}
	before, err := s.Workspace.Snapshot(ctx) // which brings the directory of any other up to date
	if err == nil && s.Remote() != nil {
		if err = s.Files.Restore(ctx, before); err == nil {
			before, err = s.Files.Snapshot(ctx) // what the worker's disk cannot hold must not count as edited
		}
	}
	if err == nil {
		err = edit()
	}
	if err != nil {
		return err
	}
	edited, err := s.Files.Snapshot(ctx)
	if err != nil {
		return err
	}
	defer f.Touch()
	if s.Remote() != nil {
		return s.Remote().Patch(ctx, before, edited)
	}
	return f.PrepareAt(ctx, edited)
}

// KeepRoot makes what setup has installed outside the workspace part of the attempt's state.
func (f *Files) KeepRoot(ctx context.Context) error {
	if !f.a.Session.Access.Installs {
		return nil
	}
	ctx, err := f.a.Hold(ctx)
	if err == nil {
		f.a.Out.State.Root, err = f.a.Session.SnapshotRoot(ctx, f.a.Deps.Opener)
	}
	return err
}

// Keep makes what the attempt did to the files part of its state, or else rolls it
// back and says why. Frozen, if set, is why they may not change.
func (f *Files) Keep(ctx context.Context, frozen string) (undone string, _ error) {
	return f.keep(ctx, func(before string) (string, error) {
		if frozen == "" {
			return "", nil
		}
		changed, err := f.changedSince(ctx, before)
		if changed {
			return frozen, err
		}
		return "", err
	})
}

// keep is [Files.Keep] with a function that says why the changes since a snapshot may not stay, or "".
func (f *Files) keep(ctx context.Context, objection func(before string) (string, error)) (undone string, _ error) {
	if !f.touched {
		return "", nil
	}
	crash.Point(ctx, "acted")
	before := f.a.Out.State.Workspace
	err := f.snapshot(ctx)
	if errors.Is(err, snapshot.ErrTooLarge) {
		undone, err = fmt.Sprintf("%v; keep large files in /tmp", errors.Unwrap(err)), nil
	} else if err == nil {
		undone, err = objection(before)
	}
	switch {
	case err != nil:
		return "", err
	case undone == "":
		return "", cmp.Or(f.recordHistory(ctx, before), f.checkVerdict(ctx, before))
	}
	f.a.Out.State.Workspace = before
	return undone, f.Prepare(ctx)
}

// ChangesSince compares the files of the attempt's state with a snapshot. Git-ignored files do not count.
func (f *Files) ChangesSince(ctx context.Context, before string) (changeset.Set, error) {
	return changeset.Between(ctx, f.a.Deps.Objects, before, f.a.Out.State.Workspace, f.a.Spec.Excludes)
}

// changedSince reports whether a file or a repository differs from a snapshot's.
func (f *Files) changedSince(ctx context.Context, before string) (bool, error) {
	set, err := f.ChangesSince(ctx, before)
	if err != nil || len(set.Changes) > 0 {
		return true, err
	}
	return set.ChangesGit(ctx, f.a.Deps.Objects)
}

// checkVerdict withdraws the run's verdict if the files that it was given on have changed since a snapshot.
func (f *Files) checkVerdict(ctx context.Context, before string) error {
	if f.a.Record.Verdict == nil {
		return nil
	}
	set, err := f.ChangesSince(ctx, before)
	f.a.Out.DropsVerdict = f.a.Out.DropsVerdict || len(set.Changes) > 0
	return err
}

// snapshot makes the files as they are part of the attempt's state. It waits out a
// full disk or an outage of the store, which spares running the step again. In a
// cluster it does so only for a while, since another worker may have neither.
func (f *Files) snapshot(ctx context.Context) error {
	a := f.a
	// A hold from before is needed by what the step has stored already.
	for mustHold, began := a.release != nil, time.Now(); ; {
		held, err := a.Hold(ctx) // no run refers to the snapshot until the commit
		var taken string
		if err == nil {
			taken, err = a.Session.Workspace.Snapshot(held)
		}
		if err == nil && a.Deps.Home.Full() == "" {
			a.Out.State.Workspace, a.Session.At = taken, taken
			crash.Point(ctx, "snapshotted")
			return nil
		}
		if err != nil && !database.IsFull(err) && !database.IsDown(err) {
			return err
		}
		if mustHold || a.Deps.Worker != "" && time.Since(began) > longestOutage {
			return cmp.Or(err, error(syscall.ENOSPC))
		}
		a.Release() // so that gc can make room
		if err := clock.Sleep(ctx, run.RecheckEvery); err != nil {
			return err
		}
	}
}
