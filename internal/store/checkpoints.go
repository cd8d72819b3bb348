package store

import (
	"context"
	"database/sql"
	"fmt"
)

// A Checkpoint is a state that a run can go on from.
type Checkpoint struct {
	// Name is empty for the checkpoint that ends a turn.
	Name string
	Turn int
	// Parent is the turn that this one followed. The first is its own parent.
	Parent int
	State  Hash
	// Step and Seq are the last step and event at the time.
	Step int
	Seq  int64
}

// Checkpoints returns a run's checkpoints, oldest first.
func (s *Store) Checkpoints(ctx context.Context, run string) ([]Checkpoint, error) {
	all, err := collect(ctx, s.reader, func(rows *sql.Rows) (c Checkpoint, err error) {
		err = rows.Scan(&c.Name, &c.Turn, &c.Parent, &c.State, &c.Step, &c.Seq)
		return c, err
	}, `SELECT name, turn, parent, state, step, seq FROM checkpoints WHERE run = $1 ORDER BY seq, name`, run)
	if err != nil {
		return nil, fmt.Errorf("read the checkpoints of run %s: %w", run, err)
	}
	return all, nil
}

// checkpoint records the end of a turn.
func (e *edit) checkpoint(ctx context.Context, turn int, state string) error {
	hash, err := ParseHash(state)
	if err != nil {
		return err
	}
	c := Checkpoint{Turn: turn, Parent: e.Head.Checkpoint, State: hash, Step: e.Head.Number, Seq: e.Seq}
	e.Head.Checkpoint = turn
	return e.insertCheckpoint(ctx, c)
}

func (e *edit) insertCheckpoint(ctx context.Context, c Checkpoint) error {
	_, err := e.tx.ExecContext(ctx, `INSERT INTO checkpoints (run, name, seq, turn, parent, step, state) VALUES ($1, $2, $3, $4, $5, $6, $7)`,
		e.ID, c.Name, c.Seq, c.Turn, c.Parent, c.Step, c.State)
	return err
}
