// Package changeset says what changed between two snapshots, as a person means
// it: content, type and mode, without modification times, .git or git-ignored
// files. Everything that shows or carries changes uses this one definition.
package changeset

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/belay/belay/internal/ignore"
	"github.com/belay/belay/internal/snapshot"
	"github.com/belay/belay/internal/store"
)

// A Change is one file or link that was added, removed or modified.
type Change struct {
	Path string
	// Old and New are the zero Entry where the path is absent or a directory.
	Old, New snapshot.Entry
}

// A Set is the difference between two snapshots.
type Set struct {
	// Changes is sorted by path, one directory at a time.
	Changes []Change
	// Ignored names the git-ignored paths that differ too. A directory ends in
	// a slash, and stands for all that is below it.
	Ignored []string
}

// Between compares two snapshots, with excludes as the user's global gitignore.
// Its cost follows the size of the difference.
func Between(ctx context.Context, s *store.Store, from, to, excludes string) (Set, error) {
	c := &comparison{store: s}
	var sides [2]side
	for i, name := range []string{from, to} {
		tree, err := store.ParseHash(name)
		if err != nil {
			return Set{}, err
		}
		sides[i] = side{entry: snapshot.Entry{Kind: snapshot.Directory, Hash: tree}, rules: ignore.Rules{}.With("", excludes)}
	}
	if err := c.dir(ctx, "", sides[0], sides[1]); err != nil {
		return Set{}, fmt.Errorf("compare files: %w", err)
	}
	return c.Set, nil
}

type comparison struct {
	store *store.Store
	Set
}

func (c *comparison) dir(ctx context.Context, path string, before, after side) error {
	if before.isDir() == after.isDir() && (!before.isDir() || before.entry.Hash == after.entry.Hash) {
		return nil
	}
	var names []string
	for _, s := range []*side{&before, &after} {
		if err := s.enter(ctx, c.store, path); err != nil {
			return fmt.Errorf("%q: %w", path, err)
		}
		for _, e := range s.entries {
			names = append(names, e.Name)
		}
	}
	slices.Sort(names)
	for _, name := range slices.Compact(names) {
		if strings.EqualFold(name, ".git") {
			continue
		}
		if err := c.entry(ctx, snapshot.Join(path, name), before.child(name), after.child(name)); err != nil {
			return err
		}
	}
	return nil
}

func (c *comparison) entry(ctx context.Context, path string, before, after side) error {
	if Same(before.entry, after.entry) {
		return nil
	}
	before.classify(path)
	after.classify(path)
	// A file that was ignored stays so, whatever has been done to the rules: git
	// could not bring it back.
	if !before.visible(ctx, path) && (before.leaf().Kind != 0 || !after.visible(ctx, path)) {
		if before.isDir() || after.isDir() {
			path += "/"
		}
		c.Ignored = append(c.Ignored, path)
		return nil
	}
	if change := (Change{path, before.leaf(), after.leaf()}); !Same(change.Old, change.New) {
		c.Changes = append(c.Changes, change)
	}
	return c.dir(ctx, path, before, after)
}

// Same reports whether two entries have the same type, content and mode. Only
// a file's mode counts.
func Same(a, b snapshot.Entry) bool {
	return a.Kind == b.Kind && a.Hash == b.Hash && a.Size == b.Size && a.Target == b.Target &&
		(a.Kind != snapshot.File || a.Mode == b.Mode)
}
