package store

import (
	"context"
	"database/sql"
	"time"
)

// uploadLife is how long an upload is kept for runs to start from.
const uploadLife = 24 * time.Hour

// KeepUpload keeps a snapshot that no run refers to. The caller holds the store.
func (s *Store) KeepUpload(ctx context.Context, tree Hash) error {
	return s.transact(ctx, func(ctx context.Context, tx *sql.Tx) error {
		_, err := tx.ExecContext(ctx, `DELETE FROM uploads WHERE hash = $1 OR created < $2`, tree, now().Add(-uploadLife).Unix())
		if err == nil {
			_, err = tx.ExecContext(ctx, `INSERT INTO uploads (hash, created) VALUES ($1, $2) ON CONFLICT DO NOTHING`, tree, now().Unix())
		}
		return err
	})
}

// Uploads returns the snapshots that are still kept.
func (s *Store) Uploads(ctx context.Context) ([]Hash, error) {
	return collect(ctx, s.reader, scanValue[Hash], `SELECT hash FROM uploads WHERE created >= $1`, now().Add(-uploadLife).Unix())
}
