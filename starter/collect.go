package starter

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/files/changeset"
	"github.com/belay/belay/internal/files/gc"
	"github.com/belay/belay/internal/run"
	"github.com/belay/belay/internal/store"
	"github.com/belay/belay/internal/store/state"
)

// A CollectOption changes what [Client.Collect] does.
type CollectOption int

// The options of a collection.
const (
	// Force removes old runs even if they have work that was never applied, or named checkpoints.
	Force CollectOption = iota + 1
	// DryRun removes nothing, and reports what would be.
	DryRun
)

// Collected says what a collection removed.
type Collected struct {
	Runs        int   `json:"runs"`
	Objects     int   `json:"objects"`
	Directories int   `json:"directories"`
	Bytes       int64 `json:"bytes"`
	// Removed holds the ids of the runs, and Kept those that were old enough and are spared.
	Removed []string  `json:"removed,omitempty"`
	Kept    []KeptRun `json:"kept,omitempty"`
}

// A KeptRun is an old run that has something which its user may want.
type KeptRun struct {
	Run    string `json:"run"`
	Reason string `json:"reason"`
}

// Collect frees the objects that no run refers to, and the directories of runs
// that have ended. It first removes the runs that ended before endedBefore, which
// may be zero, unless they have work that was never applied or a named checkpoint.
// It is safe beside live runs, and to interrupt.
func (c *Client) Collect(ctx context.Context, endedBefore time.Time, opts ...CollectOption) (Collected, error) {
	collected, err := c.removeOld(ctx, endedBefore, opts)
	if err != nil {
		return collected, err
	}
	var freed gc.Freed
	if slices.Contains(opts, DryRun) {
		freed, err = gc.Estimate(ctx, c.store, c.home, collected.Removed)
	} else if freed, err = gc.Collect(ctx, c.store, c.home); err == nil {
		err = c.awaitScrub(ctx)
	}
	collected.Objects, collected.Directories, collected.Bytes = freed.Objects, freed.Directories, freed.Bytes
	return collected, err
}

// Expire is [Client.Collect] that does nothing more if no run is old enough to remove.
func (c *Client) Expire(ctx context.Context, endedBefore time.Time) error {
	collected, err := c.removeOld(ctx, endedBefore, nil)
	if err == nil && collected.Runs > 0 {
		_, err = gc.Collect(ctx, c.store, c.home)
	}
	return err
}

func (c *Client) removeOld(ctx context.Context, endedBefore time.Time, opts []CollectOption) (collected Collected, _ error) {
	runs, err := c.store.Runs(ctx, store.Query{})
	if err != nil {
		return collected, err
	}
	created := map[string]time.Time{}
	for _, run := range runs {
		created[run.ID] = run.Created
	}
	for _, run := range runs {
		parent, hasParent := created[run.Parent]
		if !run.Status.Ended() || !run.Updated.Before(endedBefore) || run.IsChild() && hasParent && parent.Before(run.Created) {
			continue // a child goes with its parent
		}
		if !slices.Contains(opts, Force) {
			if reason := c.reasonToKeep(ctx, run, true); reason != "" {
				collected.Kept = append(collected.Kept, KeptRun{run.ID, reason})
				continue
			}
		}
		ids, err := c.endedFamily(ctx, run)
		if err == nil && !slices.Contains(opts, DryRun) {
			err = c.remove(ctx, ids)
		}
		// It may have gone on, or gone, since it was listed.
		if err == nil {
			collected.Runs, collected.Removed = collected.Runs+len(ids), append(collected.Removed, ids...)
		} else if !errors.Is(err, belay.ErrInvalid) {
			return collected, err
		}
	}
	return collected, nil
}

// reasonToKeep says what would be lost with a run and its children, or "". The run's own files count only if ownWork is set.
func (c *Client) reasonToKeep(ctx context.Context, rec run.Record, ownWork bool) string {
	if rec.PullRequest != nil && rec.PullRequest.Following {
		return "it follows its pull request"
	}
	checkpoints, listErr := c.store.Checkpoints(ctx, rec.ID)
	if i := slices.IndexFunc(checkpoints, func(c run.Checkpoint) bool { return c.Name != "" }); i >= 0 {
		return "it has the checkpoint " + checkpoints[i].Name
	}
	unapplied, err := c.hasUnapplied(ctx, rec)
	switch err := cmp.Or(listErr, err); {
	case err != nil:
		return "it cannot be read: " + err.Error()
	case unapplied && ownWork:
		return "it has work that was never applied"
	}
	children, err := c.store.Children(ctx, rec)
	if err != nil {
		return "it cannot be read: " + err.Error()
	}
	for _, child := range children {
		// A delegate that completed has given its work to the parent, and a winner has beaten the other attempts.
		superseded := child.Relation == belay.Attempt && rec.Winner != "" || child.Relation != belay.Attempt && child.Status == belay.Completed
		if reason := c.reasonToKeep(ctx, child, !superseded); reason != "" {
			return fmt.Sprintf("its child %s %s", child.ID, strings.TrimPrefix(reason, "it "))
		}
	}
	return ""
}

// hasUnapplied reports whether a run's last files or commits are neither those of its start nor of an apply.
func (c *Client) hasUnapplied(ctx context.Context, rec run.Record) (bool, error) {
	spec, specErr := state.Load[run.Spec](ctx, c.store.Objects, rec.Spec)
	last, err := state.Named(ctx, c.store.Objects, rec.Head.State)
	if err := cmp.Or(specErr, err); err != nil {
		return false, err
	}
	var taken []string
	if len(last.History.Commits) == 0 {
		taken = append(taken, spec.Base)
	}
	for _, applied := range rec.Applies {
		if applied.Done && !applied.HeldBack {
			taken = append(taken, applied.Workspace)
		}
	}
	for _, workspace := range taken {
		if set, err := changeset.Between(ctx, c.store.Objects, workspace, last.Workspace, spec.Excludes); err != nil || len(set.Changes) == 0 {
			return false, err
		}
	}
	return true, nil
}

// Checked is what a check found.
type Checked struct {
	// Objects counts those that were read, and Bad those that are damaged or missing.
	Objects int      `json:"objects"`
	Bad     int      `json:"bad"`
	Damage  []Damage `json:"damage"`
}

// A Damage is something of a run's that cannot be read back.
type Damage struct {
	Run string `json:"run"`
	// Turn is the first turn that has it.
	Turn int `json:"turn"`
	// Path is a file's path, or says in brackets what else it is.
	Path    string `json:"path"`
	Problem string `json:"problem"`
}

// Check verifies every stored object against its hash, and that every run has
// all that it refers to.
func (c *Client) Check(ctx context.Context) (Checked, error) { return c.check(ctx, false) }

// Repair is [Client.Check], and drops the damaged objects, so that the next run
// on files with that content stores them again.
func (c *Client) Repair(ctx context.Context) (Checked, error) { return c.check(ctx, true) }

func (c *Client) check(ctx context.Context, repair bool) (Checked, error) {
	report, err := gc.Check(ctx, c.store, repair, c.opts.Progress)
	checked := Checked{report.Objects, report.Bad, []Damage{}}
	for _, d := range report.Damage {
		checked.Damage = append(checked.Damage, Damage{d.Run, d.Turn, d.Path, d.Err.Error()})
	}
	return checked, err
}
