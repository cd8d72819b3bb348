package starter

import (
	"context"
	"errors"
	"time"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/store"
	"github.com/belay/belay/internal/upkeep"
)

// Remove deletes a run that has ended, with its log and its children. Its forks
// keep all that they share with it. [Client.Collect] then frees the space.
func (c *Client) Remove(ctx context.Context, id string) error {
	run, err := c.store.Find(ctx, id)
	if err != nil {
		return err
	}
	ids, err := c.endedFamily(ctx, run)
	if err == nil {
		err = c.store.Remove(ctx, ids...)
	}
	if err != nil {
		return err
	}
	// A later run may take an id, and must find nothing of this one's.
	for _, id := range ids {
		err = errors.Join(err, upkeep.Discard(c.home, string(c.home.Workspace(id))))
	}
	return err
}

// endedFamily returns the id of a run, and then those of its children at any depth that have ended.
func (c *Client) endedFamily(ctx context.Context, run store.Run) ([]string, error) {
	ids := []string{run.ID}
	children, err := c.store.Children(ctx, run)
	for _, child := range children {
		if child.Status.Ended() {
			theirs, err := c.endedFamily(ctx, child)
			if err != nil {
				return nil, err
			}
			ids = append(ids, theirs...)
		}
	}
	return ids, err
}

// Collected says what a collection removed.
type Collected struct {
	Runs        int   `json:"runs"`
	Objects     int   `json:"objects"`
	Directories int   `json:"directories"`
	Bytes       int64 `json:"bytes"`
}

// Collect frees the objects that no run refers to, and the directories of runs
// that have ended. It first removes the runs that ended before endedBefore,
// which may be zero. It is safe beside live runs, and to interrupt.
func (c *Client) Collect(ctx context.Context, endedBefore time.Time) (Collected, error) {
	var collected Collected
	runs, err := c.store.Runs(ctx, store.Query{})
	if err != nil {
		return collected, err
	}
	for _, run := range runs {
		if !run.Status.Ended() || !run.Updated.Before(endedBefore) {
			continue
		}
		// It may have gone on, or gone, since it was listed.
		if err := c.store.Remove(ctx, run.ID); err == nil {
			collected.Runs++
		} else if !errors.Is(err, belay.ErrInvalid) {
			return collected, err
		}
	}
	freed, err := upkeep.Collect(ctx, c.store, c.home)
	collected.Objects, collected.Directories, collected.Bytes = freed.Objects, freed.Directories, freed.Bytes
	return collected, err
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
	report, err := upkeep.Check(ctx, c.store, repair, c.opts.Progress)
	checked := Checked{report.Objects, report.Bad, []Damage{}}
	for _, d := range report.Damage {
		checked.Damage = append(checked.Damage, Damage{d.Run, d.Turn, d.Path, d.Err.Error()})
	}
	return checked, err
}
