package run_test

import (
	"errors"
	"testing"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/base/digest"
	"github.com/belay/belay/internal/run"
	"github.com/belay/belay/internal/run/step"
	"github.com/belay/belay/internal/testkit"
)

var (
	goOn      = run.Effects{Next: step.CallModel(2)}
	pause     = run.Order{Pause: true}
	resume    = run.Order{Resume: true}
	hello     = run.Order{Message: message("hello")}
	interrupt = run.Order{Message: &run.Message{Key: "stop", Interrupt: true}}
	edit      = with("r", func(rec run.Record) run.Command {
		return run.RecordEdit{AsRead: rec, Edit: run.Edit{Snapshot: "edited"}}
	})
	send      = inAttempt("r", func(fence run.Fence) run.Command { return run.RecordSend{Fence: fence, Host: "a:1"} })
	grant     = run.Effects{Next: goOn.Next, Settings: &run.Settings{Spec: digest.Hash{8}, Granted: &belay.AccessGranted{Hosts: []string{"a"}, By: "me"}}}
	acquire   = with("r", func(run.Record) run.Command { return run.AcquireMachine{Machine: belay.Machine{ID: "m", Key: "k"}} })
	release   = with("r", func(run.Record) run.Command { return run.ReleaseMachine{Machine: belay.Machine{ID: "m", Key: "k"}} })
	withChild = takeStep("r", joining("r", "c"))
)

