package run_test

import (
	"errors"
	"strings"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/base/digest"
	"github.com/belay/belay/internal/model"
	"github.com/belay/belay/internal/run"
	"github.com/belay/belay/internal/run/step"
)

// actAsPerson does what one of the methods of the public client does.
func (s *simulation) actAsPerson() {
	rec := *s.records[root]
	if s.oneIn(3) {
		rec = *s.records[pick(s, s.ids)]
	}
	switch n := s.IntN(21); {
	case rec.Status.Ended() && rec.ID == root && n < 10:
		s.reopen(rec, run.Reopen{Message: s.newMessage()})
	case n < 5:
		s.steer(rec, run.Order{Message: s.newMessage()})
	case n < 7:
		s.sendAgain(rec)
	case n < 9:
		s.steer(rec, run.Order{Pause: true})
	case n < 12:
		s.steer(rec, run.Order{Resume: true})
	case n < 13:
		s.steer(rec, run.Order{Retry: true})
	case n < 14:
		s.cancel(rec)
	case n < 15:
		to := pick(s, s.checkpoints[root])
		if !to.Undone {
			s.reopen(*s.records[root], run.Reopen{Rewind: &to})
		}
	case n < 16:
		s.edit(rec)
	case len(rec.Requests) > 0:
		s.respond(rec, pick(s, rec.Requests))
	}
}

// edit adds a file in a run's environment. A snapshot is the names of its files.
func (s *simulation) edit(rec run.Record) {
	files := rec.EditedFiles(strings.Join(s.load(rec.Head.State).files, " ")) + " edit-" + s.Random(0)
	edited, err := s.apply(rec.ID, run.RecordEdit{AsRead: rec, Edit: run.Edit{Snapshot: files}})
	s.require((err == nil) == (!rec.Status.Ended() && rec.CancelReason == ""), "an open run refused an edit, or one that has ended took it")
	s.nudge(edited)
}

func message(words string) *run.Message { return &run.Message{Key: words, Content: model.Say(words)} }

func (s *simulation) newMessage() *run.Message {
	m := message("message" + s.Random(0))
	m.Interrupt = s.oneIn(3)
	return m
}

func (s *simulation) steer(rec run.Record, order run.Order) {
	steered, err := s.apply(rec.ID, run.Steer{AsRead: rec, Order: order})
	truth := s.truths[rec.ID]
	s.require((err != nil) == (rec.Status.Ended() || truth.cancelled), "an order was refused by a live run, or taken by one that is ending")
	if err != nil {
		return
	}
	truth.receive(order.Message)
	if order.Pause || order.Resume {
		s.setPaused(rec.ID, order.Pause)
	}
	truth.retried = truth.retried || order.Retry && rec.Step.Number > rec.Head.Number
	if order.Message != nil && order.Message.Interrupt && truth.writer != nil && truth.writer.kind == step.Tool && rec.Head.Next.Kind == step.Tool {
		nudge, _ := steered.Nudge()
		s.require(nudge.Interrupt == rec.Step.Number, "a message did not interrupt the call in flight")
	}
	s.nudge(steered)
}

func (s *simulation) sendAgain(rec run.Record) {
	if sent := s.truths[rec.ID].sent; len(sent) > 0 {
		_, err := s.apply(rec.ID, run.Steer{AsRead: rec, Order: run.Order{Message: message(pick(s, sent))}})
		s.require(err != nil, "a message was taken twice")
	}
}

func (s *simulation) cancel(rec run.Record) {
	_, err := s.apply(rec.ID, run.Cancel{AsRead: rec, Reason: step.CancelledOnRequest})
	s.require(err == nil, "a cancel was refused")
	s.isCancelled(rec.ID)
	s.signals = append(s.signals, signal{run: rec.ID, cancel: true})
}

func (s *simulation) reopen(rec run.Record, c run.Reopen) {
	c.AsRead = rec
	c.State, _ = digest.Parse(rec.Head.State)
	if c.Rewind != nil {
		c.State = c.Rewind.State
	}
	c.Next = step.Continue(s.states[c.State].Turn)
	reopened, err := s.apply(rec.ID, c)
	s.require(err == nil && reopened.Head.State == c.State.String(), "a run did not go on from the state that was asked for")
	_, err = s.apply(rec.ID, c)
	s.require(err != nil, "a run was reopened twice")

	truth := s.truths[rec.ID]
	truth.writer, truth.paused, truth.cancelled, truth.callStarted = nil, false, false, false
	truth.receive(c.Message)
	truth.urgent = 0 // the new epoch has no call in flight
	s.childrenAreCancelled(rec.ID)
	s.launch(rec.ID)
}

func (s *simulation) respond(rec run.Record, request belay.InputRequested) {
	answer := run.Respond{Answer: belay.InputReceived{ID: request.ID, Approved: !s.oneIn(3)}}
	answered, err := s.apply(rec.ID, answer)
	if err != nil {
		s.require(!s.calm, "an open request cannot be answered")
		return
	}
	s.truths[request.Run].approved = ""
	if answer.Answer.Approved {
		s.truths[request.Run].approved = request.Call.ID
	}
	s.nudge(answered)
	_, err = s.apply(rec.ID, answer)
	s.require(errors.Is(err, run.ErrRepeated), "an answer was taken twice")
}

// unblock does one thing that a run waits for, and reports whether any did.
func (s *simulation) unblock() bool {
	for _, id := range s.ids {
		switch rec := *s.records[id]; {
		case rec.Status.Ended():
		case rec.Paused:
			s.steer(rec, run.Order{Resume: true})
			return true
		case len(rec.Requests) > 0:
			s.respond(rec, rec.Requests[0])
			return true
		}
	}
	return false
}
