package job

import (
	"cmp"
	"fmt"
	"maps"

	"github.com/belay/belay"
)

// The labels that say what has started a run.
const (
	BatchLabel    = "batch"
	ScheduleLabel = "schedule"
	IssueLabel    = "issue"
)

const defaultParallel = 4

// A Batch is one task over many repositories.
type Batch struct {
	// ID is empty for a firing of the Schedule, whose time then names it.
	ID       string `json:"id,omitempty"`
	Schedule string `json:"schedule,omitempty"`
	// Task has its profile resolved, and its sources in Repos and Dirs.
	Task  belay.Task `json:"task"`
	Owner Owner      `json:"owner,omitzero"`
}

// An Owner is who has started a batch. Only a user has an id.
type Owner struct {
	ID   string `json:"id,omitempty"`
	Name string `json:"name"`
}

// A Queue hands out the runs of a batch, each with its share of the budget.
type Queue struct {
	batch Batch
	// started and open count runs. Taken is what those that have ended have cost, and what the open ones may.
	started, open int
	taken         float64
}

// NewQueue returns the queue of a batch that has an id.
func NewQueue(b Batch) *Queue { return &Queue{batch: b} }

// Left counts the runs that have yet to start.
func (q *Queue) Left() int { return len(q.batch.Task.Repos) + len(q.batch.Task.Dirs) - q.started }

// Room counts the runs that can start now.
func (q *Queue) Room() int {
	return min(q.Left(), cmp.Or(q.batch.Task.Parallel, defaultParallel)-q.open)
}

// Idle reports whether no run is open.
func (q *Queue) Idle() bool { return q.open == 0 }

// Next returns the next run, for which there must be room. Call ended with its spend.
func (q *Queue) Next() (s Start, ended func(belay.Usage)) {
	whole, task := q.batch.Task, q.batch.Task
	task.Repos, task.Dirs, task.Parallel, task.Budget = nil, nil, 0, 0
	if q.started < len(whole.Repos) {
		task.Repo = whole.Repos[q.started]
	} else {
		task.Dir, task.Ref = whole.Dirs[q.started-len(whole.Repos)], ""
	}
	task.Labels = map[string]string{}
	maps.Copy(task.Labels, whole.Labels) //workflowcheck:ignore the order is of no account
	task.Labels[BatchLabel] = q.batch.ID
	if q.batch.Schedule != "" {
		task.Labels[ScheduleLabel] = q.batch.Schedule
	}

	share := max(0, whole.Budget-q.taken) / float64(q.Left())
	share = min(share, cmp.Or(task.Profile.Limits.CostUSD, share))
	if whole.Budget > 0 && share == 0 {
		s.Refusal = fmt.Sprintf("the runs before it have spent the budget of $%g", whole.Budget)
	}
	task.Profile.Limits.CostUSD = cmp.Or(share, task.Profile.Limits.CostUSD)
	q.started, q.open, q.taken = q.started+1, q.open+1, q.taken+share
	s.ID, s.Task, s.Owner = fmt.Sprint(q.batch.ID, "-", q.started), task, q.batch.Owner
	return s, func(spent belay.Usage) {
		q.open--
		// A run with a pull request may spend more after it has ended, and so keeps its share.
		if cost := *cmp.Or(spent.CostUSD, new(0.0)); cost > share || !whole.PullRequest {
			q.taken += cost - share
		}
	}
}