func TestCommands(t *testing.T) {
	for name, row := range map[string]struct {
		given, when action
		// want describes "r" afterwards, child describes "c", and logged is what the command logged.
		want, child, logged string
		// wakes names the relative that needs a nudge.
		wakes string
	}{
		"a step begins":                 {when: begin("r"), want: "running; turn 1 · model"},
		"a second try voids the first":  {given: begin("r"), when: begin("r"), want: "running; turn 1 · model", logged: "r step.discarded"},
		"a commit sets the next step":   {given: begin("r"), when: commit("r", goOn), want: "running; turn 2 · model"},
		"the last step ends the run":    {given: begin("r"), when: commit("r", ending(belay.Completed)), want: "completed; -", logged: "r run.finished"},
		"a failure is shown and logged": {given: begin("r"), when: abort("r", *run.Retry(3, "flaky")), want: "running; flaky; turn 1 · model", logged: "r step.discarded"},
		"a wait for a fix is logged":    {given: begin("r"), when: abort("r", *run.WaitForFix("no key")), want: "waiting; no key; turn 1 · model", logged: "r run.waiting"},
		"but only once": {
			given: all(begin("r"), abort("r", *run.WaitForFix("no key")), begin("r")), when: abort("r", *run.WaitForFix("no key")), want: "waiting; no key; turn 1 · model",
		},
		"a new worker wakes a run that waits for a fix": {
			given: all(begin("r"), abort("r", *run.WaitForFix("no key"))), when: with("r", func(rec run.Record) run.Command { return run.Wake{AsRead: rec} }), want: "running; turn 1 · model",
		},

		"a machine is logged":         {given: begin("r"), when: acquire, want: "running; turn 1 · model", logged: "r machine.acquired"},
		"once for each key":           {given: all(begin("r"), acquire), when: acquire, want: "running; turn 1 · model"},
		"and so is its release":       {given: all(begin("r"), acquire), when: release, want: "running; turn 1 · model", logged: "r machine.released"},
		"but not after the run's end": {given: all(acquire, takeStep("r", ending(belay.Completed))), when: release, want: "completed; -"},

		"a message waits for the step in flight": {given: begin("r"), when: order(hello), want: "running; turn 1 · model"},
		"unless it interrupts":                   {given: begin("r"), when: order(interrupt), want: "running; turn 1 · model; a message interrupted it"},
		"nothing interrupts a compaction": {
			given: all(takeStep("r", run.Effects{Next: step.Do(step.Compact, 1, "compact")}), begin("r")), when: order(interrupt), want: "running; turn 1 · compact",
		},
		"a retry stops the step in flight": {given: begin("r"), when: order(run.Order{Retry: true}), want: "running; turn 1 · model; it was retried on request"},
		"a resume ends a wait between tries": {
			given: all(begin("r"), abort("r", *run.WaitForFix("no key"))), when: order(resume), want: "running; no key; turn 1 · model; it need not wait for its next try",
		},
		"a message during the last step keeps the run open": {
			given: all(begin("r"), order(hello)), when: commit("r", ending(belay.Completed)), want: "running; turn 1 · go on",
		},
		"but not one that is cancelled": {given: all(begin("r"), order(hello)), when: commit("r", ending(belay.Cancelled)), want: "cancelled; -", logged: "r run.finished"},
		"other settings are logged":     {when: order(run.Order{Settings: &run.Settings{Spec: digest.Hash{9}}}), want: "pending; turn 1 · model", logged: "r run.changed"},

		"a pause waits for the step in flight": {given: begin("r"), when: order(pause), want: "running; pauses after the step in flight; turn 1 · model"},
		"a resume takes that back":             {given: all(begin("r"), order(pause)), when: order(resume), want: "running; turn 1 · model"},
		"a pause overrules the commit":         {given: all(begin("r"), order(pause)), when: commit("r", goOn), want: "waiting; paused; turn 1 · waiting", logged: "r run.waiting"},
		"but not the end": {
			given: all(begin("r"), order(pause)), when: commit("r", run.Effects{Next: step.End(1, belay.Completed, "")}), want: "running; completed",
		},
		"a resume ends the wait":        {given: all(order(pause), takeStep("r", goOn)), when: order(resume), want: "running; turn 1 · waiting"},
		"a cancel stops the step":       {given: begin("r"), when: cancel(), want: "running; turn 1 · model; it was cancelled"},
		"a cancel overrules the commit": {given: all(cancel(), begin("r")), when: commit("r", goOn), want: "running; cancelled"},
		"a cancel after the end":        {given: takeStep("r", ending(belay.Failed)), when: cancel(), want: "failed; -"},

		"an edit comes before the next step": {given: all(begin("r"), edit), when: commit("r", goOn), want: "running; turn 1 · a person's changes"},
		"and before the end":                 {given: all(begin("r"), edit), when: commit("r", ending(belay.Completed)), want: "running; turn 1 · a person's changes"},
		"it ends a wait":                     {given: takeStep("r", asking("r")), when: edit, want: "running; turn 1 · waiting"},
		"which then goes on": {
			given: all(takeStep("r", asking("r")), edit, takeStep("r", run.Effects{Next: step.WaitForPerson(1)})), when: takeStep("r", goOn), want: "waiting; needs approval: rm; turn 1 · waiting", logged: "r run.waiting",
		},
		"a host that an interrupted call sent to is logged": {
			given: all(begin("r"), send), when: begin("r"), want: "running; turn 1 · model", logged: "r step.discarded, r host.reached",
		},

		"a request has the run wait": {given: begin("r"), when: commit("r", asking("r")), want: "waiting; needs approval: rm; turn 1 · waiting", logged: "r input.requested, r run.waiting"},
		"an answer ends the wait":    {given: takeStep("r", asking("r")), when: respond("r?", true), want: "running; turn 1 · waiting", logged: "r input.received"},
		"so does an interruption":    {given: takeStep("r", asking("r")), when: order(interrupt), want: "running; turn 1 · waiting"},

		"a parent waits for its child": {when: withChild, want: "running; waits for its child c; turn 1 · waiting for children", child: "pending; turn 1 · model", logged: "c checkpoint"},
		"or for several": {
			when: takeStep("r", joining("r", "c", "d")), want: "running; waits for 2 children; turn 1 · waiting for children", child: "pending; turn 1 · model", logged: "c checkpoint, d checkpoint",
		},
		"a child's end wakes its parent": {
			given: withChild, when: takeStep("c", ending(belay.Completed)), want: "running; turn 1 · waiting for children", child: "completed; -", logged: "c run.finished", wakes: "r",
		},
		"a child that ended first is not waited for": {
			given: all(withChild, begin("r"), takeStep("c", ending(belay.Completed))), when: commit("r", run.Effects{Next: step.WaitForChildren(1, []string{"c"})}),
			want: "running; turn 1 · go on", child: "completed; -",
		},
		"a child's request shows on its parent": {
			given: withChild, when: takeStep("c", asking("c")), want: "waiting; its child c needs approval: rm; turn 1 · waiting for children", child: "waiting; needs approval: rm; turn 1 · waiting",
			logged: "c input.requested, c run.waiting, r input.requested, r run.waiting",
		},
		"and a grandchild's at the top": {
			given: all(withChild, takeStep("c", joining("c", "g"))), when: takeStep("g", asking("g")),
			want: "waiting; its child g needs approval: rm; turn 1 · waiting for children", child: "waiting; its child g needs approval: rm; turn 1 · waiting for children",
			logged: "g input.requested, g run.waiting, c input.requested, c run.waiting, r input.requested, r run.waiting",
		},
		"a request is answered on the parent": {
			given: all(withChild, takeStep("c", asking("c"))), when: respond("c?", true), want: "running; waits for its child c; turn 1 · waiting for children", child: "running; turn 1 · waiting",
			logged: "c input.received, r input.received", wakes: "c",
		},
		"a request that a message has overtaken is withdrawn": {
			given: all(withChild, takeStep("c", asking("c")), orderChild(pause)), when: orderChild(interrupt),
			want: "waiting; its child c waits: paused; turn 1 · waiting for children", child: "waiting; paused; turn 1 · waiting", logged: "r run.waiting",
		},
		"a child's wait for a fix shows on its parent": {
			given: all(withChild, begin("c")), when: abort("c", *run.WaitForFix("no key")), want: "waiting; its child c waits: no key; turn 1 · waiting for children", child: "waiting; no key; turn 1 · model",
			logged: "c run.waiting, r run.waiting",
		},
		"a pause reaches the children": {
			given: withChild, when: order(pause), want: "waiting; paused; turn 1 · waiting for children", child: "pending; pauses after the step in flight; turn 1 · model", logged: "r run.waiting",
		},
		"another profile cancels the children": {
			given: all(withChild, begin("c")), when: order(run.Order{Settings: &run.Settings{Spec: digest.Hash{9}, Replaced: true}}),
			want: "running; turn 1 · waiting for children", child: "running; turn 1 · model; it was cancelled", logged: "r run.changed", wakes: "c",
		},
		"so does the parent's end": {
			given: all(withChild, begin("c"), begin("r")), when: inAttempt("r", func(fence run.Fence) run.Command { return run.CancelChildren{Fence: fence, Reason: "over"} }),
			want: "running; turn 1 · waiting for children", child: "running; turn 1 · model; it was cancelled", wakes: "c",
		},
		"a parent cancels one child": {
			given: all(withChild, begin("c")), when: takeStep("r", run.Effects{Next: goOn.Next, ChildCommands: []run.ChildCommand{{Child: "c", CancelReason: "no"}, {Child: "gone", CancelReason: "no"}}}),
			want: "running; turn 2 · model", child: "running; turn 1 · model; it was cancelled", wakes: "c",
		},
		"a parent writes to its child": {
			given: all(withChild, begin("c")), when: takeStep("r", run.Effects{Next: goOn.Next, ChildCommands: []run.ChildCommand{{Child: "c", Message: interrupt.Message}}}),
			want: "running; turn 2 · model", child: "running; turn 1 · model; a message interrupted it", wakes: "c",
		},
		"a parent that is being cancelled takes no request": {
			given: all(withChild, cancel()), when: takeStep("c", asking("c")), want: "running; turn 1 · waiting for children", child: "waiting; needs approval: rm; turn 1 · waiting",
			logged: "c input.requested, c run.waiting",
		},

		"a run that has ended goes on": {given: takeStep("r", ending(belay.Failed)), when: reopen(hello.Message, -1), want: "pending; turn 0 · go on", logged: "r run.started"},
		"a rewind voids the step in flight, and cancels the children": {
			given: all(withChild, begin("c"), begin("r")), when: reopen(nil, 0), want: "pending; turn 0 · go on", child: "running; turn 1 · model; it was cancelled",
			logged: "r step.discarded, r run.rewound", wakes: "c",
		},
		"a rewind of one half is a turn":     {when: rewindHalf(belay.OnlyConversation, 1), want: "pending; turn 1 · go on", logged: "r run.rewound, r checkpoint"},
		"a signal that is ignored is logged": {when: do("r", run.MarkSignal{Key: "k", Note: belay.SignalIgnored{}}), want: "pending; turn 1 · model", logged: "r signal.ignored"},
		"once":                               {given: do("r", run.MarkSignal{Key: "k"}), when: do("r", run.MarkSignal{Key: "k", Note: belay.SignalIgnored{}}), want: "pending; turn 1 · model"},
	} {
		t.Run(name, func(t *testing.T) {
			if row.given == nil {
				row.given = all()
			}
			f := newFixture(t, row.given, row.when)
			var child, wakes string
			if f.records["c"] != nil {
				child = f.describe("c")
			}
			for _, rec := range f.changes.Wakes {
				wakes += rec.ID
			}
			testkit.Equal(t, "the run, its child, the log and the nudges", [4]string{f.describe("r"), child, f.logged(), wakes}, [4]string{row.want, row.child, row.logged, row.wakes})
		})
	}
}

