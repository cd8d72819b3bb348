package store

import (
	"context"
	"database/sql"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/step"
)

// A Run is the store's record of a run.
type Run struct {
	belay.Run

	// Key identifies the task, to tell a repeated start from a clash of ids.
	Key string `json:"key"`
	// Brief is the object that holds the run's settings.
	Brief Hash `json:"brief"`
	// Profile is the name of the run's profile.
	Profile string `json:"profile"`

	// ForkedAt is the turn of the parent's that a fork started from.
	ForkedAt int `json:"forked_at,omitempty"`
	// Applied lists what has been applied to directories, oldest first.
	Applied []Applied `json:"applied,omitempty"`

	Epoch int `json:"epoch"`
	// Head is the result of the last step that committed.
	Head step.Result `json:"head"`
	// Step is the last step that began.
	Step Progress `json:"step"`
	// Unanswered says that a call has acted, and has no result yet.
	Unanswered bool `json:"unanswered,omitempty"`
	// Taken counts the turns that this run has paid for.
	Taken int `json:"taken"`
	// Elapsed is how long the run had been at work when it was last updated.
	Elapsed time.Duration `json:"elapsed"`
	// Unreported estimates the spend of calls whose service never reported any.
	// Owed does so for the latest call, whose service still may.
	Unreported belay.Usage `json:"unreported,omitzero"`
	Owed       belay.Usage `json:"owed,omitzero"`
	// Seq is the number of the last event.
	Seq int64 `json:"seq"`
}

// Age returns how long the run has been at work.
func (r Run) Age() time.Duration {
	if r.Status != belay.Pending && r.Status != belay.Running {
		return r.Elapsed
	}
	return r.Elapsed + max(0, time.Since(r.Updated))
}

// Progress is what the store knows of the tries at one step.
type Progress struct {
	Number int `json:"number"`
	Turn   int `json:"turn"`
	// Fence is the token of the one attempt that may write. It is empty when
	// that attempt has committed or given up.
	Fence string `json:"fence,omitempty"`
	// Tries counts the attempts that began.
	Tries int `json:"tries"`
	// Acts counts the attempts that got as far as having an effect.
	Acts int `json:"acts,omitempty"`
	// Strikes counts the attempts that failed in a way that must not go on for ever.
	Strikes int `json:"strikes,omitempty"`
}

// Applied records that a run's files have been, or are about to be, applied.
type Applied struct {
	Dir       string `json:"dir"`
	Turn      int    `json:"turn"`
	Workspace string `json:"workspace"`
	// Done says that every file was written.
	Done bool `json:"done"`
}

// Create records a new run, with the objects and events that open it. If the
// id is taken, Create changes nothing and returns the run that has it.
func (s *Store) Create(ctx context.Context, run Run, opening Change) (_ Run, created bool, err error) {
	err = s.transact(ctx, func(ctx context.Context, tx *sql.Tx) error {
		existing, err := loadRun(ctx, tx, run.ID)
		if !errors.Is(err, belay.ErrNotFound) {
			run = existing
			return err
		}
		created = true
		run.Status, run.Epoch, run.Created = belay.Pending, 1, now()
		run.Updated = run.Created
		e := &edit{tx: tx, Run: &run}
		if err := e.apply(ctx, 0, run.Turns, opening); err != nil {
			return err
		}
		return e.save(ctx)
	})
	if err != nil {
		return Run{}, false, fmt.Errorf("record run: %w", err)
	}
	return run, created, nil
}

// Run returns the run with exactly this id, or [belay.ErrNotFound].
func (s *Store) Run(ctx context.Context, id string) (Run, error) {
	return loadRun(ctx, s.reader, id)
}

