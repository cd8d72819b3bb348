package calls

import (
	"cmp"
	"context"
	"fmt"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/base/text"
	"github.com/belay/belay/internal/run"
	"github.com/belay/belay/internal/run/step"
	"github.com/belay/belay/internal/runtime/attempt"
	"github.com/belay/belay/internal/tools"
)

const defaultSendBacks = 3

// RunDueHook is the step that runs the next hook of the start or the finish.
func RunDueHook(ctx context.Context, a *attempt.Attempt) error {
	h, _ := run.DueHook(a.Input, a.Out)
	if err := CheckRepeat(a, h.Name, !h.IsCheck() && a.Spec.Profile.OnInterrupt == belay.Report); err != nil {
		return err
	}
	occasion, err := describeOccasion(ctx, a, h.Moment)
	if err == nil {
		err = a.StartEffects(ctx)
	}
	if err != nil {
		return err
	}

	id := fmt.Sprint("hook_", a.Record.Step.Number)
	a.Stream.Emit(belay.HookCall{ID: id, Moment: h.Moment, Name: h.Name})
	inTime, cancel := a.WithTimeLimit(ctx)
	defer cancel()
	feedback, err := runHook(inTime, a, h, id, occasion)
	if err != nil {
		return err
	}
	before := a.Out.State.Workspace
	switch {
	case h.IsCheck():
		err = a.Files.UndoCheck(ctx)
	case h.Moment == belay.AtStart:
		_, err = a.Files.Keep(ctx, "")
	default:
		_, err = a.Files.Keep(ctx, a.Files.Frozen())
	}
	if err != nil {
		return err
	}
	a.Out.Log(belay.HookResult{ID: id, Feedback: feedback})
	a.Out.Checkpoints = a.Out.State.Workspace != before || h.Moment == belay.AtStart
	switch {
	case h.Moment == belay.AtStart && h.IsCheck():
		a.Out.State.Start = a.Out.State.Workspace
	case h.Moment == belay.AtStart:
		afterStartHook(a.Out, h, feedback)
	default:
		afterFinishHook(a.Out, h, feedback, cmp.Or(a.Spec.Profile.MaxSendBacks, defaultSendBacks))
	}
	return nil
}

func describeOccasion(ctx context.Context, a *attempt.Attempt, moment belay.Moment) (belay.Occasion, error) {
	if moment == belay.AtStart {
		return belay.Occasion{Moment: moment}, nil
	}
	occasion := belay.Occasion{Moment: moment, Output: Output(a)}
	set, err := a.Files.ChangesSince(ctx, cmp.Or(a.Out.State.Start, a.Spec.Base))
	for _, change := range set.Changes {
		occasion.Changes = append(occasion.Changes, change.Summary())
	}
	return occasion, err
}

func afterStartHook(out *run.Outcome, h run.Hook, feedback string) {
	if feedback != "" && h.Kind == run.CommandHook {
		out.Next = step.End(0, belay.Failed, fmt.Sprintf("the start %s failed: %s", text.Line(h.Name, 100), tools.End(feedback)))
		return
	}
	if feedback != "" {
		out.Tell(feedback)
	}
	out.State.Started++
	out.State.Start = out.State.Workspace
}

func afterFinishHook(out *run.Outcome, h run.Hook, feedback string, maxSendBacks int) {
	state := &out.State
	if feedback == "" {
		state.Recheck = out.DropsVerdict || state.Recheck && state.Checked > 0
		state.Checked++
		return
	}
	// It stays queued if the run fails, for whoever has it go on.
	out.Tell(fmt.Sprintf("You are not done, says the check %q:\n\n%s", text.Line(h.Name, 200), feedback))
	state.SentBack++
	if state.SentBack > maxSendBacks {
		reason := fmt.Sprintf("%s did not pass in %s: %s", text.Line(h.Name, 100), text.Count(state.SentBack, "round"), tools.End(feedback))
		out.Next = step.End(state.Turn, belay.Failed, reason)
	}
}
