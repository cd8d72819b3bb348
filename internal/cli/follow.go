package cli

import (
	"context"
	"iter"
	"sync"
	"time"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/cli/view"
	"github.com/belay/belay/starter"
)

const pollEvery = 100 * time.Millisecond

// A follower shows a run's events as they happen.
type follower struct {
	output
	client   client
	server   serverControl
	prompter *prompter
	reporter reporter
}

// attach follows a run that this command has started, unless told to detach.
func (f follower) attach(ctx context.Context, run belay.Run, detach bool) error {
	if detach && !run.Status.Ended() {
		f.server.mentionService()
	}
	switch {
	case detach && f.json:
		return printJSON(run)
	case detach:
		f.out.Printf(view.Plain, "%s", run.ID)
		return nil
	}
	id := run.ID
	run, err := f.followAndAsk(ctx, id, f.eventPrinter(f.log, id))
	if ctx.Err() != nil {
		return f.detached(id)
	}
	if err != nil {
		return err
	}
	if !f.json {
		if err := f.reporter.summarize(ctx, run); err != nil {
			return err
		}
	}
	return exitCodeOf(run)
}

// followAndAsk follows a run, and puts its requests to a person if there is one. It
// returns when the run has ended, or waits for something else.
func (f follower) followAndAsk(ctx context.Context, id string, show func(belay.Event) error) (belay.Run, error) {
	defer f.server.watch(ctx, true)()
	seen := starter.Cursor{}
	for {
		run, err := f.follow(ctx, id, seen, show)
		switch {
		case err == nil && run.Status.Ended() && run.PullRequest != nil:
			return f.client.Wait(ctx, id)
		case err != nil || run.Status.Ended():
			return run, err
		case run.Status != belay.Waiting:
		case len(run.Requests) == 0 || !f.prompter.canAsk():
			return run, nil
		default:
			if f.json {
				f.log.Request(run.Requests[0])
			}
			if answered, err := f.prompter.ask(ctx, id, run.Requests[0]); err != nil || !answered {
				return run, err
			}
		}
	}
}

// follow passes on a family's events after seen, until it has ended or waits for a person.
func (f follower) follow(ctx context.Context, id string, seen starter.Cursor, show func(belay.Event) error) (belay.Run, error) {
	live, interrupt := context.WithCancel(ctx)
	var waiter sync.WaitGroup
	waiter.Go(func() {
		if run, err := f.client.Wait(live, id); err == nil && run.Status == belay.Waiting {
			interrupt()
		}
	})
	defer waiter.Wait()
	defer interrupt()

	if err := showAll(f.client.FollowFamily(live, id, seen), show); err != nil && live.Err() == nil {
		return belay.Run{}, err
	}
	run, err := f.client.Get(ctx, id)
	if err == nil {
		err = showAll(f.client.FamilyEvents(ctx, id, seen), show)
	}
	return run, err
}

// awaitEnd returns a run once it has ended, even if it is waiting now.
func (f follower) awaitEnd(ctx context.Context, id string) (belay.Run, error) {
	defer f.server.watch(ctx, true)()
	const beyondTheLog = 1 << 62
	if err := showAll(f.client.Follow(ctx, id, beyondTheLog), nil); err != nil {
		return belay.Run{}, err
	}
	return f.client.Get(ctx, id)
}

func (f follower) detached(id string) error {
	f.log.Printf(view.Plain, "\ndetached; the run goes on")
	f.server.mentionService()
	f.log.Suggest([2]string{"belay logs " + id + " --follow", "watch it again"}, [2]string{"belay cancel " + id, "end it"})
	return exitDetached
}

// showAll passes each event to show, and stops at the first error.
func showAll(events iter.Seq2[belay.Event, error], show func(belay.Event) error) error {
	for event, err := range events {
		if err == nil {
			err = show(event)
		}
		if err != nil {
			return err
		}
	}
	return nil
}
