package store

import (
	"context"
	"database/sql"
	"encoding/json"

	"github.com/belay/belay"
)

// AddFeedback appends to what has been said of a run.
func (s *Store) AddFeedback(ctx context.Context, run string, f belay.Feedback) error {
	f.Time = now()
	record, err := json.Marshal(f)
	if err != nil {
		return err
	}
	return s.transact(ctx, func(ctx context.Context, tx *sql.Tx) error {
		if _, err := lockRun(ctx, s.db, tx, run); err != nil {
			return err
		}
		_, err := tx.ExecContext(ctx, `INSERT INTO feedback (run, n, record) VALUES ($1, (SELECT count(*) + 1 FROM feedback WHERE run = $1), $2)`, run, string(record))
		return err
	})
}

// Feedback returns what has been said of a run, oldest first.
func (s *Store) Feedback(ctx context.Context, run string) ([]belay.Feedback, error) {
	return collect(ctx, s.reader, scanJSON[belay.Feedback], `SELECT record FROM feedback WHERE run = $1 ORDER BY n`, run)
}
