package runtime_test

import (
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/model/scripted"
	"github.com/belay/belay/internal/testkit"
	"github.com/belay/belay/internal/testkit/inproc"
	"github.com/belay/belay/internal/testkit/script"
)

var checksFinish = belay.Profile{CheckFinish: new(true)}

func TestOutcomeIsWhatTheModelSaysOfItsWork(t *testing.T) {
	t.Parallel()
	for _, c := range []struct {
		answer  scripted.Reply
		outcome belay.Outcome
		reason  string
		turns   int
	}{
		{scripted.Say("done"), belay.Done, "", 1},
		{scripted.Say("The tests pass.\n\n**Done.**"), belay.Done, "", 1},
		{scripted.Say("**Blocked:** the key\nhas expired"), belay.Blocked, "blocked, the key has expired", 1},
		{scripted.Say("`partial` - no way to test it"), belay.Partial, "partial, no way to test it", 1},
		{scripted.Say("Done with half of it"), "", "", 1},
		{scripted.Reply{Refusal: "cyber"}, "", "", 1},
		{scripted.Status(400, `{"type": "error", "error": {"type": "invalid_request_error", "message": "prompt is too long: 3 tokens > 2 maximum"}}`), "", "", 1},
		{scripted.Say("continue: the docs"), belay.Partial, "partial, the docs", 4},
		{scripted.Bash("touch ran"), belay.Partial, "partial, the model did not say what is left", 4},
	} {
		w := inproc.New(t, testkit.Tree{}, script.Checked(scripted.Turns(scripted.Say("The report.")), c.answer))
		r := w.Run(belay.Completed, belay.Task{ID: "r", Profile: checksFinish})
		testkit.Equal(t, "ending", belay.RunFinished{Reason: r.Reason, Output: r.Output, Outcome: r.Outcome}, belay.RunFinished{Reason: c.reason, Output: "The report.", Outcome: c.outcome})
		testkit.Equal(t, "turns", r.Turns, c.turns)
		testkit.Equal(t, "files", w.Files("r"), testkit.Tree{})
	}
}

func TestProgressReportDoesNotEndTheRun(t *testing.T) {
	t.Parallel()
	eachFormat(t, func(t *testing.T, model string) {
		var seen script.Tap
		work := scripted.Turns(scripted.Say("Next I will write the file."), scripted.Bash("echo a > f"), scripted.Say("It is written."), scripted.Say("You are welcome."))
		w := inproc.New(t, testkit.Tree{}, seen.On(script.Checked(work, scripted.Say("continue: write it"), scripted.Say("done"), scripted.Say("done"), scripted.Say("blocked: no task"))))
		r := w.Run(belay.Completed, belay.Task{ID: "r", Profile: belay.Profile{Model: model, CheckFinish: new(true), Verify: "test -e f"}})
		testkit.Equal(t, "ending", belay.RunFinished{Output: r.Output, Outcome: r.Outcome}, belay.RunFinished{Output: "It is written.", Outcome: belay.Done})
		testkit.Equal(t, "turns", r.Turns, 3)
		testkit.Equal(t, "tokens, with those of two checks", r.Usage.OutputTokens, 50)
		testkit.Equal(t, "checks", len(testkit.All[belay.HookCall](w.Events("r"))), 3) // the one that objected, and verify before and after

		w.Send("r", inproc.Message{Text: "Thanks."})
		testkit.Equal(t, "outcome", w.Wait(belay.Completed, "r").Outcome, belay.Blocked)
		requests := seen.Requests()
		for i, request := range requests[1:] {
			testkit.Equal(t, "system prompt", request.System, requests[i].System)
			testkit.Equal(t, "it begins with the request before", strings.HasPrefix(strings.Join(request.Said, ""), strings.Join(requests[i].Said, "")), true)
		}
	})
}

func TestParentHearsThatItsChildGaveUp(t *testing.T) {
	t.Parallel()
	w := inproc.New(t, testkit.Tree{}, script.Checked(func(r scripted.Request) scripted.Reply {
		if r.Prompt == "lead" && r.Turn == 1 {
			return scripted.Use("delegate", "task", "help")
		}
		return scripted.Say("The report.")
	}, scripted.Say("blocked: no key")))
	w.Run(belay.Completed, belay.Task{ID: "r", Prompt: "lead", Profile: checksFinish})
	testkit.Contains(t, testkit.Outputs(w.Events("r"))[0], "blocked, no key")
}

func TestFirstRequestSaysWhereTheModelIs(t *testing.T) {
	t.Parallel()
	testkit.Need(t, "git")
	var seen script.Tap
	w := inproc.New(t, testkit.Tree{"go.mod": "", "cmd/main.go": ""}, seen.On(script.Counting("echo %d")))
	commit := testkit.Shell(t, w.Dir, "git init -qb topic; git add .; git commit -qm first; git rev-parse HEAD")
	w.Run(belay.Stopped, belay.Task{ID: "r", Profile: belay.Profile{Limits: belay.Limits{Turns: 10, Time: time.Hour}}})
	testkit.Contains(t, seen.Requests()[0].System, "began, on 20", `held "cmd/", "go.mod".`, `branch "topic", at commit `+commit[:10], runtime.GOOS, "10 turns, or 1h0m0s")
	testkit.Equal(t, "messages before the last two turns", len(seen.Requests()[7].Said), 1)
	testkit.Contains(t, seen.Requests()[8].Said[1], "Only 2 turns")
}

func TestFirstRequestNamesUncommittedWork(t *testing.T) {
	t.Parallel()
	testkit.Need(t, "git")
	var seen script.Tap
	w := inproc.New(t, testkit.Tree{"changed": "", "gone": "", "same": "1", ".gitattributes": "* filter=f"}, seen.On(scripted.Turns(scripted.Say("Done."))))
	testkit.Shell(t, w.Dir, `git init -q; git add .; git commit -qm first; echo 1 > changed; rm gone; mkdir new; touch new/f .env; touch -t 200001010000 same
		git config filter.f.clean 'touch ran; cat'; git config filter.f.required true; git config core.fsmonitor 'touch ran;'`)
	before := testkit.Exactly(t, w.Dir)
	w.Run(belay.Completed, belay.Task{})
	testkit.Contains(t, seen.Last().System, `had not committed their work on "changed", "gone", "new/".`)
	testkit.Equal(t, "the user's directory", testkit.Exactly(t, w.Dir), before)
}

func TestWorkLeftAtTheLimitIsPartial(t *testing.T) {
	t.Parallel()
	w := inproc.New(t, testkit.Tree{}, script.Checked(scripted.Turns(scripted.Say("The report.")), scripted.Say("continue: more")))
	r := w.Run(belay.Completed, belay.Task{Profile: belay.Profile{CheckFinish: new(true), Verify: "true", Limits: belay.Limits{Turns: 1}}})
	testkit.Equal(t, "reason", r.Reason, "partial, more")
	testkit.Equal(t, "verdict", r.Verdict.Passed, true)
}
