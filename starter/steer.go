package starter

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"strings"
	"time"

	"go.temporal.io/sdk/client"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/base/clock"
	"github.com/belay/belay/internal/base/crash"
	"github.com/belay/belay/internal/base/hosts"
	"github.com/belay/belay/internal/run"
	"github.com/belay/belay/internal/run/step"
	"github.com/belay/belay/internal/store/database"
	"github.com/belay/belay/internal/store/objects"
	"github.com/belay/belay/internal/store/state"
	"github.com/belay/belay/internal/temporal/dispatch"
)

const (
	maxKey       = 200
	recordedNote = "that is recorded, and takes effect when the server is back (%v)"
	// cancelWait is how long an order waits for a run that is being cancelled to end.
	cancelWait = 5 * time.Second
)

// ErrKeyTaken matches the error for a message whose key is that of another.
var ErrKeyTaken = run.ErrKeyTaken

// A Message is something more for a run's model to hear.
type Message struct {
	Text   string
	Images [][]byte
	// Key makes sending idempotent for as long as the run exists. It has up to 200 bytes.
	Key string
	// Interrupt cuts the step in flight short. A call is rolled back, and
	// neither it nor the rest of its turn's calls run again.
	Interrupt bool
	// Model, Effort, Profile, Verify and Limits are as in [Changes].
	Model, Effort, Profile, Verify string
	Limits                         belay.Limits
}

// Send queues a message for a run's next model call. A run that has ended goes
// on with it, on the same files, and one that is about to end hears it first.
//
// Like every method that steers, it returns once no crash can lose what it did.
func (c *Client) Send(ctx context.Context, id string, m Message) (belay.Run, error) {
	if strings.TrimSpace(m.Text) == "" {
		return belay.Run{}, belay.Invalid("the message is empty")
	}
	if len(m.Key) > maxKey {
		return belay.Run{}, belay.Invalid("the key is longer than %d bytes", maxKey)
	}
	changes := Changes{Prompt: m.Text, Images: m.Images, Model: m.Model, Effort: m.Effort, Profile: m.Profile, Verify: m.Verify, Limits: m.Limits}
	message, err := c.message(changes)
	if err != nil {
		return belay.Run{}, err
	}
	message.Key, message.Interrupt = cmp.Or(m.Key, message.Key), m.Interrupt
	return c.steer(ctx, id, changes, run.Order{Message: message}, nil)
}

// Retry abandons a run's step in flight and makes it again, with another model
// from now on if one is given. A call is rolled back first, and is run again
// even if its effects are not confined. A run that has ended short goes on.
func (c *Client) Retry(ctx context.Context, id, model string) (belay.Run, error) {
	return c.steer(ctx, id, Changes{Model: model}, run.Order{Retry: true}, func(rec run.Record) error {
		switch {
		case rec.Status == belay.Completed:
			return run.WrongState("run %s has completed; `belay send` asks for more, and `belay rewind` takes turns back", rec.ID)
		case rec.Reason != "" && rec.Head.Next.Kind == step.Wait && model == "":
			return run.WrongState("run %s has no step in flight; it is waiting (%s)", rec.ID, rec.Reason)
		}
		return nil
	})
}

// Pause has a run wait, with no process left, once its step in flight is done.
func (c *Client) Pause(ctx context.Context, id string) (belay.Run, error) {
	return c.steer(ctx, id, Changes{}, run.Order{Pause: true}, func(rec run.Record) error {
		if rec.Status.Ended() {
			return run.WrongState("run %s is %s, so there is nothing to pause", rec.ID, rec.Status)
		}
		return nil
	})
}

// Resume has a run go on that is paused, or that stopped, failed or was
// cancelled. One that completed needs a prompt or a verify command. A live run takes the changes.
func (c *Client) Resume(ctx context.Context, id string, changes Changes) (belay.Run, error) {
	message, err := c.message(changes)
	if err != nil {
		return belay.Run{}, err
	}
	return c.steer(ctx, id, changes, run.Order{Resume: true, Message: message}, func(rec run.Record) error {
		if rec.Status == belay.Completed && message == nil && changes.Verify == "" {
			return run.WrongState(`run %s has completed; say what more to do, as in: belay send %[1]s "now add tests"`, rec.ID)
		}
		return nil
	})
}

// Cancel asks a run to end. The step in flight is discarded and its processes
// are killed. One that has ended only stops following its pull request.
func (c *Client) Cancel(ctx context.Context, id string) (belay.Run, error) {
	rec, err := c.findOwn(ctx, id)
	if err != nil {
		return rec.Run, err
	}
	if rec.Status.Ended() {
		return c.stopFollowing(ctx, rec)
	}
	t, err := c.connect(ctx)
	if err == nil {
		_, err = c.store.Apply(ctx, rec.ID, run.Cancel{AsRead: rec, Reason: step.CancelledOnRequest, By: c.caller.Name, Via: c.caller.Via}, nil)
	}
	if err != nil {
		return belay.Run{}, err
	}
	crash.Point(ctx, "recorded")
	// The store has it, so this only hastens the end and shows it in the Temporal UI.
	if err := t.CancelWorkflow(ctx, rec.ID, ""); err != nil && !dispatch.IsNotFound(err) && ctx.Err() == nil {
		c.opts.Note(fmt.Sprintf(recordedNote, err))
	}
	return c.Get(ctx, rec.ID)
}

