package store

import (
	"context"
	"database/sql"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"github.com/belay/belay/internal/lockfile"
)

// deleteBatch bounds how long a sweep keeps other writers waiting.
const deleteBatch = 2000

// Exclude waits until nobody holds the store, and keeps others from holding it
// until release is called. Meanwhile no run comes to refer to another object.
func (s *Store) Exclude(ctx context.Context) (release func(), err error) {
	return s.lockObjects(ctx, lockfile.Exclusive)
}

// Objects returns the hash of every object.
func (s *Store) Objects(ctx context.Context) ([]Hash, error) {
	return collect(ctx, s.reader, scanValue[Hash], `SELECT hash FROM objects ORDER BY rowid`)
}

// Delete removes objects, and any file that a crash left without its row. It
// returns the bytes that they took. The caller has excluded all holders.
func (s *Store) Delete(ctx context.Context, hashes []Hash) (freed int64, _ error) {
	for batch := range slices.Chunk(hashes, deleteBatch) {
		err := s.transact(ctx, func(ctx context.Context, tx *sql.Tx) error {
			if _, err := tx.ExecContext(ctx, `UPDATE sweeps SET generation = generation + 1`); err != nil {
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
			return nil
		})
		if err != nil {
			return freed, err
		}
	}
	// Files go after their rows, so that a row always has its file.
	err := filepath.WalkDir(s.objectDir(), func(path string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		hash, _ := ParseHash(entry.Name())
		if stored, err := s.has(ctx, hash); stored || err != nil {
			return err
		}
		if info, err := entry.Info(); err == nil {
			freed += info.Size()
		}
		return os.Remove(path)
	})
	if errors.Is(err, fs.ErrNotExist) {
		err = nil
	}
	return freed, err
}

// Shrink gives the database's free pages back to the file system, a few at a time.
func (s *Store) Shrink(ctx context.Context) error {
	for {
		// The pragma yields a row for each page, and frees it only when that is read.
		freed, err := collect(ctx, s.writer, func(*sql.Rows) (bool, error) { return true, nil }, `PRAGMA incremental_vacuum(4096)`)
		if err != nil {
			return err
		}
		if len(freed) == 0 {
			_, err := s.writer.ExecContext(ctx, `PRAGMA wal_checkpoint(TRUNCATE)`)
			return err
		}
	}
}
