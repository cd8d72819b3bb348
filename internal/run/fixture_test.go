package run_test

import (
	"cmp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/base/digest"
	"github.com/belay/belay/internal/run"
	"github.com/belay/belay/internal/run/step"
	"github.com/belay/belay/internal/testkit"
)

// A fixture is a world with the run "r", for a table's rows to act on.
type fixture struct {
	*world
	t *testing.T
	// began holds each run as its latest attempt found it, and changes those of the last command.
	began   map[string]run.Record
	changes run.Changes
}

// An action is one command, with what it needs filled in.
type action func(*fixture) error

func newFixture(t *testing.T, actions ...action) *fixture {
	t.Helper()
	f := &fixture{world: newWorld(), t: t, began: map[string]run.Record{}}
	first := newRecord("r", "")
	_, err := f.write(run.Create(f.world, first.Record, first.Events))
	testkit.Check(t, err)
	for _, act := range actions {
		testkit.Check(t, act(f))
	}
	return f
}

func newRecord(id, parent string) run.NewChild {
	rec := run.Record{Run: belay.Run{ID: id, Parent: parent}, Head: step.Result{State: digest.Hash{1}.String(), Next: step.CallModel(1)}}
	if parent != "" {
		rec.Relation = belay.Delegate
	}
	return run.NewChild{Record: rec, Events: []belay.EventData{belay.Checkpoint{State: rec.Head.State}}}
}

func (f *fixture) apply(id string, c run.Command) (err error) {
	f.now = f.now.Add(time.Second)
	f.changes, err = f.write(run.Apply(f.world, id, c))
	return err
}

// describe gives a run's status, its reason, its next step, and why its step in flight is to stop.
func (f *fixture) describe(id string) string {
	rec := f.records[id]
	parts := []string{string(rec.Status), rec.Reason, cmp.Or(rec.Head.Next.Label, "-"), rec.Step.Interruption}
	return strings.Join(slices.DeleteFunc(parts, func(part string) bool { return part == "" }), "; ")
}

// logged gives the types of the events of the last command, each after its run.
func (f *fixture) logged() string {
	var lines []string
	for _, event := range f.changes.Events {
		lines = append(lines, event.Run+" "+event.Type)
	}
	return strings.Join(lines, ", ")
}

func do(id string, c run.Command) action { return func(f *fixture) error { return f.apply(id, c) } }

// with makes a command of the run as it is.
func with(id string, command func(run.Record) run.Command) action {
	return func(f *fixture) error { return f.apply(id, command(*f.records[id])) }
}

// inAttempt makes a command of the run's latest attempt.
func inAttempt(id string, command func(run.Fence) run.Command) action {
	return func(f *fixture) error { return f.apply(id, command(f.began[id].Step.Fence)) }
}

func all(actions ...action) action {
	return func(f *fixture) (err error) {
		for _, act := range actions {
			if err == nil {
				err = act(f)
			}
		}
		return err
	}
}

// begin begins the step after the head, perhaps again.
func begin(id string) action {
	return func(f *fixture) error {
		rec := f.records[id]
		err := f.apply(id, run.Begin{Step: step.ID{Epoch: rec.Epoch, Number: rec.Head.Number + 1}})
		f.began[id] = *f.records[id]
		return err
	}
}

// commit commits the latest attempt, with a new state unless it only waits.
func commit(id string, effects run.Effects) action {
	return func(f *fixture) error {
		began := f.began[id]
		c := run.Commit{Fence: began.Step.Fence, Began: began, StateHash: digest.Hash{2, byte(began.Step.Number)}, Turn: began.Step.Turn, Effects: effects}
		if effects.Next.Kind == step.Wait && effects.NewChildren == nil {
			c.StateHash, _ = digest.Parse(began.Head.State)
		}
		return f.apply(id, c)
	}
}

func takeStep(id string, effects run.Effects) action { return all(begin(id), commit(id, effects)) }

func order(o run.Order) action {
	return with("r", func(rec run.Record) run.Command { return run.Steer{AsRead: rec, Order: o} })
}

func orderChild(o run.Order) action {
	return with("c", func(rec run.Record) run.Command { return run.Steer{AsRead: rec, Order: o} })
}

func cancel() action {
	return with("r", func(rec run.Record) run.Command { return run.Cancel{AsRead: rec, Reason: "enough"} })
}

func abort(id string, failure run.Failure) action {
	return inAttempt(id, func(fence run.Fence) run.Command { return run.Abort{Fence: fence, Failure: failure} })
}

func appendEvents(id string, events ...belay.EventData) action {
	return inAttempt(id, func(fence run.Fence) run.Command { return run.Append{Fence: fence, Events: events} })
}

func respond(request string, approved bool) action {
	return do("r", run.Respond{Answer: belay.InputReceived{ID: request, Approved: approved}})
}

// reopen goes on from the head, or from the checkpoint with an index.
func reopen(m *run.Message, checkpoint int) action {
	return func(f *fixture) error {
		c := run.Reopen{AsRead: *f.records["r"], Message: m, Next: step.Continue(0)}
		if checkpoint >= 0 {
			c.Rewind = new(f.checkpoints["r"][checkpoint])
		}
		return f.apply("r", c)
	}
}

// rewindHalf goes back to the first checkpoint with one half, as a turn of its own.
func rewindHalf(only belay.Half, turn int) action {
	return func(f *fixture) error {
		return f.apply("r", run.Reopen{AsRead: *f.records["r"], Next: step.Continue(turn), Rewind: new(f.checkpoints["r"][0]), Half: &run.Half{Only: only}})
	}
}

func breakStore(what string) action {
	return func(f *fixture) error {
		f.broken = what
		return nil
	}
}

func ending(status belay.Status) run.Effects {
	return run.Effects{Finished: &belay.RunFinished{Status: status}}
}

// asking has a run ask for an approval, whose id is the run's with a question mark.
func asking(id string) run.Effects {
	return run.Effects{Next: step.WaitForPerson(1), Events: []belay.EventData{belay.InputRequested{ID: id + "?", Run: id, Kind: belay.Approval, Text: "rm"}}}
}

// joining has a run start children and wait for them.
func joining(parent string, children ...string) run.Effects {
	effects := run.Effects{Next: step.WaitForChildren(1, children)}
	for _, id := range children {
		effects.NewChildren = append(effects.NewChildren, newRecord(id, parent))
	}
	return effects
}
