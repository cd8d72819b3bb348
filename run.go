package belay

import (
	"fmt"
	"time"
)

// A Run is one durable execution of a task.
type Run struct {
	// ID is also the id of the run's Temporal workflow.
	ID     string `json:"id"`
	Status Status `json:"status"`
	// Reason explains the status in a person's words, also while running.
	Reason string `json:"reason"`
	// Turns is the number of the latest turn.
	Turns int `json:"turns"`
	// Output is the model's last reply, once the run has ended.
	Output string `json:"output"`
	// Outcome is what the model of a completed run made of its work, if it was asked.
	// Reason says why it is not [Done].
	Outcome Outcome `json:"outcome,omitempty"`
	// Hint suggests a setting that the run seemed to lack.
	Hint string `json:"hint,omitempty"`
	// Parent is the run that this one was forked from, or works for.
	Parent   string   `json:"parent"`
	Relation Relation `json:"relation,omitempty"`
	// Usage includes that of the run's children.
	Usage Usage `json:"usage"`
	// Verdict is the latest, for a run that has a verify command.
	Verdict *Verdict `json:"verdict,omitempty"`
	// Changes is set once the run has ended.
	Changes *DiffSize `json:"changes,omitempty"`
	// PullRequest is set for a run that has one, or is to get one.
	PullRequest *PullRequest `json:"pull_request,omitempty"`
	// Winner is the attempt whose work the run has taken.
	Winner string `json:"winner,omitempty"`
	// Commits holds the latest 100 commits that the run has made, oldest first.
	Commits []Commit `json:"commits,omitempty"`
	// Applied lists where the run's changes have been applied, oldest first.
	Applied []Apply `json:"applied,omitempty"`
	// Requests holds what the run and its children wait for a person to answer.
	Requests []InputRequested `json:"requests,omitempty"`
	// Hosts is what the run may reach on the network, and what it has tried to.
	Hosts Hosts `json:"hosts,omitzero"`
	// Seq is the number of the latest event.
	Seq int64 `json:"seq"`

	// Task is the start of the prompt, on one line.
	Task string `json:"task"`
	// Dir is the user's directory, or the URL of the repository.
	Dir string `json:"dir"`
	// Image is the task's image, with the digest that it is pinned to.
	Image       string `json:"image,omitempty"`
	Model       string `json:"model"`
	Agent       string `json:"agent,omitempty"`
	Environment string `json:"environment"`
	// Machine is where in a remote environment the run is, or was last.
	Machine string `json:"machine,omitempty"`
	Profile string `json:"profile"`
	Queue   string `json:"queue"`
	// Worker names the worker of a cluster that has the run, or had it last.
	Worker   string            `json:"worker,omitempty"`
	Metadata map[string]string `json:"metadata,omitempty"`
	// Owner is who started the run, or the run that it works for.
	Owner string `json:"owner,omitempty"`
	// Labels holds the task's, and those that say what started it: batch, schedule and issue.
	Labels  map[string]string `json:"labels,omitempty"`
	Created time.Time         `json:"created"`
	Updated time.Time         `json:"updated"`
}

// A Status says how far a run has come.
type Status string

// The statuses of a run.
const (
	Pending   Status = "pending"   // accepted, with no step begun
	Running   Status = "running"   // at work, or about to try again
	Waiting   Status = "waiting"   // needs a person
	Completed Status = "completed" // the model gave its final answer
	Stopped   Status = "stopped"   // reached a limit
	Failed    Status = "failed"
	Cancelled Status = "cancelled"
)

// Ended reports whether a run with this status has stopped working.
func (s Status) Ended() bool {
	return s == Completed || s == Stopped || s == Failed || s == Cancelled
}

// An Outcome says how much of its task a completed run has done.
type Outcome string

// The outcomes of a run.
const (
	Done    Outcome = "done"
	Partial Outcome = "partial" // it gave up on some of the task
	Blocked Outcome = "blocked" // it needs something that only a person can give
)

// Usage is the spend of one model call, or of many.
type Usage struct {
	// InputTokens includes the tokens read from and written to the cache.
	InputTokens int64 `json:"input_tokens"`
	// OutputTokens includes reasoning.
	OutputTokens     int64 `json:"output_tokens"`
	CacheReadTokens  int64 `json:"cache_read_tokens,omitempty"`
	CacheWriteTokens int64 `json:"cache_write_tokens,omitempty"`
	// CostUSD is nil when the price is unknown.
	CostUSD *float64 `json:"cost_usd,omitempty"`
}

// Plus returns the sum of u and v. Its cost is unknown if either spent tokens
// at an unknown price.
func (u Usage) Plus(v Usage) Usage {
	if u == (Usage{}) {
		return v
	}
	if v == (Usage{}) {
		return u
	}
	sum := Usage{
		InputTokens:      u.InputTokens + v.InputTokens,
		OutputTokens:     u.OutputTokens + v.OutputTokens,
		CacheReadTokens:  u.CacheReadTokens + v.CacheReadTokens,
		CacheWriteTokens: u.CacheWriteTokens + v.CacheWriteTokens,
	}
	if u.CostUSD != nil && v.CostUSD != nil {
		sum.CostUSD = new(*u.CostUSD + *v.CostUSD)
	}
	return sum
}

// String describes the spend to a person.
func (u Usage) String() string {
	s := fmt.Sprintf("%d tokens in, %d out", u.InputTokens, u.OutputTokens)
	switch {
	case u.CostUSD == nil:
		return s
	case *u.CostUSD > 0 && *u.CostUSD < 0.01:
		return fmt.Sprintf("%s, $%.4f", s, *u.CostUSD)
	}
	return fmt.Sprintf("%s, $%.2f", s, *u.CostUSD)
}
