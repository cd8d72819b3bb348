package runtime

import (
	"context"
	"slices"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/changeset"
	"github.com/belay/belay/internal/model"
	"github.com/belay/belay/internal/state"
	"github.com/belay/belay/internal/step"
	"github.com/belay/belay/internal/store"
	"github.com/belay/belay/internal/tools"
)

// work is one attempt at a step, and what it has to commit so far.
type work struct {
	*Runtime
	seat    *seat
	attempt *store.Attempt
	run     store.Run
	stream  *stream
	batch   *store.Batch
	unhold  func()

	brief state.Brief
	state state.State
	// messages is the transcript as this step leaves it. It begins with that of
	// the seat, unless the step rewrote it.
	messages []model.Message
	rewrote  bool
	events   []belay.EventData
	hint     string
	// acted says that the step may have changed the workspace.
	acted bool
	// retakes says that the step replaces the checkpoint of a turn that has ended.
	retakes bool
	// spent is the usage of the step's model calls.
	spent belay.Usage
}

// load reads the state that the step starts from.
func (w *work) load(ctx context.Context) (err error) {
	// What an earlier epoch left running may belong to turns that were undone.
	if w.seat.briefHash != w.run.Brief || w.seat.epoch != w.run.Epoch {
		w.seat.vacate()
		if w.seat.brief, err = state.Load[state.Brief](ctx, w.store, w.run.Brief); err != nil {
			return err
		}
		w.seat.briefHash, w.seat.epoch = w.run.Brief, w.run.Epoch
	}
	if w.state, err = state.Named(ctx, w.store, w.run.Head.State); err != nil {
		return err
	}
	w.seat.transcript, err = w.seat.transcript.At(ctx, w.store, w.state.Transcript)
	w.brief, w.messages = w.seat.brief, w.seat.transcript.Messages
	return err
}

// hold keeps objects from being swept until the step is over.
func (w *work) hold(ctx context.Context) (err error) {
	if w.unhold == nil {
		w.unhold, err = w.store.Hold(ctx)
	}
	return err
}

func (w *work) release() {
	if w.unhold != nil {
		w.unhold()
		w.unhold = nil
	}
}

// tell queues a message from Belay for the next model call.
func (w *work) tell(words string) {
	w.state.Queued = append(w.state.Queued, model.Aside(words))
}

// answer gives a call its result.
func (w *work) answer(call model.Call, result tools.Result) {
	message := model.Answer(call, result.Output, result.Failed)
	if result.Image != nil {
		message.Parts = append(message.Parts, model.Part{Image: result.Image})
	}
	w.messages = append(w.messages, message)
	w.events = append(w.events, belay.ToolResult{ID: call.ID, Name: call.Name, Output: result.Output, Failed: result.Failed})
}

// skipPending answers every call that is still open, without running it.
func (w *work) skipPending(why string) {
	for _, call := range state.Pending(w.messages) {
		w.answer(call, tools.Failf("Not run: %s.", why))
	}
}

// next decides what follows from the transcript as it stands.
func (w *work) next() step.Next {
	turn := w.state.Turn
	if setup := w.brief.Profile.Setup; w.state.SetUp < len(setup) {
		return step.SetUp(turn, setup[w.state.SetUp])
	}
	if pending := state.Pending(w.messages); len(pending) > 0 {
		arguments, _ := pending[0].Object()
		return step.Do(step.Tool, turn, tools.Label(pending[0].Name, arguments))
	}
	if w.messages[len(w.messages)-1].Role == model.Assistant && len(w.state.Queued) == 0 {
		return step.End(turn, belay.Completed, "")
	}
	if w.state.Stuck {
		return step.End(turn, belay.Stopped, "the model keeps making the same call, with the same result")
	}
	if reached := w.limitReached(); reached != "" {
		return step.End(turn, belay.Stopped, reached)
	}
	return step.Ask(max(turn, w.run.Turns) + 1)
}

// commit makes the step's work permanent, with a checkpoint if it ends a turn.
// The last events come after that.
func (w *work) commit(ctx context.Context, next step.Next, last ...belay.EventData) (step.Result, error) {
	// The work is done and may have been paid for, so it is kept even if the
	// step is being cancelled.
	ctx = context.WithoutCancel(ctx)
	streamed, err := w.stream.close()
	if err != nil {
		return step.Result{}, err
	}
	if err := w.hold(ctx); err != nil {
		return step.Result{}, err
	}

	known := w.seat.transcript
	if w.rewrote {
		known = state.Transcript{}
	}
	transcript, err := known.Append(ctx, w.batch, w.messages[len(known.Messages):]...)
	if err != nil {
		return step.Result{}, err
	}
	w.state.Transcript = transcript.Head

	before := w.state.Before
	endsTurn := w.retakes || !w.rewrote && transcript.Head != known.Head && len(state.Pending(w.messages)) == 0
	if endsTurn {
		w.state.Before = w.state.Workspace
	}
	hash, err := state.Save(ctx, w.batch, w.state)
	if err != nil {
		return step.Result{}, err
	}
	if endsTurn {
		changed, err := changeset.Between(ctx, w.store, before, w.state.Workspace, w.brief.Excludes)
		if err != nil {
			return step.Result{}, err
		}
		w.events = append(w.events, belay.Checkpoint{State: hash.String(), Changed: len(changed.Changes)})
	}

	result, err := w.attempt.Commit(ctx, store.Commit{
		Change: store.Change{Objects: w.batch, Events: slices.Concat(streamed, w.events, last)},
		State:  hash, Turn: w.state.Turn, Next: next, Hint: w.hint,
	})
	if err == nil {
		w.seat.transcript = transcript
	}
	return result, err
}
