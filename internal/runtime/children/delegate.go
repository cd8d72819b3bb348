// Package children has the steps and calls that start child runs and take their results:
// delegation, a race of attempts, and merging.
package children

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"time"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/base/text"
	"github.com/belay/belay/internal/config/profile"
	"github.com/belay/belay/internal/model"
	"github.com/belay/belay/internal/run"
	"github.com/belay/belay/internal/run/step"
	"github.com/belay/belay/internal/runtime/attempt"
	"github.com/belay/belay/internal/runtime/calls"
	"github.com/belay/belay/internal/store/state"
	"github.com/belay/belay/internal/tools"
)

// delegateTime is the default time limit of a child.
const delegateTime = time.Hour

// Delegate starts a child for a call, unless the call has been refused. Either
// way the result waits for the call's turn.
func Delegate(ctx context.Context, a *attempt.Attempt, call model.Call, d *tools.Delegation, refusal string) (err error) {
	state := &a.Out.State
	if refusal == "" {
		var descendants int
		descendants, err = a.Deps.Store.OpenDescendants(ctx, a.Root().ID)
		refusal = run.RefuseChild(a.Input, *state, descendants)
	}
	if refusal == "" && err == nil {
		refusal, err = calls.Before(ctx, a, call.Event())
	}
	if err == nil {
		_, err = a.Files.Keep(ctx, a.Files.Frozen())
	}
	child := run.Child{Call: call.ID, Refusal: refusal}
	if refusal == "" && err == nil {
		start := run.State{Workspace: state.Workspace, Before: state.Workspace, Root: state.Root, History: run.History{Packs: state.History.Packs}}
		child.Background = d.Background
		child.Run, err = createChild(ctx, a, belay.Delegate, delegateSpec(a, d.Profile), start, d.Task)
	}
	state.Children = append(state.Children, child)
	return err
}

// delegateSpec returns the spec of a delegate with a profile that the run allows.
func delegateSpec(a *attempt.Attempt, name string) run.Spec {
	spec, parent := a.Spec, a.Spec.Profile
	if name == "" || strings.EqualFold(name, parent.Name) {
		spec.Profile = profile.Inherited(parent)
	} else {
		spec.ResolvedProfile = a.Spec.Delegates[name]
	}
	p := &spec.Profile
	*p, _ = profile.Narrow(*p, parent)
	if a.Files.Frozen() != "" {
		p.ReadOnly, p.PlanFirst, p.RequireChange = true, false, false
	}
	p.Limits.Time, p.CheckFinish = cmp.Or(p.Limits.Time, parent.DelegateTime, delegateTime), cmp.Or(p.CheckFinish, parent.CheckFinish)
	spec.Bounds, spec.Attempts, spec.VerifiesFirst = a.Spec.AllBounds(), nil, false
	spec.StartFrom(a.Out.State)
	return spec
}

// createChild adds a child to the commit. It starts from a state, and a task if that has no conversation.
func createChild(ctx context.Context, a *attempt.Attempt, relation belay.Relation, spec run.Spec, start run.State, task string) (id string, _ error) {
	ctx, err := a.Hold(ctx)
	if err != nil {
		return "", err
	}
	if left, limited := a.TimeLeft(); limited && (spec.Profile.Limits.Time == 0 || left < spec.Profile.Limits.Time) {
		spec.Profile.Limits.Time = max(left.Round(time.Second), time.Second)
	}
	parent := a.Record
	child := run.Record{Run: belay.Run{ID: text.NewID(), Parent: parent.ID, Relation: relation, Queue: parent.Queue, Dir: parent.Dir, Task: parent.Task}}
	if relation == belay.Attempt {
		child.Turns = parent.Turns // the winner's turns become the run's, which never reuses a number
	}
	var opening []belay.EventData
	if task != "" {
		transcript, err := state.Transcript{}.Append(ctx, a.Batch, model.Say(task))
		if err != nil {
			return "", err
		}
		start.Transcript, child.Task, opening = transcript.Head, text.Line(task, run.MaxSummary), []belay.EventData{belay.Message{Text: task}}
	}
	first, stateErr := state.Save(ctx, a.Batch, start)
	settings, specErr := state.SaveSpec(ctx, a.Batch, spec)
	child.Adopt(settings)
	child.Head = step.Result{State: first.String(), Next: run.First(spec, start, child.Turns, false)}
	events := slices.Concat([]belay.EventData{spec.Started(child.Run)}, opening, []belay.EventData{belay.Checkpoint{State: first.String()}})
	a.Out.NewChildren = append(a.Out.NewChildren, run.NewChild{Record: child, Events: events})
	a.Out.Log(belay.ChildStarted{Run: child.ID, Relation: relation})
	return child.ID, cmp.Or(stateErr, specErr)
}
