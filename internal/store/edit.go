package store

import (
	"cmp"
	"context"
	"database/sql"
	"encoding/json"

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

// An edit is a run being changed inside a transaction.
type edit struct {
	*Run
	tx *sql.Tx
	// held says that the caller holds the store, as whoever brings objects does.
	held bool
}

// update changes one run atomically, and returns it as changed.
func (s *Store) update(ctx context.Context, id string, fn func(context.Context, *edit) error) (run Run, err error) {
	err = s.transact(ctx, func(ctx context.Context, tx *sql.Tx) error {
		if run, err = loadRun(ctx, tx, id); err != nil {
			return err
		}
		run.Elapsed, run.Updated = run.Age(), now()
		e := &edit{tx: tx, Run: &run}
		if err := fn(ctx, e); err != nil {
			return err
		}
		return e.save(ctx)
	})
	if changed, watched := s.changes.LoadAndDelete(id); watched {
		close(changed.(chan struct{}))
	}
	return run, err
}

// Changed returns a channel that is closed once this Store has next changed a
// run. It knows nothing of other processes.
func (s *Store) Changed(run string) <-chan struct{} {
	changed, _ := s.changes.LoadOrStore(run, make(chan struct{}))
	return changed.(chan struct{})
}

func (e *edit) save(ctx context.Context) error {
	e.Head.Spend = e.Usage
	record, err := json.Marshal(e.Run)
	if err != nil {
		return err
	}
	_, err = e.tx.ExecContext(ctx, `
		INSERT INTO runs (id, ended, created, record) VALUES ($1, $2, $3, $4)
		ON CONFLICT (id) DO UPDATE SET ended = excluded.ended, record = excluded.record`,
		e.ID, e.Status.Ended(), e.Created.UnixNano(), string(record))
	return err
}

// apply makes a change on behalf of a step, or of no step if number is 0.
func (e *edit) apply(ctx context.Context, number, turn int, change Change) error {
	e.held = change.Objects != nil
	if err := insertObjects(ctx, e.tx, change.Objects.take()); err != nil {
		return err
	}
	for _, data := range change.Events {
		if err := e.log(ctx, belay.Event{Turn: turn, Step: number, Data: data}); err != nil {
			return err
		}
	}
	return nil
}

func (e *edit) log(ctx context.Context, event belay.Event) error {
	e.Seq++
	event.Seq, event.Run, event.Type, event.Time = e.Seq, e.ID, event.Data.EventType(), now()
	switch data := event.Data.(type) {
	case belay.Usage:
		if e.Usage = e.Usage.Plus(data); data.InputTokens > 0 {
			e.Owed = belay.Usage{}
		}
	case belay.InputRequested:
		e.Requests = append(e.Requests, data)
	case belay.Checkpoint:
		if err := e.checkpoint(ctx, event.Turn, data.State); err != nil {
			return err
		}
	case belay.RunFinished:
		e.Paused, e.Awaits, e.Requests, e.Answer = false, "", nil, nil
		e.Status, e.Reason, e.Output = data.Status, data.Reason, data.Output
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