// steer gives a live run an order, or has one that has ended go on. Check, if
// set, may refuse the run as it is found.
func (c *Client) steer(ctx context.Context, id string, changes Changes, order run.Order, check func(run.Record) error) (belay.Run, error) {
	find := c.findToDrive
	if order.Pause {
		find = c.findOwn
	}
	for began := time.Now(); ; {
		rec, err := find(ctx, id)
		if err == nil && check != nil {
			err = check(rec)
		}
		if err == nil && order.Message != nil {
			err = c.checkNew(ctx, rec.ID, *order.Message)
		}
		switch {
		case err != nil:
		case rec.Status.Ended():
			rec, err = c.continueEnded(ctx, rec, changes, order.Message)
		case rec.CancelReason != "" && time.Since(began) > cancelWait:
			err = run.WrongState("run %s is being cancelled; try again once it has ended", rec.ID)
		case rec.CancelReason != "":
			err = cmp.Or(clock.Sleep(ctx, 15*time.Millisecond), run.ErrChanged)
		default:
			rec, err = c.steerLive(ctx, rec, changes, order)
		}
		if database.IsDown(err) && order.Message != nil { // perhaps just after its commit
			err = cmp.Or(c.checkNew(ctx, rec.ID, *order.Message), err)
		}
		if errors.Is(err, run.ErrRepeated) {
			return c.repeatedOrder(ctx, id)
		}
		if !errors.Is(err, run.ErrChanged) {
			return rec.Run, err
		}
	}
}

// checkNew returns the error that sending a message would: nil if it is new, and [run.ErrRepeated] if it is not.
func (c *Client) checkNew(ctx context.Context, id string, m run.Message) error {
	receipt := m.Receipt()
	stored, err := c.store.Receipt(ctx, id, receipt.Key)
	return cmp.Or(err, m.Explain(receipt.Check(stored)))
}

// repeatedOrder answers an order that the run has had before.
func (c *Client) repeatedOrder(ctx context.Context, id string) (belay.Run, error) {
	rec, err := c.store.Find(ctx, id)
	if err == nil && !rec.Status.Ended() {
		err = c.opts.Serve(ctx)
	}
	return rec.Run, err
}

func (c *Client) steerLive(ctx context.Context, rec run.Record, changes Changes, order run.Order) (run.Record, error) {
	var batch *objects.Batch
	if changes.changesSpec() {
		held, release, err := c.store.Objects.Hold(ctx)
		if err != nil {
			return rec, err
		}
		defer release()
		ctx = held
		spec, specErr := state.Load[run.Spec](ctx, c.store.Objects, rec.Spec)
		head, err := state.Named(ctx, c.store.Objects, rec.Head.State)
		if err := cmp.Or(specErr, err); err != nil {
			return rec, wrapRun(rec.ID, err)
		}
		if changes.Environment != "" && head.SetUp < len(spec.Profile.Setup) {
			return rec, run.WrongState("run %s cannot move until its setup is done", rec.ID)
		}
		before := spec.Profile
		if spec, err = c.amend(ctx, rec, spec, head, changes); err != nil {
			return rec, err
		}
		batch = c.store.Objects.NewBatch()
		settings, err := state.SaveSpec(ctx, batch, spec)
		if err != nil {
			return rec, err
		}
		settings.Replaced, settings.Granted = changes.Profile != "", hosts.Widened(before, spec.Profile, c.caller.Name)
		order.Settings = &settings
	}
	if _, err := c.connect(ctx); err != nil {
		return rec, err
	}
	if !order.Pause {
		if err := c.renewKeys(ctx, rec); err != nil {
			return rec, err
		}
	}
	return c.applyOrder(ctx, rec, order, batch)
}

// applyOrder stores an order, and tells the run's workflow.
func (c *Client) applyOrder(ctx context.Context, rec run.Record, order run.Order, batch *objects.Batch) (run.Record, error) {
	t, err := c.connect(ctx)
	if err == nil {
		rec, err = c.store.Apply(ctx, rec.ID, run.Steer{AsRead: rec, Order: order}, batch)
	}
	if err == nil {
		c.nudge(ctx, t, rec)
	}
	return rec, err
}

// nudge cannot fail: the order is recorded, and the reconciler delivers any
// that its workflow has missed.
func (c *Client) nudge(ctx context.Context, t client.Client, rec run.Record) {
	crash.Point(ctx, "recorded")
	if err := dispatch.Nudge(ctx, t, rec); err != nil && ctx.Err() == nil {
		c.opts.Note(fmt.Sprintf(recordedNote, err))
	}
}

// continueEnded has a run that has ended go on from its last state.
func (c *Client) continueEnded(ctx context.Context, rec run.Record, changes Changes, message *run.Message) (run.Record, error) {
	ctx, release, err := c.store.Objects.Hold(ctx)
	if err != nil {
		return rec, err
	}
	defer release()
	at, err := c.head(ctx, rec)
	if err != nil {
		return rec, err
	}
	return c.reopen(ctx, at, changes, run.Reopen{Message: message, Next: step.Continue(at.state.Turn)})
}

// message returns the prompt on its way to the inbox, or nil if there is none.
func (c *Client) message(ch Changes) (*run.Message, error) {
	prompt, err := promptOf(ch.Prompt, ch.Images)
	if err := cmp.Or(ch.validate(), err); err != nil || strings.TrimSpace(ch.Prompt) == "" {
		return nil, err
	}
	prompt.By, prompt.Via = c.caller.Name, c.caller.Via
	return &run.Message{Key: rand.Text(), Content: prompt}, nil
}
