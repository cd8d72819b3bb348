// Package workdir keeps a sandbox's files on disk. A small tree is a plain directory. A large one is an
// overlay on a base that it shares with similar ones, so that it costs only what it has changed.
package workdir

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"

	"github.com/belay/belay/internal/base/cas"
	"github.com/belay/belay/internal/base/digest"
	"github.com/belay/belay/internal/base/disk"
	"github.com/belay/belay/internal/base/overlay"
	"github.com/belay/belay/internal/files/snapshot"
)

// A Mode says when an overlay is used, where the system has them.
type Mode string

// The modes. The zero value is Auto.
const (
	Auto   Mode = "auto"
	Always Mode = "always"
	Never  Mode = "never"
)

// ModeOf returns the one that a setting names.
func ModeOf(setting string) Mode { return Mode(strings.ToLower(setting)) }

// LargeTree is the number of entries above which [Auto] uses an overlay. Below that, a copy and a scan are quick.
const LargeTree = 5000

// A Place says where files are kept.
type Place struct {
	// Files is where commands find them. It lies in the run's directory, which is beside those of other runs.
	Files string
	// Bases holds the shared ones. Only trees with the same Source, which may be any text, share one.
	Bases, Source string
	Mode          Mode
}

// An Environment can take a [Dir] as its spec's files.
type Environment interface{ TakesOverlays() }

// The paths of an overlay's own, from the directory above its files. Lower is a link to its base.
const (
	ownDir    = "overlay"
	lowerDir  = ownDir + "/lower"
	upperDir  = ownDir + "/upper"
	indexFile = ownDir + "/index"
)

// BaseOf returns the base that the files in a run's directory stand on, or "". What
// snapshots leave out lasts only as long as that base can be had.
func BaseOf(dir string) string {
	files, err := os.Readlink(filepath.Join(dir, lowerDir))
	if err != nil {
		return ""
	}
	return filepath.Dir(files)
}

// A Dir is a [belay.Files] that finds its form at its first restore.
type Dir struct {
	store cas.Store
	place Place
	opts  snapshot.Options

	mu    sync.Mutex
	files *snapshot.Dir
	// These are set for an overlay.
	mount *overlay.Mount
	base  base
}

// New returns the directory in a place. It touches nothing yet.
func New(s cas.Store, place Place, opts snapshot.Options) *Dir {
	return &Dir{store: s, place: place, opts: opts}
}

func (d *Dir) path(name string) string { return filepath.Join(filepath.Dir(d.place.Files), name) }

// Dir returns where this process finds the files.
func (d *Dir) Dir() string {
	if files, err := d.current(); err == nil {
		return files.Dir()
	}
	return d.place.Files
}

// Enter returns the start of a command line, whose rest finds the files at a path. It is empty for a plain directory.
func (d *Dir) Enter() (wrapper []string, path string) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.mount != nil {
		wrapper = d.mount.Wrapper()
	}
	return wrapper, d.place.Files
}

func (d *Dir) current() (*snapshot.Dir, error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	switch {
	case d.files == nil:
		return nil, errors.New("the files have not been restored")
	case d.mount != nil && d.base.isGone():
		return nil, errors.New("the files that the run shares with others have been deleted")
	}
	return d.files, nil
}

// Snapshot is [snapshot.Dir.Snapshot].
func (d *Dir) Snapshot(ctx context.Context) (string, error) {
	files, err := d.current()
	if err != nil {
		return "", err
	}
	return files.Snapshot(ctx)
}

// Patch is [snapshot.Dir.Patch].
func (d *Dir) Patch(ctx context.Context, from, to string) error {
	files, err := d.current()
	if err != nil {
		return err
	}
	return files.Patch(ctx, from, to)
}

// Restore is [snapshot.Dir.Restore].
func (d *Dir) Restore(ctx context.Context, name string) error {
	files, err := d.current()
	if err != nil {
		d.Close()
		files, err = d.open(ctx, name)
	}
	if err != nil {
		return fmt.Errorf("restore files: %w", err)
	}
	return files.Restore(ctx, name)
}

// open chooses the form that suits a snapshot.
func (d *Dir) open(ctx context.Context, name string) (*snapshot.Dir, error) {
	tree, err := digest.Parse(name)
	if err != nil {
		return nil, err
	}
	lower, err := d.findBase(ctx, tree)
	if err != nil {
		return nil, err
	}
	var mount *overlay.Mount
	if lower.lock != nil {
		mount, _ = overlay.Open(ctx, d.path("."), overlay.Layers{Lower: lowerDir, Upper: upperDir, Work: ownDir + "/work", At: filepath.Base(d.place.Files)})
	}
	if mount == nil && ctx.Err() != nil { // or it would stay plain for good
		lower.close()
		return nil, ctx.Err()
	}
	path, opts := d.place.Files, d.opts
	if mount != nil {
		path, opts.Index, opts.Base = mount.Path(), d.path(indexFile), &snapshot.Base{Index: lower.index(), Upper: d.path(upperDir)}
	} else { // a plain directory always works
		lower.close()
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	d.files, d.mount, d.base = snapshot.Open(d.store, path, opts), mount, lower
	return d.files, nil
}

// findBase returns the one that the directory has had, or else one for a tree. It is zero if the directory is to be plain.
func (d *Dir) findBase(ctx context.Context, tree digest.Hash) (base, error) {
	all := basesOf(d.store, d.place, d.opts.Ignore)
	plain, _ := os.ReadDir(d.place.Files) // there may be none yet
	wanted := d.place.Mode != Never && len(plain) == 0
	if dir := BaseOf(d.path(".")); dir != "" && wanted {
		if had := all.use(dir); had.lock != nil {
			return had, nil
		}
		// The upper layer has the paths that snapshots leave out, so it is kept if its base can be made again.
		if remade, err := all.remake(ctx, dir); err == nil {
			return remade, d.link(remade)
		}
	}
	if err := ctx.Err(); err != nil {
		return base{}, err
	}
	// The link goes first and comes last, so that an upper layer is never used on other files.
	_ = os.Remove(d.path(lowerDir)) // if this fails and matters, so does the next line
	if err := disk.RemoveAll(d.path(ownDir)); err != nil || !wanted {
		return base{}, err
	}
	found, err := all.find(ctx, tree)
	if found.lock != nil {
		err = d.link(found)
	}
	return found, err
}

// link puts the upper layer on a base, with no stat cache. It closes the base if that fails.
func (d *Dir) link(to base) error {
	next := d.path(lowerDir + ".new")
	err := cmp.Or(
		os.MkdirAll(d.path(ownDir), 0o700), os.RemoveAll(d.path(indexFile)), os.RemoveAll(next),
		os.Symlink(to.files(), next), os.Rename(next, d.path(lowerDir)),
	)
	if err != nil {
		to.close()
	}
	return err
}

// Close lets go of an overlay and its base. What the directory has changed stays on disk.
func (d *Dir) Close() {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.mount != nil {
		d.mount.Close()
		d.base.close()
	}
	d.files, d.mount = nil, nil
}
