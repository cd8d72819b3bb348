package starter

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"go.temporal.io/sdk/client"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/budget"
	"github.com/belay/belay/internal/config"
	"github.com/belay/belay/internal/state"
	"github.com/belay/belay/internal/step"
	"github.com/belay/belay/internal/store"
	"github.com/belay/belay/internal/text"
)

// Changes say what is to differ as a run goes on from a checkpoint. The zero
// value changes nothing.
type Changes struct {
	// Prompt is a further message to the model.
	Prompt string
	// Images go with the prompt.
	Images          [][]byte
	Model, Fallback string
	// Network gives commands the network.
	Network bool
	// Limits replaces each limit that it sets.
	Limits belay.Limits
}

// raise returns limits with the changes made.
func (ch Changes) raise(limits belay.Limits) belay.Limits {
	return belay.Limits{
		Turns: cmp.Or(ch.Limits.Turns, limits.Turns), Tokens: cmp.Or(ch.Limits.Tokens, limits.Tokens),
		CostUSD: cmp.Or(ch.Limits.CostUSD, limits.CostUSD), Time: cmp.Or(ch.Limits.Time, limits.Time),
	}
}

// Fork starts a new run from a point of another, live or ended, which it leaves
// untouched. The fork has the conversation and the files as they were there, and
// spends from limits of its own. Its id is as for [belay.Task].
func (c *Client) Fork(ctx context.Context, from Point, id string, changes Changes) (belay.Run, error) {
	if err := validateID(id); err != nil {
		return belay.Run{}, err
	}
	release, err := c.store.Hold(ctx)
	if err != nil {
		return belay.Run{}, err
	}
	defer release()
	at, err := c.resolve(ctx, from)
	if err != nil {
		return belay.Run{}, err
	}
	parent := at.run
	run := store.Run{
		Run: belay.Run{ID: id, Parent: parent.ID, Turns: at.Turn, Dir: parent.Dir, Task: cmp.Or(text.Line(changes.Prompt, maxSummary), parent.Task)},
		Key: parent.ID + "@" + from.Turn + "@" + digest(changes), ForkedAt: at.Turn,
	}
	if existing, found, err := c.existing(ctx, run); found || err != nil {
		return existing, err
	}
	t, batch, first, err := c.amend(ctx, &at, changes)
	if err != nil {
		return belay.Run{}, err
	}
	if parent.Status == belay.Completed && at.State.String() == parent.Head.State && len(at.state.Queued) == 0 {
		c.opts.Note("the run had completed there, so the fork has nothing to do; give it a prompt, or an earlier --turn")
	}
	run.Head = step.Result{
		State: first.String(), Checkpoint: at.Turn,
		Next: step.Do(step.Fork, at.Turn, fmt.Sprint("fork of ", parent.ID)),
	}
	return c.create(ctx, t, run, at.brief, batch, belay.Checkpoint{State: at.State.String()})
}

// Rewind takes a run, live or ended, back to a point, and has it go on from
// there. What that undoes stays in the log and the store, and can be forked.
// With stop, the run stops at that point instead.
func (c *Client) Rewind(ctx context.Context, to Point, changes Changes, stop bool) (belay.Run, error) {
	release, err := c.store.Hold(ctx)
	if err != nil {
		return belay.Run{}, err
	}
	defer release()
	at, err := c.resolve(ctx, to)
	if err != nil {
		return belay.Run{}, err
	}
	if at.Undone {
		return belay.Run{}, belay.Invalid("an earlier rewind undid turn %d; go on from it with `belay fork %s --turn %s`", at.Turn, at.run.ID, to.Turn)
	}
	if err := affordable(at, changes); err != nil && !stop {
		return belay.Run{}, err
	}
	next := step.Do(step.Resume, at.Turn, "rewind")
	if stop {
		next = step.End(at.Turn, belay.Stopped, fmt.Sprint("rewound to turn ", at.Turn))
	}
	return c.reopen(ctx, at, changes, store.Reopening{Next: next, Rewind: &at.Checkpoint})
}

// affordable refuses to reopen a run that would stop again at once.
func affordable(at place, changes Changes) error {
	if limit := budget.Reached(changes.raise(at.brief.Limits), budget.Of(at.run)); limit != nil {
		return belay.Invalid("run %s has %s; %s", at.run.ID, limit.Reason, limit.Fix)
	}
	return nil
}

// reopen has a run go on from a place, in a new epoch.
func (c *Client) reopen(ctx context.Context, at place, changes Changes, r store.Reopening) (belay.Run, error) {
	t, batch, first, err := c.amend(ctx, &at, changes)
	if err != nil {
		return belay.Run{}, err
	}
	r.Objects, r.State, r.Started = batch, first, started(at.run, at.brief)
	if r.Brief, err = state.Save(ctx, batch, at.brief); err != nil {
		return belay.Run{}, err
	}
	run, err := c.store.Reopen(ctx, at.run, r)
	if err != nil {
		return belay.Run{}, err
	}
	c.launch(ctx, t, run)
	return run.Run, nil
}

// amend makes the changes to a place, checks that the server can run the result,
// and returns the state to go on from in a new batch.
func (c *Client) amend(ctx context.Context, at *place, changes Changes) (t client.Client, batch *store.Batch, first store.Hash, _ error) {
	settings, err := config.Load(c.home.Config())
	prompt, promptErr := promptOf(changes.Prompt, changes.Images)
	if err := cmp.Or(changes.validate(), promptErr, err); err != nil {
		return nil, nil, first, err
	}
	profile, limits := &at.brief.Profile, &at.brief.Limits
	profile.Model, profile.Network = cmp.Or(changes.Model, profile.Model), profile.Network || changes.Network
	profile.Fallback, *limits = cmp.Or(changes.Fallback, profile.Fallback), changes.raise(*limits)
	if t, *profile, err = c.admit(ctx, settings, *profile, *limits); err != nil {
		return nil, nil, first, err
	}
	if strings.TrimSpace(changes.Prompt) != "" {
		at.state.Queued = append(slices.Clip(at.state.Queued), prompt)
	}
	// Whoever has a run go on gives it a fresh chance.
	at.state.Recent, at.state.Stuck, at.state.Context.Overflows = nil, false, 0
	batch = c.store.NewBatch()
	first, err = state.Save(ctx, batch, at.state)
	return t, batch, first, err
}
