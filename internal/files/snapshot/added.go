package snapshot

import (
	"context"
	"fmt"
	"slices"

	"github.com/belay/belay/internal/base/cas"
	"github.com/belay/belay/internal/base/digest"
)

// An Object is one of those that make up a snapshot.
type Object struct {
	Hash digest.Hash
	// Size is its length if Exact, and otherwise a guess.
	Size  int64
	Exact bool
}

// listingSize is a usual one.
const listingSize = 2 << 10

// Added calls found for the objects of tree that no base has in the same place, and before it reads any of them.
// It may name an object twice. A base that cannot be read counts as empty.
func Added(ctx context.Context, s cas.Reader, tree digest.Hash, bases []digest.Hash, found func(Object) error) error {
	var old []Entry
	for _, base := range bases {
		old = append(old, Entry{Kind: Directory, Hash: base})
	}
	return (&adder{s, found, map[content]bool{}, maxListed}).entry(ctx, Entry{Kind: Directory, Hash: tree}, old, 0)
}

// content is the part of an entry that says which objects it has.
type content struct {
	kind Kind
	size int64
	hash digest.Hash
}

func (e Entry) content() content { return content{e.Kind, e.Size, e.Hash} }

type adder struct {
	store cas.Reader
	found func(Object) error
	seen  map[content]bool
	// left is how many more bytes of listings and lists of chunks may be read.
	left int
}

// maxListed is far more than a snapshot needs. One that shares its pages could otherwise be small, and fill all memory.
const maxListed = 512 << 20

func (a *adder) count(bytes int) error {
	a.left -= bytes
	if a.left < 0 {
		return fmt.Errorf("%w: it lists too many files", ErrTooLarge)
	}
	return nil
}

// entry is given what the bases have in its place.
func (a *adder) entry(ctx context.Context, e Entry, old []Entry, depth int) error {
	if e.Kind == Symlink || a.seen[e.content()] || slices.ContainsFunc(old, func(o Entry) bool { return o.content() == e.content() }) {
		return nil
	}
	a.seen[e.content()] = true
	if e.Kind == File && e.Size <= maxWhole {
		return a.found(Object{e.Hash, e.Size, true})
	}
	if err := a.found(Object{Hash: e.Hash, Size: listingSize}); err != nil {
		return err
	}
	old = slices.DeleteFunc(old, func(o Entry) bool { return o.Kind != e.Kind })
	if e.Kind == Directory {
		return a.dir(ctx, e, old, depth)
	}
	var known []digest.Hash
	for _, o := range old {
		chunks, _ := Pieces(ctx, a.store, o)
		known = append(known, chunks...)
	}
	chunks, err := Pieces(ctx, a.store, e)
	if err != nil {
		return err
	}
	return a.parts(chunks, known, 2*minChunk)
}

func (a *adder) dir(ctx context.Context, e Entry, old []Entry, depth int) error {
	if depth > MaxDepth {
		return fmt.Errorf("%w: it is nested more than %d deep", ErrTooLarge, MaxDepth)
	}
	var listings [][]Entry
	var known []digest.Hash
	for _, o := range old {
		entries, pages, _ := ListPaged(ctx, a.store, o.Hash)
		listings, known = append(listings, entries), append(known, pages...)
	}
	entries, pages, err := ListPaged(ctx, a.store, e.Hash)
	for i := 0; err == nil && i < len(entries); i++ {
		err = a.count(128 + len(entries[i].Name) + len(entries[i].Target))
	}
	if err == nil {
		err = a.parts(pages, known, listingSize)
	}
	for i := 0; err == nil && i < len(entries); i++ {
		var inPlace []Entry
		for _, listing := range listings {
			if o := Find(listing, entries[i].Name); !slices.Contains(inPlace, o) {
				inPlace = append(inPlace, o)
			}
		}
		err = a.entry(ctx, entries[i], inPlace, depth+1)
	}
	return err
}

// parts passes on the chunks of a file, or the pages of a listing, that are not known.
func (a *adder) parts(all, known []digest.Hash, size int64) error {
	if err := a.count(len(all) * len(digest.Hash{})); err != nil {
		return err
	}
	skip := make(map[digest.Hash]bool, len(known))
	for _, h := range known {
		skip[h] = true
	}
	for _, h := range all {
		if skip[h] {
			continue
		}
		skip[h] = true
		if err := a.found(Object{Hash: h, Size: size}); err != nil {
			return err
		}
	}
	return nil
}
