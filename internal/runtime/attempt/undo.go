package attempt

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"os"
	"slices"
	"syscall"

	"github.com/belay/belay/internal/files/changeset"
	"github.com/belay/belay/internal/files/snapshot"
)

// UndoCheck is [Files.Keep] after a check, which only judges and may change no file. If processes
// are running, such as the dev server whose log the check has made grow, they are spared.
func (f *Files) UndoCheck(ctx context.Context) error {
	s, state := f.a.Session, &f.a.Out.State
	if s.Edited(f.edits) { // what a person has changed meanwhile cannot be told apart, and must not be lost
		_, err := f.Keep(ctx, f.Frozen())
		return err
	}
	_, err := f.keep(ctx, func(before string) (string, error) {
		changed, err := f.changedSince(ctx, before)
		if changed && err == nil && (state.Background || s.Services.Running()) && f.undoInPlace(ctx, before) == nil {
			s.At = before
		}
		if changed {
			return "it only judges", err
		}
		return "", err
	})
	return err
}

// undoInPlace puts back the files that have changed since a snapshot, and keeps each open where
// it is. It leaves what git ignores, which may be a database in use.
func (f *Files) undoInPlace(ctx context.Context, before string) error {
	set, err := f.ChangesSince(ctx, before)
	if err != nil {
		return err
	}
	inGit, err := set.ChangesGit(ctx, f.a.Deps.Objects)
	if inGit || slices.ContainsFunc(set.Changes, func(c changeset.Change) bool { return !isFileOrNothing(c.Old) || !isFileOrNothing(c.New) }) {
		err = errors.ErrUnsupported
	}
	if err != nil {
		return err
	}
	return f.EditOnWorker(ctx, func() error {
		root, err := os.OpenRoot(f.a.Session.Files.Dir())
		if err != nil {
			return err
		}
		defer root.Close()
		for _, c := range set.Changes {
			err = cmp.Or(err, f.putBack(ctx, root, c))
		}
		return err
	})
}

func (f *Files) putBack(ctx context.Context, root *os.Root, c changeset.Change) error {
	if c.Old.Kind == 0 {
		return root.Remove(c.Path)
	}
	file, err := root.OpenFile(c.Path, os.O_WRONLY|os.O_CREATE|os.O_TRUNC|syscall.O_NONBLOCK, 0o600)
	if err != nil {
		return err
	}
	return errors.Join(snapshot.Copy(ctx, f.a.Deps.Objects, file, c.Old), file.Chmod(fs.FileMode(c.Old.Mode).Perm()), file.Close())
}

// isFileOrNothing reports whether an entry can be put back by writing or removing one file.
func isFileOrNothing(e snapshot.Entry) bool {
	return e.Kind == 0 || e.Kind == snapshot.File && e.Link == 0
}
