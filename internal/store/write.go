package store

import (
	"cmp"
	"context"
	"database/sql"
	"encoding/json"
	"slices"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/base/crash"
	"github.com/belay/belay/internal/run"
	"github.com/belay/belay/internal/store/objects"
)

// Apply carries out a command for a run, and returns the run as changed. If the
// command is refused, it returns the run as it is. A batch, if there is one, is
// flushed in the same transaction; the caller holds the objects.
func (s *Store) Apply(ctx context.Context, id string, c run.Command, batch *objects.Batch) (run.Record, error) {
	return s.write(ctx, id, c, batch, func(w run.World) (run.Changes, error) { return run.Apply(w, id, c) })
}

// Create is [run.Create], with a batch as for [Store.Apply].
func (s *Store) Create(ctx context.Context, rec run.Record, events []belay.EventData, batch *objects.Batch) (run.Record, error) {
	return s.write(ctx, rec.ID, nil, batch, func(w run.World) (run.Changes, error) { return run.Create(w, rec, events) })
}

// write saves what decide makes of a command, which is nil for a new run.
func (s *Store) write(ctx context.Context, id string, c run.Command, batch *objects.Batch, decide func(run.World) (run.Changes, error)) (run.Record, error) {
	transact := s.db.Transact
	if _, begins := c.(run.Begin); begins {
		transact = s.db.TransactUnsynced // an attempt has no effect before its next write, which syncs this one too
	}
	var changes run.Changes
	err := transact(ctx, func(ctx context.Context, tx *sql.Tx) (err error) {
		if err := s.db.LockFamily(ctx, tx, id); err != nil {
			return err
		}
		changes, err = decide(world{ctx, tx})
		if err == nil && batch != nil {
			err = batch.FlushIn(ctx, tx)
		}
		if err == nil {
			err = save(ctx, tx, changes, batch != nil)
		}
		if _, commits := c.(run.Commit); commits && err == nil {
			crash.Point(ctx, "committing")
		}
		return err
	})
	for _, rec := range changes.Records {
		s.changed(rec.ID)
		if err == nil {
			s.db.Announce(rec.ID)
		}
	}
	for _, rec := range changes.Wakes {
		if err == nil && s.OnWake != nil {
			s.OnWake(context.WithoutCancel(ctx), rec)
		}
	}
	if len(changes.Records) == 0 {
		return run.Record{}, err
	}
	return changes.Records[0], err
}

// save writes changes. Held says that the caller holds the objects.
func save(ctx context.Context, tx *sql.Tx, changes run.Changes, held bool) (err error) {
	exec := func(statement string, args ...any) {
		if err == nil {
			_, err = tx.ExecContext(ctx, statement, args...)
		}
	}
	for _, event := range changes.Events {
		rec := changes.Records[slices.IndexFunc(changes.Records, func(rec run.Record) bool { return rec.ID == event.Run })]
		if err := cmp.Or(insertEvent(ctx, tx, event, held), indexEvent(ctx, tx, rec, event)); err != nil {
			return err
		}
		if usage, ok := event.Data.(belay.Usage); ok && rec.OwnerID != "" && usage.CostUSD != nil {
			err = cmp.Or(err, charge(ctx, tx, rec.OwnerID, event.Time, *usage.CostUSD))
		}
	}
	for _, rec := range changes.Records {
		if err := saveRun(ctx, tx, rec); err != nil {
			return err
		}
	}
	if to := changes.RewoundTo; to != nil {
		exec(`UPDATE checkpoints SET undone = 1 WHERE run = $1 AND step > $2 AND state != $3`, changes.Records[0].ID, to.Step, to.State)
	}
	for _, c := range changes.Checkpoints {
		err = cmp.Or(err, insertCheckpoint(ctx, tx, c))
	}
	for _, r := range changes.Receipts {
		exec(`INSERT INTO inbox (run, key, n, digest, data) VALUES ($1, $2, $3, $4, $5)`, r.Run, r.Key, r.Number, r.Digest, sql.Null[[]byte]{V: objects.Pack(r.Content), Valid: r.Content != nil})
	}
	if rec := changes.Records[0]; changes.MessagesRead {
		exec(`UPDATE inbox SET data = NULL WHERE run = $1 AND n <= $2 AND data IS NOT NULL`, rec.ID, rec.Read)
	}
	return err
}

func saveRun(ctx context.Context, tx *sql.Tx, rec run.Record) error {
	encoded, err := json.Marshal(rec)
	if err != nil {
		return err
	}
	parent, parentOfChild := sql.NullString{String: rec.Parent, Valid: rec.Parent != ""}, sql.NullString{String: rec.Parent, Valid: rec.IsChild()}
	var ended, finished int64
	var cost float64
	if rec.Status.Ended() {
		ended, finished, cost = 1, rec.Updated.UnixNano(), *cmp.Or(rec.Usage.CostUSD, &cost)
	}
	_, err = tx.ExecContext(ctx, `
		INSERT INTO runs (id, status, ended, created, parent, employer, family, owner, section, finished, cost, check_at, record, words)
		VALUES ($1, $2, $3, $4, $5, $6, coalesce((SELECT family FROM runs WHERE id = $6), $1), $7, $8, $9, $10, $11, $12, '')
		ON CONFLICT (id) DO UPDATE SET status = excluded.status, ended = excluded.ended,
			section = excluded.section, finished = excluded.finished, cost = excluded.cost, check_at = excluded.check_at, record = excluded.record`,
		rec.ID, rec.Status, ended, rec.Created.UnixNano(), parent, parentOfChild, rec.Owner, run.SectionOf(rec.Run), finished, cost, rec.CheckAt().UnixNano(), string(encoded))
	return err
}
