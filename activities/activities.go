// Package activities is Temporal's edge of a step: it heartbeats, passes on
// cancellation, and says when to retry. What a step does is elsewhere.
package activities

import (
	"context"
	"errors"
	"time"

	"go.temporal.io/sdk/activity"
	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/temporal"
	"go.temporal.io/sdk/worker"
	"go.uber.org/fx"

	"github.com/belay/belay/internal/run/step"
	"github.com/belay/belay/internal/runtime"
	"github.com/belay/belay/internal/runtime/ahead"
	"github.com/belay/belay/internal/temporal/relay"
)

type executor struct {
	step.WorkerConfig
	steps      *ahead.Runner
	heartbeats *heartbeats
}

// Module registers the activities. It is a part of package worker's module.
func Module() fx.Option { return fx.Invoke(register) }

func register(queues []worker.Worker, c client.Client, config step.WorkerConfig, r *runtime.Runtime, steps *ahead.Runner, signals relay.Relay) {
	e := executor{WorkerConfig: config, steps: steps, heartbeats: &heartbeats{client: c, identity: config.Identity()}}
	for _, w := range queues {
		for _, kind := range step.Kinds() {
			w.RegisterActivityWithOptions(func(ctx context.Context, in step.Input) (step.Result, error) {
				return e.step(ctx, kind, in)
			}, activity.RegisterOptions{Name: string(kind)})
		}
		w.RegisterActivityWithOptions(func(ctx context.Context, request step.CheckpointRequest) error {
			return e.execute(ctx, func(ctx context.Context) error { return r.Checkpoint(ctx, request) })
		}, activity.RegisterOptions{Name: step.CheckpointWorkflow})
		w.RegisterActivityWithOptions(func(ctx context.Context, signal step.Signal) error {
			return e.execute(ctx, func(ctx context.Context) error { return signals.Do(ctx, signal) })
		}, activity.RegisterOptions{Name: step.RelayActivity})
		registerJobs(w, e.heartbeats, signals.Client.Jobs())
	}
}

func (e executor) step(ctx context.Context, kind step.Kind, in step.Input) (result step.Result, err error) {
	err = e.execute(ctx, func(ctx context.Context) error {
		result, err = e.steps.Step(ctx, kind, in, func(slots chan<- struct{}) error { return e.takeSlot(ctx, slots) })
		return err
	})
	select {
	case <-activity.GetWorkerStopChannel(ctx):
		result.Worker = "" // so that the next step does not wait for this one
	default:
	}
	return result, err
}

// takeSlot waits for one. A step that any worker of a cluster could take is soon given back instead.
func (e executor) takeSlot(ctx context.Context, slots chan<- struct{}) error {
	var giveBack <-chan time.Time
	if info := activity.GetInfo(ctx); e.Worker != "" && info.TaskQueue == e.Queue {
		giveBack = time.After(min(time.Duration(info.Attempt)*250*time.Millisecond, 5*time.Second))
	}
	select {
	case slots <- struct{}{}:
		return nil
	case <-giveBack:
		return &step.RetryError{Reason: "the worker is busy", After: time.Millisecond}
	case <-activity.GetWorkerStopChannel(ctx):
		return &step.RetryError{Reason: ahead.ErrStopping.Error(), After: time.Millisecond}
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (e executor) execute(activityCtx context.Context, do func(context.Context) error) error {
	ctx, cancel := context.WithCancelCause(context.WithoutCancel(activityCtx))
	defer cancel(nil)
	go e.heartbeats.send(ctx)
	go func() { cancel(e.watch(activityCtx, ctx.Done())) }()

	err := do(ctx)
	if retry, ok := errors.AsType[*step.RetryError](err); ok {
		if retry.Local && activity.GetInfo(activityCtx).TaskQueue == e.OwnQueue() {
			return temporal.NewNonRetryableApplicationError(retry.Reason, step.ElsewhereType, nil)
		}
		return retryAfter(retry.Reason, retry.After)
	}
	switch cause := context.Cause(ctx); {
	case err == nil:
	case errors.Is(err, step.ErrStale):
		err = temporal.NewNonRetryableApplicationError(err.Error(), step.StaleType, nil)
	case errors.Is(cause, ahead.ErrCancelled):
		err = temporal.NewCanceledError()
	case cause != nil:
		err = retryAfter(cause.Error(), time.Millisecond)
	}
	return err
}

// watch waits until the step is done, or returns why it must stop.
func (e executor) watch(ctx context.Context, done <-chan struct{}) error {
	var drained <-chan time.Time
	stopping := activity.GetWorkerStopChannel(ctx)
	for {
		select {
		case <-done:
			return nil
		case <-stopping:
			stopping, drained = nil, time.After(e.Drain)
		case <-drained:
			return ahead.ErrStopping
		case <-ctx.Done():
			// The context also ends on a failed heartbeat, a pause and a reset.
			if temporal.IsCanceledError(context.Cause(ctx)) {
				return ahead.ErrCancelled
			}
			return ahead.ErrAbandoned
		}
	}
}

func retryAfter(reason string, delay time.Duration) error {
	return temporal.NewApplicationErrorWithOptions(reason, "Retry", temporal.ApplicationErrorOptions{
		NextRetryDelay: delay,
		Category:       temporal.ApplicationErrorCategoryBenign,
	})
}
