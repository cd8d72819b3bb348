package store

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/belay/belay/internal/disk"
)

// A shelf keeps the objects that are too large for the database.
type shelf interface {
	// name tells it from another that the same database might be given.
	name() string
	// put returns once the content is durable. It may be repeated.
	put(ctx context.Context, h Hash, packed []byte) error
	// get returns [fs.ErrNotExist] for what is not there.
	get(ctx context.Context, h Hash) ([]byte, error)
	// sweep removes what is doomed. The hash is zero for what a crash left half written.
	sweep(ctx context.Context, doomed func(h Hash, size int64) (bool, error)) error
	// probe sees whether it can be reached.
	probe(context.Context) error
}

// shelfPath spreads objects over 256 directories.
func shelfPath(h Hash) string { return h.String()[:2] + "/" + h.String() }

// A folder is a shelf with a file for each object.
type folder string

func (folder) name() string                { return "" }
func (folder) probe(context.Context) error { return nil }

func (f folder) put(_ context.Context, h Hash, packed []byte) error {
	return disk.WriteFile(filepath.Join(string(f), shelfPath(h)), packed)
}

func (f folder) get(_ context.Context, h Hash) ([]byte, error) {
	return os.ReadFile(filepath.Join(string(f), shelfPath(h)))
}

func (f folder) sweep(_ context.Context, doomed func(Hash, int64) (bool, error)) error {
	err := filepath.Walk(string(f), func(path string, info fs.FileInfo, err error) error {
		if err != nil || info.IsDir() {
			return err
		}
		hash, _ := ParseHash(info.Name())
		if goes, err := doomed(hash, info.Size()); !goes || err != nil {
			return err
		}
		return os.Remove(path)
	})
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return err
}
