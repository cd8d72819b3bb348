package store

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"fmt"
	"strings"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/base/crash"
	"github.com/belay/belay/internal/run"
	"github.com/belay/belay/internal/run/step"
	"github.com/belay/belay/internal/store/database"
	"github.com/belay/belay/internal/store/objects"
)

// Run returns the run with exactly this id, or [belay.ErrNotFound].
func (s *Store) Run(ctx context.Context, id string) (run.Record, error) {
	return loadRun(ctx, s.db.Reader, id)
}

// Find returns the run that has this id, or else the only one whose id starts with it.
func (s *Store) Find(ctx context.Context, prefix string) (run.Record, error) {
	if prefix == "" {
		return run.Record{}, belay.Invalid("the run id is empty; `belay ls` lists the runs")
	}
	if !step.ValidName(prefix) {
		return run.Record{}, notFound(prefix)
	}
	// Ids are ASCII, so every id with the prefix sorts below prefix+"\x7f".
	ids, err := database.Collect(ctx, s.db.Reader, database.ScanValue[string], `SELECT id FROM runs WHERE id >= $1 AND id < $2 ORDER BY id LIMIT 5`, prefix, prefix+"\x7f")
	switch {
	case err != nil:
		return run.Record{}, fmt.Errorf("find run: %w", err)
	case len(ids) == 0:
		return run.Record{}, notFound(prefix)
	case len(ids) > 1 && ids[0] != prefix:
		return run.Record{}, belay.Invalid("%q is the start of several ids (%s); type more of it", prefix, strings.Join(ids, ", "))
	}
	return s.Run(ctx, ids[0])
}

// Children returns the children of a run, oldest first.
func (s *Store) Children(ctx context.Context, parent run.Record) ([]run.Record, error) {
	return database.Collect(ctx, s.db.Reader, scanRun, `SELECT record FROM runs WHERE employer = $1 AND created >= $2 ORDER BY created`, parent.ID, parent.Created.UnixNano())
}

// Ancestors returns the open runs that a run works for, nearest first.
func (s *Store) Ancestors(ctx context.Context, rec run.Record) (all []run.Record, _ error) {
	for rec.IsChild() {
		parent, err := s.Run(ctx, rec.Parent)
		if err != nil && !errors.Is(err, belay.ErrNotFound) {
			return nil, err
		}
		if !parent.IsOpenParentOf(rec) {
			break
		}
		all, rec = append(all, parent), parent
	}
	return all, nil
}

// OpenDescendants counts the open runs that work for a run, at any depth.
func (s *Store) OpenDescendants(ctx context.Context, id string) (int, error) {
	return database.Single[int](ctx, s.db.Reader, `
		WITH RECURSIVE descendants (id) AS (
			SELECT id FROM runs WHERE employer = $1 AND ended = 0
			UNION SELECT runs.id FROM runs JOIN descendants ON runs.employer = descendants.id WHERE ended = 0)
		SELECT count(*) FROM descendants`, id)
}

// Remove deletes runs that have ended, with their logs: all of them or none.
// They are of one family, and their objects stay until a sweep.
func (s *Store) Remove(ctx context.Context, ids ...string) error {
	return s.db.Transact(ctx, func(ctx context.Context, tx *sql.Tx) error {
		for _, id := range ids {
			if err := s.remove(ctx, tx, id); err != nil {
				return err
			}
			crash.Point(ctx, "removing")
		}
		return nil
	})
}

func (s *Store) remove(ctx context.Context, tx *sql.Tx, id string) error {
	rec, err := lockRun(ctx, s.db, tx, id)
	if err != nil {
		return err
	}
	parent, err := loadRun(ctx, tx, rec.Parent)
	if err != nil && !errors.Is(err, belay.ErrNotFound) { // it need not have one
		return err
	}
	if err := run.CheckRemoval(rec, parent); err != nil {
		return err
	}
	for _, table := range []string{"events", "checkpoints", "inbox", "cursors", "feedback", "words", "labels"} {
		if _, err := tx.ExecContext(ctx, `DELETE FROM `+table+` WHERE run = $1`, id); err != nil {
			return err
		}
	}
	_, err = tx.ExecContext(ctx, `DELETE FROM runs WHERE id = $1`, id)
	return err
}

// lockRun reads a run that the transaction may go on to change.
func lockRun(ctx context.Context, db *database.DB, tx *sql.Tx, id string) (run.Record, error) {
	if err := db.LockFamily(ctx, tx, id); err != nil {
		return run.Record{}, err
	}
	return loadRun(ctx, tx, id)
}

func loadRun(ctx context.Context, q database.Querier, id string) (run.Record, error) {
	runs, err := database.Collect(ctx, q, scanRun, `SELECT record FROM runs WHERE id = $1`, id)
	if err != nil {
		return run.Record{}, fmt.Errorf("read run %s: %w", id, err)
	}
	if len(runs) == 0 {
		return run.Record{}, notFound(id)
	}
	return runs[0], nil
}

func notFound(id string) error {
	return belay.Invalid("%w: %.120q; `belay ls` lists the runs", belay.ErrNotFound, id)
}

// scanRun reads a run's record, and gives its public part the list of applies.
func scanRun(rows *sql.Rows) (run.Record, error) {
	rec, err := database.ScanJSON[run.Record](rows)
	rec.Applied = nil
	for _, a := range rec.Applies {
		rec.Applied = append(rec.Applied, a.Apply)
	}
	return rec, err
}

// Mirror stores a copy of another store's run, in place of any earlier copy. It has no log.
func (s *Store) Mirror(ctx context.Context, rec run.Record, checkpoints []run.Checkpoint, batch *objects.Batch) error {
	return s.db.Transact(ctx, func(ctx context.Context, tx *sql.Tx) error {
		rec.Applies, rec.Seq = nil, 0
		if earlier, err := loadRun(ctx, tx, rec.ID); err == nil && earlier.Created.Equal(rec.Created) {
			rec.Applies = earlier.Applies // which were made from here
		}
		_, err := tx.ExecContext(ctx, `DELETE FROM checkpoints WHERE run = $1`, rec.ID)
		for _, c := range checkpoints {
			c.Run = rec.ID
			err = cmp.Or(err, insertCheckpoint(ctx, tx, c))
		}
		return cmp.Or(err, batch.FlushIn(ctx, tx), saveRun(ctx, tx, rec))
	})
}
