package starter

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/access"
	"github.com/belay/belay/internal/base/clock"
	"github.com/belay/belay/internal/base/digest"
	"github.com/belay/belay/internal/base/hosts"
	"github.com/belay/belay/internal/base/text"
	"github.com/belay/belay/internal/run"
	"github.com/belay/belay/internal/run/step"
	"github.com/belay/belay/internal/store/objects"
	"github.com/belay/belay/internal/store/state"
)

// Fork starts a new run from a point of another, live or ended, which it leaves
// untouched. The fork has the conversation and the files as they were there, and
// spends from limits of its own. Its id is as for [belay.Task].
func (c *Client) Fork(ctx context.Context, from Point, id string, changes Changes) (belay.Run, error) {
	if err := validateID(id); err != nil {
		return belay.Run{}, err
	}
	ctx, release, err := c.store.Objects.Hold(ctx)
	if err != nil {
		return belay.Run{}, err
	}
	defer release()
	at, half, err := c.resolveHalf(ctx, from, changes.Only)
	if err == nil {
		err = c.authorizeFork(ctx, at)
	}
	if err != nil {
		return belay.Run{}, err
	}
	parent := at.run
	if c.caller.NeedOwn(parent.OwnerID) != nil { // what was granted to another is not theirs
		at.run = run.Record{Run: belay.Run{ID: parent.ID, Queue: parent.Queue}}
	}
	rec := run.Record{
		Run: belay.Run{ID: id, Parent: parent.ID, Relation: belay.Fork, Queue: parent.Queue, Turns: at.Turn, Dir: parent.Dir, Created: parent.Created, Task: cmp.Or(text.Line(changes.Prompt, run.MaxSummary), parent.Task)},
		Key: parent.ID + "@" + from.Turn + "@" + fingerprint(changes), ForkedAt: at.Turn,
	}
	if c.caller.Role != access.Admin {
		rec.Hosts.Granted = c.grantsOf(ctx, at.run)
	}
	if existing, found, err := c.findExisting(ctx, rec); found || err != nil {
		return existing, err
	}
	message, err := c.message(changes)
	if err != nil {
		return belay.Run{}, err
	}
	opening := at.state
	if message != nil {
		at.state.Queued = append(slices.Clip(at.state.Queued), message.Content)
	}
	before := at.spec.Profile
	batch, first, err := c.applyChanges(ctx, &at, changes)
	if err == nil && half != nil {
		at.State, err = state.Save(ctx, batch, opening)
	}
	if err != nil {
		return belay.Run{}, err
	}
	if parent.Status == belay.Completed && at.State.String() == parent.Head.State && len(at.state.Queued) == 0 && changes.Verify == "" {
		c.opts.Note("the run had completed there, so the fork has nothing to do; give it a prompt, or an earlier --turn")
	}
	rec.Head = step.Result{
		State: first.String(), Checkpoint: at.Turn,
		Next: step.Do(step.Fork, at.Turn, fmt.Sprint("fork of ", parent.ID)),
	}
	events := []belay.EventData{belay.Checkpoint{State: at.State.String()}}
	if granted := hosts.Widened(before, at.spec.Profile, c.caller.Name); granted != nil {
		events = append(events, *granted)
	}
	return c.create(ctx, rec, at.spec, batch, events...)
}

// RewindOptions say what follows a rewind. With the zero value, the run goes on as it was set up.
type RewindOptions struct {
	Changes
	// Stop has the run stop at the point, instead of going on.
	Stop bool
}

// Rewind takes a run, live or ended, back to a point, and has it go on from
// there. What that undoes stays in the log and the store, and can be forked.
func (c *Client) Rewind(ctx context.Context, to Point, opts RewindOptions) (belay.Run, error) {
	if _, err := c.findToDrive(ctx, to.Run); err != nil {
		return belay.Run{}, err
	}
	for {
		r, err := c.rewind(ctx, to, opts)
		if opts.Only == "" || !errors.Is(err, run.ErrChanged) { // the half that stays has moved on
			return r, err
		}
	}
}

func (c *Client) rewind(ctx context.Context, to Point, opts RewindOptions) (belay.Run, error) {
	ctx, release, err := c.store.Objects.Hold(ctx)
	if err != nil {
		return belay.Run{}, err
	}
	defer release()
	at, half, err := c.resolveHalf(ctx, to, opts.Only)
	if err != nil {
		return belay.Run{}, err
	}
	if at.Undone {
		return belay.Run{}, run.WrongState("an earlier rewind undid turn %d; go on from it with `belay fork %s --turn %s`", at.Turn, at.run.ID, to.Turn)
	}
	message, err := c.message(opts.Changes)
	if err != nil {
		return belay.Run{}, err
	}
	turn, what := at.Turn, belay.RunRewound{Turn: at.Turn}
	if half != nil {
		turn = max(at.run.Turns, at.run.Step.Turn) + 1
		at.state.Turn, what.Only, what.FilesTurn = turn, half.Only, half.FilesTurn
	}
	next := step.Do(step.Resume, turn, "rewind")
	if opts.Stop {
		next = step.End(turn, belay.Stopped, what.String())
	}
	rec, err := c.reopen(ctx, at, opts.Changes, run.Reopen{Message: message, Next: next, Rewind: &at.Checkpoint, Half: half})
	return rec.Run, err
}

// reopen has a run go on from a point, in a new epoch. It refuses if the run
// would stop again at once.
func (c *Client) reopen(ctx context.Context, at loadedPoint, changes Changes, r run.Reopen) (run.Record, error) {
	before := at.spec.Profile
	batch, first, err := c.applyChanges(ctx, &at, changes)
	if err != nil {
		return at.run, err
	}
	if reason, fix := at.run.Spend(clock.Awake).Reached(at.spec.Profile.Limits); reason != "" && r.Next.Kind != step.Finish {
		return at.run, run.WrongState("run %s has %s; %s", at.run.ID, reason, fix)
	}
	r.AsRead, r.State, r.Started = at.run, first, at.spec.Started(at.run.Run)
	if r.Settings, err = state.SaveSpec(ctx, batch, at.spec); err != nil {
		return at.run, err
	}
	r.Settings.Granted = hosts.Widened(before, at.spec.Profile, c.caller.Name)
	if err := c.wakeFollower(ctx, at.run); err != nil {
		return at.run, err
	}
	rec, err := c.store.Apply(ctx, at.run.ID, r, batch)
	if err == nil {
		c.launch(ctx, rec)
	}
	return rec, err
}

// applyChanges makes the changes to a point, and returns the state to go on from in a new batch.
func (c *Client) applyChanges(ctx context.Context, at *loadedPoint, changes Changes) (batch *objects.Batch, first digest.Hash, err error) {
	if at.spec.NotStarted {
		return nil, first, run.WrongState("run %s never started, and has no files to go on with; start its task again", at.run.ID)
	}
	if at.spec, err = c.amend(ctx, at.run, at.spec, at.state, changes); err != nil {
		return nil, first, err
	}
	at.state.ResetLoopChecks()
	at.state.Context.Overflows = 0
	if changes.Verify != "" {
		at.state.Checked = 0
	}
	batch = c.store.Objects.NewBatch()
	first, err = state.Save(ctx, batch, at.state)
	return batch, first, err
}
