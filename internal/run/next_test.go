package run_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/model"
	"github.com/belay/belay/internal/run"
	"github.com/belay/belay/internal/run/step"
	"github.com/belay/belay/internal/testkit"
)

// A situation is what [run.Next] decides on. A change makes one of a run that has only its task.
type (
	situation struct {
		run.Input
		run.Outcome
	}
	change func(*situation)
)

func newSituation(changes ...change) *situation {
	s := &situation{Input: run.Input{Results: map[string]run.Record{}, Awake: func(time.Time) time.Duration { return 0 }}}
	s.Record.ID, s.Messages = "r", []model.Message{model.Say("task")}
	for _, change := range changes {
		change(s)
	}
	return s
}

// replied has the model make calls of these tools, each with its name as its id, or else give its answer.
func replied(tools ...string) change {
	return func(s *situation) {
		reply := model.Message{Role: model.Assistant}
		for _, name := range tools {
			reply.Parts = append(reply.Parts, model.Part{Call: &model.Call{ID: name, Name: name, Arguments: "{}"}})
		}
		s.State.Turn = 1
		s.AddReply(reply)
	}
}

func results(s *situation) {
	for _, call := range s.Pending() {
		s.Messages = append(s.Messages, model.Answer(call, "", false))
	}
}

func profile(p belay.Profile) change { return func(s *situation) { s.Spec.Profile = p } }
func limits(l belay.Limits) change   { return profile(belay.Profile{Limits: l}) }
func unread(s *situation)            { s.Record.Posted++ }
func interrupted(s *situation)       { s.Record.Posted, s.Record.Urgent = 1, 1 }

// child adds one, which has ended if it has a status.
func child(c run.Child, status belay.Status, verdict *belay.Verdict) change {
	return func(s *situation) {
		s.State.Children = append(s.State.Children, c)
		if status != "" {
			s.Results[c.Run] = run.Record{Run: belay.Run{ID: c.Run, Parent: "r", Status: status, Verdict: verdict, Updated: time.Unix(int64(len(s.Results)), 0)}}
		}
	}
}

func racing(s *situation) { s.Spec.Attempts = make([]run.Attempt, 2) }

func describe(next step.Next) string {
	return strings.TrimSpace(next.Label + " " + next.Ending.Reason + strings.Join(next.Join, " "))
}

