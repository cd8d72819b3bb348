package starter

import (
	"cmp"
	"context"
	"iter"
	"time"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/run"
)

// Get returns a run.
func (c *Client) Get(ctx context.Context, id string) (belay.Run, error) {
	rec, err := c.store.Find(ctx, id)
	return c.describe(rec), err
}

// describe adds what a run cannot record of itself: that the server is down, or the disk is full.
func (c *Client) describe(rec run.Record) belay.Run {
	switch {
	case rec.Status.Ended() || c.home.InCluster():
	case rec.Status != belay.Waiting && c.home.ServerIsDown():
		rec.Status, rec.Reason = belay.Waiting, "it is not running, since the server is down; `belay server start` has it go on"
	default:
		rec.Reason = cmp.Or(c.home.Full(), rec.Reason)
	}
	return rec.Run
}

// maxQuotaWait is the longest wait for a quota that [Client.Wait] waits through.
const maxQuotaWait = 12 * time.Hour

// Wait returns a run once it has ended, or is waiting for a person. It also
// returns one that waits for a quota whose reset is over 12 hours away. One that
// is to get a pull request has ended only once its work has been pushed, or could not be.
func (c *Client) Wait(ctx context.Context, id string) (belay.Run, error) {
	rec, err := c.store.Find(ctx, id)
	if err == nil {
		rec, err = c.store.Until(ctx, rec, func(rec run.Record) bool {
			soonOver := rec.WaitsFor() != "" && !rec.Step.Until.IsZero() && time.Until(rec.Step.Until) <= maxQuotaWait
			return rec.Status.Ended() && !rec.AwaitsPublishing() || rec.Status == belay.Waiting && !soonOver
		})
	}
	return rec.Run, err
}

// Events yields the events that a run has logged so far after the one numbered
// after. An error is the last thing that it yields.
func (c *Client) Events(ctx context.Context, id string, after int64) iter.Seq2[belay.Event, error] {
	return c.events(ctx, id, after, false)
}

// Follow is [Client.Events], and goes on until the run has ended. A crash of
// the server is only a pause in it.
func (c *Client) Follow(ctx context.Context, id string, after int64) iter.Seq2[belay.Event, error] {
	return c.events(ctx, id, after, true)
}

func (c *Client) events(ctx context.Context, id string, after int64, follow bool) iter.Seq2[belay.Event, error] {
	return func(yield func(belay.Event, error) bool) {
		rec, err := c.store.Find(ctx, id)
		for cursor := after; err == nil; {
			if cursor >= rec.Seq {
				if !follow || rec.Status.Ended() {
					return
				}
				rec, err = c.store.Until(ctx, rec, func(rec run.Record) bool { return rec.Seq > cursor || rec.Status.Ended() })
				continue
			}
			var page []belay.Event
			if page, err = c.store.Events(ctx, rec.ID, cursor); err == nil && len(page) == 0 {
				err = belay.ErrNotFound // it has been removed
			}
			for _, event := range page {
				cursor = event.Seq
				if !yield(event, nil) {
					return
				}
			}
		}
		yield(belay.Event{}, err)
	}
}
