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
	// Parent is the last turn that had ended before. The first is its own parent.
	Parent int
	State  Hash
	// Step and Seq are the last step and event at the time.
	Step int
	Seq  int64
	// Undone says that the run has been rewound to a point before this one.
	Undone bool
	// Tokens and CostUSD are the run's spend so far, and Context the size of the turn's largest model call.
	Tokens, Context int64
	CostUSD         *float64
}

// Checkpoints returns a run's checkpoints, oldest first.
func (s *Store) Checkpoints(ctx context.Context, run string) ([]Checkpoint, error) {
	all, err := collect(ctx, s.reader, func(rows *sql.Rows) (c Checkpoint, err error) {
		err = rows.Scan(&c.Name, &c.Turn, &c.Parent, &c.State, &c.Step, &c.Seq, &c.Undone, &c.Tokens, &c.CostUSD, &c.Context)
		return c, err
	}, `SELECT name, turn, parent, state, step, seq, undone, tokens, cost, context FROM checkpoints WHERE run = $1 ORDER BY seq, name`, run)
	if err != nil {
		return nil, fmt.Errorf("read the checkpoints of run %s: %w", run, err)
	}
	return all, nil
}

// Name records a named checkpoint of a state that the run had when it was read.
// Of the run it changes only the time of its last update, by which a sweep knows to look again.
// A name that is taken stays as it is.
func (s *Store) Name(ctx context.Context, run Run, name string, turn int, state Hash, objects *Batch) error {
	_, err := s.update(ctx, run.ID, func(ctx context.Context, e *edit) error {
		if e.Epoch != run.Epoch {
			return ErrMoved
		}
		taken, err := collect(ctx, e.tx, scanValue[int], `SELECT turn FROM checkpoints WHERE run = $1 AND name = $2`, run.ID, name)
		if err != nil || len(taken) > 0 {
			return err
		}
		if err := insertObjects(ctx, e.tx, objects.unwritten()); err != nil {
			return err
		}
		then := &edit{revision: e.revision, Run: &run}
		return then.insertCheckpoint(ctx, Checkpoint{Name: name, Turn: turn, Parent: run.Head.Checkpoint, State: state, Step: run.Head.Number, Seq: run.Seq})
	})
	return err
}

// checkpoint records the end of a turn.
func (e *edit) checkpoint(ctx context.Context, turn int, state string) error {
	hash, err := ParseHash(state)
	if err != nil {
		return err
	}
	c := Checkpoint{Turn: turn, Parent: e.Head.Checkpoint, State: hash, Step: e.Head.Number, Seq: e.Seq}
	err = e.insertCheckpoint(ctx, c)
	e.Head.Checkpoint, e.Context = turn, 0
	return err
}

func (e *edit) insertCheckpoint(ctx context.Context, c Checkpoint) error {
	_, err := e.tx.ExecContext(ctx, `INSERT INTO checkpoints (run, name, seq, turn, parent, step, state, tokens, cost, context) VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10)`,
		e.ID, c.Name, c.Seq, c.Turn, c.Parent, c.Step, c.State, e.Usage.InputTokens+e.Usage.OutputTokens, e.Usage.CostUSD, e.Context)
	return err
}
