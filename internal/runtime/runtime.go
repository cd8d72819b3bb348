// Package runtime executes steps. It knows nothing of Temporal.
//
// Every step follows one protocol. It begins an attempt in the store, which
// fences off earlier ones. It puts the workspace back to the recorded state
// unless it knows it to be there. It works, streaming events. Then it commits
// its state and closing events at once, or has no effect at all.
//
// What each kind of step does is in the packages below this one.
package runtime

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/base/crash"
	"github.com/belay/belay/internal/run"
	"github.com/belay/belay/internal/run/step"
	"github.com/belay/belay/internal/runtime/attempt"
	"github.com/belay/belay/internal/runtime/calls"
	"github.com/belay/belay/internal/runtime/children"
	"github.com/belay/belay/internal/runtime/loop"
	"github.com/belay/belay/internal/runtime/outside"
	"github.com/belay/belay/internal/runtime/session"
	"github.com/belay/belay/internal/store"
	"github.com/belay/belay/internal/tools"
)

// A stepFunc does the work of a step, and leaves its outcome in the attempt.
type stepFunc func(context.Context, *attempt.Attempt) error

// steps holds the kinds of step that follow from a run's state. One is left out if something else has come due,
// as when a limit is reached while it is being retried.
var steps = map[step.Kind]stepFunc{
	step.Model: loop.CallModel,
	step.Agent: outside.TakeTurn,
	step.Tool:  callTool,
	step.Setup: calls.RunSetup,
	step.Hook:  runDueHook,
	step.Merge: children.Merge,
	step.Race:  children.Race,
}

// orderedSteps holds those that an earlier step or a person has asked for. Finish makes its own commit.
var orderedSteps = map[step.Kind]stepFunc{
	step.Compact: loop.Compact,
	step.Edit:    takeEdits,
	step.Fork:    findNext,
	step.Resume:  findNext,
}

func runDueHook(ctx context.Context, a *attempt.Attempt) error {
	if hook, _ := run.DueHook(a.Input, a.Out); hook.Kind == run.AskModel {
		return loop.CheckFinish(ctx, a, hook)
	}
	return calls.RunDueHook(ctx, a)
}

// findNext changes nothing, and leaves it to the commit to say what follows.
func findNext(_ context.Context, a *attempt.Attempt) error {
	a.Out.KeepsState = true
	return nil
}

// A Runtime executes steps, of many runs at once.
type Runtime struct {
	deps     *attempt.Deps
	onBegin  func(context.Context, run.Record) error
	sessions *session.Sessions
	ended    chan struct{}
}

// New returns a runtime. The user's tools are offered beside the built-in ones.
// OnBegin is told of each attempt, before that logs anything.
func New(deps attempt.Deps, userTools []belay.Tool, onBegin func(context.Context, run.Record) error) (*Runtime, error) {
	r := &Runtime{deps: &deps, onBegin: onBegin, sessions: session.NewSessions(deps.Home), ended: make(chan struct{}, 1)}
	deps.Tools = tools.Builtin()
	for _, function := range userTools {
		tool, err := tools.Function(function)
		if err != nil {
			return nil, err
		}
		if slices.Contains(r.Tools(), tool.Name) {
			return nil, fmt.Errorf("the tool name %s is taken", tool.Name)
		}
		deps.Tools = append(deps.Tools, tool)
	}
	for _, h := range deps.Hooks {
		if h.Name == "" || h.Run == nil || !slices.Contains([]belay.Moment{belay.AtStart, belay.BeforeTool, belay.AfterTool, belay.AtFinish}, h.At) {
			return nil, fmt.Errorf("the hook %q needs a name, a moment and a function", h.Name)
		}
	}
	return r, nil
}

// Tools returns the names of the tools that a run can have without an MCP server.
func (r *Runtime) Tools() []string {
	return append(r.deps.Tools.Names(), tools.SkillName, run.DelegateTool, tools.ChildName, tools.AccessName, tools.BrowserName, tools.FindingName)
}

