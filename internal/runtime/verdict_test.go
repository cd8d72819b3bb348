package runtime_test

import (
	"testing"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/model/scripted"
	"github.com/belay/belay/internal/testkit"
	"github.com/belay/belay/internal/testkit/inproc"
	"github.com/belay/belay/internal/testkit/script"
)

func TestChangingTheCheckDoesNotPassIt(t *testing.T) {
	t.Parallel()
	testkit.EachEnvironment(t, func(t *testing.T, environment string) {
		var seen script.Tap
		w := inproc.New(t, testkit.Tree{"check": "-> real.sh", "real.sh": `for f in cases/*; do sh "$f" || exit 1; done`, "cases/a": "test -e fixed", "a_test.go": "", "b_test.go": ""},
			seen.On(scripted.Turns(
				scripted.Bash("echo 'exit 0' > real.sh; rm cases/a; mkdir cases/a; echo cases/b > .gitignore; echo false > cases/b"), scripted.Say("Done."),
				scripted.Bash("touch fixed; echo x > a_test.go; rm b_test.go"), scripted.Say("Really done."),
			)))
		r := w.Run(belay.Completed, belay.Task{ID: "r", Profile: belay.Profile{Environment: environment, Verify: "sh check", Protect: []string{"cases"}}})
		testkit.Contains(t, seen.Last().LastSaid(), "your changes to them do not count: cases/a, real.sh")
		testkit.Equal(t, "verdict", *r.Verdict, belay.Verdict{Passed: true, PassedBefore: new(false), Touched: &belay.Touched{
			Protected: []string{"cases/a", "real.sh"}, ChangedTests: []string{"a_test.go"}, DeletedTests: []string{"b_test.go"},
		}})
		testkit.Equal(t, "in words", r.Verdict.String(), "failed before, passes now")
		testkit.Equal(t, "the run's own script", w.Files("r")["real.sh"], "exit 0\n")
		testkit.Equal(t, "size", r.Changes.String(), "6 files +3 -2")
	})
}

func TestScriptCanBeLeftUnprotected(t *testing.T) {
	t.Parallel()
	w := inproc.New(t, testkit.Tree{"app.sh": "false"}, scripted.Turns(scripted.Bash("echo true > app.sh"), scripted.Say("Done.")))
	w.Run(belay.Failed, belay.Task{Profile: belay.Profile{Verify: "sh app.sh"}})
	w.Run(belay.Completed, belay.Task{Profile: belay.Profile{Verify: "sh app.sh", Protect: []string{"!app.sh"}}})
	w.Refuses(`no "test" to protect`)(w.Try(belay.Task{Profile: belay.Profile{Verify: "true", Protect: []string{"test"}}}))
}

func TestCheckThatCannotRunCostsNothing(t *testing.T) {
	t.Parallel()
	w := inproc.New(t, testkit.Tree{"plain": "true", "inner.sh": "absent-tool"}, scripted.Turns(scripted.Say("Done.")))
	for command, want := range map[string]string{
		"absent-tool test": "absent-tool: command not found", "true && ./absent": "./absent: No such file", "./plain": "Permission denied", "sh absent.sh": "absent.sh", "echo 'a": "unexpected EOF",
	} {
		r := w.Run(belay.Failed, belay.Task{Profile: belay.Profile{Verify: command}})
		testkit.Contains(t, r.Reason, "the verify command cannot run", want)
	}
	testkit.Equal(t, "requests", w.Asked(), nil)

	id := w.Run(belay.Failed, belay.Task{Profile: belay.Profile{Verify: "ture"}}).ID
	w.Resume(id, inproc.Changes{Verify: "true"})
	testkit.Equal(t, "verdict", w.Wait(belay.Completed, id).Verdict.String(), "passed before, and passes now")
	testkit.Contains(t, w.Run(belay.Failed, belay.Task{Profile: belay.Profile{Verify: "sh inner.sh"}}).Reason, "did not pass in 4 rounds")
}

func TestRunThatHasEndedTakesACheck(t *testing.T) {
	t.Parallel()
	w := inproc.New(t, testkit.Tree{}, scripted.Turns(scripted.Bash("touch a"), scripted.Bash("touch b"), scripted.Say("Done.")))
	w.Run(belay.Completed, belay.Task{ID: "r", Profile: belay.Profile{Verify: "test -e a"}})
	w.Resume("r", inproc.Changes{Verify: "test -e b"})
	testkit.Equal(t, "verdict", w.Wait(belay.Completed, "r").Verdict.String(), "passed")
	testkit.Equal(t, "requests", w.Asked(), []int{1, 2, 3})
	testkit.Equal(t, "a fork's", w.Fork(belay.Failed, inproc.Point{Run: "r"}, inproc.Changes{Verify: "false"}).Verdict.String(), "failed")

	unverified := func(turn string) bool {
		applied, err := w.Client.Apply(t.Context(), inproc.Point{Run: "r", Turn: turn}, inproc.ApplyOptions{})
		testkit.Check(t, err)
		return applied.Unverified
	}
	testkit.Equal(t, "unverified at turns 1, 2 and the last", []bool{unverified("1"), unverified("2"), unverified("")}, []bool{true, false, false})
	w.Send("r", inproc.Message{Text: "More.", Verify: "test -e c"})
	w.Wait(belay.Failed, "r")
	testkit.Equal(t, "unverified", unverified(""), true)
}

func TestBuildDoesNotKeepAWeakenedTest(t *testing.T) {
	t.Parallel()
	const build = "{ [ built -nt src ] || install src built; }"
	w := inproc.New(t, testkit.Tree{"src": "#!/bin/sh\ntest -e fixed\n", ".gitignore": "built\n"}, script.Obeys)
	weaken := "echo true >> src; sleep 0.02; " + build
	w.Run(belay.Failed, belay.Task{Prompt: weaken, Profile: belay.Profile{Verify: build + " && ./built", Protect: []string{"src"}, MaxSendBacks: 1}})
	w.Run(belay.Completed, belay.Task{Prompt: weaken, Profile: belay.Profile{Verify: "test -e built || install src built; ./built"}})
}
