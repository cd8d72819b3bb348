package runtime

import (
	"context"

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
	if call, err = calls.ExpandHome(ctx, a, call); err != nil {
		return err
	}
	bound := calls.Bind(a, offered, call, a.Record.Answer)
	switch {
	case bound.Ask != nil:
		a.Out.KeepsState, a.Out.Next = true, step.WaitForPerson(a.Out.State.Turn)
		a.Out.Log(*bound.Ask)
		return nil
	case call.Name == run.DelegateTool:
		return children.Delegate(ctx, a, call, bound.Action.Delegation, bound.Refusal)
	case bound.Refusal != "":
		return calls.Report(ctx, a, call, tools.Failf("%s", bound.Refusal))
	case bound.Action.ChildAction != nil:
		return children.Manage(ctx, a, call, *bound.Action.ChildAction)
	}
	if err := calls.Run(ctx, a, bound, offered); err != nil {
		return err
	}
	return calls.TellOfFolders(ctx, a, bound)
}