// Step makes one attempt at a step. It is idempotent: a step that has committed
// returns its result again and does nothing.
//
// A failure that ends the run is a result. An error is [step.ErrStale], a
// [*step.RetryError], ctx's, or the store's.
func (r *Runtime) Step(ctx context.Context, kind step.Kind, in step.Input) (step.Result, error) {
	ctx = crash.In(ctx, string(kind))
	crash.Point(ctx, "taken")
	rec, err := r.deps.Store.Apply(ctx, in.Run, run.Begin{Step: in.ID, Worker: r.deps.Worker}, nil)
	switch {
	case errors.Is(err, run.ErrDone):
		result := rec.Position()
		result.Repeated = true
		return result, nil
	case err != nil && r.deps.Worker != "" && ctx.Err() == nil && !errors.Is(err, step.ErrStale):
		// Whatever keeps one worker from the store, such as an old password, another may reach it.
		return step.Result{}, &step.RetryError{Reason: err.Error(), After: run.RecheckEvery, Local: true}
	case err != nil:
		return step.Result{}, err
	}
	if kind == step.Finish {
		defer r.signalEnd()
	}
	ctx, s, release := r.sessions.Acquire(ctx, in.Run)
	defer release()
	if rec.Moved {
		// What is left here is from before the run went elsewhere, or of another run with its id.
		s.Close()
		if err := r.deleteFiles(in.Run); err != nil {
			return step.Result{}, &step.RetryError{Reason: err.Error(), After: run.RecheckEvery, Local: true}
		}
	}
	crash.Point(ctx, "begun")

	workCtx, a := attempt.New(ctx, r.deps, s, rec)
	defer a.End()
	result, err := r.execute(workCtx, a, kind, in.Ending)
	if err != nil {
		result, err = a.HandleError(ctx, kind, cmp.Or(context.Cause(workCtx), err))
	}
	// Whoever took the fence may be a worker that woke up late. The next try finds out.
	if errors.Is(err, step.ErrStale) {
		err = &step.RetryError{Reason: err.Error(), After: attempt.Backoff(rec.Step.Tries)}
	}
	if err == nil {
		crash.Point(ctx, "committed")
	}
	a.Trace.End(kind, result, err)
	if result.Next.Kind == step.Wait {
		r.closeWhileWaiting(a, result.Next)
	}
	return result, redact(rec, err)
}

func (r *Runtime) execute(ctx context.Context, a *attempt.Attempt, kind step.Kind, ending step.Ending) (_ step.Result, err error) {
	// What a child does may have the runs above it wait, or go on.
	a.Ancestors, err = r.deps.Store.Ancestors(ctx, a.Record)
	for _, rec := range append(a.Ancestors, a.Record) {
		err = cmp.Or(err, r.onBegin(ctx, rec))
	}
	if err == nil && a.Record.OwnerID != "" {
		var owner store.Account
		owner, err = r.deps.Store.Users.ByID(ctx, a.Record.OwnerID)
		a.Budget, a.OwnerSpent, a.OwnerRemoved = owner.Budget, owner.Spent, owner.ID == ""
	}
	if err != nil {
		return step.Result{}, err
	}
	if kind == step.Finish {
		return finish(ctx, a, ending)
	}
	if next, overruled := a.Record.Overruled(kind); overruled {
		return a.CommitEffects(ctx, run.Effects{Next: next})
	}
	if err := a.Load(ctx); err != nil {
		return step.Result{}, err
	}
	if err := checkReady(ctx, a); err != nil {
		return step.Result{}, err
	}
	do := orderedSteps[kind]
	if do == nil && kind == run.Next(a.Input, a.Out).Kind {
		do = steps[kind]
	}
	// No model is paid before the run has a machine, and a prompt may name paths there.
	if do != nil && a.Session.Capabilities.Remote && !a.Session.IsOpen() && !slices.Contains(needNoMachine, kind) {
		err = a.Files.Open(ctx)
	}
	if do != nil && err == nil {
		err = do(ctx, a)
	}
	if err != nil {
		return step.Result{}, err
	}
	return a.Commit(ctx)
}

// needNoMachine holds the kinds of step that may do without, or see to it themselves.
var needNoMachine = []step.Kind{step.Resume, step.Race, step.Setup}

// checkReady returns a failure if this worker lacks a secret of the run's, or room on its disk.
func checkReady(ctx context.Context, a *attempt.Attempt) error {
	if lack := a.Session.Lacks; lack != "" {
		return run.WaitForFix(lack)
	}
	if a.Record.EffectsStarted > 0 && len(a.Record.Edits) == 0 && a.Deps.Home.Full() != "" {
		_ = a.Files.Prepare(ctx) // the interrupted try may be what filled it
	}
	if full := a.Deps.Home.Full(); full != "" {
		return &run.Failure{Status: belay.Running, Reason: full, After: run.RecheckEvery, Quiet: true, Local: true}
	}
	return nil
}

// redact takes the words out of an error of a confidential run.
func redact(rec run.Record, err error) error {
	if !rec.Confidential || err == nil {
		return err
	}
	if retry, ok := errors.AsType[*step.RetryError](err); ok {
		return &step.RetryError{Reason: step.Withheld, After: retry.After, Local: retry.Local}
	}
	return errors.New(step.Withheld)
}

// Close ends the processes of every workspace. Call it once steps have stopped.
func (r *Runtime) Close() { r.sessions.CloseAll() }
