package rpc

import (
	"context"
	"iter"
	"time"

	"github.com/belay/belay"
	"github.com/belay/belay/starter"
)

const (
	// An answer has up to maxEvents, and waits gatherFor for more after the first of a run that is being followed.
	maxEvents = 500
	gatherFor = 100 * time.Millisecond
)

// A reading says which events are wanted.
type reading struct {
	Run    string
	Cursor starter.Cursor
	// After is for the run's own log alone, in place of the cursor.
	After          int64
	Family, Follow bool
}

type logPage struct {
	Events []belay.Event
	// Last says that no more follow.
	Last bool
}

var readLog = define("read-log", func(c *starter.Client, ctx context.Context, in reading) (page logPage, _ error) {
	limited, stop := context.WithTimeout(ctx, longPoll)
	defer stop()
	for event, err := range in.events(limited, c) {
		if err != nil && limited.Err() != nil {
			return page, nil
		} else if err != nil {
			return page, err
		}
		page.Events = append(page.Events, event)
		switch {
		case len(page.Events) == maxEvents:
			return page, nil
		case len(page.Events) == 1 && in.Follow:
			time.AfterFunc(gatherFor, stop)
		}
	}
	page.Last = true
	return page, nil
})

func (in reading) events(ctx context.Context, c *starter.Client) iter.Seq2[belay.Event, error] {
	switch {
	case in.Family && in.Follow:
		return c.FollowFamily(ctx, in.Run, in.Cursor)
	case in.Family:
		return c.FamilyEvents(ctx, in.Run, in.Cursor)
	case in.Follow:
		return c.Follow(ctx, in.Run, in.After)
	}
	return c.Events(ctx, in.Run, in.After)
}

func (c *connection) Events(ctx context.Context, id string, after int64) iter.Seq2[belay.Event, error] {
	return c.read(ctx, reading{Run: id, After: after})
}

func (c *connection) Follow(ctx context.Context, id string, after int64) iter.Seq2[belay.Event, error] {
	return c.read(ctx, reading{Run: id, After: after, Follow: true})
}

func (c *connection) FamilyEvents(ctx context.Context, id string, cursor starter.Cursor) iter.Seq2[belay.Event, error] {
	return c.read(ctx, reading{Run: id, Cursor: cursor, Family: true})
}

func (c *connection) FollowFamily(ctx context.Context, id string, cursor starter.Cursor) iter.Seq2[belay.Event, error] {
	return c.read(ctx, reading{Run: id, Cursor: cursor, Family: true, Follow: true})
}

func (c *connection) read(ctx context.Context, in reading) iter.Seq2[belay.Event, error] {
	return func(yield func(belay.Event, error) bool) {
		if in.Cursor == nil {
			in.Cursor = starter.Cursor{}
		}
		for {
			page, err := readLog.poll(ctx, c, in)
			for _, event := range page.Events {
				in.Cursor[event.Run], in.After = event.Seq, event.Seq
				if !yield(event, nil) {
					return
				}
			}
			if err != nil {
				yield(belay.Event{}, err)
			}
			if err != nil || page.Last {
				return
			}
		}
	}
}
