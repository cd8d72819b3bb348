package store

import (
	"context"
	"database/sql"
	"fmt"
	"slices"

	"github.com/belay/belay/internal/run"
	"github.com/belay/belay/internal/store/database"
)

// Checkpoints returns a run's checkpoints, oldest first.
func (s *Store) Checkpoints(ctx context.Context, id string) ([]run.Checkpoint, error) {
	return loadCheckpoints(ctx, s.db.Reader, id)
}

// CheckpointsOfTurn returns those of one turn, oldest first.
func (s *Store) CheckpointsOfTurn(ctx context.Context, id string, turn int) ([]run.Checkpoint, error) {
	// With no order by seq, which would have SQLite read all of the run's.
	found, err := selectCheckpoints(ctx, s.db.Reader, `AND turn = $2`, id, turn)
	slices.SortFunc(found, run.Checkpoint.Compare)
	return found, err
}

// CheckpointsBefore returns the last n that end turns, up to the event numbered seq, oldest first.
// Unless undoneToo is set, it leaves out those that a rewind has undone.
func (s *Store) CheckpointsBefore(ctx context.Context, id string, seq int64, n int, undoneToo bool) ([]run.Checkpoint, error) {
	found, err := selectCheckpoints(ctx, s.db.Reader, `AND name = '' AND seq <= $2 AND (undone = 0 OR $3) ORDER BY seq DESC LIMIT $4`, id, seq, undoneToo, n)
	slices.Reverse(found)
	return found, err
}

func loadCheckpoints(ctx context.Context, q database.Querier, id string) ([]run.Checkpoint, error) {
	return selectCheckpoints(ctx, q, `ORDER BY seq, name`, id)
}

// selectCheckpoints takes the rest of a query whose first argument is a run's id.
func selectCheckpoints(ctx context.Context, q database.Querier, rest string, args ...any) ([]run.Checkpoint, error) {
	all, err := database.Collect(ctx, q, func(rows *sql.Rows) (c run.Checkpoint, err error) {
		err = rows.Scan(&c.Run, &c.Name, &c.Turn, &c.Parent, &c.State, &c.Step, &c.Seq, &c.Undone, &c.Tokens, &c.CostUSD, &c.Context)
		return c, err
	}, `SELECT run, name, turn, parent, state, step, seq, undone, tokens, cost, context FROM checkpoints WHERE run = $1 `+rest, args...)
	if err != nil {
		return nil, fmt.Errorf("read the checkpoints of run %s: %w", args[0], err)
	}
	return all, nil
}

func insertCheckpoint(ctx context.Context, tx *sql.Tx, c run.Checkpoint) error {
	undone := 0
	if c.Undone {
		undone = 1
	}
	_, err := tx.ExecContext(ctx, `INSERT INTO checkpoints (run, name, seq, turn, parent, step, state, undone, tokens, cost, context) VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11)`,
		c.Run, c.Name, c.Seq, c.Turn, c.Parent, c.Step, c.State, undone, c.Tokens, c.CostUSD, c.Context)
	return err
}
