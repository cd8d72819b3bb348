package runtime

import (
	"context"
	"fmt"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/run"
	"github.com/belay/belay/internal/run/step"
	"github.com/belay/belay/internal/runtime/attempt"
	"github.com/belay/belay/internal/runtime/calls"
	"github.com/belay/belay/internal/runtime/children"
	"github.com/belay/belay/internal/tools"
)

// callTool works on the call that is due: it runs that, starts a child for it, or asks a person.
func callTool(ctx context.Context, a *attempt.Attempt) error {
	if a.Record.Interrupted() {
		calls.AbandonPending(a, "a message from the user came first")
		return nil
	}
	call := a.Out.DueCall()
	if a.Out.ChildFor(call) != nil {
		output, failed := a.Out.Unbind(a.Input, call, "")
		return calls.Report(ctx, a, call, tools.Result{Output: output, Failed: failed})
	}
	offered, err := calls.Toolset(ctx, a)
	if err != nil {
		return err
	}
	tool, bound, err := offered.Bind(call)
	refusal, request := fmt.Sprintf("Not run: %v.", err), (*belay.InputRequested)(nil)
	if err == nil {
		refusal, request = calls.Authorize(a, calls.Request{Call: call.Event(), Writes: tool.Effect == tools.Writes || tool.Changes, Ask: bound.Ask, Answer: a.Record.Answer})
	}
	switch {
	case request != nil:
		a.Out.KeepsState, a.Out.Next = true, step.WaitForPerson(a.Out.State.Turn)
		a.Out.Log(*request)
		return nil
	case call.Name == run.DelegateTool:
		return children.Delegate(ctx, a, call, bound.Delegation, refusal)
	case refusal != "":
		return calls.Report(ctx, a, call, tools.Failf("%s", refusal))
	case bound.ChildAction != nil:
		return children.Manage(ctx, a, call, *bound.ChildAction)
	}
	return calls.Run(ctx, a, call, tool, bound)
}
