package starter

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/access"
	"github.com/belay/belay/internal/base/cas"
	"github.com/belay/belay/internal/base/digest"
	"github.com/belay/belay/internal/config"
	"github.com/belay/belay/internal/files/changeset"
	"github.com/belay/belay/internal/files/snapshot"
	"github.com/belay/belay/internal/run"
	"github.com/belay/belay/internal/store/objects"
)

// A Diff is the changes between two checkpoints: content, type and mode,
// without modification times, .git or git-ignored files.
type Diff struct {
	store *objects.Store
	run   string
	set   changeset.Set
	// unstored names what was written in between at paths that .belayignore leaves out.
	unstored []string
}

// Diff returns the changes from one point to another, of one run or of two. If
// from has no run, it is the files that the other started from.
func (c *Client) Diff(ctx context.Context, from, to Point) (*Diff, error) {
	after, err := c.resolve(ctx, to)
	if err != nil {
		return nil, err
	}
	before := run.State{Workspace: after.spec.Base}
	if from.Run != "" {
		start, err := c.resolve(ctx, from)
		if err != nil {
			return nil, err
		}
		before = start.state
	}
	diff, err := c.diff(ctx, after, before.Workspace, after.state.Workspace)
	diff.unstored = slices.DeleteFunc(after.state.Unstored, func(path string) bool { return slices.Contains(before.Unstored, path) })
	return diff, err
}

func (c *Client) diff(ctx context.Context, of loadedPoint, from, to string) (*Diff, error) {
	set, err := changeset.Between(ctx, c.store.Objects, from, to, of.spec.Excludes)
	return &Diff{store: c.store.Objects, run: of.run.ID, set: set}, wrapRun(of.run.ID, err)
}

// wrapRun adds the run's id to an error.
func wrapRun(run string, err error) error {
	if err != nil {
		return fmt.Errorf("run %s: %w", run, err)
	}
	return nil
}

// Files lists the changed files, with their counts of lines.
func (d *Diff) Files(ctx context.Context) ([]belay.FileChange, error) {
	files, err := changeset.Stat(ctx, d.store, d.set.Changes)
	return files, wrapRun(d.run, err)
}

// Only returns the part of the diff at or below some paths, which start at the top of the workspace.
func (d *Diff) Only(paths ...string) *Diff {
	return &Diff{d.store, d.run, d.set.Below(paths), changeset.Set{Ignored: d.unstored}.Below(paths).Ignored}
}

// LeftOut names the paths that differ too, but that git or .belayignore ignores.
func (d *Diff) LeftOut() []string { return slices.Concat(d.set.Ignored, d.unstored) }

// Split returns one diff for each changed file. It reads none of them.
func (d *Diff) Split() []*Diff {
	parts := make([]*Diff, 0, len(d.set.Changes))
	for change := range slices.Chunk(d.set.Changes, 1) {
		parts = append(parts, &Diff{store: d.store, run: d.run, set: changeset.Set{Changes: change}})
	}
	return parts
}

// WritePatch writes the changes in the form that git apply accepts.
func (d *Diff) WritePatch(ctx context.Context, w io.Writer) error {
	return wrapRun(d.run, changeset.WritePatch(ctx, d.store, w, d.set.Changes, true))
}

// WriteText is [Diff.WritePatch] for a person to read: it only names binary files.
func (d *Diff) WriteText(ctx context.Context, w io.Writer) error {
	return wrapRun(d.run, changeset.WritePatch(ctx, d.store, w, d.set.Changes, false))
}

// Export writes the files of a point into dir, which must be empty or absent.
func (c *Client) Export(ctx context.Context, point Point, dir string) error {
	at, err := c.resolve(ctx, point)
	if err != nil {
		return err
	}
	target, err := emptyDir(dir)
	if err != nil {
		return err
	}
	return wrapRun(at.run.ID, snapshot.Open(c.store.Objects, target, snapshot.Options{}).Restore(ctx, at.state.Workspace))
}

