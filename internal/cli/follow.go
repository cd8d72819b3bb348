package cli

import (
	"context"
	"errors"
	"os"
	"strings"
	"sync"
	"time"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/home"
	"github.com/belay/belay/internal/server"
	"github.com/belay/belay/internal/text"
	"github.com/belay/belay/internal/view"
	"github.com/belay/belay/starter"
)

const (
	checkEvery = 100 * time.Millisecond
	// summaryFiles is how many changed files are named at the end of a run.
	summaryFiles = 15
)

// attach follows a run that this command has started, unless told to detach.
func (a *app) attach(ctx context.Context, run belay.Run, detach bool) error {
	switch {
	case detach && a.json:
		return printJSON(run)
	case detach:
		a.out.Printf(view.Plain, "%s", run.ID)
		return nil
	}
	id := run.ID
	run, err := a.follow(ctx, id, a.eventPrinter(a.log))
	if ctx.Err() != nil {
		return a.detached(id)
	}
	if err != nil {
		return err
	}
	if !a.json {
		if err := a.summarize(ctx, run); err != nil {
			return err
		}
	}
	return outcome(run)
}

// eventPrinter returns a function that prints events as JSON, or on a screen.
func (a *app) eventPrinter(screen *view.Screen) func(belay.Event) error {
	if a.json {
		return printJSON
	}
	log := &view.Log{Screen: screen}
	return func(event belay.Event) error {
		log.Show(event)
		return nil
	}
}

// follow passes on a run's events until it has ended or waits for a person.
func (a *app) follow(ctx context.Context, id string, show func(belay.Event) error) (belay.Run, error) {
	defer a.watchServer(ctx, true)()

	live, interrupt := context.WithCancel(ctx)
	var waiter sync.WaitGroup
	waiter.Go(func() {
		if run, err := a.client.Wait(live, id); err == nil && run.Status == belay.Waiting {
			interrupt()
		}
	})
	defer waiter.Wait()
	defer interrupt()

	var seen int64
	for event, err := range a.client.Follow(live, id, 0) {
		if err == nil {
			seen, err = event.Seq, show(event)
		}
		if err != nil && live.Err() == nil {
			return belay.Run{}, err
		}
	}
	if err := showAll(a.client.Events(ctx, id, seen), show); err != nil {
		return belay.Run{}, err
	}
	return a.client.Get(ctx, id)
}

// awaitEnd returns a run once it has ended, even if it is waiting now.
func (a *app) awaitEnd(ctx context.Context, id string) (belay.Run, error) {
	defer a.watchServer(ctx, true)()
	const beyondTheLog = 1 << 62
	if err := showAll(a.client.Follow(ctx, id, beyondTheLog), nil); err != nil {
		return belay.Run{}, err
	}
	return a.client.Get(ctx, id)
}

// watchServer says when the server goes and comes back, or its disk fills, until
// stop is called. With revive, it starts one that has crashed together with its keeper.
func (a *app) watchServer(ctx context.Context, revive bool) (stop func()) {
	ctx, cancel := context.WithCancel(ctx)
	var watcher sync.WaitGroup
	last, state := a.home.Server()
	up, full := state == home.Ready, ""
	watcher.Go(func() {
		for {
			select {
			case <-ctx.Done():
				return
			case <-time.After(checkEvery):
			}
			now, state := a.home.Server()
			if up && (state != home.Ready || now.PID != last.PID) {
				up = false
				a.log.Printf(view.Yellow, "the server is down; the run goes on when it is back")
			}
			if !up && state == home.Ready {
				up, last = true, now
				a.log.Printf(view.Yellow, "the server is back")
			}
			was := full
			if full = a.home.Full(); full != "" && full != was {
				a.log.Printf(view.Yellow, "%s", full)
			}
			if revive && server.Abandoned(a.home) {
				if _, err := server.Start(ctx, a.home); err != nil && !errors.Is(err, context.Canceled) {
					a.note(err.Error())
					revive = false
				}
			}
		}
	})
	return func() {
		cancel()
		watcher.Wait()
	}
}

func (a *app) detached(id string) error {
	a.log.Printf(view.Plain, "\ndetached; the run goes on")
	a.log.Suggest([2]string{"belay logs " + id + " --follow", "watch it again"}, [2]string{"belay cancel " + id, "end it"})
	return exitDetached
}

// summarize says what came of a run, and what to type next.
func (a *app) summarize(ctx context.Context, run belay.Run) error {
	if run.Status == belay.Waiting {
		a.log.Printf(view.Yellow, "\nwaiting: %s", run.Reason)
		a.log.Suggest([2]string{"belay logs " + run.ID + " --follow", "watch it go on"})
		return nil
	}
	// A person has seen the answer as it streamed, and a pipe has not.
	if run.Output != "" && (!a.out.IsTerminal() || !a.log.IsTerminal()) {
		a.out.Printf(view.Plain, "%s", strings.TrimSpace(run.Output))
	}
	diff, err := a.client.Diff(ctx, starter.Point{}, starter.Point{Run: run.ID})
	if err != nil {
		return err
	}
	files, err := diff.Files(ctx)
	if err != nil {
		return err
	}
	a.log.Changes(files, summaryFiles)
	a.log.Printf(view.Plain, "%s, %s", text.Count(run.Turns, "turn"), run.Usage)
	if run.Hint != "" {
		a.note(run.Hint)
	}
	var next [][2]string
	if run.Status == belay.Stopped || run.Status == belay.Failed {
		next = append(next, [2]string{"belay resume " + run.ID, "go on, with a higher limit or another --model if need be"})
	}
	if len(files) > 0 {
		apply := "belay apply " + run.ID
		if _, err := os.Stat(run.Dir); err != nil { // it is a repository's URL
			apply += " --dir ."
		}
		next = append(next,
			[2]string{"belay diff " + run.ID, "see the changes"},
			[2]string{apply, "bring them to your directory"},
			[2]string{"belay fork " + run.ID + ` "…"`, "ask for more, or with --turn try another way"},
		)
	}
	if len(next) > 0 {
		a.log.Printf(view.Plain, "\nNext:")
		a.log.Suggest(next...)
	}
	return nil
}
