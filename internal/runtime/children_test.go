package runtime_test

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/model/scripted"
	"github.com/belay/belay/internal/testkit"
	"github.com/belay/belay/internal/testkit/inproc"
	"github.com/belay/belay/internal/testkit/script"
)

func TestAttemptsStartAgainUnderAnotherProfile(t *testing.T) {
	t.Parallel()
	g := testkit.NewGate(t)
	w := inproc.New(t, testkit.Tree{}, script.ByModel(map[string]string{"test": g.Wait() + "; touch ok"}))
	w.Profile("other", "instructions: Be brief.")
	w.Start(belay.Task{ID: "r", Attempts: 2, Profile: belay.Profile{Verify: "ls ok"}})
	running(t, string(g), 2)
	w.Send("r", inproc.Message{Text: "carry on", Profile: "other"})
	g.Open(t)
	w.Wait(belay.Completed, "r")
	testkit.Equal(t, "the verdict", w.Get("r").Verdict, &belay.Verdict{Passed: true, PassedBefore: new(false)})
}

func TestAttemptsAreScored(t *testing.T) {
	t.Parallel()
	g := testkit.NewGate(t)
	w := inproc.New(t, testkit.Tree{}, script.ByModel(map[string]string{
		"low": `echo '{"score": 1}' > verdict`, "high": g.Wait() + `; echo '{"score": 2.5, "notes": "tidy"}' > verdict`, "cheat": `echo '{"score": 9, "passed": false}' > verdict`,
	}))
	w.Start(belay.Task{ID: "r", AttemptModels: []string{"anthropic/low", "anthropic/high", "anthropic/cheat"}, Profile: belay.Profile{Verify: "cat verdict"}})
	testkit.Until(t, "the attempts have begun", func() bool { return len(w.Children("r")) == 3 })
	w.Wait(belay.Completed, w.Children("r")[0].ID) // the best comes after one that has passed
	g.Open(t)
	run := w.Wait(belay.Completed, "r")
	testkit.Equal(t, "verdict", run.Verdict, &belay.Verdict{Passed: true, PassedBefore: new(false), Score: new(2.5), Notes: "tidy"})
	testkit.Equal(t, "winner", run.Winner, w.Children("r")[1].ID)
	testkit.Contains(t, w.Files("r")["verdict"], "2.5")
}

const inBackground = `, "background": true`

var childID = regexp.MustCompile(`The child (\w{10})`)

// attending is a reply that does something about the nth child that a result names.
func attending(r scripted.Request, n int, action, text string) scripted.Reply {
	return scripted.Use("child", "id", childID.FindStringSubmatch(r.Results[n])[1], "action", action, "text", text)
}

func TestBackgroundChildren(t *testing.T) {
	t.Parallel()
	first, last := testkit.NewGate(t), testkit.NewGate(t)
	sleep, mark := testkit.Sleeper()
	w := inproc.New(t, testkit.Tree{}, script.Family(func(r scripted.Request) scripted.Reply {
		switch r.Turn {
		case 1:
			return script.Delegating(inBackground, first.Wait()+"; touch a", "touch b; "+sleep, last.Wait()+"; touch c")
		case 2:
			return attending(r, 0, "check", "")
		case 3:
			return attending(r, 0, "send", "hurry")
		case 4:
			return attending(r, 1, "cancel", "")
		case 5:
			return attending(r, 0, "wait", "")
		}
		return scripted.Say("heard " + strings.Join(r.Said[1:], ", "))
	}))
	w.Start(belay.Task{ID: "r"})
	await[belay.ToolCall](t, w, "r", 7, nil)
	running(t, mark, 0)
	first.Open(t)

	// The model has stopped, and one child is still at work.
	await[belay.Checkpoint](t, w, "r", 7, nil)
	testkit.Until(t, "the run waits for its child", func() bool { return strings.HasPrefix(w.Get("r").Reason, "waits for its child") })
	last.Open(t)
	testkit.Contains(t, w.Wait(belay.Completed, "r").Output, "heard The child", `added "c"`)
	got := testkit.Outputs(w.Events("r"))
	testkit.Contains(t, got[3], "after")
	testkit.Contains(t, got[6], `added "a"`, "and heard hurry")
	testkit.Equal(t, "files", w.Files("r"), testkit.Tree{"a": "", "c": ""})
	testkit.Equal(t, "results taken", len(testkit.All[belay.ChildFinished](w.Events("r"))), 3)
}

// nesting has every run delegate to another, until that is refused.
func nesting(leaf scripted.Reply) scripted.Script {
	return func(r scripted.Request) scripted.Reply {
		switch {
		case r.Turn == 1:
			return script.Delegating("", r.Prompt+" deeper")
		case r.Turn == 2 && strings.Contains(r.LastResult(), "limited to a depth of 3") && !strings.Contains(r.LastResult(), ">"):
			return leaf
		}
		return scripted.Say(r.LastResult())
	}
}

