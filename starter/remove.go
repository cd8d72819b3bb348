package starter

import (
	"context"
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/belay/belay/internal/base/clock"
	"github.com/belay/belay/internal/base/disk"
	"github.com/belay/belay/internal/config/home"
	"github.com/belay/belay/internal/files/gc"
	"github.com/belay/belay/internal/run"
	"github.com/belay/belay/internal/temporal/dispatch"
)

// scrubTimeout is how long a collection waits for the server to delete the histories of removed runs.
const scrubTimeout = 2 * time.Minute

// Remove deletes a run that has ended, with its log, its children and its history
// in Temporal. Its forks keep all that they share with it. [Client.Collect] then frees the space.
func (c *Client) Remove(ctx context.Context, id string) error {
	rec, err := c.findOwn(ctx, id)
	if err != nil {
		return err
	}
	ids, err := c.endedFamily(ctx, rec)
	if err != nil {
		return err
	}
	return c.remove(ctx, ids)
}

func (c *Client) remove(ctx context.Context, ids []string) (err error) {
	if err := c.store.Remove(ctx, ids...); err != nil {
		return err
	}
	// A later run may take an id, and must find nothing of this one's.
	for _, id := range ids {
		err = errors.Join(err, gc.Discard(c.home, string(c.home.Workspace(id))))
	}
	if !c.home.InCluster() {
		return errors.Join(err, disk.WriteCache(c.home.ScrubRequest(), nil))
	}
	if err := c.deleteHistories(ctx, ids); err != nil {
		c.opts.Note(fmt.Sprintf("Temporal keeps the history of run %s until its retention ends (%v)", ids[0], err))
	}
	return err
}

func (c *Client) deleteHistories(ctx context.Context, ids []string) error {
	t, err := c.connect(ctx)
	for _, id := range ids {
		if err == nil {
			_, err = dispatch.DeleteHistories(ctx, t, c.home, c.store, dispatch.HistoriesOf(id))
		}
	}
	return err
}

// endedFamily returns the id of a run, and then those of its children at any depth that have ended.
func (c *Client) endedFamily(ctx context.Context, rec run.Record) ([]string, error) {
	ids := []string{rec.ID}
	children, err := c.store.Children(ctx, rec)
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

// awaitScrub returns once the embedded Temporal has nothing left of the runs that were removed.
// It has the server started for that, unless open runs would then go on unasked.
func (c *Client) awaitScrub(ctx context.Context) error {
	for deadline := time.Now().Add(scrubTimeout); !c.home.InCluster(); {
		if _, err := os.Stat(c.home.ScrubRequest()); os.IsNotExist(err) {
			break
		}
		if _, state := c.home.Server(); state == home.Stopped {
			if open, err := c.store.OpenRuns(ctx); err == nil && len(open) == 0 {
				_ = c.opts.Serve(ctx) // the note below is enough
			}
		}
		if _, state := c.home.Server(); state == home.Stopped || time.Now().After(deadline) {
			c.opts.Note("Temporal still has the histories of the removed runs; the server deletes them when it is next up")
			break
		}
		if err := clock.Sleep(ctx, 20*time.Millisecond); err != nil {
			return err
		}
	}
	return nil
}
