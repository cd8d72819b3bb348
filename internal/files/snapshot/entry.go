// Package snapshot turns a directory into a hash, and back.
//
// A snapshot is a Merkle tree that keeps what git loses: modes, modification
// times, empty directories, nested repositories and ignored files. The
// directories that it reads and writes are untrusted, so every operation is
// relative to an open directory and none follows a symbolic link.
package snapshot

import (
	"context"
	"fmt"
	"hash/crc32"
	"slices"
	"strings"

	"github.com/belay/belay/internal/base/cas"
	"github.com/belay/belay/internal/base/digest"
)

// A Kind is the type of an entry. The values are part of the stored format.
type Kind uint8

// The kinds of entry.
const (
	File      Kind = 1
	Directory Kind = 2
	Symlink   Kind = 3
)

// An Entry is one name in a directory.
type Entry struct {
	// Name need not be UTF-8.
	Name string
	Kind Kind
	// Mode holds the permission, setuid, setgid and sticky bits as Unix numbers them.
	Mode    uint32
	ModTime Time
	// Size is the length of a file.
	Size int64
	// Hash names a file's content or a directory's listing.
	Hash digest.Hash
	// Target is where a symbolic link points.
	Target string
	// Link is 0 unless the file has further names in the snapshot. Their entries then differ only in Name.
	Link uint32
}

// A Time is a file system timestamp.
type Time struct{ Sec, Nsec int64 }

// Find returns the entry with the given name in a listing, or the zero Entry.
func Find(entries []Entry, name string) Entry {
	i, ok := slices.BinarySearchFunc(entries, name, func(e Entry, name string) int { return strings.Compare(e.Name, name) })
	if !ok {
		return Entry{}
	}
	return entries[i]
}

// Lookup returns the entry at a slash-separated path below tree, or the zero
// Entry. It does not follow links.
func Lookup(ctx context.Context, s cas.Reader, tree digest.Hash, path string) (Entry, error) {
	entry := Entry{Kind: Directory, Hash: tree}
	for name := range strings.SplitSeq(path, "/") {
		if entry.Kind != Directory {
			return Entry{}, nil
		}
		entries, err := List(ctx, s, entry.Hash)
		if err != nil {
			return Entry{}, err
		}
		entry = Find(entries, name)
	}
	return entry, nil
}

// Join appends a name to the path of a directory, which is "" at the top.
func Join(dir, name string) string {
	if dir == "" {
		return name
	}
	return dir + "/" + name
}

// A listing is an object that starts with one of these bytes.
const (
	listsEntries = 1 // entries, sorted by name
	listsPages   = 2 // the hashes of listings of the first sort
)

// A long listing is cut into pages of about this many entries, so that an edit stores one page
// again and not the whole directory. The page boundaries depend on names alone, and stay put
// as other names come and go.
const pageSize = 64

func putListing(ctx context.Context, b cas.Writer, entries []Entry) (digest.Hash, error) {
	if len(entries) <= pageSize {
		return putPage(ctx, b, entries)
	}
	pages, start := []byte{listsPages}, 0
	for i, e := range entries {
		if i == len(entries)-1 || crc32.ChecksumIEEE([]byte(e.Name))%pageSize == 0 {
			page, err := putPage(ctx, b, entries[start:i+1])
			if err != nil {
				return digest.Hash{}, err
			}
			pages, start = append(pages, page[:]...), i+1
		}
	}
	return b.Put(ctx, pages)
}

func putPage(ctx context.Context, b cas.Writer, entries []Entry) (digest.Hash, error) {
	page := encoder{listsEntries}
	for _, e := range entries {
		page.entry(e)
	}
	return b.Put(ctx, page)
}

// List returns the entries of a directory, sorted by name.
func List(ctx context.Context, s cas.Reader, tree digest.Hash) ([]Entry, error) {
	entries, _, err := ListPaged(ctx, s, tree)
	return entries, err
}

// ListPaged is [List], and also returns the other objects that hold the listing.
func ListPaged(ctx context.Context, s cas.Reader, tree digest.Hash) (entries []Entry, pages []digest.Hash, err error) {
	entries, pages, err = readListing(ctx, s, tree)
	for _, page := range pages {
		more, _, err := readListing(ctx, s, page)
		if err != nil {
			return nil, nil, err
		}
		if len(more) == 0 || len(entries) > MaxEntries || len(entries) > 0 && more[0].Name <= entries[len(entries)-1].Name {
			return nil, nil, notADirectory(tree)
		}
		entries = append(entries, more...)
	}
	return entries, pages, err
}

// readListing reads one object, which has either entries or pages.
func readListing(ctx context.Context, s cas.Reader, listing digest.Hash) (entries []Entry, pages []digest.Hash, _ error) {
	data, err := s.Get(ctx, listing)
	if err != nil {
		return nil, nil, err
	}
	d := decoder{rest: data}
	switch d.uint() {
	case listsEntries:
		for d.more() {
			entries = append(entries, d.entry())
		}
	case listsPages:
		pages = d.hashes()
	default:
		d.fail()
	}
	if d.failed || !wellFormed(entries) {
		return nil, nil, notADirectory(listing)
	}
	return entries, pages, nil
}

func notADirectory(listing digest.Hash) error {
	return fmt.Errorf("%w: object %.12s is not a directory", cas.ErrDamaged, listing)
}

// wellFormed reports whether the names are distinct, sorted, and unable to lead
// out of their directory.
func wellFormed(entries []Entry) bool {
	previous := ""
	for _, e := range entries {
		if e.Name <= previous || e.Name == "." || e.Name == ".." || strings.ContainsAny(e.Name, "/\x00") {
			return false
		}
		previous = e.Name
	}
	return true
}
