package worker

import (
	"context"
	"time"

	"github.com/belay/belay/internal/base/clock"
	"github.com/belay/belay/internal/config"
	"github.com/belay/belay/internal/run/step"
	"github.com/belay/belay/internal/temporal/dispatch"
	"github.com/belay/belay/internal/temporal/job"
)

// watchCheckEvery is how soon a repository that is added to the config file is watched.
const watchCheckEvery = 2 * time.Second

// watchIssues gives each repository that the config file has under watch its workflow. That ends by itself.
func (d deps) watchIssues(ctx context.Context) {
	started := map[string]bool{}
	for d.Config.Queue == step.Queue {
		settings, _ := config.Load(d.Home.Config()) // whatever needs a broken file reports it
		watched := map[string]bool{}
		for name, forge := range settings.AllForges() {
			for repo := range forge.Watch {
				subject := name + "/" + repo
				watched[subject] = started[subject] || dispatch.Poll(ctx, d.Client, step.Queue, job.IssuesWorkflow, subject) == nil
			}
		}
		started = watched
		if clock.Sleep(ctx, watchCheckEvery) != nil {
			return
		}
	}
}
