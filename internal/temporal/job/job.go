// Package job describes the workflows that are around runs: they start them, wait for them, and bring them news.
package job

import (
	"context"
	"encoding/json"
	"time"

	"github.com/belay/belay"
)

// The names of the workflows.
const (
	TaskWorkflow   = "task"
	BatchWorkflow  = "batch"
	PullWorkflow   = "pull-request"
	IssuesWorkflow = "issues"
)

// The names of the activities. Those of the two workflows that poll have their workflows' names.
const (
	StartActivity  = "start-run"
	AwaitActivity  = "await-run"
	CancelActivity = "cancel-run"
)

// WorkflowID returns the id of a workflow of some type. No run can have that id.
func WorkflowID(workflow, subject string) string { return workflow + "/" + subject }

// Activities do the work of the workflows. Each is idempotent. An error that
// matches [belay.ErrInvalid] is final, and after any other it is tried again.
type Activities interface {
	// Start starts a run, and returns its id.
	Start(ctx context.Context, s Start) (string, error)
	// Await returns a run once it has ended, and has been published if it is to be.
	Await(ctx context.Context, a Await) (Result, error)
	// Cancel cancels a run, and returns once that has ended.
	Cancel(ctx context.Context, run string) error
	// Follow does the next thing for a run's pull request.
	Follow(ctx context.Context, run string) (Polled, error)
	// Watch starts the runs that the issues of a repository ask for. That is named as FORGE/OWNER/NAME.
	Watch(ctx context.Context, repo string) (Polled, error)
}

// Start has either Input or Task.
type Start struct {
	// Input has the keys of a task file, and Workflow is the id of the workflow that got it.
	Input    json.RawMessage `json:"input,omitempty"`
	Workflow string          `json:"workflow,omitempty"`
	// Task has its profile resolved. If it cannot start, or there is a Refusal, a failed run says why.
	Task    belay.Task `json:"task,omitzero"`
	Refusal string     `json:"refusal,omitempty"`
	Owner   Owner      `json:"owner,omitzero"`
	// ID is the run's, unless Input has one.
	ID string `json:"id"`
}

// Await names a run. Without Whole, the result has only its spend.
type Await struct {
	Run   string `json:"run"`
	Whole bool   `json:"whole,omitempty"`
}

// A Result is a run as `belay show --json` prints it.
type Result struct {
	belay.Run
	Children []belay.Run      `json:"children,omitempty"`
	Feedback []belay.Feedback `json:"feedback,omitempty"`
}

// Polled says when to look again, unless there is no need.
type Polled struct {
	Wait time.Duration `json:"wait,omitempty"`
	Done bool          `json:"done,omitempty"`
}
