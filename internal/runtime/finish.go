package runtime

import (
	"context"
	"errors"
	"os"

	"go.uber.org/zap"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/state"
	"github.com/belay/belay/internal/step"
	"github.com/belay/belay/internal/store"
	"github.com/belay/belay/internal/tools"
)

// finish ends the run's processes and closes its log. It leaves a state that a
// model would accept, so that the run can be forked or go on.
func (w *work) finish(ctx context.Context, ending step.Ending) (step.Result, error) {
	defer w.seat.vacate()
	// A step that was being cancelled may have committed its own ending first.
	if head := w.run.Head.Next; head.Kind == step.Finish {
		ending = head.Ending
	}
	done := step.Next{Turn: w.run.Turns, Ending: ending}
	finished := belay.RunFinished{Status: ending.Status, Reason: ending.Reason}

	err := w.load(ctx)
	if err == nil {
		w.endProcesses(ctx)
		if pending := state.Pending(w.messages); len(pending) > 0 && w.run.Unanswered {
			w.answer(pending[0], tools.Failf(outcomeUnknown))
		}
		w.skipPending("the run ended first")
		finished.Output = state.LastReply(w.messages)

		var result step.Result
		if result, err = w.commit(ctx, done, finished); err == nil {
			return result, nil
		}
	}
	if errors.Is(err, store.ErrDamaged) {
		return w.commitNothing(ctx, done, finished)
	}
	return step.Result{}, err
}

func (w *work) endProcesses(ctx context.Context) {
	// Opening the workspace ends what a worker before this one left running.
	if _, err := os.Stat(string(w.home.Workspace(w.run.ID))); err == nil && w.seat.workspace == nil {
		if err := w.openWorkspace(ctx, false); err != nil {
			w.log.Warn("could not open a workspace to end its processes", zap.String("run", w.run.ID), zap.Error(err))
		}
	}
	w.seat.closeWorkspace()
}
