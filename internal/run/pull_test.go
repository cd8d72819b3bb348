package run_test

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/run"
	"github.com/belay/belay/internal/run/step"
	"github.com/belay/belay/internal/testkit"
)

func savePull(p belay.PullRequest, epoch int) action {
	return with("r", func(rec run.Record) run.Command {
		return run.SavePull{AsRead: rec, Pull: run.Pull{PullRequest: p, Progress: run.Following{Epoch: epoch}}}
	})
}

func TestFollowing(t *testing.T) {
	following, completed := belay.PullRequest{Following: true}, takeStep("r", ending(belay.Completed))
	round := with("r", func(rec run.Record) run.Command {
		pull := rec.Pull()
		pull.Rounds++
		return run.Reopen{AsRead: rec, Next: step.Continue(0), Pull: &pull, Edit: &run.Edit{Snapshot: "commits"}}
	})
	for name, row := range map[string]struct {
		given action
		// want says whether it follows and awaits publishing, and counts its rounds and edits.
		want string
	}{
		"a run at work has nothing to publish": {savePull(following, 0), "true false 0 0"},
		"one that has ended does":              {all(savePull(following, 0), completed), "true true 0 0"},
		"but only once":                        {all(completed, savePull(following, 1)), "true false 0 0"},
		"and not while it is held up":          {all(completed, savePull(belay.PullRequest{Following: true, Reason: "down"}, 0)), "true false 0 0"},
		"a round brings commits":               {all(completed, savePull(following, 1), round), "true false 1 1"},
		"a message has it follow again":        {all(completed, savePull(belay.PullRequest{Reason: "enough"}, 1), reopen(message("more"), -1), completed), "true true 0 0"},
		"but not after a merge":                {all(completed, savePull(belay.PullRequest{State: belay.PullMerged}, 1), reopen(message("more"), -1)), "false false 0 0"},
	} {
		rec := newFixture(t, row.given).records["r"]
		testkit.Equal(t, name, fmt.Sprint(rec.PullRequest.Following, rec.AwaitsPublishing(), rec.PullRequest.Rounds, len(rec.Edits)), row.want)
	}

	f := newFixture(t, completed)
	stale := *f.records["r"]
	testkit.Check(t, savePull(following, 0)(f))
	for _, late := range []run.Command{run.SavePull{AsRead: stale}, run.Reopen{AsRead: stale, Pull: &run.Pull{}}} {
		testkit.Equal(t, fmt.Sprintf("a late %T is refused", late), errors.Is(f.apply("r", late), run.ErrChanged), true)
	}
}

func TestFacts(t *testing.T) {
	r := belay.Run{
		Dir: "/project", Verdict: &belay.Verdict{Passed: true, Touched: &belay.Touched{DeletedTests: []string{"a_test.go"}}},
		Changes: &belay.DiffSize{Files: 2, Added: 3}, PullRequest: &belay.PullRequest{URL: "https://example.com/1", State: belay.PullOpen},
	}
	testkit.Equal(t, "facts", strings.Join(run.Facts(r), " · "), "/project · passed; deleted tests: a_test.go · 2 files +3 -0 · pull request https://example.com/1 (open)")
	testkit.Equal(t, "caveats", run.Caveats(belay.Verdict{}, 1), nil)
}

func TestCheckRunsOnceBeforeTheFirstTurn(t *testing.T) {
	s := newSituation(profile(belay.Profile{Verify: "make"}))
	s.Spec.VerifiesFirst = true
	testkit.Contains(t, describe(run.Next(s.Input, &s.Outcome)), "verify, before any change: make")
	s.State.Baseline = run.Baseline{Command: "make", Passed: new(false)}
	testkit.Equal(t, "next", describe(run.Next(s.Input, &s.Outcome)), "turn 1 · model")
	testkit.Equal(t, "for its command and another", []*bool{s.State.Baseline.For("make"), s.State.Baseline.For("other")}, []*bool{new(false), nil})
}
