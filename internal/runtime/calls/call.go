package calls

import (
	"context"
	"slices"
	"strconv"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/base/text"
	"github.com/belay/belay/internal/run"
	"github.com/belay/belay/internal/runtime/attempt"
	"github.com/belay/belay/internal/tools"
)

// MaxStarts is how often a call is started before it is reported instead. It may
// be what keeps taking the worker down.
const MaxStarts = 5

// What the model is told of a call that was interrupted.
const (
	outcomeUnknown = "The call was interrupted before it finished. Its changes to the workspace were rolled back. " +
		"Whether it had any effect elsewhere is unknown: check before you repeat it."
	hadSent     = " It had connected to %s."
	keptFailing = "The call was interrupted each of the %d times that it was tried, and may be the cause. " +
		"Its changes to the workspace were rolled back. Try another way."
)

// Run runs a call that has been authorized, between its hooks, and reports its result.
// With it run those of the next calls to the offered tools that can.
func Run(ctx context.Context, a *attempt.Attempt, bound Bound, offered tools.Set) error {
	call, tool := bound.Call, bound.Tool
	if result, ran := takeEarlyResult(a, call); ran {
		return Report(ctx, a, call, result)
	}
	if tool.Effect != tools.Talks {
		if err := a.Files.Prepare(ctx); err != nil {
			return err
		}
	}
	switch starts := a.Record.EffectsStarted; {
	case starts > 0 && !Repeatable(a, tool) && a.Record.SentTo != "":
		return Report(ctx, a, call, tools.Failf(outcomeUnknown+hadSent, a.Record.SentTo))
	case starts > 0 && !Repeatable(a, tool):
		return Report(ctx, a, call, tools.Failf(outcomeUnknown))
	case starts >= MaxStarts:
		return Report(ctx, a, call, tools.Failf(keptFailing, starts))
	}

	inTime, cancel := a.WithTimeLimit(ctx)
	defer cancel()
	result, err := WithHooks(inTime, a, call.Event(), func() (tools.Result, error) {
		if group := concurrentCalls(a, bound, offered); len(group) > 1 {
			return executeTogether(inTime, a, group)
		}
		return execute(inTime, a, bound)
	})
	if err == nil {
		return Report(ctx, a, call, result)
	}
	a.Session.At = ""
	if ctx.Err() != nil || inTime.Err() == nil {
		return err
	}
	// The step commits the files as they were before the call.
	answer(a, call, tools.Failf(outcomeUnknown))
	SkipPending(a, "the run reached its time limit")
	return nil
}

func execute(ctx context.Context, a *attempt.Attempt, call Bound) (tools.Result, error) {
	if call.Tool.Effect > tools.Reads {
		if err := a.Files.StartChange(ctx); err != nil {
			return tools.Result{}, err
		}
	}
	if call.Name != "bash" && call.Name != tools.WaitName {
		return call.Action.Run(ctx, Scope(a, call.ID))
	}
	a.Files.RefreshGit(ctx)
	result, err := call.Action.Run(ctx, Scope(a, call.ID))
	a.Out.State.Background = result.Background
	return result, err
}

// Repeatable reports whether a call of a tool that was interrupted may run again unasked.
func Repeatable(a *attempt.Attempt, tool tools.Tool) bool {
	if policy := a.Spec.Profile.OnInterrupt; policy != "" {
		return policy == belay.Rerun
	}
	// No rollback reaches the files of a writable mount.
	confined := !slices.ContainsFunc(a.Spec.Profile.Mounts, func(m belay.Mount) bool { return m.Writable })
	stayedInside := a.Session.Capabilities.Proxy && a.Record.SentNothing() || a.Session.Offline() && a.Record.SentTo == ""
	return tool.Idempotent || confined && (tool.Effect < tools.Runs || tool.Effect == tools.Runs && stayedInside)
}

// CheckRepeat fails the run if a setup command, a hook or a program was interrupted and must
// not run again. There is no model to report that to.
func CheckRepeat(a *attempt.Attempt, what string, onceOnly bool) error {
	switch interruptions, what := a.Record.EffectsStarted-a.Record.Step.Failures, strconv.Quote(text.Line(what, 100)); {
	case interruptions > 0 && onceOnly:
		return run.Fail(what + " was interrupted, and its effect outside the workspace is unknown")
	case interruptions >= MaxStarts:
		return run.Fail(what + " was interrupted every time")
	}
	return nil
}
