package runtime

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"time"

	"go.uber.org/zap"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/step"
	"github.com/belay/belay/internal/store"
	"github.com/belay/belay/internal/text"
)

const (
	maxBackoff = time.Minute
	// maxTries bounds the attempts at a step that fails for a reason we do not know.
	maxTries = 12
	// lookAgain is how often a run that waits for a person checks on its own.
	lookAgain = 2 * time.Second
	maxReason = 800
)

// A setback is a failure that we know what to do about.
type setback struct {
	// status is Running to try again, Waiting to try again once a person has
	// put something right, and otherwise how the run ends.
	status belay.Status
	reason string
	// after is the least delay before the next try.
	after time.Duration
}

func (s *setback) Error() string { return s.reason }

// giveUp discards the attempt, and says what is to happen instead.
func (w *work) giveUp(ctx context.Context, kind step.Kind, err error) (step.Result, error) {
	if w.stream.ctx.Err() != nil {
		err = context.Cause(w.stream.ctx)
	}
	if w.acted {
		w.seat.closeWorkspace() // what it runs belongs to a step that never happened
	}
	unwritten, _ := w.stream.close()
	if errors.Is(err, step.ErrStale) {
		return step.Result{}, err
	}
	interrupted := ctx.Err() != nil
	ctx = context.WithoutCancel(ctx)
	if w.spent != (belay.Usage{}) {
		unwritten = append(unwritten, w.spent)
	}
	if len(unwritten) > 0 {
		if err := w.attempt.Append(ctx, unwritten...); err != nil {
			return step.Result{}, err
		}
	}
	if interrupted {
		return step.Result{}, errors.Join(err, w.attempt.Abort(ctx, store.Abort{Status: belay.Running, Reason: err.Error()}))
	}

	s := w.judge(kind, err)
	s.reason = text.Line(s.reason, maxReason)
	if s.status.Ended() {
		return w.end(ctx, s)
	}
	abort := store.Abort{Status: s.status, Reason: s.reason, Quiet: s.status == belay.Waiting && !w.stream.used}
	if s.status == belay.Waiting {
		s.after = lookAgain
	} else {
		if s.after == 0 {
			s.after = backoff(w.run.Step.Tries)
		}
		abort.Reason += ", next try " + time.Now().Add(s.after).Format(time.TimeOnly)
	}
	if err := w.attempt.Abort(ctx, abort); err != nil {
		return step.Result{}, err
	}
	return step.Result{}, &step.RetryError{Reason: s.reason, After: s.after}
}

// judge decides what an error means for the run.
func (w *work) judge(kind step.Kind, err error) setback {
	if known, ok := errors.AsType[*setback](err); ok {
		return *known
	}
	w.log.Warn("step failed", zap.String("run", w.run.ID), zap.Int("step", w.run.Step.Number), zap.Error(err))
	hopeless := errors.Is(err, store.ErrDamaged) || errors.Is(err, belay.ErrInvalid) || w.run.Step.Tries >= maxTries
	if hopeless && kind != step.Finish {
		return setback{status: belay.Failed, reason: err.Error()}
	}
	return setback{status: belay.Running, reason: err.Error()}
}

// end commits a step that leaves the state as it was and ends the run.
func (w *work) end(ctx context.Context, s setback) (step.Result, error) {
	if w.stream.used {
		if err := w.attempt.Append(ctx, belay.StepDiscarded{Reason: s.reason}); err != nil {
			return step.Result{}, err
		}
	}
	return w.commitNothing(ctx, step.End(w.run.Turns, s.status, s.reason))
}

// commitNothing commits a step without reading or changing the run's state.
func (w *work) commitNothing(ctx context.Context, next step.Next, events ...belay.EventData) (step.Result, error) {
	hash, err := store.ParseHash(w.run.Head.State)
	if err != nil {
		return step.Result{}, fmt.Errorf("read the run's state: %w", err)
	}
	return w.attempt.Commit(ctx, store.Commit{Change: store.Change{Events: events}, State: hash, Turn: w.run.Turns, Next: next})
}

// backoff doubles from half a second, with jitter so that the runs which one
// outage hit do not all come back at once.
func backoff(tries int) time.Duration {
	delay := min(time.Second<<min(tries, 10)/4, maxBackoff)
	return delay + rand.N(delay/4) //nolint:gosec // jitter needs no secrecy
}
