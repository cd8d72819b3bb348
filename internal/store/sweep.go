package store

import (
	"context"
	"database/sql"
	"slices"

	"github.com/belay/belay/internal/crash"
)

// deleteBatch bounds how long a sweep keeps other writers waiting.
const deleteBatch = 2000

// Objects returns the hash of every object.
func (s *Store) Objects(ctx context.Context) ([]Hash, error) {
	return collect(ctx, s.reader, scanValue[Hash], `SELECT hash FROM objects`)
}

// Delete removes objects, and any that a crash left on the shelf without its row. It
// returns the bytes that they took. The caller has excluded all holders.
func (s *Store) Delete(ctx context.Context, hashes []Hash) (freed int64, _ error) {
	if err := s.checkShelf(ctx); err != nil {
		return 0, err
	}
	for batch := range slices.Chunk(hashes, deleteBatch) {
		before := freed
		err := s.transact(ctx, func(ctx context.Context, tx *sql.Tx) error {
			freed = before
			if err := forget(ctx, tx); err != nil {
				return err
			}
			for _, hash := range batch {
				sizes, err := collect(ctx, tx, scanValue[sql.NullInt64], `DELETE FROM objects WHERE hash = $1 RETURNING length(data)`, hash)
				if err != nil {
					return err
				}
				for _, size := range sizes {
					freed += size.Int64
				}
			}
			crash.Point(ctx, "deleting")
			return nil
		})
		if err != nil {
			return freed, err
		}
	}
	// The shelf comes second, so that a row always has its content.
	err := s.shelf.sweep(ctx, func(hash Hash, size int64) (bool, error) {
		stored, err := s.has(ctx, hash)
		if stored || err != nil {
			return false, err
		}
		crash.Point(ctx, "unshelving")
		freed += size
		return true, checkLease(ctx)
	})
	return freed, err
}

// Shrink gives the database's free space back to the file system.
func (s *Store) Shrink(ctx context.Context) error { return s.db.shrink(ctx) }
