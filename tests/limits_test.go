package tests

import (
	"fmt"
	"strings"
	"testing"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/cli/doctor"
	"github.com/belay/belay/internal/model/scripted"
	"github.com/belay/belay/internal/testkit"
)

func TestBudgetsStopAndResume(t *testing.T) {
	t.Parallel()
	w := newWorld(t, testkit.Tree{}, counting("echo %d >> log"))
	w.refuses("the price of anthropic/test is unknown", "run", "work", "--max-cost", "1")
	w.configure("models: {anthropic/test: {price: {input: 10000, output: 0}}}\n") // a dollar a call
	for flag, limits := range map[string][2]string{"--max-turns": {"2", "3"}, "--max-tokens": {"200", "300"}, "--max-cost": {"1.5", "3"}} {
		id := flag[2:]
		testkit.Contains(t, w.exits(3, "run", "work", "--id", id, flag, limits[0]).stderr, "stopped: reached the limit of", "2 turns")
		testkit.Equal(t, "files at "+flag, w.files(id), testkit.Tree{"log": "1\n2\n"})
		w.crash()
		w.refuses("pass a higher "+flag, "resume", id)
		w.refuses("pass a higher "+flag, "rewind", id, "--turn", "1")
		w.belay("resume", id, flag, limits[1])
		w.exits(3, "wait", id)
		testkit.Equal(t, "files after resuming", w.files(id), testkit.Tree{"log": "1\n2\n3\n"})
		testkit.Equal(t, "starts", len(all[belay.RunStarted](w.events(id))), 2)
	}
}

func TestAttemptLostInACrashCounts(t *testing.T) {
	t.Parallel()
	w := newWorld(t, testkit.Tree{}, scripted.Turns(stalls))
	w.belay("run", strings.Repeat("go ", 1000), "--id", "r", "--max-tokens", "1000", "--detach")
	await[belay.TextDelta](w, "r", 1, nil)
	w.crash()
	w.exits(3, "wait", "r")
	testkit.Equal(t, "model calls", w.asked(), []int{1})
}

func TestDoctor(t *testing.T) {
	t.Parallel()
	w := newWorld(t, testkit.Tree{}, func(r scripted.Request) scripted.Reply {
		if code := map[string]int{"typo": 404, "busy": 529}[r.Model]; code != 0 {
			return scripted.Status(code, "its words")
		}
		return scripted.Say("ok")
	})
	examine := func(w *world, code int, flags ...string) (findings string) {
		for _, c := range decode[[]doctor.Check](t, w.exits(code, append([]string{"doctor", "--json"}, flags...)...).stdout) {
			findings += fmt.Sprintf("%s=%s ", c.Name, c.Status)
			testkit.Equal(t, "has a fix", c.Fix != "", c.Status == doctor.Failed)
		}
		return findings
	}
	testkit.Equal(t, "at first", examine(w, 0), "store=ok server=inconclusive local=ok remote=ok model=ok ")
	testkit.Contains(t, examine(w.with("ANTHROPIC_API_KEY=", "PATH=/absent"), 1, "--environment", "sandbox"), "sandbox=failed model=failed")

	w.belay("server", "start")
	testkit.Equal(t, "a working fallback hides nothing", examine(w, 1, "--model", "anthropic/typo", "--fallback", "openai/test"),
		"store=ok server=ok local=ok remote=ok model=failed fallback=ok ")
	testkit.Contains(t, examine(w, 0, "--fallback", "responses/busy"), "model=ok fallback=inconclusive")
	testkit.Contains(t, examine(w.with("ANTHROPIC_API_KEY=new"), 0), "model=ok")
}

func TestTimeLimitFlag(t *testing.T) {
	t.Parallel()
	w := newWorld(t, testkit.Tree{}, scripted.Turns(stalls))
	testkit.Contains(t, w.exits(3, "run", "work", "--id", "r", "--max-time", "1s").stderr, "limit of 1s")
	w.refuses("--max-time", "resume", "r")
	w.belay("resume", "r", "--max-time", "1h")
}
