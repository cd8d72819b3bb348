package run_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/base/digest"
	"github.com/belay/belay/internal/model"
	"github.com/belay/belay/internal/run"
	"github.com/belay/belay/internal/run/step"
	"github.com/belay/belay/internal/testkit"
)

func TestSpendReachesEveryAncestor(t *testing.T) {
	tokens := func(n int64) belay.Usage { return belay.Usage{InputTokens: n} }
	estimate := func(n int64) action {
		return inAttempt("g", func(fence run.Fence) run.Command { return run.EstimateSpend{Fence: fence, Usage: tokens(n)} })
	}
	f := newFixture(t, withChild, takeStep("c", joining("c", "g")), begin("g"),
		estimate(1000), appendEvents("g", tokens(1)), // the report replaces the estimate
		estimate(20), estimate(300), // these are never reported
		inAttempt("g", func(fence run.Fence) run.Command { return run.RecordUnreported{Fence: fence, Usage: tokens(4000)} }),
		commit("g", ending(belay.Failed)))
	for _, id := range []string{"r", "c", "g"} {
		testkit.Equal(t, "the spend of "+id, [2]int64{f.records[id].Usage.InputTokens, f.records[id].Spend(f.Awake).Usage.InputTokens}, [2]int64{1, 4321})
	}
}

func TestOnlyWorkCountsAsTime(t *testing.T) {
	pass := func(f *fixture) error {
		f.now = f.now.Add(time.Hour)
		return nil
	}
	for name, row := range map[string]struct {
		given action
		want  time.Duration
	}{
		"at work":              {all(begin("r"), pass, do("r", run.UpdateClock{})), time.Hour},
		"waiting for a person": {all(takeStep("r", asking("r")), pass, respond("r?", true)), 0},
		"with the server down": {all(begin("r"), pass, do("r", run.SkipDowntime{})), 0},
	} {
		f := newFixture(t, row.given)
		testkit.Equal(t, name, f.records["r"].Age(f.Awake).Round(time.Minute), row.want)
	}
}

func TestEffectsAreRememberedUntilTheStateChanges(t *testing.T) {
	started := all(begin("r"), inAttempt("r", func(fence run.Fence) run.Command { return run.StartEffects{Fence: fence} }))
	for name, row := range map[string]struct {
		given action
		want  int
	}{
		"after two crashes": {all(started, started), 2},
		"after a wait":      {all(started, commit("r", asking("r"))), 1},
		"after a commit":    {all(started, commit("r", goOn)), 0},
		"after a retry":     {all(started, order(run.Order{Retry: true})), 0},
		"after a rewind":    {all(started, reopen(nil, 0)), 0},
	} {
		testkit.Equal(t, name, newFixture(t, row.given, begin("r")).records["r"].EffectsStarted, row.want)
	}
}

func TestVerdictBelongsToItsFilesAndCommand(t *testing.T) {
	verify := func(spec byte, command string) *run.Settings {
		return &run.Settings{Spec: digest.Hash{spec}, Profile: belay.Profile{Verify: command}}
	}
	passed := takeStep("r", run.Effects{Settings: verify(1, "test"), Events: []belay.EventData{belay.Verdict{Passed: true}}, Next: goOn.Next})
	for name, row := range map[string]struct {
		then action
		want bool
	}{
		"another model":   {order(run.Order{Settings: verify(2, "test")}), true},
		"another command": {order(run.Order{Settings: verify(2, "lint")}), false},
		"changed files":   {takeStep("r", run.Effects{DropsVerdict: true}), false},
		"a rewind":        {reopen(nil, 0), false},
	} {
		testkit.Equal(t, "the verdict holds after "+name, newFixture(t, passed, row.then).records["r"].Verdict != nil, row.want)
	}
}

func TestPersonsSettingsWinOverAStep(t *testing.T) {
	f := newFixture(t, begin("r"), order(run.Order{Settings: &run.Settings{Spec: digest.Hash{1}}}), commit("r", run.Effects{Settings: &run.Settings{Spec: digest.Hash{2}}}))
	testkit.Equal(t, "spec", f.records["r"].Spec, digest.Hash{1})
}

func TestMessagesAreReadUpToTheStartOfTheStep(t *testing.T) {
	f := newFixture(t, order(hello), begin("r"), order(interrupt), commit("r", run.Effects{MessagesRead: true}))
	testkit.Equal(t, "steering", f.records["r"].Steering, run.Steering{Posted: 2, Seen: 1, Read: 1, Urgent: 2})
	testkit.Equal(t, "the inbox can drop it", f.changes.MessagesRead, true)
}

func TestRewindToTheMiddleOfATurn(t *testing.T) {
	name := with("r", func(rec run.Record) run.Command { return run.NameCheckpoint{AsRead: rec, Name: "here", Turn: 1} })
	call := run.Effects{Events: []belay.EventData{belay.ToolResult{}}, Next: step.Do(step.Tool, 1, "call")}
	f := newFixture(t, takeStep("r", call), name, takeStep("r", call), name, takeStep("r", call), reopen(nil, 1))
	var voided []int
	for _, event := range f.changes.Events {
		if _, ok := event.Data.(belay.StepDiscarded); ok {
			voided = append(voided, event.Step)
		}
	}
	testkit.Equal(t, "the steps that are voided", voided, []int{2, 3})
	testkit.Equal(t, "checkpoints, and the last whole turn", [2]int{len(f.checkpoints["r"]), f.records["r"].Head.Checkpoint}, [2]int{2, 0})
}

