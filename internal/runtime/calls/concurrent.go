package calls

import (
	"context"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/model"
	"github.com/belay/belay/internal/run/step"
	"github.com/belay/belay/internal/runtime/attempt"
	"github.com/belay/belay/internal/runtime/session"
	"github.com/belay/belay/internal/tools"
)

// maxConcurrent is how many calls run at the same time.
const maxConcurrent = 10

// concurrentCalls returns the call that is due and those right after it, as far as they can run at the same time.
func concurrentCalls(a *attempt.Attempt, due Bound, offered tools.Set) (group []Bound) {
	canJoin := func(call Bound) bool {
		return call.Tool.Concurrent && call.Refusal == "" && call.Ask == nil && !startsAtHome(call.Call) && Repeatable(a, call.Tool) && !hasHooks(a, call.Name)
	}
	// A group that was cut short may be the cause, which only its calls on their own can show.
	// And an approval is for one call.
	if !canJoin(due) || a.Record.EffectsStarted > 0 || a.Record.Answer != nil {
		return nil
	}
	group = []Bound{due}
	for _, call := range a.Out.Pending()[1:] {
		next := Bind(a, offered, call, nil)
		if len(group) == maxConcurrent || !canJoin(next) {
			break
		}
		group = append(group, next)
	}
	return group
}

func hasHooks(a *attempt.Attempt, tool string) bool {
	return len(hooksFor(a, belay.BeforeTool, tool))+len(hooksFor(a, belay.AfterTool, tool)) > 0
}

// executeTogether returns the result of the first call. Each of the others keeps a step of its
// own, for which the session holds its result. If that is lost, the call runs again.
func executeTogether(ctx context.Context, a *attempt.Attempt, group []Bound) (tools.Result, error) {
	if slices.ContainsFunc(group, func(call Bound) bool { return call.Tool.Effect > tools.Reads }) {
		if err := a.Files.StartChange(ctx); err != nil {
			return tools.Result{}, err
		}
	}
	results := make([]session.EarlyResult, len(group))
	running, ctx := errgroup.WithContext(ctx)
	for i, call := range group {
		results[i].Call, results[i].Step = call.ID, stepAfter(a, i)
		scope := Scope(a, call.ID)
		running.Go(func() (err error) {
			results[i].Result, err = call.Action.Run(ctx, scope)
			return err
		})
	}
	if err := running.Wait(); err != nil {
		return tools.Result{}, err
	}
	a.Session.Early = results[1:]
	return results[0].Result, nil
}

// takeEarlyResult returns the result of a call that has run already, unless any other step has come between.
func takeEarlyResult(a *attempt.Attempt, call model.Call) (_ tools.Result, ran bool) {
	early := a.Session.Early
	if len(early) == 0 || early[0].Call != call.ID || early[0].Step != stepAfter(a, 0) {
		a.Session.Early = nil
		return tools.Result{}, false
	}
	a.Session.Early = early[1:]
	return early[0].Result, true
}

// stepAfter names the step that comes n after the attempt's.
func stepAfter(a *attempt.Attempt, n int) step.ID {
	return step.ID{Run: a.Record.ID, Epoch: a.Record.Epoch, Number: a.Record.Step.Number + n}
}
