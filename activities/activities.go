// Package activities is Temporal's edge of a step: it heartbeats, passes on
// cancellation, and says when to retry. What a step does is elsewhere.
package activities

import (
	"context"
	"errors"
	"time"

	"go.temporal.io/sdk/activity"
	"go.temporal.io/sdk/temporal"
	"go.temporal.io/sdk/worker"
	"go.uber.org/fx"

	"github.com/belay/belay/internal/relay"
	"github.com/belay/belay/internal/runtime"
	"github.com/belay/belay/internal/step"
)

// heartbeatEvery also bounds how late a step hears of its cancellation from a
// Temporal server that cannot push that to workers.
const heartbeatEvery = 2 * time.Second

// Module registers the activities. It is a part of package worker's module.
func Module() fx.Option {
	return fx.Invoke(func(w worker.Worker, r *runtime.Runtime, signals relay.Relay) {
		for _, kind := range step.Kinds() {
			w.RegisterActivityWithOptions(func(ctx context.Context, in step.Input) (result step.Result, err error) {
				err = execute(ctx, func(ctx context.Context) error {
					result, err = r.Step(ctx, kind, in)
					return err
				})
				return result, err
			}, activity.RegisterOptions{Name: string(kind)})
		}
		w.RegisterActivityWithOptions(func(ctx context.Context, naming step.Naming) error {
			return execute(ctx, func(ctx context.Context) error { return r.Checkpoint(ctx, naming) })
		}, activity.RegisterOptions{Name: step.CheckpointWorkflow})
		w.RegisterActivityWithOptions(func(ctx context.Context, signal step.Signal) error {
			return execute(ctx, func(ctx context.Context) error { return signals.Do(ctx, signal) })
		}, activity.RegisterOptions{Name: step.RelayActivity})
	})
}

// Why a step was cut short, in the words that its log gets.
var (
	errCancelled = errors.New("it was cancelled")
	errStopping  = errors.New("its worker was stopped")
	errRecalled  = errors.New("its workflow no longer waits for it")
)

func execute(activityCtx context.Context, do func(context.Context) error) error {
	ctx, cancel := context.WithCancelCause(context.WithoutCancel(activityCtx))
	defer cancel(nil)
	go func() { cancel(attend(activityCtx, ctx.Done())) }()

	err := do(ctx)
	if retry, ok := errors.AsType[*step.RetryError](err); ok {
		return retryAfter(retry.Reason, retry.After)
	}
	switch cause := context.Cause(ctx); {
	case err == nil:
	case errors.Is(err, step.ErrStale):
		err = temporal.NewNonRetryableApplicationError(err.Error(), step.StaleType, nil)
	case errors.Is(cause, errCancelled):
		err = temporal.NewCanceledError()
	case cause != nil:
		err = retryAfter(cause.Error(), time.Millisecond)
	}
	return err
}

// attend heartbeats until the step is done, or returns why it must stop.
func attend(ctx context.Context, done <-chan struct{}) error {
	ticker := time.NewTicker(heartbeatEvery)
	defer ticker.Stop()
	for {
		select {
		case <-done:
			return nil
		case <-ticker.C:
			activity.RecordHeartbeat(ctx)
		case <-activity.GetWorkerStopChannel(ctx):
			return errStopping
		case <-ctx.Done():
			// The context also ends on a failed heartbeat, a pause and a reset.
			if temporal.IsCanceledError(context.Cause(ctx)) {
				return errCancelled
			}
			return errRecalled
		}
	}
}

func retryAfter(reason string, delay time.Duration) error {
	return temporal.NewApplicationErrorWithOptions(reason, "Retry", temporal.ApplicationErrorOptions{
		NextRetryDelay: delay,
		Category:       temporal.ApplicationErrorCategoryBenign,
	})
}
