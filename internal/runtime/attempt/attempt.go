// Package attempt is what every kind of step works with: its input, its session, its
// log and its files. An attempt ends in a commit of its outcome, or in an abort.
package attempt

import (
	"context"
	"errors"
	"time"

	"go.uber.org/zap"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/agent"
	"github.com/belay/belay/internal/base/clock"
	"github.com/belay/belay/internal/base/crash"
	"github.com/belay/belay/internal/config"
	"github.com/belay/belay/internal/run"
	"github.com/belay/belay/internal/runtime/modelcall"
	"github.com/belay/belay/internal/runtime/session"
	"github.com/belay/belay/internal/runtime/telemetry"
	"github.com/belay/belay/internal/store/database"
	"github.com/belay/belay/internal/store/objects"
	"github.com/belay/belay/internal/store/state"
	"github.com/belay/belay/internal/tools"
)

// Deps are the parts of a worker that steps use.
type Deps struct {
	session.Opener
	// Worker is this one's name in a cluster, and is empty outside one.
	Worker string
	Models *modelcall.Caller
	// Connect returns an MCP server, and Browse a browser.
	Connect    func(name string, spec belay.MCPServer, place tools.Place) tools.Server
	Browse     func() tools.Server
	StartAgent agent.Starter
	Tools      tools.Set
	Hooks      []belay.Hook
	Telemetry  *telemetry.Telemetry
	Log        *zap.Logger
}

// An Attempt is one try at a step.
type Attempt struct {
	// Input is what the step starts from, and Out what it has done so far.
	run.Input
	Out *run.Outcome

	Deps    *Deps
	Session *session.Session
	Files   *Files
	// Stream takes the events that are to be seen at once, and Batch the objects to commit.
	Stream *Stream
	Batch  *objects.Batch
	Trace  *telemetry.Step
	// Refusal is kept for the next attempt, if this one aborts.
	Refusal run.Refusal
	// Delegated holds when each call that is bound to a child began.
	Delegated map[string]time.Time

	// held is the context of the attempt's hold on the objects, if it has one.
	held    context.Context //nolint:containedctx // an attempt lives for one call
	release func()
	// stopWatching is set while recordSend hears of the workspace's traffic.
	recordSend   func(host string) error
	stopWatching func()
}

// New returns the attempt that a record has just begun, and the context to work in.
// That ends if the attempt is fenced off, or its log cannot be written.
func New(ctx context.Context, deps *Deps, s *session.Session, rec run.Record) (context.Context, *Attempt) {
	a := &Attempt{
		Input: run.Input{Record: rec, Hooks: deps.Hooks, Awake: clock.Awake, Results: map[string]run.Record{}}, Out: &run.Outcome{},
		Deps: deps, Session: s, Batch: deps.Objects.NewBatch(), Trace: deps.Telemetry.Begin(ctx, rec),
		Refusal: rec.Step.Refusal, Delegated: map[string]time.Time{},
	}
	ctx, cancel := context.WithCancelCause(ctx)
	a.Files, a.recordSend = &Files{a: a, edits: s.Edits()}, a.sendRecorder(ctx, cancel)
	a.Stream = &Stream{cancel: cancel, write: func(events []belay.EventData) error {
		defer crash.Point(ctx, "streaming")
		return a.Apply(context.WithoutCancel(ctx), run.Append{Fence: a.Fence(), Events: events})
	}}
	return ctx, a
}

// Load reads the settings and the state that the step starts from.
func (a *Attempt) Load(ctx context.Context) (err error) {
	s := a.Session
	if err := s.LoadSettings(ctx, a.Deps.Opener, a.Record); err != nil {
		return err
	}
	if a.Out.State, err = state.Named(ctx, a.Deps.Objects, a.Record.Head.State); err != nil {
		return err
	}
	if s.Transcript, err = s.Transcript.At(ctx, a.Deps.Objects, a.Out.State.Transcript); err != nil {
		return err
	}
	a.Spec, a.Out.Messages = s.Spec, s.Transcript.Messages
	for _, child := range a.Out.State.Children {
		if child.Run == "" {
			continue
		}
		stored, err := a.Deps.Store.Run(ctx, child.Run)
		if err != nil && !errors.Is(err, belay.ErrNotFound) {
			return err
		}
		if result, ready := run.ResultOf(a.Record.ID, child.Run, stored); ready {
			a.Results[child.Run] = result
		}
		a.Delegated[child.Call] = stored.Created
	}
	return nil
}

// Config returns the user's settings as they are now. A broken file gives the defaults, and the next model call reports it.
func (a *Attempt) Config() config.Config {
	settings, _ := config.Load(a.Deps.Home.Config())
	return settings
}

// Fence returns the token for the attempt's commands.
func (a *Attempt) Fence() run.Fence { return a.Record.Step.Fence }

// Apply carries out a command for the attempt's run.
func (a *Attempt) Apply(ctx context.Context, c run.Command) error {
	_, err := a.Deps.Store.Apply(ctx, a.Record.ID, c, nil)
	return err
}

// StartEffects is [run.StartEffects].
func (a *Attempt) StartEffects(ctx context.Context) error {
	a.watchNetwork()
	return a.Apply(ctx, run.StartEffects{Fence: a.Fence(), Watched: a.Session.Capabilities.Proxy})
}

// ReadMessages queues what people have sent, for the next model call.
func (a *Attempt) ReadMessages(ctx context.Context) error {
	unread, err := a.Deps.Store.Unread(ctx, a.Record)
	a.Out.ReadMessages(unread)
	return err
}

// ShowQueued logs the messages that the model is about to get.
func (a *Attempt) ShowQueued() {
	for _, queued := range a.Out.State.Queued {
		a.Stream.Emit(belay.Message{Text: a.Session.Mask.Hide(queued.Text()), By: queued.By, Via: queued.Via})
	}
}

// WithTimeLimit returns a context that ends when the run's time is up, with the failure that stops the run as its cause.
func (a *Attempt) WithTimeLimit(ctx context.Context) (context.Context, context.CancelFunc) {
	left, limited := a.TimeLeft()
	ctx, cancel := context.WithCancelCause(ctx)
	if limited {
		go func(in run.Input) {
			// Time that turns out to have been slept is waited for again.
			for left > 0 && clock.Sleep(ctx, left) == nil {
				left, _ = in.TimeLeft()
			}
			reason, _ := run.Spend{Time: in.Spec.Profile.Limits.Time}.Reached(in.Spec.Profile.Limits)
			cancel(&run.Failure{Status: belay.Stopped, Reason: reason})
		}(a.Input)
	}
	return ctx, func() { cancel(nil) }
}

// Hold keeps objects from being swept until [Attempt.Release], and returns the context to write them with.
func (a *Attempt) Hold(ctx context.Context) (_ context.Context, err error) {
	if a.release == nil {
		a.held, a.release, err = a.Deps.Objects.Hold(ctx)
	}
	return database.WithLockOf(ctx, a.held), err
}

// End lets go of all that the attempt has, once it has committed or aborted.
func (a *Attempt) End() {
	a.Release()
	if a.stopWatching != nil {
		a.stopWatching()
	}
}

// Release ends the attempt's hold, if it has one.
func (a *Attempt) Release() {
	if a.release != nil {
		a.release()
		a.release = nil
	}
}
