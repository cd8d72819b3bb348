// Package source reads the directory that a run starts from. It never writes there.
package source

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"strings"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/base/disk"
	"github.com/belay/belay/internal/base/git"
	"github.com/belay/belay/internal/base/ignore"
	"github.com/belay/belay/internal/base/text"
	"github.com/belay/belay/internal/config/home"
	"github.com/belay/belay/internal/files/snapshot"
	"github.com/belay/belay/internal/run"
	"github.com/belay/belay/internal/store/objects"
)

// IgnoreFile names, in gitignore syntax, the paths that runs leave out.
const IgnoreFile = ".belayignore"

// maxIgnoreFile is the size limit of the [IgnoreFile].
const maxIgnoreFile = 1 << 20

// maxWithheld is how many of the credentials that are left out are named.
const maxWithheld = 20

// A Source is a user's directory.
type Source struct {
	// Top is the directory that is copied: the top of the git checkout, if there is one.
	Top string
	// WorkDir is the directory that the user named, relative to Top.
	WorkDir string
	// Ignore holds the rules of .belayignore, and one for Belay's home if that is inside.
	Ignore string

	home home.Dir
	// temporary says that the directory will be gone by the next run.
	temporary bool
	// uploaded says that its .git came from elsewhere, so that git must not run in it.
	uploaded bool
}

// Open finds the source that dir belongs to.
func Open(dir string, belayHome home.Dir) (Source, error) {
	dir, err := Resolve(dir)
	if err != nil {
		return Source{}, err
	}
	if disk.Within(dir, belayHome.String()) {
		return Source{}, belay.Invalid("%s is inside Belay's home; pass --dir with a directory of your own", dir)
	}
	s := Source{Top: git.Top(dir), home: belayHome}
	if s.WorkDir, err = filepath.Rel(s.Top, dir); err != nil {
		return Source{}, err
	}
	err = s.read()
	return s, err
}

// read reads what runs leave out.
func (s *Source) read() error {
	root, err := os.OpenRoot(s.Top)
	if err != nil {
		return belay.Invalid("read the directory: %w", err)
	}
	defer root.Close()

	s.Ignore, err = readIgnoreFile(root)
	if err != nil {
		return err
	}
	if inside, err := filepath.Rel(s.Top, s.home.String()); err == nil && filepath.IsLocal(inside) {
		s.Ignore += "\n" + ignore.Literal(inside)
	}
	return nil
}

// Excludes returns the user's global gitignore.
func (s Source) Excludes(ctx context.Context) string {
	if s.uploaded {
		return ""
	}
	return text.Decode(excludesFile.read(ctx, git.Dir{Path: s.Top}))
}

// CachedIn returns the source with its stat cache in another home, which must be that of the store that it is read into.
func (s Source) CachedIn(other home.Dir) Source {
	s.home = other
	return s
}

// Dir returns the directory that the user named.
func (s Source) Dir() string { return filepath.Join(s.Top, s.WorkDir) }

// Resolve returns the real, absolute path of a directory that the user named.
func Resolve(dir string) (string, error) {
	resolved, err := filepath.Abs(dir)
	if err == nil {
		resolved, err = filepath.EvalSymlinks(resolved)
	}
	if errors.Is(err, fs.ErrNotExist) {
		return "", belay.Invalid("the directory %q does not exist; pass --dir with one that does", dir)
	}
	if err != nil {
		return "", belay.Invalid("find the directory: %w", err)
	}
	if info, err := os.Stat(resolved); err != nil || !info.IsDir() {
		return "", belay.Invalid("%q is not a directory; pass --dir with one", dir)
	}
	return resolved, nil
}

// A Reporter receives a snapshot's notes and progress. Progress may be nil.
type Reporter struct {
	Note     func(string)
	Progress func(done, total int64)
}

// Taken is a snapshot of a source.
type Taken struct {
	Snapshot string
	Git      run.Git
	// Withheld names the untracked files that it lacks because they are credentials.
	Withheld []string
	// Uncommitted is what git status says of the source.
	Uncommitted []Uncommitted
}

// Read is [Source.Snapshot], with the rest of what a run needs to know.
func (s Source) Read(ctx context.Context, objects *objects.Store, maxBytes int64, secretFiles []string, report Reporter) (Checkout, error) {
	taken, err := s.Snapshot(ctx, objects, maxBytes, secretFiles, report)
	return Checkout{Taken: taken, WorkDir: s.WorkDir, Ignore: s.Ignore, Excludes: s.Excludes(ctx)}, err
}

// Snapshot stores the source, without its credentials or the secret files, whose
// paths start at the top. The caller holds the store.
func (s Source) Snapshot(ctx context.Context, objects *objects.Store, maxBytes int64, secretFiles []string, report Reporter) (t Taken, err error) {
	var skipped snapshot.Skips
	credentials := &withheld{}
	credentials.followLinks(s.Top, ".", s.WorkDir)
	for _, name := range secretFiles {
		credentials.secretFiles = append(credentials.secretFiles, path.Clean(name))
	}
	opts := snapshot.Options{
		Ignore: s.Ignore, MaxBytes: maxBytes, Skipped: skipped.Add, Progress: report.Progress,
		Withhold: credentials.check, Filter: filterRepos, Version: fmt.Sprintf("%s %q %q", credentialRules, credentials.secretFiles, credentials.linked),
	}
	if !s.temporary {
		opts.Index = filepath.Join(s.home.Source(s.Top), "index")
	}
	dir := snapshot.Open(objects, s.Top, opts)
	t.Snapshot, err = dir.Snapshot(ctx)
	if err == nil && !s.uploaded {
		t.Snapshot, t.Git, err = s.copyRepos(ctx, objects, dir, t.Snapshot, opts)
		t.Git.Identity = git.Dir{Path: s.Top}.Identity(ctx)
		t.Uncommitted = s.status(ctx)
		t.Git.Dirty = len(t.Uncommitted) > 0
	}
	if err == nil {
		t.Snapshot, t.Withheld, err = credentials.reconcile(ctx, objects, s.Top, t.Snapshot)
	}
	if errors.Is(err, snapshot.ErrTooLarge) {
		return t, belay.Invalid("%s: %w; list what the task does not need in %s, or pass --dir with a smaller directory",
			s.Top, errors.Unwrap(err), IgnoreFile)
	}
	if err != nil {
		return t, err
	}
	for _, note := range skipped.Notes() {
		report.Note(note)
	}
	if len(t.Withheld) > 0 {
		report.Note(fmt.Sprintf("left out, as they hold credentials: %s; `secret_files` in a profile gives commands one", text.List(t.Withheld, maxWithheld)))
	}
	return t, nil
}

// readIgnoreFile returns the text of the [IgnoreFile], in any letter case, or nothing if there is none.
func readIgnoreFile(root *os.Root) (content string, _ error) {
	entries, err := fs.ReadDir(root.FS(), ".")
	if err != nil {
		return "", belay.Invalid("read the directory: %w", err)
	}
	var file string
	for _, entry := range entries {
		if entry.Name() == IgnoreFile || file == "" && strings.EqualFold(entry.Name(), IgnoreFile) {
			file = entry.Name()
		}
	}
	// A link that leads out of the directory counts as absent.
	if info, err := root.Stat(file); err != nil || !info.Mode().IsRegular() {
		return "", nil
	}
	f, err := root.Open(file)
	if err == nil {
		defer f.Close()
		content, err = text.Read(f, maxIgnoreFile)
	}
	if err != nil {
		return "", belay.Invalid("read %s: %w", path.Join(root.Name(), file), err)
	}
	return content, nil
}