func TestApplyRecords(t *testing.T) {
	first, second := run.ApplyRecord{Workspace: "a"}, run.ApplyRecord{Workspace: "b"}
	done := second
	done.Done = true
	f := newFixture(t, do("r", run.SaveApply(first)), do("r", run.SaveApply(second)), do("r", run.SaveApply(done)), do("r", run.RemoveApply(first)))
	testkit.Equal(t, "applies", f.records["r"].Applies, []run.ApplyRecord{done})
}

func TestConfidentialRunShowsTemporalNoWords(t *testing.T) {
	rec := run.Record{Run: belay.Run{Task: "hush", Dir: "/hush"}, Head: step.Result{Next: step.Do(step.Tool, 1, "bash: hush")}}
	testkit.Equal(t, "mentions", strings.Count(fmt.Sprint(rec.Launch()), "hush"), 4)
	rec.Confidential = true
	testkit.Equal(t, "mentions", strings.Count(fmt.Sprint(rec.Launch()), "hush"), 0)
}

func TestJudge(t *testing.T) {
	flaky, other := *run.Retry(3, "flaky"), *run.Retry(run.MaxFailures, "other")
	failed := func(failures ...run.Failure) (actions []action) {
		for _, failure := range failures {
			actions = append(actions, begin("r"), abort("r", failure))
		}
		return actions
	}
	quota := func(words string) run.Failure {
		return run.Failure{Status: belay.Waiting, Reason: words, Service: "s", Quiet: true}
	}
	for name, row := range map[string]struct {
		before  []action
		kind    step.Kind
		failure run.Failure
		want    string
	}{
		"below its limit":          {failed(flaky), step.Model, flaky, "running flaky"},
		"at its limit":             {failed(flaky, flaky), step.Model, flaky, "failed flaky"},
		"after others":             {failed(other, other), step.Model, flaky, "running flaky"},
		"after too many of any":    {failed(slices.Repeat([]run.Failure{flaky, other}, 6)...), step.Model, flaky, "failed flaky"},
		"in the last step":         {nil, step.Finish, *run.Fail("broken"), "running broken"},
		"a wait in other words":    {failed(quota("first")), step.Model, quota("second"), "waiting first"},
		"a wait for another cause": {failed(*run.WaitForFix("first")), step.Model, quota("second"), "waiting second"},
	} {
		judged := newFixture(t, row.before...).records["r"].Judge(row.kind, row.failure)
		testkit.Equal(t, name, string(judged.Status)+" "+judged.Error(), row.want)
	}

	waits := failed(quota("first"))
	testkit.Equal(t, "the service that it waits for", newFixture(t, waits...).records["r"].WaitsFor(), "s")
	testkit.Equal(t, "and after a commit", newFixture(t, all(waits...), takeStep("r", goOn)).records["r"].WaitsFor(), "")
	tooLong := fmt.Errorf("wrapped: %w", &run.Failure{Fault: &model.Fault{Class: model.TooLong}})
	testkit.Equal(t, "faults", [3]bool{run.HasFault(tooLong, model.TooLong), run.HasFault(tooLong, model.Spent), run.HasFault(&flaky, model.Unavailable)}, [3]bool{true, false, false})
}

func TestResultSaysHowItsStepWent(t *testing.T) {
	for want, event := range map[string]belay.EventData{
		"ok":                    belay.ToolResult{Output: "[exit status 1]"},
		"failed: exit status 1": belay.ToolResult{Output: "words\n[exit status 1]\nand a note", Failed: true},
		"failed: no such file":  belay.ToolResult{Output: "no such file", Failed: true},
		"failed: no output":     belay.ToolResult{Failed: true},
		"failed: lint first":    belay.HookResult{Feedback: "lint first"},
	} {
		f := newFixture(t, takeStep("r", run.Effects{Events: []belay.EventData{event}, Next: goOn.Next}))
		testkit.Equal(t, "outcome", f.records["r"].Position().Outcome, want)
	}
}

func TestTemporalGetsNoWordsOfAConfidentialRun(t *testing.T) {
	rec := run.Record{Run: belay.Run{Status: belay.Completed, Output: "The answer.", Verdict: &belay.Verdict{Passed: true}}, Head: step.Result{Outcome: "failed: words"}}
	shown := func() []string {
		return []string{rec.Position().Outcome, rec.Position().Answer, rec.Position().Verdict}
	}
	testkit.Equal(t, "an ordinary run", shown(), []string{"failed: words", "The answer.", rec.Verdict.String()})
	rec.Confidential = true
	testkit.Equal(t, "a confidential one", shown(), []string{"failed", "", ""})
}

func TestCheckpointsAreOrderedByAge(t *testing.T) {
	ordered := []run.Checkpoint{{Seq: 1, Name: "z"}, {Seq: 2}, {Seq: 2, Name: "a"}}
	testkit.Equal(t, "order", slices.SortedFunc(slices.Values([]run.Checkpoint{ordered[2], ordered[0], ordered[1]}), run.Checkpoint.Compare), ordered)
}

func TestWorkflowIsCheckedUnlessAnAttemptSeesToThat(t *testing.T) {
	for progress, want := range map[run.StepProgress]time.Duration{
		{Number: 1}:             0,
		{Number: 1, Fence: "f"}: 5 * time.Minute,
		{Number: 1, Fence: "f", Interruption: "it was cancelled"}: 0,
	} {
		rec := run.Record{Step: progress}
		testkit.Equal(t, fmt.Sprint("the wait with ", progress), rec.CheckAt().Sub(rec.Updated), want)
	}
}
