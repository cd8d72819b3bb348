package runtime

import (
	"context"
	"errors"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/config"
	"github.com/belay/belay/internal/model"
	"github.com/belay/belay/internal/snapshot"
	"github.com/belay/belay/internal/state"
	"github.com/belay/belay/internal/step"
	"github.com/belay/belay/internal/tools"
)

// maxActs is how often a call is started before it is reported instead. It may
// be what keeps taking the worker down.
const maxActs = 5

// What the model is told of a call that was interrupted.
const (
	outcomeUnknown = "The call was interrupted before it finished. Its changes to the workspace were rolled back. " +
		"Whether it had any effect elsewhere is unknown: check before you repeat it."
	keptFailing = "The call was interrupted each of the %d times that it was tried, and may be the cause. " +
		"Its changes to the workspace were rolled back. Try another way."
	processesLost = "[the environment was restarted before this call, which ended its background processes]\n"
)

var errTimeUp = errors.New("the run's time is up")

const networkHint = "a command seems to have needed the network, which --network allows"

// callTool runs the first call that has no result, and snapshots its effects.
func (w *work) callTool(ctx context.Context) (step.Result, error) {
	pending := state.Pending(w.messages)
	if len(pending) == 0 {
		return w.commit(ctx, w.next())
	}
	result, err := w.perform(ctx, pending[0])
	if errors.Is(err, errTimeUp) {
		return w.commit(ctx, w.next()) // with the files as they were before the call
	}
	if err != nil {
		return step.Result{}, err
	}

	if w.state.Lost {
		result.Output, w.state.Lost = processesLost+result.Output, false
	}
	if w.acted {
		err := w.snapshot(ctx)
		if errors.Is(err, snapshot.ErrTooLarge) {
			result = tools.Failf("The call's changes to the workspace were rolled back, because %v. Keep large files in /tmp.", errors.Unwrap(err))
			err = w.prepare(ctx, w.brief.Profile.Network)
		}
		if err != nil {
			return step.Result{}, err
		}
	}
	for _, note := range w.seat.skipped.Notes() {
		result.Output += "\n[the checkpoint has " + note + "]"
	}
	if result.NeededNetwork {
		w.hint = networkHint
	}
	w.answer(pending[0], result)
	settings, _ := config.Load(w.home.Config()) // the next model call reports a broken file
	w.watchForLoop(settings, pending[0].Name, pending[0].Arguments, result.Output)
	return w.commit(ctx, w.next())
}

// perform runs a call, or says why not.
func (w *work) perform(ctx context.Context, call model.Call) (tools.Result, error) {
	action, effect, err := w.tools.Bind(call)
	if err != nil {
		return tools.Failf("Not run: %v.", err), nil
	}
	offline, err := w.offline()
	if err != nil {
		return tools.Result{}, err
	}
	if err := w.prepare(ctx, w.brief.Profile.Network); err != nil {
		return tools.Result{}, err
	}

	policy := w.brief.Profile.OnInterrupt
	repeatable := policy == belay.Rerun || policy == "" && (effect != tools.Runs || offline)
	switch acts := w.run.Step.Acts; {
	case acts > 0 && !repeatable:
		return tools.Failf(outcomeUnknown), nil
	case acts >= maxActs:
		return tools.Failf(keptFailing, acts), nil
	}

	if effect != tools.Reads {
		if err := w.act(ctx); err != nil {
			return tools.Result{}, err
		}
	}
	inTime, cancel := w.withTimeLimit(ctx)
	defer cancel()
	result, err := action(inTime, w.scope(call.ID, offline))
	if err != nil {
		w.seat.at = ""
	}
	if err != nil && ctx.Err() == nil && inTime.Err() != nil {
		w.answer(call, tools.Failf(outcomeUnknown))
		w.skipPending("the run reached its time limit")
		return tools.Result{}, errTimeUp
	}
	if effect == tools.Runs {
		w.state.Background = result.Background
	}
	return result, err
}

func (w *work) scope(callID string, offline bool) tools.Scope {
	return tools.Scope{
		Workspace: w.seat.workspace,
		Offline:   offline,
		Progress:  func(line string) { w.stream.emit(belay.ToolProgress{ID: callID, Line: line}) },
	}
}
