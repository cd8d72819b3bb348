package store

import (
	"context"
	"crypto/sha256"
	"database/sql"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/belay/belay/internal/lockfile"
)

// ErrDamaged means that an object is missing, or does not match its hash.
var ErrDamaged = errors.New("the store is damaged")

// Get returns an object's content, verified against its hash.
func (s *Store) Get(ctx context.Context, h Hash) ([]byte, error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	var packed []byte
	// The driver spends a goroutine on each query that can be cancelled.
	err := s.getObject.QueryRowContext(context.WithoutCancel(ctx), h).Scan(&packed)
	if err == nil && packed == nil {
		packed, err = os.ReadFile(s.objectFile(h))
	}
	if errors.Is(err, sql.ErrNoRows) || errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("%w: object %.12s is missing", ErrDamaged, h)
	}
	if err != nil {
		return nil, fmt.Errorf("read object %.12s: %w", h, err)
	}
	data, err := unpack(packed)
	if err != nil || sha256.Sum256(data) != h {
		return nil, fmt.Errorf("%w: object %.12s does not match its hash", ErrDamaged, h)
	}
	return data, nil
}

func (s *Store) has(ctx context.Context, h Hash) (bool, error) {
	var n int
	err := s.hasObject.QueryRowContext(context.WithoutCancel(ctx), h).Scan(&n)
	return n > 0, err
}

func (s *Store) objectDir() string { return filepath.Join(s.dir, "objects") }

func (s *Store) objectFile(h Hash) string {
	name := h.String()
	return filepath.Join(s.objectDir(), name[:2], name)
}

// Hold keeps every object from being swept until release is called. Hold the
// store from before writing an object until a run refers to it.
func (s *Store) Hold(ctx context.Context) (release func(), err error) {
	return s.lockObjects(ctx, lockfile.Shared)
}

func (s *Store) lockObjects(ctx context.Context, mode lockfile.Mode) (release func(), err error) {
	lock, err := lockfile.Wait(ctx, filepath.Join(s.dir, "objects.lock"), mode)
	if err != nil {
		return nil, err
	}
	return func() { _ = lock.Close() }, nil
}

// Generation returns a number that changes whenever objects are deleted.
// Knowledge that an object is stored is good for one generation.
func (s *Store) Generation(ctx context.Context) (int64, error) {
	var generation int64
	err := s.reader.QueryRowContext(ctx, `SELECT generation FROM sweeps`).Scan(&generation)
	return generation, err
}
