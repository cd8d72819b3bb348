package run

import (
	"fmt"
	"time"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/model"
)

// DelegateTool is the name of the tool that starts a child.
const DelegateTool = "delegate"

// An Input is what a step starts from. It does not change while the step runs.
type Input struct {
	// Record is the run's as the attempt began.
	Record Record
	Spec   Spec
	// Ancestors holds the open runs that this one works for, nearest first.
	Ancestors []Record
	// Results holds each child of the state's that has a result to take. See [ResultOf].
	Results map[string]Record
	// Budget, if not zero, is what the runs of the run's owner may cost this month. OwnerSpent is what they have.
	Budget, OwnerSpent float64
	// OwnerRemoved says that the owner is no longer a user.
	OwnerRemoved bool
	// Hooks holds the worker's own, which are written in Go.
	Hooks []belay.Hook
	// Awake is as in [World].
	Awake func(since time.Time) time.Duration
}

// An Outcome is what a step has done so far. It starts as the run's state, and has no effect until it is committed.
type Outcome struct {
	State State
	// Messages is the transcript. A step only appends to it, unless it sets Rewrote.
	Messages []model.Message
	Rewrote  bool
	// Effects may leave its Next empty, for [Next] to decide.
	Effects
	// Spent is the usage of the step's model calls.
	Spent belay.Usage
	// Checkpoints says that the step takes a checkpoint although it ends no turn.
	Checkpoints bool
	// MidTurn says that the step leaves its turn open, whatever the transcript shows.
	MidTurn bool
	// KeepsState says that the step commits only its effects, and leaves the state as it was.
	KeepsState bool
}

// Log adds events to the commit.
func (o *Outcome) Log(events ...belay.EventData) { o.Events = append(o.Events, events...) }

// Tell queues a message from Belay for the next model call.
func (o *Outcome) Tell(words string) { o.State.Queued = append(o.State.Queued, model.Aside(words)) }

// ReadMessages queues the unread messages of the run's inbox for the next model call.
func (o *Outcome) ReadMessages(unread []model.Message) {
	if len(unread) > 0 {
		o.State.Queued, o.MessagesRead = append(o.State.Queued, unread...), true
		o.State.ResetLoopChecks()
	}
}

// AddReply appends a message of the model's, and logs its calls. It gives each an id
// that no other in the transcript has, since some services send none, or call_0 in every turn.
func (o *Outcome) AddReply(reply model.Message) {
	taken := map[string]bool{"": true}
	for _, m := range o.Messages {
		taken[m.CallID] = true
	}
	for _, part := range reply.Parts {
		if call := part.Call; call != nil {
			for n := 0; taken[call.ID]; n++ {
				call.ID = fmt.Sprintf("call_t%d_%d", o.State.Turn, n)
			}
			taken[call.ID] = true
			o.Log(call.Event())
		}
	}
	o.Messages = append(o.Messages, reply)
}

// Pending returns the calls that have no result yet, in order.
func (o *Outcome) Pending() []model.Call { return model.Pending(o.Messages) }

// DueCall returns the pending call to work on. Delegations in a row are all started
// before the first is waited for.
func (o *Outcome) DueCall() model.Call {
	pending := o.Pending()
	for _, call := range pending {
		if call.Name != DelegateTool {
			break
		}
		if o.ChildFor(call) == nil {
			return call
		}
	}
	return pending[0]
}

// EndsTurn reports whether committing the outcome takes a checkpoint, after a transcript of that many messages.
func (o *Outcome) EndsTurn(messagesBefore int) bool {
	return o.Checkpoints || !o.Rewrote && !o.MidTurn && len(o.Messages) > messagesBefore && len(o.Pending()) == 0
}
