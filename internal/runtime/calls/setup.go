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

// RunSetup is the step that runs the next setup command, with every public address. The
// log shows it as a call of turn 0, and the model never sees it.
func RunSetup(ctx context.Context, a *attempt.Attempt) error {
	p, state := a.Spec.Profile, &a.Out.State
	command := p.Setup[state.SetUp]
	failure := func(why string) string { return fmt.Sprintf("the setup command %q %s", text.Line(command, 100), why) }
	if err := CheckRepeat(a, "setup: "+command, p.OnInterrupt == belay.Report); err != nil {
		return err
	}
	if a.Record.EffectsStarted > 0 && a.Spec.MachineImage != "" { // no restore undoes what it did to the machine
		a.Session.CloseWorkspace()
		if err := a.Deps.ReleaseRun(ctx, a.Record.ID, "a setup command was interrupted on it"); err != nil {
			return err
		}
	}
	if err := a.Files.Prepare(ctx); err != nil {
		return err
	}
	if err := a.Files.StartChange(ctx); err != nil {
		return err
	}

	id := fmt.Sprint("setup_", state.SetUp+1)
	a.Stream.Emit(belay.ToolCall{ID: id, Name: "setup", Arguments: tools.Arguments("command", command)})
	inTime, cancel := a.WithTimeLimit(ctx)
	defer cancel()
	a.Files.RefreshGit(inTime)
	result, err := tools.Shell{Command: command, Timeout: hookTimeout}.Run(inTime, Scope(a, id))
	if err != nil {
		return cmp.Or(context.Cause(inTime), err)
	}
	a.Out.Log(belay.ToolResult{ID: id, Name: "setup", Output: result.Output, Failed: result.Failed})
	if result.Failed {
		a.Out.Next = step.End(0, belay.Failed, failure("failed: "+tools.End(result.Output)))
		return nil
	}

	if undone, err := a.Files.Keep(ctx, ""); err != nil {
		return err
	} else if undone != "" {
		return run.Fail(failure("was rolled back, because " + undone))
	}
	if err := a.Files.KeepRoot(ctx); err != nil {
		return err
	}
	state.SetUp++
	state.Start = state.Workspace
	// Turn 0 is the state after setup, so that a fork from it runs none again.
	a.Out.Checkpoints = state.SetUp == len(p.Setup)
	if a.Out.Checkpoints && !p.Network {
		a.Session.CloseWorkspace() // nothing that has the network may outlive setup
	}
	return nil
}