// Find returns the run that has this id, or else the only one whose id starts with it.
func (s *Store) Find(ctx context.Context, prefix string) (Run, error) {
	if prefix == "" {
		return Run{}, belay.Invalid("the run id is empty; `belay ls` lists the runs")
	}
	// Ids are ASCII, so every id with the prefix sorts below prefix+"\x7f".
	ids, err := collect(ctx, s.reader, scanValue[string], `SELECT id FROM runs WHERE id >= $1 AND id < $2 ORDER BY id LIMIT 5`, prefix, prefix+"\x7f")
	switch {
	case err != nil:
		return Run{}, fmt.Errorf("find run: %w", err)
	case len(ids) == 0:
		return Run{}, notFound(prefix)
	case len(ids) > 1 && ids[0] != prefix:
		return Run{}, belay.Invalid("%q is the start of several ids (%s); type more of it", prefix, strings.Join(ids, ", "))
	}
	return s.Run(ctx, ids[0])
}

// Runs returns the newest runs, newest first. A limit of 0 means all.
func (s *Store) Runs(ctx context.Context, limit int) ([]Run, error) {
	if limit == 0 {
		return collect(ctx, s.reader, scanJSON[Run], `SELECT record FROM runs ORDER BY created DESC`)
	}
	return collect(ctx, s.reader, scanJSON[Run], `SELECT record FROM runs ORDER BY created DESC LIMIT $1`, limit)
}

// OpenRuns returns the runs that have not ended.
func (s *Store) OpenRuns(ctx context.Context) ([]Run, error) {
	return collect(ctx, s.reader, scanJSON[Run], `SELECT record FROM runs WHERE ended = 0 ORDER BY created`)
}

// Wake marks a waiting run as running, because what it waits for may have come.
func (s *Store) Wake(ctx context.Context, id string) error {
	_, err := s.update(ctx, id, func(_ context.Context, e *edit) error {
		if e.Status == belay.Waiting {
			e.Status, e.Reason = belay.Running, ""
		}
		return nil
	})
	return err
}

// MarkApplied adds to the run's list of what has been applied.
func (s *Store) MarkApplied(ctx context.Context, id string, applied Applied) error {
	_, err := s.update(ctx, id, func(_ context.Context, e *edit) error {
		e.Applied = append(slices.DeleteFunc(e.Applied, func(a Applied) bool {
			return a.Dir == applied.Dir && a.Workspace == applied.Workspace && (applied.Done || !a.Done)
		}), applied)
		return nil
	})
	return err
}

// Remove deletes a run that has ended, with its log. Its objects stay until a sweep.
func (s *Store) Remove(ctx context.Context, id string) error {
	return s.transact(ctx, func(ctx context.Context, tx *sql.Tx) error {
		run, err := loadRun(ctx, tx, id)
		if err != nil {
			return err
		}
		if !run.Status.Ended() {
			return belay.Invalid("run %s is %s; end it first with `belay cancel %[1]s`", id, run.Status)
		}
		for _, statement := range []string{`DELETE FROM events WHERE run = $1`, `DELETE FROM checkpoints WHERE run = $1`, `DELETE FROM runs WHERE id = $1`} {
			if _, err := tx.ExecContext(ctx, statement, id); err != nil {
				return err
			}
		}
		return nil
	})
}

func loadRun(ctx context.Context, q querier, id string) (Run, error) {
	runs, err := collect(ctx, q, scanJSON[Run], `SELECT record FROM runs WHERE id = $1`, id)
	if err != nil {
		return Run{}, fmt.Errorf("read run %s: %w", id, err)
	}
	if len(runs) == 0 {
		return Run{}, notFound(id)
	}
	return runs[0], nil
}

func notFound(id string) error {
	return belay.Invalid("%w: %q; `belay ls` lists the runs", belay.ErrNotFound, id)
}

func scanJSON[T any](rows *sql.Rows) (value T, err error) {
	var record sql.RawBytes
	if err := rows.Scan(&record); err != nil {
		return value, err
	}
	err = json.Unmarshal(record, &value)
	return value, err
}

func now() time.Time { return time.Now().UTC() }
