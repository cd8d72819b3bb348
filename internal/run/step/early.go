package step

import "context"

// A WorkflowState is what a step that has started early needs to know of its workflow.
type WorkflowState int

const (
	// Unknown is for a Temporal that does not answer, and for a workflow that waits for something else.
	Unknown WorkflowState = iota
	// Behind means that the workflow or its activity is waiting to be given to a worker.
	Behind
	// Halted means that it has closed, or is paused or cancelled.
	Halted
)

type commitKey struct{}

// OnCommit returns a context whose step calls fn as it begins to commit.
func OnCommit(ctx context.Context, fn func()) context.Context {
	return context.WithValue(ctx, commitKey{}, fn)
}

// Committing calls the function of [OnCommit], if there is one.
func Committing(ctx context.Context) {
	if fn, ok := ctx.Value(commitKey{}).(func()); ok {
		fn()
	}
}
