package source

import (
	"bytes"
	"context"
	"os"
	"path/filepath"
	"regexp"
	"strings"

	"github.com/belay/belay/internal/disk"
	"github.com/belay/belay/internal/home"
	"github.com/belay/belay/internal/snapshot"
	"github.com/belay/belay/internal/store"
)

// A linked worktree keeps these parts of its repository in the common
// directory, and these in its own. A submodule has both in one.
const (
	commonParts = "/*\n!/objects\n!/refs\n!/packed-refs\n!/reftable\n!/shallow\n!/info\n!/hooks\n!/lfs\n!/config"
	ownParts    = "/*\n!/*HEAD\n!/MERGE_*\n!/index\n!/sharedindex.*"
)

// elsewhere finds the settings that put a repository's files in another place.
var elsewhere = regexp.MustCompile(`(?im)^\s*(worktree|bare)\s*=.*\n?`)

// contain replaces each .git that is only a pointer with the repository that it
// points to. Otherwise git would be broken in the sandbox, and would write to
// the user's repository outside it.
func (s Source) contain(ctx context.Context, objects *store.Store, dir *snapshot.Dir, taken string, opts snapshot.Options) (string, error) {
	pointers := map[string]snapshot.Entry{}
	dir.Each(".git", func(path string, entry snapshot.Entry) {
		if entry.Kind != snapshot.Directory {
			pointers[path] = entry
		}
	})
	tree, err := store.ParseHash(taken)
	if err != nil || len(pointers) == 0 {
		return taken, err
	}
	b := snapshot.NewBuilder(objects, tree)
	for path, pointer := range pointers {
		own, relative := follow(filepath.Join(s.Top, path))
		if _, err := os.Stat(filepath.Join(own, "HEAD")); own == "" || err != nil || relative && disk.Within(own, s.Top) {
			continue // it leads nowhere, or to the right place in the copy too
		}
		if err := b.Set(ctx, path, snapshot.Entry{Kind: snapshot.Directory, Mode: 0o755, ModTime: pointer.ModTime}); err != nil {
			return "", err
		}
		common := own
		if named, err := os.ReadFile(filepath.Join(own, "commondir")); err == nil {
			common = realPath(own, string(named))
		}
		for _, from := range [][2]string{{common, commonParts}, {own, ownParts}} {
			opts.Ignore, opts.Index = from[1], filepath.Join(s.home.Source(s.Top), "index-"+home.Key(from[0]+from[1]))
			if err := graft(ctx, objects, b, path, snapshot.Open(objects, from[0], opts)); err != nil {
				return "", err
			}
		}
	}
	tree, err = b.Finish(ctx)
	return tree.String(), err
}

// follow returns the directory that a .git file or link leads to, or "".
func follow(pointer string) (dir string, relative bool) {
	target, err := os.Readlink(pointer)
	if err != nil {
		written, _ := os.ReadFile(pointer)
		var ok bool
		if target, ok = strings.CutPrefix(string(written), "gitdir: "); !ok {
			return "", false
		}
	}
	return realPath(filepath.Dir(pointer), target), !filepath.IsAbs(target)
}

func realPath(from, target string) string {
	if target = strings.TrimRight(target, "\r\n"); !filepath.IsAbs(target) {
		target = filepath.Join(from, target)
	}
	resolved, _ := filepath.EvalSymlinks(target)
	return resolved
}

// graft adds a part of a repository to the .git at path.
func graft(ctx context.Context, objects *store.Store, b *snapshot.Builder, path string, part *snapshot.Dir) error {
	taken, err := part.Snapshot(ctx)
	if err != nil {
		return err
	}
	tree, _ := store.ParseHash(taken)
	entries, err := snapshot.List(ctx, objects, tree)
	for _, e := range entries {
		if err == nil && e.Name == "config" && e.Kind == snapshot.File {
			var settings []byte
			if settings, err = snapshot.Read(ctx, objects, e); err == nil {
				e, err = b.Content(ctx, e, bytes.NewReader(elsewhere.ReplaceAll(settings, nil)))
			}
		}
		if err == nil {
			err = b.Set(ctx, snapshot.Join(path, e.Name), e)
		}
	}
	return err
}