func TestRefusals(t *testing.T) {
	old := run.Record{Epoch: 7}
	create := func(f *fixture) error {
		_, err := run.Create(f.world, newRecord("r", "").Record, nil)
		return err
	}
	for name, row := range map[string]struct {
		given, when action
		want        error
	}{
		"an id that is taken":              {all(), create, run.ErrExists},
		"an order for no run":              {all(), do("x", run.Steer{}), belay.ErrNotFound},
		"a step of no run":                 {all(), do("x", run.Begin{}), step.ErrStale},
		"a step of another epoch":          {all(), do("r", run.Begin{Step: step.ID{Epoch: 2, Number: 1}}), step.ErrStale},
		"a step that has committed":        {takeStep("r", goOn), do("r", run.Begin{Step: step.ID{Epoch: 1, Number: 1}}), run.ErrDone},
		"a step after the end":             {takeStep("r", ending(belay.Failed)), begin("r"), run.ErrDone},
		"an edit after the end":            {takeStep("r", ending(belay.Failed)), edit, run.ErrChanged},
		"a grant on top of old settings":   {all(begin("r"), order(run.Order{Settings: &run.Settings{Spec: digest.Hash{9}}})), commit("r", grant), run.ErrChanged},
		"a write with no fence":            {all(), do("r", run.Append{}), step.ErrStale},
		"a write after the commit":         {takeStep("r", goOn), appendEvents("r"), step.ErrStale},
		"a write after a rewind":           {all(begin("r"), reopen(nil, 0)), appendEvents("r"), step.ErrStale},
		"an order after the end":           {takeStep("r", ending(belay.Failed)), order(pause), run.ErrChanged},
		"an order during a cancel":         {cancel(), order(pause), run.ErrChanged},
		"settings over other settings":     {all(), do("r", run.Steer{AsRead: run.Record{Epoch: 1, Spec: digest.Hash{8}}, Order: run.Order{Settings: &run.Settings{}}}), run.ErrChanged},
		"a cancel of another epoch":        {all(), do("r", run.Cancel{AsRead: old}), run.ErrChanged},
		"a rewind of another epoch":        {all(), do("r", run.Reopen{AsRead: old}), run.ErrChanged},
		"a half in a turn that has begun":  {begin("r"), rewindHalf(belay.OnlyFiles, 1), run.ErrChanged},
		"a half of a state that is gone":   {all(), do("r", run.Reopen{AsRead: run.Record{Epoch: 1}, Next: step.Continue(9), Half: &run.Half{}}), run.ErrChanged},
		"a name for another epoch":         {all(), do("r", run.NameCheckpoint{AsRead: old}), run.ErrChanged},
		"a message again":                  {order(hello), order(hello), run.ErrRepeated},
		"that message with a rewind":       {order(hello), reopen(hello.Message, 0), run.ErrRepeated},
		"other words under its key":        {order(hello), order(run.Order{Message: &run.Message{Key: "hello"}}), run.ErrKeyTaken},
		"an answer to nothing":             {all(), respond("r?", true), run.ErrNotAsked},
		"an answer after a message":        {all(takeStep("r", asking("r")), order(interrupt)), respond("r?", true), run.ErrNotAsked},
		"or to a request that crossed one": {all(begin("r"), order(interrupt), commit("r", asking("r"))), respond("r?", true), run.ErrNotAsked},
		"an answer again":                  {all(takeStep("r", asking("r")), respond("r?", true)), respond("r?", true), run.ErrRepeated},
		"another answer":                   {all(takeStep("r", asking("r")), respond("r?", true)), respond("r?", false), run.ErrWrongState},
		"a message to a child that has ended": {
			all(withChild, takeStep("c", ending(belay.Completed))), takeStep("r", run.Effects{ChildCommands: []run.ChildCommand{{Child: "c", Message: hello.Message}}}), run.ErrChildEnded,
		},
		"a run that cannot be read":        {breakStore("r"), begin("r"), errBroken},
		"a parent that cannot be read":     {all(withChild, begin("c"), breakStore("r")), appendEvents("c", belay.Usage{InputTokens: 1}), errBroken},
		"an asker that cannot be read":     {all(withChild, takeStep("c", asking("c")), breakStore("c")), respond("c?", true), errBroken},
		"children that cannot be listed":   {breakStore("OpenChildren"), order(pause), errBroken},
		"an inbox that cannot be read":     {breakStore("Receipt"), do("r", run.MarkSignal{}), errBroken},
		"a log that cannot be read":        {breakStore("Events"), reopen(nil, 0), errBroken},
		"checkpoints that cannot be found": {breakStore("Checkpoints"), do("r", run.NameCheckpoint{AsRead: run.Record{Epoch: 1}}), errBroken},
	} {
		t.Run(name, func(t *testing.T) {
			if err := row.when(newFixture(t, row.given)); !errors.Is(err, row.want) {
				t.Fatalf("got %v, want %v", err, row.want)
			}
		})
	}
}

