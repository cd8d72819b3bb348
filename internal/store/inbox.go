package store

import (
	"context"
	"crypto/sha256"
	"database/sql"
	"encoding/json"
	"errors"
	"strconv"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/model"
)

// A Message is on its way to a run's model.
type Message struct {
	// Key makes posting it idempotent.
	Key       string
	Content   model.Message
	Interrupt bool
}

var (
	// ErrRepeated means that a run has had that already. Nothing was changed.
	ErrRepeated = errors.New("the run has had that already")
	// ErrKeyTaken means that a key has been used for something else.
	ErrKeyTaken = errors.New("belongs to another message")
)

// Posted returns the error that posting a message would: nil if it is new, and
// [ErrRepeated] if it is not.
func (s *Store) Posted(ctx context.Context, run string, m Message) error {
	return m.explain(filed(ctx, s.reader, run, m.key(), digestOf(m.Content)))
}

func (m Message) key() string { return "message:" + strconv.QuoteToASCII(m.Key) }

func (m Message) explain(err error) error {
	if errors.Is(err, ErrKeyTaken) {
		return belay.Invalid("the key %q %w; choose another key", m.Key, err)
	}
	return err
}

// post adds a message, if there is one, to the inbox.
func (e *edit) post(ctx context.Context, m *Message) error {
	if m == nil {
		return nil
	}
	data, err := json.Marshal(m.Content)
	if err == nil {
		err = e.file(ctx, m.key(), e.Posted+1, sha256.Sum256(data), pack(data))
	}
	if err != nil {
		return m.explain(err)
	}
	if e.Posted++; m.Interrupt {
		e.Urgent = e.Posted
	}
	return nil
}

func (e *edit) file(ctx context.Context, key string, n int, digest Hash, data []byte) error {
	if err := filed(ctx, e.tx, e.ID, key, digest); err != nil {
		return err
	}
	_, err := e.tx.ExecContext(ctx, `INSERT INTO inbox (run, key, n, digest, data) VALUES ($1, $2, $3, $4, $5)`, e.ID, key, n, digest, data)
	return err
}

func filed(ctx context.Context, q querier, run, key string, digest Hash) error {
	switch found, err := collect(ctx, q, scanValue[Hash], `SELECT digest FROM inbox WHERE run = $1 AND key = $2`, run, key); {
	case err != nil || len(found) == 0:
		return err
	case found[0] == digest:
		return ErrRepeated
	}
	return ErrKeyTaken
}

func digestOf[T model.Message | belay.InputReceived](value T) Hash {
	encoded, _ := json.Marshal(value) // strings and bytes cannot fail
	return sha256.Sum256(encoded)
}

// Mail returns the messages that were unread when the attempt began, oldest first.
func (a *Attempt) Mail(ctx context.Context) ([]model.Message, error) {
	if a.Run.Posted == a.Run.Read {
		return nil, nil
	}
	return collect(ctx, a.store.reader, func(rows *sql.Rows) (m model.Message, err error) {
		var packed sql.RawBytes
		if err := rows.Scan(&packed); err != nil {
			return m, err
		}
		data, err := unpack(packed)
		if err == nil {
			err = json.Unmarshal(data, &m)
		}
		return m, err
	}, `SELECT data FROM inbox WHERE run = $1 AND n > $2 AND n <= $3 AND data IS NOT NULL ORDER BY n`, a.Run.ID, a.Run.Read, a.Run.Posted)
}

func (e *edit) markRead(ctx context.Context, n int) error {
	_, err := e.tx.ExecContext(ctx, `UPDATE inbox SET data = NULL WHERE run = $1 AND n > $2 AND n <= $3`, e.ID, e.Read, n)
	e.Read = n
	return err
}

// Mark records that something with this key has been done for a run. It logs
// the note with that, if there is one and the run has not ended.
func (s *Store) Mark(ctx context.Context, run, key string, note belay.EventData) error {
	_, err := s.update(ctx, run, func(ctx context.Context, e *edit) error {
		if err := e.file(ctx, key, 0, Hash{1}, nil); err != nil || note == nil || e.Status.Ended() {
			return err
		}
		return e.log(ctx, belay.Event{Turn: e.Turns, Data: note})
	})
	if errors.Is(err, ErrRepeated) {
		return nil
	}
	return err
}

// Marked reports whether [Store.Mark] has had this key.
func (s *Store) Marked(ctx context.Context, run, key string) (bool, error) {
	err := filed(ctx, s.reader, run, key, Hash{1})
	if errors.Is(err, ErrRepeated) {
		return true, nil
	}
	return false, err
}
