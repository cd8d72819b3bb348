package project

import (
	"context"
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
	for _, entry := range slices.DeleteFunc(slices.Clone(entries), func(e snapshot.Entry) bool { return e.Name == ".git" }) {
		if entry.Kind == snapshot.Directory {
			entry.Name += "/"
		}
		names = append(names, strconv.Quote(entry.Name))
	}
	return names, err
}

// Has reports whether the model may know of a path.
func (p Project) Has(ctx context.Context, name string) (bool, error) {
	f, err := p.find(ctx, name)
	return f.Kind != 0, err
}