func TestRemoval(t *testing.T) {
	f := newFixture(t, withChild, takeStep("c", ending(belay.Completed)))
	testkit.Fails(t, run.CheckRemoval(*f.records["r"], run.Record{}), "end it first")
	testkit.Fails(t, run.CheckRemoval(*f.records["c"], *f.records["r"]), "may yet need it")
	testkit.Check(t, takeStep("r", ending(belay.Completed))(f))
	testkit.Check(t, run.CheckRemoval(*f.records["c"], *f.records["r"]))
}

func TestEditKeepsItsSnapshotUnlessACallIsInFlight(t *testing.T) {
	toTool := takeStep("r", run.Effects{Next: step.Do(step.Tool, 1, "bash")})
	for want, given := range map[string]action{"edited": all(toTool, edit), "the step's": all(toTool, begin("r"), edit)} {
		testkit.Equal(t, "the files", newFixture(t, given).records["r"].EditedFiles("the step's"), want)
	}
}

func TestSentNothing(t *testing.T) {
	start := func(watched bool) action {
		return all(begin("r"), inAttempt("r", func(fence run.Fence) run.Command { return run.StartEffects{Fence: fence, Watched: watched} }))
	}
	for name, row := range map[string]struct {
		given action
		want  bool
	}{
		"it was watched":       {start(true), true},
		"one try was not":      {all(start(false), start(true)), false},
		"an earlier try sent":  {all(start(true), send, start(true)), false},
		"the call before sent": {all(start(true), send, commit("r", goOn), start(true)), true},
	} {
		testkit.Equal(t, name, newFixture(t, row.given).records["r"].SentNothing(), row.want)
	}
}

