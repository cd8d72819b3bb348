package run

import (
	"github.com/belay/belay"
	"github.com/belay/belay/internal/model"
	"github.com/belay/belay/internal/run/step"
)

// First returns the first step of a new run, whose turns start after turn.
// WorkerHooks says that the worker may have start hooks of its own.
func First(spec Spec, state State, turn int, workerHooks bool) step.Next {
	switch p := spec.Profile; {
	case state.SetUp < len(p.Setup):
		return step.RunSetup(0, p.Setup[state.SetUp])
	case workerHooks || len(p.Hooks.Start) > 0 || len(spec.Attempts) > 0 || p.Agent != "" || spec.VerifiesFirst && p.Verify != "":
		return step.Continue(0) // the worker asks Next
	}
	return step.CallModel(turn + 1)
}

// Overruled reports whether a step of some kind must do nothing, and if so returns the step to
// commit as the next. The run may be paused or cancelled, or have edits to take. Or the workflow is behind the store,
// because a step that it interrupted had committed.
func (r Record) Overruled(kind step.Kind) (_ step.Next, overruled bool) {
	due := r.Head.Next
	overruled = (r.Paused || len(r.Edits) > 0) && kind != step.Edit || r.CancelReason != "" || kind != due.Kind && (kind != step.Resume || due.Kind != step.Wait)
	if due.Kind == step.Finish && r.Posted > r.Seen {
		due = step.Continue(due.Turn)
	}
	return due, overruled
}

// Next returns the step that follows an outcome.
func Next(in Input, out *Outcome) step.Next {
	state, profile, turn := out.State, in.Spec.Profile, out.State.Turn
	if state.SetUp < len(profile.Setup) {
		return step.RunSetup(turn, profile.Setup[state.SetUp])
	}
	if len(out.Pending()) > 0 {
		return nextForCall(in, out, out.DueCall())
	}
	racing, answered := len(in.Spec.Attempts) > 0 && turn == 0, hasAnswered(in, out)
	// A model that has answered gets another turn for each child that it left at work.
	if !racing && len(state.Children) > 0 {
		if next := mergeOrWait(in, turn, state.Children); next.Kind == step.Merge || answered {
			return next
		}
	}
	if hook, due := DueHook(in, out); due {
		return step.Do(step.Hook, turn, hook.Name)
	}
	newTurn, limit := max(turn, in.Record.Turns)+1, LimitReached(in, out)
	switch {
	case racing:
		return nextInRace(in, state.Children, limit)
	case answered:
		return step.End(turn, belay.Completed, completedReason(in, state.Finish))
	case profile.Agent != "" && state.Agent.MidTurn && turn >= in.Record.Turns:
		return step.Do(step.Agent, turn, profile.Agent)
	case state.Stuck && !hasUnread(in, out):
		return step.End(turn, belay.Stopped, "the model keeps making the same call, with the same result")
	case limit != "":
		return step.End(turn, belay.Stopped, limit)
	case profile.Agent != "":
		return step.Do(step.Agent, newTurn, profile.Agent)
	}
	return step.CallModel(newTurn)
}

func nextForCall(in Input, out *Outcome, call model.Call) step.Next {
	child := out.ChildFor(call)
	if child == nil || child.Refusal != "" || child.Background && call.Name == DelegateTool || in.Record.Interrupted() {
		arguments, _ := call.Object()
		return step.Do(step.Tool, out.State.Turn, model.Label(call.Name, arguments))
	}
	return mergeOrWait(in, out.State.Turn, []Child{*child})
}

// mergeOrWait is the step that takes the first result of some children, or else the wait for one.
func mergeOrWait(in Input, turn int, children []Child) step.Next {
	var ids []string
	for _, child := range children {
		if _, ended := in.Results[child.Run]; ended {
			return step.Do(step.Merge, turn, "merge "+child.Run)
		}
		ids = append(ids, child.Run)
	}
	return step.WaitForChildren(turn, ids)
}

// hasAnswered reports whether the model has given its answer, and has nothing more to hear.
func hasAnswered(in Input, out *Outcome) bool {
	last := out.Messages[len(out.Messages)-1]
	agentBusy := in.Spec.Profile.Agent != "" && out.State.Agent.Busy
	return last.Role == model.Assistant && !agentBusy && len(last.Calls()) == 0 && len(out.State.Queued) == 0 && !hasUnread(in, out)
}

func hasUnread(in Input, out *Outcome) bool {
	return in.Record.Posted > in.Record.Read && !out.MessagesRead
}
