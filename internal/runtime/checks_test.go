package runtime_test

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/model/scripted"
	"github.com/belay/belay/internal/testkit"
	"github.com/belay/belay/internal/testkit/inproc"
	"github.com/belay/belay/internal/testkit/script"
)

func TestRunThatNeverPassesFails(t *testing.T) {
	t.Parallel()
	w := inproc.New(t, testkit.Tree{}, func(r scripted.Request) scripted.Reply {
		if r.LastSaid() == "touch ok" && r.TurnsSinceSaid == 0 {
			return scripted.Bash("touch ok")
		}
		return scripted.Say("Done.")
	})
	w.Run(belay.Failed, belay.Task{ID: "r", Profile: belay.Profile{Verify: "ls ok"}})
	testkit.Contains(t, w.Get("r").Reason, "verify: ls ok did not pass in 4 rounds", "No such file")
	w.Send("r", inproc.Message{Text: "touch ok"})
	w.Wait(belay.Completed, "r")
	w.Run(belay.Failed, belay.Task{Profile: belay.Profile{RequireChange: true}})
}

func TestOutputSchema(t *testing.T) {
	t.Parallel()
	w := inproc.New(t, testkit.Tree{}, scripted.Turns(scripted.Say("It is 3."), scripted.Say(`{"count": "3"}`), scripted.Say("```json\n{\"count\": 3}\n```")))
	w.Profile("count", "output_schema:\n  type: object\n  required: [count]\n  properties: {count: {type: integer}}\n")
	testkit.Equal(t, "output", w.Run(belay.Completed, belay.Task{Profile: belay.Profile{Name: "count"}}).Output, `{"count": 3}`)
	testkit.Equal(t, "model calls", w.Asked(), []int{1, 2, 3})
}

func TestVerdictBelongsToItsFiles(t *testing.T) {
	t.Parallel()
	w := inproc.New(t, testkit.Tree{}, script.Obeys)
	w.Profile("other", "instructions: Be brief.")
	passed := &belay.Verdict{Passed: true, PassedBefore: new(false)}
	for _, id := range []string{"stopped", "reprofiled", "unchanged"} {
		w.Run(belay.Completed, belay.Task{ID: id, Prompt: "touch ok", Profile: belay.Profile{Verify: "test -e ok"}})
		testkit.Equal(t, "the first verdict", w.Get(id).Verdict.Passed, true)
	}

	w.Send("stopped", inproc.Message{Text: "rm ok ;; true ;; true", Limits: belay.Limits{Turns: 4}})
	testkit.Equal(t, "the verdict at a limit", w.Wait(belay.Stopped, "stopped").Verdict, nil)
	w.Send("unchanged", inproc.Message{Text: "ls ;; true ;; true", Limits: belay.Limits{Turns: 4}})
	testkit.Equal(t, "the verdict on the same files", w.Wait(belay.Stopped, "unchanged").Verdict, passed)

	w.Send("reprofiled", inproc.Message{Text: "rm ok", Profile: "other", Limits: belay.Limits{Turns: 6}})
	await(t, w, "reprofiled", 1, func(v belay.Verdict) bool { return !v.Passed })

	w.Must(w.Client.Rewind(t.Context(), inproc.Point{Run: "unchanged", Turn: "0"}, inproc.RewindOptions{Stop: true}))
	testkit.Equal(t, "the verdict after a rewind", w.Get("unchanged").Verdict, nil)
}

func TestCommandHooks(t *testing.T) {
	t.Parallel()
	testkit.EachEnvironment(t, func(t *testing.T, environment string) {
		outside := t.TempDir()
		w := inproc.New(t, testkit.Tree{}, func(r scripted.Request) scripted.Reply {
			if strings.Contains(r.LastSaid(), "say please") {
				return scripted.Say("Please.")
			}
			return scripted.Turns(scripted.Bash("touch forbidden"), scripted.Use("write", "path", "a", "content", "x"), scripted.Say("Done."))(r)
		})
		w.Profile("hooked", `
hooks:
  start:
    - run: echo $BELAY_RUN > started
  before_tool:
    - run: if grep -q forbidden; then echo not that one; exit 1; fi
  after_tool:
    - run: echo formatted >> a; echo a is untidy; false
      tools: [write]
  finish:
    - run: grep -q Please || { echo say please; exit 1; }
    - run: echo signed > signature; echo 'belay:emit signed {"by":"hook"}'
    - run: cat > `+outside+`/occasion; printf 'belay:emit copied in plain words'
      host: true
`)
		w.Run(belay.Completed, belay.Task{ID: "r", Profile: belay.Profile{Name: "hooked", Environment: environment}})
		events := w.Events("r")
		testkit.Equal(t, "results", testkit.Outputs(events), []string{
			"Not run: a hook refused it.\nnot that one\n[exit status 1]", "Wrote 1 byte to a.\n[a hook says:]\na is untidy\n[exit status 1]",
		})
		testkit.Equal(t, "files", w.Files("r"), testkit.Tree{"started": "r\n", "a": "xformatted\n", "signature": "signed\n"})
		testkit.Equal(t, "files of turn 0", w.FilesAt(inproc.Point{Run: "r", Turn: "0"}), testkit.Tree{"started": "r\n"})
		testkit.Equal(t, "events", testkit.All[belay.Custom](events), []belay.Custom{
			{Name: "signed", Value: []byte(`{"by":"hook"}`), Model: "anthropic/test"}, {Name: "copied", Value: []byte(`"in plain words"`), Model: "anthropic/test"},
		})
		testkit.Equal(t, "last event", events[len(events)-1].Type, "run.finished")
		var occasion belay.Occasion
		testkit.Check(t, json.Unmarshal([]byte(testkit.Read(t, outside)["occasion"]), &occasion))
		testkit.Equal(t, "occasion", occasion, belay.Occasion{
			Moment: belay.AtFinish, Output: "Please.", Changes: []belay.FileChange{{Path: "a", Kind: belay.Added}, {Path: "signature", Kind: belay.Added}},
		})

		w.Profile("broken", "hooks: {start: [{run: echo no licence; false}]}")
		testkit.Contains(t, w.Run(belay.Failed, belay.Task{Profile: belay.Profile{Name: "broken"}}).Reason, "failed: no licence")
	})
}
