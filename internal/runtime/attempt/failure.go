package attempt

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"time"

	"go.uber.org/zap"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/base/cas"
	"github.com/belay/belay/internal/base/text"
	"github.com/belay/belay/internal/run"
	"github.com/belay/belay/internal/run/step"
	"github.com/belay/belay/internal/store/database"
)

const (
	maxBackoff = time.Minute
	// firstContactFailures bounds the tries at a machine that a run has never reached, which is likelier a mistake than an outage.
	firstContactFailures = 3
)

// HandleError discards the attempt. It returns the error that has the step tried
// again, or else commits the end of the run.
func (a *Attempt) HandleError(ctx context.Context, kind step.Kind, err error) (step.Result, error) {
	// Whatever else failed, such as an agent or an MCP server, did so with its machine.
	lost := a.Session.Workspace != nil && !a.Session.IsOpen()
	if lost && !errors.Is(err, belay.ErrUnreachable) && !errors.Is(err, step.ErrStale) {
		err = fmt.Errorf("%w: the connection to it has ended", belay.ErrUnreachable)
	}
	if a.Files.touched || lost {
		a.Session.CloseWorkspace() // what it runs belongs to a step that never happened
	}
	unwritten, _ := a.Stream.close()
	if errors.Is(err, step.ErrStale) {
		return step.Result{}, err
	}
	interrupted := ctx.Err() != nil
	ctx = context.WithoutCancel(ctx)
	if len(unwritten) > 0 {
		if err := a.Apply(ctx, run.Append{Fence: a.Fence(), Events: unwritten}); err != nil {
			return step.Result{}, err
		}
	}
	if interrupted {
		return step.Result{}, errors.Join(err, a.Apply(ctx, run.Abort{Fence: a.Fence(), Failure: run.Failure{Status: belay.Running, Reason: err.Error()}}))
	}

	failure := a.classify(err)
	failure.Reason = text.Line(a.Session.Mask.Hide(failure.Reason), run.MaxReason)
	failure = a.Record.Judge(kind, failure)
	if !failure.Status.Ended() {
		return step.Result{}, a.abort(ctx, failure)
	}
	if a.Stream.used {
		if err := a.Apply(ctx, run.Append{Fence: a.Fence(), Events: []belay.EventData{belay.StepDiscarded{Reason: failure.Reason}}}); err != nil {
			return step.Result{}, err
		}
	}
	return a.CommitEffects(ctx, run.Effects{Next: step.End(a.Record.Turns, failure.Status, failure.Reason)})
}

// abort records a failure, and returns the error that says when to try again.
func (a *Attempt) abort(ctx context.Context, failure run.Failure) error {
	retry := &step.RetryError{Reason: failure.Reason, After: cmp.Or(failure.After, Backoff(a.Record.Step.Tries)), Local: failure.Local}
	if failure.Status == belay.Waiting {
		a.Session.Close()
	} else if left, limited := a.TimeLeft(); limited && left > 0 {
		retry.After = min(retry.After, left)
	}
	if !failure.Quiet {
		failure.Reason += ", next try " + time.Now().Add(retry.After).Format(time.TimeOnly)
	}
	failure.Quiet = failure.Quiet && !a.Stream.used // or the log would keep events that never happened
	return cmp.Or(a.Apply(ctx, run.Abort{Fence: a.Fence(), Failure: failure, Refusal: a.Refusal}), error(retry))
}

// classify says what an error means for the run.
func (a *Attempt) classify(err error) run.Failure {
	if known, ok := errors.AsType[*run.Failure](err); ok {
		return *known
	}
	if errors.Is(err, run.ErrChildEnded) || errors.Is(err, run.ErrChanged) {
		return run.Failure{Status: belay.Running, Reason: err.Error(), After: time.Millisecond, Quiet: true}
	}
	a.Deps.Log.Warn("step failed", zap.String("run", a.Record.ID), zap.Int("step", a.Record.Step.Number), zap.Error(err))
	switch {
	case errors.Is(err, belay.ErrUnreachable) && !slices.ContainsFunc(append(a.Ancestors, a.Record), func(r run.Record) bool { return r.Machine != "" }):
		return *run.Retry(firstContactFailures, err.Error())
	case errors.Is(err, belay.ErrUnreachable):
		return run.Failure{Status: belay.Running, Reason: err.Error(), Local: true}
	case database.IsFull(err):
		return run.Failure{Status: belay.Running, Reason: "the disk is full: " + err.Error(), Local: true}
	case database.IsDown(err):
		return run.Failure{Status: belay.Running, Reason: "the store does not answer: " + err.Error(), Local: true}
	case errors.Is(err, cas.ErrDamaged):
		return *run.Fail(err.Error() + "; `belay check` says more")
	case errors.Is(err, belay.ErrInvalid):
		return *run.Fail(err.Error())
	}
	return *run.Retry(run.MaxFailures, err.Error())
}

// Backoff doubles from half a second, with jitter so that the runs which one
// outage hit do not all come back at once.
func Backoff(tries int) time.Duration {
	delay := min(time.Second<<min(tries, 10)/4, maxBackoff)
	return delay + rand.N(delay/4)
}
