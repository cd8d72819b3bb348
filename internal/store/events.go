package store

import (
	"context"
	"database/sql"
	"encoding/json"
	"fmt"

	"github.com/belay/belay"
)

// eventPage is how many events one call to Events returns at most.
const eventPage = 256

// Events returns the next page of a run's log after the event numbered after.
// An empty page means that there is no more for now.
func (s *Store) Events(ctx context.Context, run string, after int64) ([]belay.Event, error) {
	events, err := collect(ctx, s.reader, scanEvent, `SELECT data FROM events WHERE run = $1 AND seq > $2 ORDER BY seq LIMIT $3`, run, after, eventPage)
	if err != nil {
		return nil, fmt.Errorf("read the log of run %s: %w", run, err)
	}
	return events, nil
}

func scanEvent(rows *sql.Rows) (event belay.Event, err error) {
	var packed sql.RawBytes
	if err := rows.Scan(&packed); err != nil {
		return event, err
	}
	data, err := unpack(packed)
	if err == nil {
		err = json.Unmarshal(data, &event)
	}
	return event, err
}

func insertEvent(ctx context.Context, tx *sql.Tx, event belay.Event) error {
	data, err := json.Marshal(event)
	if err != nil {
		return err
	}
	_, err = tx.ExecContext(ctx, `INSERT INTO events (run, seq, data) VALUES ($1, $2, $3)`, event.Run, event.Seq, pack(data))
	return err
}
