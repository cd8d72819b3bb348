package snapshot

import (
	"context"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"syscall"

	"github.com/belay/belay/internal/base/cas"
	"github.com/belay/belay/internal/base/digest"
	"github.com/belay/belay/internal/base/ignore"
	"github.com/belay/belay/internal/base/lockfile"
)

// Options say how a directory is snapshotted and restored.
type Options struct {
	// Index is the file that keeps the stat cache between processes. With "",
	// the cache lives in memory only.
	Index string
	// Ignore names, in gitignore syntax, the paths that a snapshot leaves out
	// and a restore leaves alone.
	Ignore string
	// MaxBytes limits the total size of the files. The default is [DefaultMaxBytes].
	MaxBytes int64
	// Owned lets a snapshot lift a file's permissions for a moment to read it.
	// Otherwise the directory is only read, and what is unreadable is skipped.
	Owned bool
	// Owner, if set, is given the files that a restore makes.
	Owner *syscall.Credential
	// Withhold, if set, says which regular files a snapshot leaves out. Filter,
	// if set, returns what to store of one. With a stat cache, each must always
	// decide alike for one Version. They are called from many goroutines.
	Withhold func(path string) bool
	Filter   func(path string, content io.Reader) (io.Reader, error)
	Version  string

	// Base is set if the directory is an overlay on one that [UnpackBase] has made.
	Base *Base

	// Skipped, if set, is told of each path that a snapshot cannot hold.
	// It is called from many goroutines, and so is Progress.
	Skipped func(path, why string)
	// Ignored, if set, is told of the paths that Ignore leaves out, when they
	// first appear and perhaps again. It too is called from many goroutines.
	Ignored func(path string)
	// Progress, if set, is told how many of the new bytes have been stored.
	Progress func(done, total int64)
}

// A Dir is a directory with its stat cache, which makes an unchanged file cost one lstat. Its
// operations run one at a time.
type Dir struct {
	path  string
	store cas.Store
	opts  Options
	rules ignore.Rules

	mu    sync.Mutex
	index *index
}

// Open returns the directory at an absolute path. It touches nothing yet.
func Open(s cas.Store, path string, opts Options) *Dir {
	if opts.MaxBytes == 0 {
		opts.MaxBytes = DefaultMaxBytes
	}
	if opts.Skipped == nil {
		opts.Skipped = func(string, string) {}
	}
	if opts.Ignored == nil {
		opts.Ignored = func(string) {}
	}
	if opts.Progress == nil {
		opts.Progress = func(int64, int64) {}
	}
	return &Dir{path: path, store: s, opts: opts, rules: ignore.Rules{}.With("", opts.Ignore)}
}

// Dir returns the directory's path.
func (d *Dir) Dir() string { return d.path }

// Store returns where its snapshots are kept.
func (d *Dir) Store() cas.Store { return d.store }

// Options returns those that it was opened with, and their defaults.
func (d *Dir) Options() Options { return d.opts }

// Snapshot durably stores the directory and returns its hash. The caller must
// hold the store until a run refers to that hash. Other processes may be at
// work in the directory: a file that vanishes meanwhile is left out.
func (d *Dir) Snapshot(ctx context.Context) (string, error) {
	tree, err := d.indexed(ctx, (*walk).snapshot)
	if err != nil {
		return "", fmt.Errorf("snapshot files: %w", err)
	}
	return tree.String(), nil
}

// Restore makes the directory exactly what a snapshot recorded, touching only
// what differs. No other process may be at work in it.
func (d *Dir) Restore(ctx context.Context, snapshot string) error {
	tree, err := digest.Parse(snapshot)
	if err == nil {
		_, err = d.indexed(ctx, func(w *walk) error {
			w.startFromBase()
			return w.restore(tree)
		})
	}
	if err != nil {
		return fmt.Errorf("restore files: %w", err)
	}
	return nil
}

// Each calls found for every entry with this name in the snapshot that has just
// been taken, and does not look inside them.
func (d *Dir) Each(name string, found func(path string, entry Entry)) {
	d.index.root.find("", name, found)
}

// indexed runs an operation that brings the index up to date with the directory.
func (d *Dir) indexed(ctx context.Context, operation func(*walk) error) (digest.Hash, error) {
	d.mu.Lock()
	defer d.mu.Unlock()

	generation, err := d.store.Generation(ctx)
	if err != nil {
		return digest.Hash{}, err
	}
	if key := indexKey(generation, d.opts.Ignore+d.opts.Version); d.index == nil || d.index.key != key {
		d.index = loadIndex(d.opts.Index, key)
	}
	w := newWalk(ctx, d)
	defer w.cancel(nil)
	if err := operation(w); err != nil {
		d.index = nil // it is half updated; the saved one is older, and still true
		return digest.Hash{}, err
	}
	d.index.saveIfWorthwhile(d.opts.Index)
	return d.index.root.Hash, nil
}

// Unpack returns a directory in parent that holds a snapshot's files, for
// readers to share. It restores them the first time.
func Unpack(ctx context.Context, s cas.Store, snapshot, parent string) (string, error) {
	dir := filepath.Join(parent, snapshot)
	files := filepath.Join(dir, "files")
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return "", err
	}
	lock, err := lockfile.Wait(ctx, filepath.Join(dir, "lock"), lockfile.Exclusive)
	if err != nil {
		return "", err
	}
	defer lock.Close()
	if _, err := os.Stat(files); err == nil {
		return files, nil
	}
	partial := filepath.Join(dir, "partial")
	if err := Open(s, partial, Options{Owned: true}).Restore(ctx, snapshot); err != nil {
		return "", err
	}
	syscall.Sync() // nothing checks these files again, not even after a power cut
	return files, os.Rename(partial, files)
}

// maxNotes is how many skipped paths are named one by one.
const maxNotes = 10

// Skips collects the paths that snapshots leave out. The zero value is empty.
type Skips struct {
	mu      sync.Mutex
	known   map[string]bool
	pending []string
	ignored []string
}

// Add is for [Options.Skipped].
func (s *Skips) Add(path, why string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.known == nil {
		s.known = map[string]bool{}
	}
	if !s.known[path] {
		s.known[path], s.pending = true, append(s.pending, fmt.Sprintf("skipped %q: %s", path, why))
	}
}

// AddIgnored is for [Options.Ignored].
func (s *Skips) AddIgnored(path string) {
	s.Add(path, "it is in .belayignore, so the user will not get it")
	s.mu.Lock()
	defer s.mu.Unlock()
	s.ignored = append(s.ignored, path)
}

// TakeIgnored returns the paths that [Skips.AddIgnored] has had since the last call.
func (s *Skips) TakeIgnored() []string {
	s.mu.Lock()
	defer s.mu.Unlock()
	taken := s.ignored
	s.ignored = nil
	return taken
}

// Notes describes the paths that it has not described before.
func (s *Skips) Notes() []string {
	s.mu.Lock()
	defer s.mu.Unlock()
	notes := slices.Sorted(slices.Values(s.pending))
	s.pending = nil
	if len(notes) > maxNotes {
		return append(notes[:maxNotes], fmt.Sprintf("skipped %d more", len(notes)-maxNotes))
	}
	return notes
}
