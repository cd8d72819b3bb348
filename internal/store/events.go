package store

import (
	"context"
	"database/sql"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/base/cas"
	"github.com/belay/belay/internal/base/digest"
	"github.com/belay/belay/internal/store/database"
	"github.com/belay/belay/internal/store/objects"
)

// eventPage is how many events one call to Events returns at most.
const eventPage = 256

// LongText is the length from which a message's text should be an object of its
// own. An event with the same text then refers to that, and repeats none of it.
const LongText = 2 << 10

// Events returns the next page of a run's log after the event numbered after.
// An empty page means that there is no more for now.
func (s *Store) Events(ctx context.Context, id string, after int64) ([]belay.Event, error) {
	rows, err := database.Collect(ctx, s.db.Reader, scanEvent, `SELECT data, text FROM events WHERE run = $1 AND seq > $2 ORDER BY seq LIMIT $3`, id, after, eventPage)
	events := make([]belay.Event, len(rows))
	for i, row := range rows {
		events[i] = row.Event
		if row.text.Valid && err == nil {
			var text []byte
			if text, err = s.Objects.Get(ctx, row.text.V); errors.Is(err, cas.ErrDamaged) {
				text, err = fmt.Appendf(nil, "[%v]", err), nil // the rest of the log is still worth reading
			}
			events[i].Data, _ = swapText(row.Data, string(text))
		}
	}
	if err != nil {
		return nil, fmt.Errorf("read the log of run %s: %w", id, err)
	}
	return events, nil
}

// Texts returns the objects that a run's log refers to.
func (s *Store) Texts(ctx context.Context, id string) ([]digest.Hash, error) {
	return database.Collect(ctx, s.db.Reader, database.ScanValue[digest.Hash], `SELECT text FROM events WHERE run = $1 AND text IS NOT NULL`, id)
}

type eventRow struct {
	belay.Event
	text sql.Null[digest.Hash]
}

func scanEvent(rows *sql.Rows) (row eventRow, err error) {
	var packed sql.RawBytes
	if err := rows.Scan(&packed, &row.text); err != nil {
		return row, err
	}
	data, err := objects.Unpack(packed)
	if err == nil {
		err = json.Unmarshal(data, &row.Event)
	}
	return row, err
}

// insertEvent may refer to an object only if held says that the store is held.
func insertEvent(ctx context.Context, tx *sql.Tx, event belay.Event, held bool) error {
	var shared sql.Null[digest.Hash]
	if without, text := swapText(event.Data, ""); held && len(text) >= LongText {
		found, err := database.Collect(ctx, tx, database.ScanValue[digest.Hash], `SELECT hash FROM objects WHERE hash = $1`, digest.Of([]byte(text)))
		if err != nil {
			return err
		}
		if len(found) > 0 {
			event.Data, shared = without, sql.Null[digest.Hash]{V: found[0], Valid: true}
		}
	}
	data, err := json.Marshal(event)
	if err != nil {
		return err
	}
	_, err = tx.ExecContext(ctx, `INSERT INTO events (run, seq, data, text) VALUES ($1, $2, $3, $4)`, event.Run, event.Seq, objects.Pack(data), shared)
	return err
}

// swapText returns data with another text in the place that a transcript repeats.
func swapText(data belay.EventData, text string) (_ belay.EventData, old string) {
	switch data := data.(type) {
	case belay.Message:
		old, data.Text = data.Text, text
		return data, old
	case belay.ToolResult:
		old, data.Output = data.Output, text
		return data, old
	}
	return data, ""
}
