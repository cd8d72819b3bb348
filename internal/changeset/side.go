package changeset

import (
	"bytes"
	"context"
	"slices"
	"strings"

	"github.com/go-git/go-git/v5/plumbing/format/index"

	"github.com/belay/belay/internal/ignore"
	"github.com/belay/belay/internal/snapshot"
	"github.com/belay/belay/internal/store"
	"github.com/belay/belay/internal/text"
)

// maxGitFile bounds the ignore files and indexes that are read into memory.
const maxGitFile = 256 << 20

// A side is one path in one of the two snapshots, with what git would make of it.
type side struct {
	entry   snapshot.Entry
	entries []snapshot.Entry // once entered
	rules   ignore.Rules
	ignored bool
	repo    *repository // the nearest one above, or nil
}

func (s side) isDir() bool { return s.entry.Kind == snapshot.Directory }

func (s side) leaf() snapshot.Entry {
	if s.isDir() {
		return snapshot.Entry{}
	}
	return s.entry
}

// enter reads a directory's entries and its ignore rules.
func (s *side) enter(ctx context.Context, objects *store.Store, path string) (err error) {
	if !s.isDir() {
		return nil
	}
	if s.entries, err = snapshot.List(ctx, objects, s.entry.Hash); err != nil {
		return err
	}
	var exclude snapshot.Entry
	if git := snapshot.Find(s.entries, ".git"); git.Kind == snapshot.Directory {
		s.repo = &repository{store: objects, top: path, git: git.Hash}
		if exclude, err = snapshot.Lookup(ctx, objects, git.Hash, "info/exclude"); err != nil {
			return err
		}
	}
	for _, file := range []snapshot.Entry{exclude, snapshot.Find(s.entries, ".gitignore")} {
		if file.Kind == snapshot.File && file.Size <= maxGitFile {
			rules, err := snapshot.Read(ctx, objects, file)
			if err != nil {
				return err
			}
			s.rules = s.rules.With(path, text.Decode(rules))
		}
	}
	return nil
}

func (s side) child(name string) side {
	return side{entry: snapshot.Find(s.entries, name), rules: s.rules, ignored: s.ignored, repo: s.repo}
}

func (s *side) classify(path string) {
	s.ignored = s.ignored || s.rules.Match(path, s.isDir())
}

// visible reports whether git would see the path, or something below it. It
// sees a file that it tracks, whatever the rules say.
func (s side) visible(ctx context.Context, path string) bool {
	return s.entry.Kind != 0 && (!s.ignored || s.repo.tracks(ctx, path, s.isDir()))
}

// A repository is a .git directory in a snapshot.
type repository struct {
	store *store.Store
	top   string
	git   store.Hash

	loaded  bool
	tracked []string // sorted
}

func (r *repository) tracks(ctx context.Context, path string, isDir bool) bool {
	if r == nil {
		return false
	}
	if !r.loaded {
		r.loaded, r.tracked = true, r.readIndex(ctx)
	}
	if isDir {
		path += "/"
	}
	i, found := slices.BinarySearch(r.tracked, path)
	return found || isDir && i < len(r.tracked) && strings.HasPrefix(r.tracked[i], path)
}

// readIndex returns the tracked paths. The agent can write anything to the
// index, and one that cannot be read tracks nothing.
func (r *repository) readIndex(ctx context.Context) []string {
	file, err := snapshot.Lookup(ctx, r.store, r.git, "index")
	if err != nil || file.Kind != snapshot.File || file.Size > maxGitFile {
		return nil
	}
	data, err := snapshot.Read(ctx, r.store, file)
	if err != nil {
		return nil
	}
	// The entries come first, and stand even if a later extension is unknown.
	var decoded index.Index
	_ = index.NewDecoder(bytes.NewReader(data)).Decode(&decoded)
	paths := make([]string, len(decoded.Entries))
	for i, e := range decoded.Entries {
		paths[i] = snapshot.Join(r.top, e.Name)
	}
	slices.Sort(paths)
	return paths
}
