package store

import (
	"context"
	"crypto/sha256"
	"database/sql"
	"errors"
	"fmt"
	"io/fs"
	"math/rand/v2"
)

// ErrDamaged means that an object is missing, or does not match its hash.
var ErrDamaged = errors.New("the store is damaged")

// Get returns an object's content, verified against its hash.
func (s *Store) Get(ctx context.Context, h Hash) ([]byte, error) {
	var packed []byte
	err := patiently(ctx, func(ctx context.Context) error {
		err := s.getObject.QueryRowContext(ctx, h).Scan(&packed)
		if err == nil && packed == nil {
			if err = s.checkShelf(ctx); err == nil {
				packed, err = s.shelf.get(ctx, h)
			}
		}
		return err
	})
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
	err := patiently(ctx, func(ctx context.Context) error { return s.hasObject.QueryRowContext(ctx, h).Scan(&n) })
	return n > 0, err
}

// Generation returns a number that changes whenever objects are deleted, and that
// no other store has. Knowledge that an object is stored is good for one generation.
func (s *Store) Generation(ctx context.Context) (int64, error) {
	return single[int64](ctx, s.reader, `SELECT generation FROM facts`)
}

// Forget begins a new generation.
func (s *Store) Forget(ctx context.Context) error { return s.transact(ctx, forget) }

func forget(ctx context.Context, tx *sql.Tx) error {
	_, err := tx.ExecContext(ctx, `UPDATE facts SET generation = $1`, rand.Int64())
	return err
}
