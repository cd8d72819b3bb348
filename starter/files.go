package starter

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/changeset"
	"github.com/belay/belay/internal/snapshot"
	"github.com/belay/belay/internal/state"
	"github.com/belay/belay/internal/store"
)

// A Diff is the changes between two checkpoints: content, type and mode,
// without modification times, .git or git-ignored files.
type Diff struct {
	store *store.Store
	set   changeset.Set
}

// Diff returns what a run has changed.
func (c *Client) Diff(ctx context.Context, id string) (*Diff, error) {
	run, head, err := c.head(ctx, id)
	if err != nil {
		return nil, err
	}
	brief, err := state.Load[state.Brief](ctx, c.store, run.Brief)
	if err != nil {
		return nil, err
	}
	set, err := changeset.Between(ctx, c.store, brief.Base, head.Workspace)
	return &Diff{c.store, set}, err
}

// Files lists the changed files, with their counts of lines.
func (d *Diff) Files(ctx context.Context) ([]belay.FileChange, error) {
	return changeset.Stat(ctx, d.store, d.set.Changes)
}

// WritePatch writes the changes in the form that git apply accepts.
func (d *Diff) WritePatch(ctx context.Context, w io.Writer) error {
	return changeset.WritePatch(ctx, d.store, w, d.set.Changes, true)
}

// WriteText is [Diff.WritePatch] for a person to read: it only names binary files.
func (d *Diff) WriteText(ctx context.Context, w io.Writer) error {
	return changeset.WritePatch(ctx, d.store, w, d.set.Changes, false)
}

// Export writes a run's files into dir, which must be empty or absent.
func (c *Client) Export(ctx context.Context, id, dir string) error {
	run, head, err := c.head(ctx, id)
	if err != nil {
		return err
	}
	target, err := emptyDir(dir)
	if err != nil {
		return err
	}
	if err := snapshot.Open(c.store, target, snapshot.Options{}).Restore(ctx, head.Workspace); err != nil {
		return fmt.Errorf("export run %s: %w", run.ID, err)
	}
	return nil
}

func (c *Client) head(ctx context.Context, id string) (store.Run, state.State, error) {
	run, err := c.store.Find(ctx, id)
	if err != nil {
		return run, state.State{}, err
	}
	head, err := state.Head(ctx, c.store, run)
	return run, head, err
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
