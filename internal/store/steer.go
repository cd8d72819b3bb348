package store

import (
	"context"
	"errors"
	"slices"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/step"
	"github.com/belay/belay/internal/text"
)

// ErrMoved means that a run is no longer as it was when it was read.
var ErrMoved = belay.Invalid("the run was changed meanwhile; try again")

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
	// Awaits is the reason of the last [belay.RunWaiting], while that holds.
	Awaits string `json:"awaits,omitempty"`
}

// Interrupted reports whether a message is waiting that must come before any call.
func (s Steering) Interrupted() bool { return s.Urgent > s.Read }

// An Order is what a person asks of a live run, all at once.
type Order struct {
	// Settings, if set, replace the run's from its next attempt on. Objects holds the brief.
	Settings *Settings
	Objects  *Batch
	Message  *Message
	// Retry abandons the step in flight, to have it made again.
	Retry         bool
	Pause, Resume bool
}

// Steer records an order. It returns [ErrMoved] if the run has ended, or has had
// its settings changed, since it was read.
func (s *Store) Steer(ctx context.Context, run Run, o Order) (Run, error) {
	return s.update(ctx, run.ID, func(ctx context.Context, e *edit) error {
		if e.Status.Ended() || e.Epoch != run.Epoch || o.Settings != nil && e.Brief != run.Brief {
			return ErrMoved
		}
		if err := e.post(ctx, o.Message); err != nil {
			return err
		}
		if o.Settings != nil && o.Settings.Brief != e.Brief {
			e.Adopt(*o.Settings)
			changed := belay.RunChanged{Model: e.Model, Profile: e.Profile}
			if err := e.apply(ctx, 0, e.Turns, Change{Objects: o.Objects, Events: []belay.EventData{changed}}); err != nil {
				return err
			}
		}
		e.Paused = (e.Paused || o.Pause) && !o.Resume
		e.cut(o)
		return e.review(ctx)
	})
}

// Wake marks a waiting run as running, because its workflow is about to go on.
func (s *Store) Wake(ctx context.Context, run Run) error {
	if run.Status != belay.Waiting {
		return nil
	}
	_, err := s.update(ctx, run.ID, func(_ context.Context, e *edit) error {
		if e.Status == belay.Waiting && e.Epoch == run.Epoch {
			e.Status, e.Reason = belay.Running, ""
		}
		return nil
	})
	return err
}

// cut marks the step in flight, if an order cannot wait for it.
func (e *edit) cut(o Order) {
	kind, resting := e.Head.Next.Kind, e.Step.Fence == ""
	switch {
	case e.Step.Number <= e.Head.Number || kind == step.Finish:
	case o.Retry:
		e.Step.Cut, e.Step.Redo = "it was retried on request", true
	case o.Message != nil && o.Message.Interrupt && e.Head.Next.Turn > 0 && kind != step.Compact:
		e.Step.Cut = "a message interrupted it"
	case resting && (o.Pause || o.Resume || o.Settings != nil):
		e.Step.Cut = "it need not wait for its next try"
	}
	if e.Step.Cut != "" && kind != step.Wait {
		e.Status = belay.Running
	}
}

// obstacle says what the run must wait for a person to do, or "".
func (e *edit) obstacle() string {
	switch {
	case e.Paused:
		return "paused"
	case len(e.Requests) == 0 || e.Interrupted():
		return ""
	}
	needs := map[belay.RequestKind]string{belay.Approval: "needs approval: ", belay.Question: "asks: ", belay.Plan: "needs its plan approved: "}
	return needs[e.Requests[0].Kind] + text.Line(e.Requests[0].Text, 200)
}

// review brings the status up to date after a person has acted.
func (e *edit) review(ctx context.Context) error {
	switch reason := e.obstacle(); {
	case e.Head.Next.Kind != step.Wait || e.Step.Fence != "":
		if e.Paused {
			e.Reason = pausing
		} else if e.Reason == pausing {
			e.Reason = ""
		}
	case reason != "":
		return e.await(ctx, reason)
	default:
		e.Status, e.Reason, e.Awaits = belay.Running, "", ""
	}
	return nil
}

const pausing = "pauses after the step in flight"

// await marks the run as waiting, and logs that once for each reason.
func (e *edit) await(ctx context.Context, reason string) error {
	if e.Status, e.Reason = belay.Waiting, reason; e.Awaits == reason {
		return nil
	}
	e.Awaits = reason
	return e.log(ctx, belay.Event{Turn: e.Turns, Data: belay.RunWaiting{Reason: reason}})
}

// Respond records the answer to an open request. It returns [ErrRepeated] if the
// request has had that very answer, and [ErrNotAsked] if it is not open.
func (s *Store) Respond(ctx context.Context, id string, answer belay.InputReceived) (Run, error) {
	return s.update(ctx, id, func(ctx context.Context, e *edit) error {
		if err := e.file(ctx, "answer:"+answer.ID, 0, digestOf(answer), nil); errors.Is(err, errKeyTaken) {
			return belay.Invalid("request %s has had another answer already", answer.ID)
		} else if err != nil {
			return err
		}
		if e.Interrupted() || !slices.ContainsFunc(e.Requests, func(r belay.InputRequested) bool { return r.ID == answer.ID }) {
			return ErrNotAsked
		}
		e.Requests, e.Answer = nil, &answer
		if err := e.log(ctx, belay.Event{Turn: e.Turns, Data: answer}); err != nil {
			return err
		}
		return e.review(ctx)
	})
}

// ErrNotAsked means that an answer fits no open request.
var ErrNotAsked = errors.New("no such request is open")

// Note logs an event that belongs to no step, unless the run has ended.
func (s *Store) Note(ctx context.Context, id string, data belay.EventData) error {
	_, err := s.update(ctx, id, func(ctx context.Context, e *edit) error {
		if e.Status.Ended() {
			return nil
		}
		return e.log(ctx, belay.Event{Turn: e.Turns, Data: data})
	})
	return err
}
