package runtime

import (
	"cmp"
	"context"
	"errors"
	"os"
	"time"

	"go.uber.org/zap"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/base/cas"
	"github.com/belay/belay/internal/base/disk"
	"github.com/belay/belay/internal/config"
	"github.com/belay/belay/internal/files/changeset"
	"github.com/belay/belay/internal/run"
	"github.com/belay/belay/internal/run/step"
	"github.com/belay/belay/internal/runtime/attempt"
	"github.com/belay/belay/internal/runtime/calls"
	"github.com/belay/belay/internal/runtime/outside"
)

// A run that is ending waits this long for its children to end, and for its machine to be destroyed.
const childGrace, releaseTimeout = 30 * time.Second, 30 * time.Second

// finish ends the run's processes and closes its log. It leaves a state that a
// model would accept, so that the run can be forked or go on.
func finish(ctx context.Context, a *attempt.Attempt, ending step.Ending) (result step.Result, err error) {
	// A step that was being cancelled may have committed its own ending first.
	if head := a.Record.Head.Next; head.Kind == step.Finish {
		ending = head.Ending
	}
	if err := cancelChildren(ctx, a, "its parent is "+string(ending.Status)); err != nil {
		return result, err
	}
	defer a.Session.Close()
	end := run.Effects{Next: step.Next{Turn: a.Record.Turns, Ending: ending}, Finished: &belay.RunFinished{Status: ending.Status, Reason: ending.Reason}}

	if err = a.Load(ctx); err == nil {
		out := a.Out
		out.Effects = end
		endProcesses(ctx, a)
		if ending.Status == belay.Cancelled && a.Files.Frozen() == "" { // any other run goes on to take them
			out.State.Workspace = a.Record.EditedFiles(out.State.Workspace)
		}
		calls.AbandonPending(a, "the run ended first")
		outside.CloseCalls(a, belay.ToolResult{Output: "Not run: the run ended first.", Failed: true})
		out.Checkpoints = out.State.Workspace != out.State.Before || out.State.Agent.MidTurn // as after a merge between turns
		out.State.Agent.MidTurn, out.Finished.Output = false, calls.Output(a)
		if ending.Status == belay.Completed && a.ChecksFinish() {
			out.Finished.Outcome = out.State.Finish.Outcome
		}
		if size, err := changeset.Size(ctx, a.Deps.Objects, a.Spec.Base, out.State.Workspace, a.Spec.Excludes); err == nil { // the run ends all the same
			out.Changes = &size
		}
		result, err = a.Commit(ctx)
	}
	if errors.Is(err, cas.ErrDamaged) {
		return a.CommitEffects(ctx, end)
	}
	return result, err
}

// cancelChildren gives them a moment to end first.
func cancelChildren(ctx context.Context, a *attempt.Attempt, reason string) error {
	open, err := a.Deps.Store.OpenDescendants(ctx, a.Record.ID)
	if open > 0 {
		err = a.Apply(ctx, run.CancelChildren{Fence: a.Fence(), Reason: reason})
	}
	for deadline := time.Now().Add(childGrace); err == nil && open > 0 && time.Now().Before(deadline); time.Sleep(10 * time.Millisecond) {
		open, err = a.Deps.Store.OpenDescendants(ctx, a.Record.ID)
	}
	return err
}

func endProcesses(ctx context.Context, a *attempt.Attempt) {
	s := a.Session
	// Opening the workspace ends what a worker before this one left running.
	if _, err := os.Stat(string(s.Dir)); err == nil && s.Workspace == nil && !s.Capabilities.Remote {
		if err := a.Files.Open(ctx); err != nil {
			a.Deps.Log.Warn("could not open a workspace to end its processes", zap.String("run", a.Record.ID), zap.Error(err))
		}
	}
	if _, err := os.Stat(s.Dir.Host()); err == nil {
		_, _ = s.OnHost(ctx) // likewise
	}
	s.EndProcesses()
	if s.Capabilities.Remote || a.Record.MachineKey != "" {
		releasing, cancel := context.WithTimeout(ctx, releaseTimeout)
		defer cancel()
		if err := a.Deps.ReleaseRun(releasing, a.Record.ID, "the run has ended"); err != nil {
			a.Deps.Log.Warn("could not release a machine yet", zap.String("run", a.Record.ID), zap.Error(err))
		}
	}
	if !s.Mask.Empty() { // a command may have left a secret in its /tmp or its home
		_ = disk.RemoveAll(s.Dir.Scratch())
	}
}

// closeWhileWaiting ends the processes of a run that has begun to wait. Those
// that it would miss live on for a while, in case the answer comes soon.
func (r *Runtime) closeWhileWaiting(a *attempt.Attempt, wait step.Next) {
	s, id := a.Session, a.Record.ID
	rec, err := r.deps.Store.Run(context.Background(), id)
	inUse := wait.Join != nil || a.Out.State.Background || len(s.Servers) > 0 || s.Agent != nil || s.Services.Running()
	if (err != nil || rec.Paused || !inUse) && !s.Visited() {
		s.Close()
		return
	}
	r.closeWhenIdle(id)
}

// closeWhenIdle ends a run's processes once it has been waiting for a person for a while. A wait for children may turn into that.
func (r *Runtime) closeWhenIdle(id string) {
	settings, _ := config.Load(r.deps.Home.Config()) // a broken file gives the defaults
	r.sessions.CloseWhen(id, cmp.Or(settings.Linger, config.DefaultLinger), func() bool {
		rec, err := r.deps.Store.Run(context.Background(), id)
		return err != nil || rec.Status != belay.Running
	})
}