func TestNext(t *testing.T) {
	command := []belay.HookCommand{{Run: "x"}}
	checks := profile(belay.Profile{OutputSchema: []byte("{}"), RequireChange: true, Verify: "test", Hooks: belay.Hooks{Finish: command}})
	checked := func(n int) change { return func(s *situation) { s.State.Checked = n } }
	goHook := func(s *situation) { s.Hooks = []belay.Hook{{Name: "go", At: belay.AtStart}} }
	spent := func(u belay.Usage) change { return func(s *situation) { s.Spent = u } }
	finish := func(c run.FinishCheck) change {
		return func(s *situation) { s.Spec.Profile.CheckFinish, s.State.Finish = new(true), c }
	}
	unasked, blocked := finish(run.FinishCheck{}), finish(run.FinishCheck{Asked: true, Outcome: belay.Blocked, Reason: "no key"})
	agent := profile(belay.Profile{Agent: "codex"})
	delegated, a, b := run.Child{Run: "c", Call: run.DelegateTool}, run.Child{Run: "a"}, run.Child{Run: "b"}

	for want, changes := range map[string][][]change{
		"turn 1 · model":       {{}, {goHook, func(s *situation) { s.Record.Parent, s.Record.Relation = "p", belay.Delegate }}},
		"turn 0 · setup: make": {{profile(belay.Profile{Setup: []string{"make"}, Hooks: belay.Hooks{Start: command}})}},
		"turn 0 · hook: x":     {{profile(belay.Profile{Hooks: belay.Hooks{Start: command}}), goHook}},
		"turn 0 · hook: go":    {{goHook}},
		"turn 1 · read":        {{replied("read", "edit")}},
		"turn 2 · model": {
			{replied("read"), results},
			{replied(), unread},
			{replied(), func(s *situation) { s.Tell("more") }},
			{replied(), unread, func(s *situation) { s.ReadMessages([]model.Message{model.Say("more")}) }},
			{replied("read"), results, unread, func(s *situation) { s.State.Stuck = true }},
			{replied("read"), results, child(a, "", nil)},
		},
		"turn 8 · model": {{replied("read"), results, func(s *situation) { s.Record.Turns = 7 }}}, // after a rewind
		"completed": {
			{replied()},
			{replied(), checks, checked(4)},
			{replied(), limits(belay.Limits{Turns: 1})},
			{replied(), finish(run.FinishCheck{Asked: true})},
			{replied(), finish(run.FinishCheck{Asked: true, Outcome: belay.Done})},
			{replied(), agent, unasked},
			{replied(), agent, blocked},
			{replied(), checks, checked(4), unasked},
			{replied(), limits(belay.Limits{Tokens: 1}), spent(belay.Usage{InputTokens: 1}), unasked},
		},
		"completed blocked, no key": {{replied(), blocked}},
		"turn 1 · finish check":     {{replied(), checks, unasked}, {replied(), limits(belay.Limits{Turns: 1}), unasked}},

		"turn 1 · output schema":  {{replied(), checks}},
		"turn 1 · require change": {{replied(), checks, checked(1)}},
		"turn 1 · verify: test":   {{replied(), checks, checked(2)}, {replied(), checks, checked(4), func(s *situation) { s.State.Recheck = true }}},
		"turn 1 · hook: x":        {{replied(), checks, checked(3)}},

		"stopped reached the limit of 1 turn":                                             {{replied("read"), results, limits(belay.Limits{Turns: 1})}, {racing, limits(belay.Limits{Turns: 1}), func(s *situation) { s.Record.PaidTurns = 1 }}},
		"stopped reached the limit of 5 tokens":                                           {{limits(belay.Limits{Tokens: 5}), spent(belay.Usage{InputTokens: 2, OutputTokens: 3})}},
		"stopped reached the limit of 1h0m0s of time":                                     {{limits(belay.Limits{Time: time.Hour}), func(s *situation) { s.Record.Elapsed = time.Hour }}},
		"stopped reached the limit of $1 in cost":                                         {{limits(belay.Limits{CostUSD: 1}), spent(belay.Usage{InputTokens: 1, CostUSD: new(1.0)})}},
		"stopped spent tokens at an unknown price, so that its limit on cost cannot hold": {{limits(belay.Limits{CostUSD: 1}), spent(belay.Usage{InputTokens: 1})}},
		"stopped its family reached the limit of 5 tokens": {
			{spent(belay.Usage{InputTokens: 1}), func(s *situation) {
				s.Ancestors = []run.Record{{}, {Limits: belay.Limits{Tokens: 5}, Unreported: belay.Usage{InputTokens: 4}}}
			}},
		},
		"stopped its owner has spent this month's budget of $5":              {{func(s *situation) { s.Budget, s.OwnerSpent = 5, 5 }}},
		"stopped its owner is no longer a user; a fork can go on":            {{func(s *situation) { s.OwnerRemoved = true }}},
		"stopped the model keeps making the same call, with the same result": {{replied("read"), results, func(s *situation) { s.State.Stuck = true }}},

		"turn 1 · codex": {{agent}, {agent, replied("read"), results, func(s *situation) { s.State.Agent.MidTurn = true }}},
		"turn 2 · codex": {{agent, replied(), func(s *situation) { s.State.Agent.Busy = true }}},

		"turn 1 · delegate": {
			{replied(run.DelegateTool, run.DelegateTool), child(delegated, "", nil)}, // the second starts before the first is waited for
			{replied(run.DelegateTool), child(delegated, "", nil), interrupted},
			{replied(run.DelegateTool), child(run.Child{Run: "c", Call: run.DelegateTool, Background: true}, "", nil)},
			{replied(run.DelegateTool), child(run.Child{Call: run.DelegateTool, Refusal: "no"}, "", nil)},
		},
		"turn 1 · waiting for children c":   {{replied(run.DelegateTool, "read"), child(delegated, "", nil)}},
		"turn 1 · merge c":                  {{replied(run.DelegateTool), child(delegated, belay.Failed, nil)}},
		"turn 1 · waiting for children a b": {{replied(), checks, child(a, "", nil), child(b, "", nil)}},
		"turn 1 · merge b":                  {{replied("read"), results, child(a, "", nil), child(b, belay.Completed, nil)}},

		"turn 0 · start 2 attempts":       {{racing}},
		"turn 0 · waiting for children b": {{racing, child(a, belay.Failed, nil), child(b, "", nil)}, {racing, child(a, belay.Completed, &belay.Verdict{Score: new(1.0)}), child(b, "", nil)}},
		"turn 0 · pick the winner":        {{racing, child(a, belay.Completed, &belay.Verdict{}), child(b, "", nil)}, {racing, child(a, belay.Failed, nil), child(b, belay.Failed, nil)}},
	} {
		for i, row := range changes {
			s := newSituation(row...)
			testkit.Equal(t, fmt.Sprint("row ", i), describe(run.Next(s.Input, &s.Outcome)), want)
		}
	}
}

func TestFirst(t *testing.T) {
	setup := run.Spec{ResolvedProfile: run.ResolvedProfile{Profile: belay.Profile{Setup: []string{"make"}}}}
	for want, got := range map[string]step.Next{
		"turn 0 · setup: make": run.First(setup, run.State{}, 0, true),
		"turn 0 · go on":       run.First(run.Spec{}, run.State{}, 0, true),
		"turn 4 · model":       run.First(setup, run.State{SetUp: 1}, 3, false),
	} {
		testkit.Equal(t, "the first step", describe(got), want)
	}
}

