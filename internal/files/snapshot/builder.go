package snapshot

import (
	"context"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"

	"github.com/belay/belay/internal/base/cas"
	"github.com/belay/belay/internal/base/digest"
)

// A Builder makes a snapshot with no directory behind it. Paths are clean and
// slash-separated, and no link in one is followed. The caller holds the store.
type Builder struct {
	store cas.Store
	batch cas.Writer
	root  *builderNode
}

type builderNode struct {
	Entry
	children map[string]*builderNode // nil until a directory is opened
}

// NewBuilder returns a builder that starts from tree, or from nothing if that is zero.
func NewBuilder(s cas.Store, tree digest.Hash) *Builder {
	return &Builder{s, s.NewWriter(), &builderNode{Entry: Entry{Kind: Directory, Hash: tree}}}
}

// Content stores a file's content, and returns e as that file.
func (b *Builder) Content(ctx context.Context, e Entry, content io.Reader) (_ Entry, err error) {
	e.Kind = File
	e.Hash, e.Size, err = putContent(ctx, b.batch, content, func(int64) {})
	return e, err
}

// SetFile is [Builder.Content] followed by [Builder.Set].
func (b *Builder) SetFile(ctx context.Context, path string, e Entry, content io.Reader) error {
	e, err := b.Content(ctx, e, content)
	if err != nil {
		return err
	}
	return b.Set(ctx, path, e)
}

// Set puts an entry at path, and makes the directories above it. A directory
// with no hash keeps the content of the one that it replaces. The zero Entry
// removes what is there.
func (b *Builder) Set(ctx context.Context, path string, e Entry) error {
	dir, name, err := b.parent(ctx, path)
	if err != nil {
		return err
	}
	next := &builderNode{Entry: e}
	next.Name = name
	if old := dir.children[name]; old != nil && old.Kind == Directory && e.Kind == Directory && e.Hash.IsZero() {
		next.Hash, next.children = old.Hash, old.children
	}
	dir.children[name] = next
	if e.Kind == 0 {
		delete(dir.children, name)
	}
	return nil
}

// Get returns the entry at path, or the zero Entry, and the names in it.
func (b *Builder) Get(ctx context.Context, path string) (_ Entry, names []string, _ error) {
	d := b.root
	for name := range strings.FieldsFuncSeq(path, func(r rune) bool { return r == '/' }) {
		if err := b.open(ctx, d); err != nil {
			return Entry{}, nil, err
		}
		d = d.children[name]
		if d == nil {
			return Entry{}, nil, nil
		}
	}
	err := b.open(ctx, d)
	return d.Entry, slices.Collect(maps.Keys(d.children)), err
}

func (b *Builder) parent(ctx context.Context, path string) (dir *builderNode, name string, _ error) {
	names := strings.Split(path, "/")
	if len(names) > MaxDepth || slices.ContainsFunc(names, func(name string) bool { return !wellFormed([]Entry{{Name: name}}) }) {
		return nil, "", fmt.Errorf("%.200q cannot be a path in a snapshot", path)
	}
	dir = b.root
	for _, name := range names[:len(names)-1] {
		if err := b.open(ctx, dir); err != nil {
			return nil, "", err
		}
		if child := dir.children[name]; child == nil || child.Kind != Directory {
			dir.children[name] = &builderNode{Entry: Entry{Name: name, Kind: Directory, Mode: 0o755}}
		}
		dir = dir.children[name]
	}
	return dir, names[len(names)-1], b.open(ctx, dir)
}

func (b *Builder) open(ctx context.Context, d *builderNode) error {
	if d.Kind != Directory || d.children != nil {
		return nil
	}
	d.children = map[string]*builderNode{}
	if d.Hash.IsZero() {
		return nil
	}
	entries, err := List(ctx, b.store, d.Hash)
	for _, e := range entries {
		d.children[e.Name] = &builderNode{Entry: e}
	}
	return err
}

// Finish makes the snapshot durable, and returns its hash.
func (b *Builder) Finish(ctx context.Context) (digest.Hash, error) {
	if err := b.write(ctx, b.root); err != nil {
		return digest.Hash{}, err
	}
	return b.root.Hash, b.batch.Flush(ctx)
}

func (b *Builder) write(ctx context.Context, d *builderNode) (err error) {
	if d.Kind != Directory || d.children == nil && !d.Hash.IsZero() {
		return nil
	}
	var entries []Entry
	for _, name := range slices.Sorted(maps.Keys(d.children)) {
		if err := b.write(ctx, d.children[name]); err != nil {
			return err
		}
		entries = append(entries, d.children[name].Entry)
	}
	d.Hash, err = putListing(ctx, b.batch, entries)
	return err
}
