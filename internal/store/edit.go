package store

import (
	"cmp"
	"context"
	"database/sql"
	"encoding/json"
	"slices"
	"strings"
	"time"

	"github.com/belay/belay"
)

// A Change is what one transaction adds to a run.
type Change struct {
	// Objects is flushed with the rest. It may be nil.
	Objects *Batch
	// Events are appended to the log. A [belay.Usage] also adds to the run's
	// spend, a [belay.Checkpoint] records a checkpoint, and a
	// [belay.RunFinished] ends the run, so the log and the run cannot disagree.
	Events []belay.EventData
}

// A revision is a transaction that changes runs: one, and any of its family.
type revision struct {
	tx    *sql.Tx
	db    database
	edits map[string]*edit
	order []*edit
	// held says that the caller holds the store, as whoever brings objects does.
	held bool
}

// An edit is a run being changed in a revision.
type edit struct {
	*Run
	*revision
	// told is what the run's parent knows of it.
	told struct {
		ended    bool
		awaits   string
		requests []belay.InputRequested
	}
	// stirred says that the run's workflow had a nudge due already.
	stirred bool
}

// revise runs fn in a transaction, and saves every run that it opens.
func (s *Store) revise(ctx context.Context, fn func(context.Context, *revision) error) error {
	r := &revision{}
	err := s.transact(ctx, func(ctx context.Context, tx *sql.Tx) error {
		*r = revision{tx: tx, db: s.db, edits: map[string]*edit{}}
		err := fn(ctx, r)
		for i := 0; err == nil && i < len(r.order); i++ {
			err = r.order[i].upward(ctx, func(e *edit) error { return e.tellParent(ctx) })
		}
		for _, e := range r.order {
			if err == nil {
				err = e.save(ctx)
			}
		}
		return err
	})
	for i, e := range r.order {
		s.changed(e.ID)
		if _, due := e.Nudge(); err == nil && i > 0 && due && !e.stirred && s.Stir != nil {
			s.Stir(context.WithoutCancel(ctx), *e.Run)
		}
	}
	return err
}

// update changes a run atomically, and returns it as changed.
func (s *Store) update(ctx context.Context, id string, fn func(context.Context, *edit) error) (Run, error) {
	run := &Run{Run: belay.Run{ID: id}}
	err := s.revise(ctx, func(ctx context.Context, r *revision) error {
		e, err := r.open(ctx, id)
		if err != nil {
			return err
		}
		run = e.Run
		return fn(ctx, e)
	})
	return *run, err
}

func (r *revision) open(ctx context.Context, id string) (*edit, error) {
	if e, ok := r.edits[id]; ok {
		return e, nil
	}
	run, err := lockRun(ctx, r.db, r.tx, id)
	if err != nil {
		return nil, err
	}
	run.Elapsed, run.Updated = run.Age(), now()
	return r.add(run), nil
}

func (r *revision) add(run Run) *edit {
	e := &edit{Run: &run, revision: r}
	e.told.ended, e.told.awaits, e.told.requests = run.Status.Ended(), run.Awaits, run.Requests
	_, e.stirred = run.Nudge()
	r.edits[run.ID], r.order = e, append(r.order, e)
	return e
}

func (r *revision) create(ctx context.Context, run Run, opening Change) (*edit, error) {
	// A run is younger than its parent, whatever two machines' clocks say.
	run.Status, run.Epoch, run.Created = belay.Pending, 1, slices.MaxFunc([]time.Time{now(), run.Created.Add(1)}, time.Time.Compare)
	run.Updated = run.Created
	run.Span.open()
	e := r.add(run)
	return e, e.apply(ctx, 0, run.Head.Checkpoint, opening)
}

func (e *edit) save(ctx context.Context) error {
	e.Head.Spend = e.Usage
	record, err := json.Marshal(e.Run)
	if err != nil {
		return err
	}
	parent, employer := sql.NullString{String: e.Parent, Valid: e.Parent != ""}, sql.NullString{String: e.Parent, Valid: e.IsChild()}
	ended := map[bool]int{true: 1}[e.Status.Ended()]
	_, err = e.tx.ExecContext(ctx, `
		INSERT INTO runs (id, status, ended, created, parent, employer, family, words, record)
		VALUES ($1, $2, $3, $4, $5, $6, coalesce((SELECT family FROM runs WHERE id = $6), $1), $7, $8)
		ON CONFLICT (id) DO UPDATE SET status = excluded.status, ended = excluded.ended, record = excluded.record`,
		e.ID, e.Status, ended, e.Created.UnixNano(), parent, employer, strings.ToLower(e.ID+" "+e.Task), string(record))
	if err != nil {
		return err
	}
	return e.db.announce(ctx, e.tx, e.ID)
}

// apply makes a change on behalf of a step, or of no step if number is 0.
func (e *edit) apply(ctx context.Context, number, turn int, change Change) error {
	e.held = e.held || change.Objects != nil
	if err := insertObjects(ctx, e.tx, change.Objects.unwritten()); err != nil {
		return err
	}
	for _, data := range change.Events {
		if err := e.log(ctx, belay.Event{Turn: turn, Step: number, Data: data}); err != nil {
			return err
		}
	}
	return nil
}

func (e *edit) log(ctx context.Context, event belay.Event) (err error) {
	e.Seq++
	event.Seq, event.Run, event.Type, event.Time = e.Seq, e.ID, event.Data.EventType(), now()
	switch data := event.Data.(type) {
	case belay.Usage:
		if data.InputTokens > 0 {
			e.Owed = belay.Usage{}
		}
		e.Context = max(e.Context, data.InputTokens+data.OutputTokens)
		err = e.upward(ctx, func(e *edit) error {
			e.Usage = e.Usage.Plus(data)
			return nil
		})
	case belay.InputRequested:
		e.Requests = append(slices.Clip(e.Requests), data)
	case belay.Verdict:
		e.Verdict = &data
	case belay.Checkpoint:
		err = e.checkpoint(ctx, event.Turn, data.State)
	case belay.RunFinished:
		err = e.lose(ctx, e.Owed)
		e.Paused, e.Awaits, e.Requests, e.Answer, e.Owed = false, "", nil, nil, belay.Usage{}
		e.Status, e.Reason, e.Output = data.Status, data.Reason, data.Output
	}
	if err != nil {
		return err
	}
	return insertEvent(ctx, e.tx, event, e.held)
}

// settle voids whatever began and did not commit, and fences off its writer.
func (e *edit) settle(ctx context.Context, reason string) error {
	if e.Step.Fence == "" {
		return nil
	}
	e.Step.Fence = ""
	return e.log(ctx, belay.Event{Turn: e.Step.Turn, Step: e.Step.Number, Data: belay.StepDiscarded{Reason: cmp.Or(e.Step.Cut, reason)}})
}