func TestPauseAndCancelReachTheWholeTree(t *testing.T) {
	t.Parallel()
	sleep, mark := testkit.Sleeper()
	g := testkit.NewGate(t)
	w := inproc.New(t, testkit.Tree{}, nesting(scripted.Bash(g.Wait(), sleep)))
	statuses := func(want belay.Status) bool {
		runs := descendants(w, "r")
		return len(runs) == 4 && !slices.ContainsFunc(runs, func(run belay.Run) bool { return run.Status != want })
	}
	w.Start(belay.Task{ID: "r", Profile: belay.Profile{OnInterrupt: belay.Rerun}})
	running(t, string(g), 1)
	w.Must(w.Client.Pause(t.Context(), "r"))
	g.Open(t)
	testkit.Until(t, "all wait", func() bool { return statuses(belay.Waiting) })
	w.Resume("r", inproc.Changes{})
	running(t, mark, 1)
	w.Must(w.Client.Cancel(t.Context(), "r"))
	w.Wait(belay.Cancelled, "r")
	testkit.Equal(t, "all are cancelled", statuses(belay.Cancelled), true)
	testkit.Equal(t, "processes left", testkit.Processes(t, mark), nil)

	w.Resume("r", inproc.Changes{})
	w.Wait(belay.Completed, "r")
	testkit.Equal(t, "results taken", len(testkit.All[belay.ChildFinished](w.Events("r"))), 1)
}

// descendants returns a run and all the runs below it.
func descendants(w *inproc.World, id string) []belay.Run {
	runs := []belay.Run{w.Get(id)}
	for _, child := range w.Children(id) {
		runs = append(runs, descendants(w, child.ID)...)
	}
	return runs
}

func TestOneBudgetCoversTheTree(t *testing.T) {
	t.Parallel()
	w := inproc.New(t, testkit.Tree{}, func(r scripted.Request) scripted.Reply {
		if r.Prompt == "work" {
			return script.Delegating("", "a", "b")
		}
		return scripted.Bash(fmt.Sprint("echo ", r.Turn))
	})
	w.Run(belay.Stopped, belay.Task{ID: "r", Limits: belay.Limits{Tokens: 1100}})
	if calls := len(w.Asked()); calls < 10 || calls > 11 {
		t.Errorf("got %d model calls of 110 tokens, want 10, or one more that was in flight", calls)
	}
	testkit.Contains(t, w.Children("r")[0].Reason, "its family reached the limit of 1100 tokens")
}

func TestFanOutIsLimited(t *testing.T) {
	t.Parallel()
	w := inproc.New(t, testkit.Tree{}, func(r scripted.Request) scripted.Reply {
		if r.Prompt == "work" && r.Turn == 1 {
			return script.Delegating("", slices.Repeat([]string{"rest"}, 34)...)
		}
		return scripted.Say("Done.")
	})
	w.Run(belay.Completed, belay.Task{ID: "r"})
	testkit.Equal(t, "children", len(w.Children("r")), 32)
	testkit.Contains(t, testkit.Outputs(w.Events("r"))[33], "32 children at once")
}

func TestForkRewindAndInterruptWithOpenChildren(t *testing.T) {
	t.Parallel()
	sleep, mark := testkit.Sleeper()
	w := inproc.New(t, testkit.Tree{}, script.Family(func(r scripted.Request) scripted.Reply {
		if r.LastSaid() == "again" && r.TurnsSinceSaid == 0 {
			return script.Delegating("", "touch b; "+sleep)
		}
		return script.Echoing(script.Delegating(inBackground, "touch a; "+sleep))(r)
	}))
	w.Start(belay.Task{ID: "r"})
	running(t, mark, 1)
	await[belay.Checkpoint](t, w, "r", 3, nil)

	testkit.Contains(t, w.Fork(belay.Completed, inproc.Point{Run: "r", Turn: "1"}, inproc.Changes{}).Output, "stays with the original")
	testkit.Equal(t, "the child after a fork", w.Children("r")[0].Status, belay.Running)

	w.Must(w.Client.Rewind(t.Context(), inproc.Point{Run: "r", Turn: "1"}, inproc.RewindOptions{}))
	testkit.Contains(t, w.Wait(belay.Completed, "r").Output, "is cancelled (its parent was rewound)")
	running(t, mark, 0)

	w.Send("r", inproc.Message{Text: "again"})
	running(t, mark, 1)
	w.Send("r", inproc.Message{Text: "stop", Interrupt: true})
	w.Wait(belay.Completed, "r")
	testkit.Contains(t, testkit.Outputs(w.Events("r"))[1], "was cancelled")
	testkit.Equal(t, "processes left", testkit.Processes(t, mark), nil)
	testkit.Equal(t, "files", w.Files("r"), testkit.Tree{})
}
