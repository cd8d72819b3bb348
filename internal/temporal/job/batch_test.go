package job_test

import (
	"testing"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/temporal/job"
	"github.com/belay/belay/internal/testkit"
)

func TestBudgetIsSharedOut(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		task belay.Task
		// costs and limits are those of each run. The oldest open one ends whenever there is no room.
		costs, limits []float64
	}{
		"none":                      {belay.Task{}, []float64{1, 1, 1}, []float64{0, 0, 0}},
		"all at once":               {belay.Task{Budget: 12}, []float64{1, 1, 1}, []float64{4, 4, 4}},
		"what one leaves is passed": {belay.Task{Budget: 12, Parallel: 2}, []float64{1, 1, 1}, []float64{4, 4, 7}},
		"an overrun counts":         {belay.Task{Budget: 12, Parallel: 1}, []float64{7, 6, 1}, []float64{4, 2.5, -1}},
		"a run's own limit holds":   {belay.Task{Budget: 12, Parallel: 1, Profile: belay.Profile{Limits: belay.Limits{CostUSD: 5}}}, []float64{1, 5, 1}, []float64{4, 5, 5}},
		"a pull request keeps its":  {belay.Task{Budget: 12, Parallel: 1, PullRequest: true}, []float64{1, 6, 1}, []float64{4, 4, 2}},
	} {
		c.task.Repos, c.task.Dirs = []string{"a", "b"}, []string{"c"}
		queue := job.NewQueue(job.Batch{ID: "b", Task: c.task})
		var limits []float64
		var open []func()
		for _, cost := range c.costs {
			if queue.Room() == 0 {
				open[0]()
				open = open[1:]
			}
			start, ended := queue.Next()
			if start.Refusal != "" {
				start.Task.Profile.Limits.CostUSD = -1
			}
			limits, open = append(limits, start.Task.Profile.Limits.CostUSD), append(open, func() { ended(belay.Usage{CostUSD: &cost}) })
		}
		testkit.Equal(t, name, limits, c.limits)
	}
}