func TestOverruled(t *testing.T) {
	end := run.Effects{Next: step.End(1, belay.Completed, "")}
	for name, row := range map[string]struct {
		given action
		kind  step.Kind
		want  string
	}{
		"the step that is due":       {all(), step.Model, ""},
		"a look after a wait":        {takeStep("r", asking("r")), step.Resume, ""},
		"a pause":                    {order(pause), step.Model, "turn 1 · model"},
		"a cancel":                   {cancel(), step.Model, "turn 1 · model"},
		"a workflow that is behind":  {takeStep("r", end), step.Model, "completed"},
		"and a message that came in": {all(takeStep("r", end), order(hello)), step.Model, "turn 1 · go on"},
	} {
		next, overruled := newFixture(t, row.given).records["r"].Overruled(row.kind)
		testkit.Equal(t, name, map[bool]string{true: describe(next)}[overruled], row.want)
	}
}

func TestRace(t *testing.T) {
	a, b := run.Child{Run: "a"}, run.Child{Run: "b"}
	for want, changes := range map[string][]change{
		"a":                                     {child(a, belay.Completed, &belay.Verdict{}), child(b, belay.Completed, &belay.Verdict{})}, // it was first
		"b":                                     {child(a, belay.Completed, &belay.Verdict{Score: new(1.0)}), child(b, belay.Completed, &belay.Verdict{Score: new(2.0)})},
		"failed none of 2 attempts passed; b:":  {child(a, belay.Stopped, nil), child(b, belay.Failed, nil)},
		"stopped none of 2 attempts passed; a:": {child(a, belay.Stopped, nil), child(b, belay.Stopped, nil)},
		"turn 0 · start 2 attempts":             {child(a, belay.Cancelled, nil), child(b, belay.Failed, nil), func(s *situation) { s.Spec.Revision++ }},
	} {
		s := newSituation(append(changes, racing)...)
		attempts := s.State.Children
		s.State.Children = nil
		if winner, _ := run.Winner(s.Input, attempts); winner != nil {
			testkit.Equal(t, "the winner", winner.ID, want)
		} else {
			testkit.Equal(t, "what follows", describe(run.NoWinner(s.Input, &s.Outcome, attempts)), want)
		}
	}
}

func TestModelGoesOnThreeTimesUnlessAPersonSpeaks(t *testing.T) {
	var state run.State
	for range 2 {
		for range 3 {
			testkit.Equal(t, "it goes on", state.Finish.Continue("more", false), true)
			state.Finish.Forget()
		}
		testkit.Equal(t, "it goes on", state.Finish.Continue("tests", false), false)
		testkit.Equal(t, "answer", state.Finish, run.FinishCheck{Asked: true, Outcome: belay.Partial, Reason: "tests", Continued: 3})
		state.ResetLoopChecks()
	}
}

func TestModelIsWarnedOnceOfALimit(t *testing.T) {
	turns := func(n int) change { return func(s *situation) { s.Record.PaidTurns = n } }
	used := func(s *situation) {
		s.Record.Usage, s.Record.Elapsed = belay.Usage{InputTokens: 80, OutputTokens: 10, CostUSD: new(9.0)}, 55*time.Minute
	}
	family := func(s *situation) {
		s.Ancestors = []run.Record{{Limits: belay.Limits{Turns: 10}, PaidTurns: 9}, {Limits: belay.Limits{Tokens: 10}, Unreported: belay.Usage{InputTokens: 9}}}
	}
	for _, c := range []struct {
		left    string
		changes []change
	}{
		{"", []change{used}},
		{"", []change{limits(belay.Limits{Turns: 3}), turns(2)}},
		{"", []change{limits(belay.Limits{Turns: 10, Tokens: 200, Time: 2 * time.Hour, CostUSD: 20}), turns(7), used}},
		{"2 turns", []change{limits(belay.Limits{Turns: 10}), turns(8)}},
		{"10 tokens", []change{limits(belay.Limits{Tokens: 100}), used}},
		{"5m0s", []change{limits(belay.Limits{Time: time.Hour}), used}},
		{"$1.00", []change{limits(belay.Limits{CostUSD: 10}), used}},
		{"1 token", []change{family}},
	} {
		testkit.Equal(t, "what is left", newSituation(c.changes...).NearLimit(), c.left)
	}

	s := newSituation(limits(belay.Limits{Tokens: 100}), used)
	for _, limit := range []int64{100, 100, 1000, 1000} {
		s.Spec.Profile.Limits.Tokens = limit
		run.WarnOfLimits(s.Input, &s.Outcome)
	}
	testkit.Equal(t, "messages", len(s.State.Queued), 2)
	testkit.Contains(t, s.State.Queued[0].Text(), "Only 10 tokens")
	testkit.Contains(t, s.State.Queued[1].Text(), "has been raised")
}
