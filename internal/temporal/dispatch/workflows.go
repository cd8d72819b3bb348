package dispatch

import (
	"context"

	"go.temporal.io/api/enums/v1"
	"go.temporal.io/sdk/client"

	"github.com/belay/belay/internal/store"
)

// Workflows reaches those of a store's runs by their ids. What it fails to do, the reconciler makes up for.
type Workflows struct {
	Client client.Client
	Store  *store.Store
}

// Halted reports whether a run's workflow is known to have closed, or to be paused or cancelled.
func (w Workflows) Halted(ctx context.Context, id string) bool {
	described, err := w.Client.DescribeWorkflowExecution(ctx, id, "")
	if err != nil {
		return IsNotFound(err)
	}
	status := described.GetWorkflowExecutionInfo().GetStatus()
	goesOn := status == enums.WORKFLOW_EXECUTION_STATUS_RUNNING || status == enums.WORKFLOW_EXECUTION_STATUS_CONTINUED_AS_NEW
	return !goesOn || described.GetWorkflowExtendedInfo().GetCancelRequested()
}

// Nudge is [Nudge] with the run as it is now.
func (w Workflows) Nudge(ctx context.Context, id string) {
	if rec, err := w.Store.Run(ctx, id); err == nil {
		_ = Nudge(ctx, w.Client, rec)
	}
}
