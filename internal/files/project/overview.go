package project

import (
	"context"
	"path"
	"slices"
	"strconv"

	"github.com/belay/belay/internal/files/snapshot"
)

// Listing returns the names in WorkDir, each in quotes and with a slash after a directory's.
func (p Project) Listing(ctx context.Context) (names []string, _ error) {
	dir, err := p.find(ctx, p.WorkDir)
	if dir.Kind != snapshot.Directory {
		return nil, err
	}
	entries, err := snapshot.List(ctx, p.Objects, dir.Hash)
	for _, entry := range slices.DeleteFunc(slices.Clone(entries), func(e snapshot.Entry) bool { return e.Name == ".git" || p.hides(path.Join(dir.path, e.Name)) }) {
		if entry.Kind == snapshot.Directory {
			entry.Name += "/"
		}
		names = append(names, strconv.Quote(entry.Name))
	}
	return names, err
}

// MayName reports whether the model may know of a path: one that is not hidden, and that is there unless it was deleted.
func (p Project) MayName(ctx context.Context, name string, deleted bool) (bool, error) {
	if deleted {
		return !p.hides(name), nil
	}
	f, err := p.find(ctx, name)
	return f.Kind != 0, err
}