func TestHostsAreListedOnce(t *testing.T) {
	used := grant
	used.Events = []belay.EventData{belay.HostReached{Host: "a:1"}, belay.HostRefused{Host: "b"}, belay.HostRefused{Host: "b"}}
	testkit.Equal(t, "hosts", newFixture(t, takeStep("r", used)).records["r"].Hosts, belay.Hosts{
		Reached: []string{"a:1"}, Refused: []string{"b"}, Granted: []belay.AccessGranted{*grant.Settings.Granted},
	})
}

func TestMovingForgetsTheMachineAndKeepsTheRoot(t *testing.T) {
	rec := run.Record{Run: belay.Run{Environment: "box", Machine: "m"}}
	rec.Adopt(run.Settings{Profile: belay.Profile{Environment: "sandbox"}})
	testkit.Equal(t, "where it is", rec.Position().Environment+rec.Position().Machine, "sandbox")
	testkit.Equal(t, "the root", run.Spec{Root: "image"}.RootIn(run.State{Root: "installed"}), "installed")
}

func TestStateTakesTheFilesOfAnother(t *testing.T) {
	files := run.State{Turn: 9, Workspace: "new", Before: "older", History: run.History{Packs: "packs"}, SetUp: 1, Root: "root", Planned: 1}
	testkit.Equal(t, "state", run.State{Turn: 2, Workspace: "old", Unstored: []string{"x"}}.WithFilesOf(files),
		run.State{Turn: 2, Workspace: "new", Before: "new", History: files.History, SetUp: 1, Root: "root"})
}
