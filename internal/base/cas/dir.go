package cas

import (
	"cmp"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io/fs"
	"math/rand/v2"
	"os"
	"path/filepath"

	"github.com/belay/belay/internal/base/digest"
)

// A Dir is a [Store] that is only a cache, with a file for each object. Many processes may share
// one. Nothing is flushed to the disk, so a power cut may damage objects, and reading one then removes it.
type Dir string

func (d Dir) path(h digest.Hash) string {
	name := h.String()
	return filepath.Join(string(d), name[:2], name[2:])
}

// Get implements [Reader].
func (d Dir) Get(_ context.Context, h digest.Hash) ([]byte, error) {
	data, err := os.ReadFile(d.path(h))
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return nil, fmt.Errorf("%w: object %.12s is missing", ErrDamaged, h)
	case err == nil && digest.Of(data) != h:
		return nil, errors.Join(fmt.Errorf("%w: object %.12s does not match its hash", ErrDamaged, h), os.Remove(d.path(h)))
	}
	return data, err
}

// Has implements [Store].
func (d Dir) Has(_ context.Context, h digest.Hash) (bool, error) {
	_, err := os.Lstat(d.path(h))
	return err == nil, nil
}

// NewWriter implements [Store].
func (d Dir) NewWriter() Writer { return d }

// Put implements [Writer].
func (d Dir) Put(ctx context.Context, data []byte) (digest.Hash, error) {
	h := digest.Of(data)
	if stored, _ := d.Has(ctx, h); stored {
		return h, ctx.Err()
	}
	return h, cmp.Or(ctx.Err(), create(d.path(h), data))
}

// Flush implements [Writer].
func (Dir) Flush(context.Context) error { return nil }

// Generation implements [Store]. Objects are deleted all at once, with the directory.
func (d Dir) Generation(context.Context) (int64, error) {
	path := filepath.Join(string(d), "generation")
	if data, _ := os.ReadFile(path); len(data) == 8 {
		return int64(binary.BigEndian.Uint64(data)), nil
	}
	generation := rand.Int64()
	return generation, create(path, binary.BigEndian.AppendUint64(nil, uint64(generation)))
}

// create gives a file its name only once it is whole.
func create(path string, data []byte) error {
	temp := fmt.Sprintf("%s.%x", path, rand.Uint32())
	err := os.WriteFile(temp, data, 0o600)
	if errors.Is(err, fs.ErrNotExist) {
		err = cmp.Or(os.MkdirAll(filepath.Dir(path), 0o700), os.WriteFile(temp, data, 0o600))
	}
	if err == nil {
		err = os.Rename(temp, path)
	}
	if err != nil {
		_ = os.Remove(temp) // it may not have been made
	}
	return err
}
