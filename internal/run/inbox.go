package run

import (
	"cmp"
	"encoding/json"
	"errors"
	"strconv"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/base/digest"
	"github.com/belay/belay/internal/model"
)

// A Message is on its way to a run's model.
type Message struct {
	// Key makes sending it idempotent.
	Key       string
	Content   model.Message
	Interrupt bool
}

// A Receipt records that a run has had a message, an answer or a signal, so that it takes each only once.
type Receipt struct {
	Run, Key string
	Digest   digest.Hash
	// Number counts the run's messages from 1, and Content is the JSON of one. Both are zero for all else.
	Number  int
	Content []byte
}

// Check compares the receipt with the digest that a run has under its key, which is zero
// if there is none. It returns nil for what is new, and otherwise [ErrRepeated] or [ErrKeyTaken].
func (r Receipt) Check(stored digest.Hash) error {
	switch {
	case stored.IsZero():
		return nil
	case stored == r.Digest:
		return ErrRepeated
	}
	return ErrKeyTaken
}

// Receipt returns what sending the message would record.
func (m Message) Receipt() Receipt {
	said := m.Content
	said.By, said.Via = "", "" // the same message by another way is a repeat too
	return Receipt{Key: "message:" + strconv.QuoteToASCII(m.Key), Digest: digest.Of(encode(said)), Content: encode(m.Content)}
}

// Explain words the error of [Receipt.Check] for whoever sent the message.
func (m Message) Explain(err error) error {
	if errors.Is(err, ErrKeyTaken) {
		return belay.Invalid("the key %q %w; choose another key", m.Key, err)
	}
	return err
}

func encode[T model.Message | belay.InputReceived](value T) []byte {
	encoded, _ := json.Marshal(value) // strings and bytes cannot fail
	return encoded
}

// post adds a message, if there is one, to the inbox.
func (m *member) post(message *Message) error {
	if message == nil {
		return nil
	}
	receipt := message.Receipt()
	if err := m.checkNew(receipt); err != nil {
		return message.Explain(err)
	}
	m.Posted++
	if message.Interrupt {
		m.Urgent = m.Posted
	}
	receipt.Number = m.Posted
	m.addReceipt(receipt)
	return nil
}

func (m *member) checkNew(r Receipt) error {
	stored, err := m.family.world.Receipt(m.ID, r.Key)
	return cmp.Or(err, r.Check(stored))
}

func (m *member) addReceipt(r Receipt) {
	r.Run = m.ID
	m.family.changes.Receipts = append(m.family.changes.Receipts, r)
}

// MarkSignal records that the signal with a key has been carried out or ignored.
// It logs the note with that, if there is one and the run has not ended.
type MarkSignal struct {
	Key  string
	Note belay.EventData
}

func (c MarkSignal) apply(m *member) error {
	receipt := Receipt{Key: c.Key, Digest: digest.Hash{1}}
	if err := m.checkNew(receipt); errors.Is(err, ErrRepeated) {
		return nil
	} else if err != nil {
		return err
	}
	m.addReceipt(receipt)
	if c.Note != nil && !m.Status.Ended() {
		m.log(0, m.Turns, c.Note)
	}
	return nil
}
