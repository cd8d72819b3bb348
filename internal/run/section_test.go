package run_test

import (
	"slices"
	"testing"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/run"
	"github.com/belay/belay/internal/testkit"
)

func TestSections(t *testing.T) {
	unpublished := belay.Run{Status: belay.Completed, PullRequest: &belay.PullRequest{Reason: "no token"}, Changes: &belay.DiffSize{Files: 1}}
	for want, runs := range map[run.Section][]belay.Run{
		run.NeedsYou:  {{Status: belay.Waiting}, {Status: belay.Stopped, Verdict: &belay.Verdict{Passed: true}}, {Status: belay.Completed, Outcome: belay.Blocked}, unpublished},
		run.Failed:    {{Status: belay.Failed}},
		run.Cancelled: {{Status: belay.Cancelled}},
		run.Running:   {{Status: belay.Pending}, {Status: belay.Running}},
		run.Passed:    {{Status: belay.Completed, Verdict: &belay.Verdict{Passed: true}}},
		run.Unchecked: {{Status: belay.Completed, Outcome: belay.Done}},
	} {
		testkit.Equal(t, "it is listed", slices.Contains(run.Sections(), want), true)
		for _, r := range runs {
			testkit.Equal(t, string(r.Status), run.SectionOf(r), want)
		}
	}
}