// WriteArchive writes the files of a point as a tar archive.
func (c *Client) WriteArchive(ctx context.Context, point Point, w io.Writer) error {
	at, err := c.resolve(ctx, point)
	if err != nil {
		return err
	}
	tree, err := digest.Parse(at.state.Workspace)
	if err == nil {
		err = snapshot.WriteTar(ctx, c.store.Objects, w, tree)
	}
	return wrapRun(at.run.ID, err)
}

// Upload stores the files of a tar archive, and returns a name that tasks can
// give as their [belay.Task.Upload] for a day.
func (c *Client) Upload(ctx context.Context, archive io.Reader) (string, error) {
	settings, err := config.Load(c.home.Config())
	if err := cmp.Or(c.caller.Need(access.Member, "upload files"), err); err != nil {
		return "", err
	}
	ctx, release, err := c.store.Objects.Hold(ctx)
	if err != nil {
		return "", err
	}
	defer release()
	tree, err := snapshot.ReadTar(ctx, c.store.Objects, archive, int64(settings.MaxWorkspace))
	if err != nil {
		return "", err
	}
	return tree.String(), c.store.Objects.KeepUpload(ctx, tree)
}

// KeepUpload is for Belay's own front ends. It does as [Client.Upload] for a snapshot whose objects have been sent already.
func (c *Client) KeepUpload(ctx context.Context, tree digest.Hash) error {
	settings, err := config.Load(c.home.Config())
	if err := cmp.Or(c.caller.Need(access.Member, "upload files"), err); err != nil {
		return err
	}
	ctx, release, err := c.store.Objects.Hold(ctx)
	if err != nil {
		return err
	}
	defer release()
	checker := snapshot.Checker{Store: c.store.Objects, MaxBytes: int64(cmp.Or(settings.MaxWorkspace, snapshot.DefaultMaxBytes))}
	if err := checker.Check(ctx, tree); err != nil {
		return belay.Invalid("check the upload: %w", err)
	}
	err = snapshot.Added(ctx, c.store.Objects, tree, nil, func(o snapshot.Object) error {
		if has, err := c.store.Objects.Has(ctx, o.Hash); !has {
			return cmp.Or(err, fmt.Errorf("%w: object %.12s is missing", cas.ErrDamaged, o.Hash))
		}
		return nil
	})
	if err != nil {
		return err
	}
	return c.store.Objects.KeepUpload(ctx, tree)
}

// ReadFile returns a regular file of a point, by its path from the top. It
// fails with [fs.ErrNotExist] if there is none, and for one of over limit bytes.
func (c *Client) ReadFile(ctx context.Context, point Point, path string, limit int64) ([]byte, error) {
	at, err := c.resolve(ctx, point)
	if err != nil {
		return nil, err
	}
	tree, err := digest.Parse(at.state.Workspace)
	if err != nil {
		return nil, err
	}
	switch entry, err := snapshot.Lookup(ctx, c.store.Objects, tree, path); {
	case err != nil:
		return nil, wrapRun(at.run.ID, err)
	case entry.Kind != snapshot.File:
		return nil, &fs.PathError{Op: "read", Path: path, Err: fs.ErrNotExist}
	case entry.Size > limit:
		return nil, belay.Invalid("%q has more than %d bytes", path, limit)
	default:
		return snapshot.Read(ctx, c.store.Objects, entry)
	}
}

// emptyDir returns the real path of dir, which it creates if needed.
func emptyDir(dir string) (string, error) {
	entries, err := os.ReadDir(dir)
	if errors.Is(err, fs.ErrNotExist) {
		err = os.MkdirAll(dir, 0o777)
	}
	if err != nil {
		return "", belay.Invalid("use %q as a directory: %w", dir, err)
	}
	if len(entries) > 0 {
		return "", belay.Invalid("%q is not empty; name a new or empty directory", dir)
	}
	if dir, err = filepath.Abs(dir); err != nil {
		return "", err
	}
	return filepath.EvalSymlinks(dir)
}
