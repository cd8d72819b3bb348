package run

import (
	"cmp"
	"errors"
	"strconv"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/base/digest"
	"github.com/belay/belay/internal/run/step"
)

// Steering is what people have asked of a run.
type Steering struct {
	// Posted counts the messages that were sent. Seen is how many there were when
	// the last step to commit began, and Read how many the model has had.
	Posted int `json:"posted,omitempty"`
	Seen   int `json:"seen,omitempty"`
	Read   int `json:"read,omitempty"`
	// Urgent is the number of the last message that interrupts.
	Urgent int  `json:"urgent,omitempty"`
	Paused bool `json:"paused,omitempty"`
	// Answer is the answer to the request of the call that is next.
	Answer *belay.InputReceived `json:"answer,omitempty"`
	// Edits holds what people have done in the run's environment, which it has yet to take.
	Edits []Edit `json:"edits,omitempty"`
	// CancelReason is set once the run is being cancelled.
	CancelReason string `json:"doom,omitempty"`
	// CancelledBy and CancelledVia say who has asked for that, and by what way.
	CancelledBy  string `json:"cancelled_by,omitempty"`
	CancelledVia string `json:"cancelled_via,omitempty"`
	// Joining holds the children whose first result the run's workflow waits for.
	Joining []string `json:"joining,omitempty"`
	// WaitReason is that of the last [belay.RunWaiting], while it holds.
	WaitReason string `json:"awaits,omitempty"`
}

// Interrupted reports whether a message is waiting that must come before any call.
func (s Steering) Interrupted() bool { return s.Urgent > s.Read }

// An Order is what a person asks of a live run, all at once.
type Order struct {
	// Settings, if set, replace the run's from its next attempt on.
	Settings *Settings
	Message  *Message
	// Retry abandons the step in flight, to have it made again.
	Retry         bool
	Pause, Resume bool
	// SkipBackoff has a step that waits between tries make the next one now.
	SkipBackoff bool
}

// Steer gives a live run an order. It is refused with [ErrChanged] if the run has
// ended, or has had its settings changed, since it was read.
type Steer struct {
	AsRead Record
	Order
}

func (c Steer) apply(m *member) error {
	if m.Status.Ended() || m.CancelReason != "" || m.Epoch != c.AsRead.Epoch || c.Settings != nil && m.Spec != c.AsRead.Spec {
		return ErrChanged
	}
	if c.Settings != nil && c.Settings.Spec != m.Spec {
		m.adopt(*c.Settings)
		if c.Settings.Replaced {
			m.cancelChildren("its parent was given another profile")
		}
		m.log(0, m.Turns, belay.RunChanged{Model: m.Model, Profile: m.Profile})
	}
	return m.follow(c.Order)
}

// follow carries out an order, but for its settings. A pause and a resume reach all descendants.
func (m *member) follow(o Order) error {
	err := m.post(o.Message)
	if o.Pause || o.Resume {
		for _, child := range m.openChildren() {
			err = cmp.Or(err, child.follow(Order{Pause: o.Pause, Resume: o.Resume}))
		}
	}
	m.Paused, m.Joining = (m.Paused || o.Pause) && !o.Resume && m.CancelReason == "", nil
	m.interruptFor(o)
	m.updateStatus()
	return err
}

// interruptFor marks the step in flight, if an order cannot wait for it.
func (m *member) interruptFor(o Order) {
	kind, betweenTries := m.Head.Next.Kind, m.Step.Fence == ""
	switch {
	case !m.stepIsOpen() || kind == step.Finish:
	case o.Retry:
		m.Step.Interruption, m.Step.Redo = "it was retried on request", true
	case o.Message != nil && o.Message.Interrupt && m.Head.Next.Turn > 0 && kind != step.Compact:
		m.Step.Interruption = "a message interrupted it"
	case betweenTries && (o.Pause || o.Resume || o.SkipBackoff || o.Settings != nil):
		m.Step.Interruption = "it need not wait for its next try"
	}
	if m.Step.Interruption != "" && kind != step.Wait {
		m.Status = belay.Running
	}
}

// Cancel has a run end as cancelled, unless it has gone on in a new epoch since it was read.
type Cancel struct {
	AsRead          Record
	Reason, By, Via string
}

func (c Cancel) apply(m *member) error {
	if m.Epoch != c.AsRead.Epoch {
		return ErrChanged
	}
	if m.CancelReason == "" {
		m.CancelledBy, m.CancelledVia = c.By, c.Via
	}
	m.cancel(c.Reason)
	return nil
}

func (m *member) cancel(reason string) {
	if m.Status.Ended() || m.CancelReason != "" {
		return
	}
	m.CancelReason, m.Paused, m.Joining, m.Requests, m.Status = reason, false, nil, nil, belay.Running
	if m.stepIsOpen() && m.Head.Next.Kind != step.Finish {
		m.Step.Interruption = "it was cancelled"
	}
	m.updateStatus()
}

// Wake marks a waiting run as running, because its workflow is about to go on.
type Wake struct{ AsRead Record }

func (c Wake) apply(m *member) error {
	if m.Status == belay.Waiting && m.Epoch == c.AsRead.Epoch {
		m.Status, m.Reason = belay.Running, ""
	}
	return nil
}

// Respond answers an open request of a run's, or of a descendant's. It is refused
// with [ErrRepeated] if the request has had that very answer, and with [ErrNotAsked].
type Respond struct{ Answer belay.InputReceived }

// AnswerKey returns the key of the receipt for an answer to a request.
func AnswerKey(request string) string { return "answer:" + strconv.QuoteToASCII(request) }

func (c Respond) apply(m *member) error {
	said := c.Answer
	said.By, said.Via = "", "" // the same answer from another is a repeat too
	receipt := Receipt{Key: AnswerKey(said.ID), Digest: digest.Of(encode(said))}
	if err := m.checkNew(receipt); errors.Is(err, ErrKeyTaken) {
		return WrongState("request %s has had another answer already", c.Answer.ID)
	} else if err != nil {
		return err
	}
	i := m.findRequest(c.Answer.ID)
	if i < 0 {
		return ErrNotAsked
	}
	rec, found := m.family.find(m.Requests[i].Run)
	if !found || rec.Interrupted() {
		return ErrNotAsked
	}
	asker := m.family.add(rec)
	asker.Requests, asker.Answer = asker.childRequests(), &c.Answer
	for _, informed := range asker.withAncestors() {
		informed.addReceipt(receipt)
		informed.log(0, informed.Turns, c.Answer)
	}
	asker.updateStatus()
	return nil
}
