package run_test

import (
	"slices"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/model"
	"github.com/belay/belay/internal/run"
	"github.com/belay/belay/internal/run/step"
)

// A truth is what has really happened to a run. The simulation keeps it apart from the record, to check that against.
type truth struct {
	// writer is the one attempt that may write.
	writer *attempt
	// lastStep and lastTurn are those of the latest commit, and committed holds the fence of every one.
	lastStep, lastTurn int
	committed          []run.Fence
	// sent holds the messages that were accepted. The model has had the first read of them,
	// and urgent is the number of the last that interrupts.
	sent         []string
	read, urgent int
	// approved is the call that a person has approved.
	approved          string
	paused, cancelled bool
	// callStarted says that the call which is due may have had effects already,
	// and retried that a person wants it made again all the same.
	callStarted, retried bool
	tokens               int64
}

func (t *truth) receive(m *run.Message) {
	if m != nil {
		t.sent = append(t.sent, m.Key)
		if m.Interrupt {
			t.urgent = len(t.sent)
		}
	}
}

func (s *simulation) openChildren(id string) []string {
	ids, _ := s.OpenChildren(*s.records[id])
	return ids
}

func (s *simulation) setPaused(id string, paused bool) {
	s.truths[id].paused = paused && !s.truths[id].cancelled
	for _, child := range s.openChildren(id) {
		s.setPaused(child, paused)
	}
}

func (s *simulation) isCancelled(id string) {
	if !s.records[id].Status.Ended() {
		s.truths[id].cancelled, s.truths[id].paused = true, false
	}
}

func (s *simulation) childrenAreCancelled(id string) {
	for _, child := range s.openChildren(id) {
		s.isCancelled(child)
	}
}

// pay counts a token against a run, and against each open run above it.
func (s *simulation) pay(id string) {
	for ; id != "" && !s.records[id].Status.Ended(); id = s.records[id].Parent {
		s.truths[id].tokens++
	}
}

// record checks what holds after every command.
func (s *simulation) record(changes run.Changes, err error) {
	if err != nil {
		return
	}
	for _, rec := range changes.Records {
		if s.truths[rec.ID] == nil {
			s.truths[rec.ID] = &truth{paused: rec.Parent != "" && s.truths[rec.Parent].paused}
		}
		log := s.events[rec.ID]
		_, finished := log[len(log)-1].Data.(belay.RunFinished)
		s.require(rec.Seq == int64(len(log)) && log[len(log)-1].Seq == rec.Seq, "the log has a gap")
		s.require(finished == rec.Status.Ended(), "the log and the record disagree on whether the run has ended")
	}
}

func (s *simulation) checkBegin(a *attempt) {
	rec, truth := a.Record, s.truths[a.Record.ID]
	s.require(rec.Step.Number > truth.lastStep, "a step began again after its commit")
	truth.callStarted, truth.retried = truth.callStarted && !truth.retried, false
	s.require(rec.EffectsStarted > 0 || !truth.callStarted, "a call that was interrupted looks as if it never started")
	_, overruled := rec.Overruled(a.kind)
	s.require(overruled || (!truth.paused || a.kind == step.Edit) && !truth.cancelled, "a step that began after a pause or a cancel may work")
	s.require(rec.Interrupted() == (truth.urgent > truth.read), "a call would go before a message that interrupts")
	truth.writer = a
}

func (s *simulation) checkWork(a *attempt) {
	limit := s.spec.Profile.Limits.Turns
	s.require(limit == 0 || a.Record.PaidTurns < limit, "the model was called beyond the limit on turns")
}

func (s *simulation) checkCall(a *attempt, call model.Call) {
	truth := s.truths[a.Record.ID]
	s.require(call.Name != "risky" || truth.writer != a || truth.approved == call.ID, "a call ran without its approval")
}

func (s *simulation) checkCommit(a *attempt, before, rec run.Record) {
	truth, state := s.truths[rec.ID], s.load(rec.Head.State)
	s.require(before.Head.State == a.Record.Head.State, "a commit was lost under another")
	s.require(len(slices.Compact(slices.Sorted(slices.Values(state.files)))) == len(state.files), "a change to the files was made twice")
	if state.Turn != s.load(before.Head.State).Turn {
		s.require(state.Turn > truth.lastTurn, "a turn's number was used again")
		truth.lastTurn = state.Turn
	}
	if a.out.MessagesRead {
		s.require(slices.Equal(a.read, truth.sent[truth.read:truth.read+len(a.read)]), "a message was read twice, or out of order")
		truth.read += len(a.read)
	}
	truth.writer, truth.lastStep, truth.committed = nil, rec.Head.Number, append(truth.committed, a.Record.Step.Fence)
	truth.callStarted, truth.retried = truth.callStarted && (rec.Head.State == before.Head.State || a.kind == step.Edit), false
	for _, command := range a.out.ChildCommands {
		s.isCancelled(command.Child)
	}
	if !rec.Status.Ended() {
		return
	}
	s.require(len(model.Pending(state.messages)) == 0, "a run ended with a call that has no result")
	if rec.Status == belay.Completed {
		s.require(truth.read == len(truth.sent) || truth.cancelled, "a run completed over an unread message")
		s.require(len(rec.Edits) == 0 || truth.cancelled, "a run completed over an edit")
		s.require(len(state.Children) == 0, "a run completed without the result of a child")
		s.require(s.spec.Profile.Verify == "" || state.Checked > 0, "a run completed without its check")
	}
	truth.paused = false
}

// checkIdle checks what holds once nothing more happens without a person.
func (s *simulation) checkIdle() {
	for _, id := range s.ids {
		rec, truth := s.records[id], s.truths[id]
		s.require(rec.Usage.InputTokens == truth.tokens, "the spend of a run is not that of its family")
		s.checkLog(id)
		if rec.Status.Ended() {
			s.require(len(s.openChildren(id)) == 0, "a child outlives its parent")
			s.require(len(rec.Requests) == 0, "a run that has ended still asks")
			continue
		}
		s.require(len(rec.Edits) == 0, "a run waits with an edit that it has not taken")
		s.require(!truth.cancelled, "a run that was cancelled has not ended")
		s.require(rec.Status == belay.Waiting && rec.Reason != "", "a run is stuck, and does not say that it waits")
		s.require(truth.paused || len(rec.Requests) > 0 || len(s.openChildren(id)) > 0, "a run waits for nothing")
		for _, request := range rec.Requests {
			isIt := func(r belay.InputRequested) bool { return r.ID == request.ID }
			s.require(slices.ContainsFunc(s.records[request.Run].Requests, isIt), "a parent shows a request that its child no longer has")
			s.require(slices.ContainsFunc(s.records[root].Requests, isIt), "a child's request does not reach the top")
		}
	}
}

// checkLog checks that the log voids the words of every attempt that did not commit.
func (s *simulation) checkLog(id string) {
	log := s.events[id]
	for i, event := range log {
		if said, ok := event.Data.(belay.TextDelta); ok && !slices.Contains(s.truths[id].committed, run.Fence(said.Text)) {
			s.require(slices.ContainsFunc(log[i:], func(later belay.Event) bool {
				_, discards := later.Data.(belay.StepDiscarded)
				return discards && later.Step == event.Step
			}), "the log keeps the words of an attempt that never committed")
		}
	}
}
