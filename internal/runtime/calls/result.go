package calls

import (
	"context"
	"strings"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/model"
	"github.com/belay/belay/internal/runtime/attempt"
	"github.com/belay/belay/internal/tools"
)

const (
	processesLost = "[the environment was restarted before this call, which ended its background processes]\n"
	networkHint   = "a command seems to have needed the network, which --allow and --network open"
)

// Report gives a call its result, and keeps the files as the call left them.
func Report(ctx context.Context, a *attempt.Attempt, call model.Call, result tools.Result) error {
	state := &a.Out.State
	if state.Lost {
		result.Output, state.Lost = processesLost+result.Output, false
	}
	for _, note := range Notes(a) { // before a rollback, which forgets them
		result.Output = strings.TrimSuffix(result.Output, "\n") + "\n" + note
	}
	if result.Granted != nil {
		if err := grant(ctx, a, result.Granted); err != nil {
			return err
		}
	}
	if undone, err := a.Files.KeepCall(ctx); err != nil {
		return err
	} else if undone != "" {
		result.Fail("[the call's changes to the workspace were rolled back, because " + undone + "]")
	}
	for _, note := range a.Session.Skipped.Notes() {
		result.Output += "\n[the checkpoint has " + note + "]"
	}
	if result.NeededNetwork {
		a.Out.Hint = networkHint
	}
	if result.Planned {
		state.Planned = a.Spec.Revision + 1
	}
	answer(a, call, result)
	a.Out.CountRepeat(a.Config().MaxRepeats, call.Name, call.Arguments, result.Output)
	return nil
}

// answer adds a call's result to the transcript and the log.
func answer(a *attempt.Attempt, call model.Call, result tools.Result) {
	event := belay.ToolResult{ID: call.ID, Name: call.Name, Output: a.Session.Mask.Hide(result.Output), Failed: result.Failed}
	message := model.Answer(call, event.Output, event.Failed)
	for _, image := range result.Images {
		message.Parts = append(message.Parts, model.Part{Image: &image})
	}
	a.Out.Messages = append(a.Out.Messages, message)
	a.Out.Log(event)
	a.Trace.Tool(a.Delegated[call.ID], a.Session.Mask.Hide(call.Arguments), event)
}

// SkipPending answers every call that is still open, without running it.
func SkipPending(a *attempt.Attempt, why string) {
	for _, call := range a.Out.Pending() {
		result := tools.Failf("Not run: %s.", why)
		if a.Out.ChildFor(call) != nil {
			result.Output, result.Failed = a.Out.Unbind(a.Input, call, why)
		}
		answer(a, call, result)
	}
}

// AbandonPending is [SkipPending] for calls of which the first may have begun.
func AbandonPending(a *attempt.Attempt, why string) {
	if pending := a.Out.Pending(); len(pending) > 0 && a.Record.EffectsStarted > 0 {
		answer(a, pending[0], tools.Failf(outcomeUnknown))
	}
	SkipPending(a, why)
}
