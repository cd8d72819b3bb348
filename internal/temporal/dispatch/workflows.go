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

// Closed reports whether a run is known to have no open workflow.
func (w Workflows) Closed(ctx context.Context, id string) bool {
	described, err := w.Client.DescribeWorkflowExecution(ctx, id, "")
	info := described.GetWorkflowExecutionInfo()
	return IsNotFound(err) || info.GetCloseTime() != nil && info.GetStatus() != enums.WORKFLOW_EXECUTION_STATUS_CONTINUED_AS_NEW
}

// Nudge is [Nudge] with the run as it is now.
func (w Workflows) Nudge(ctx context.Context, id string) {
	if rec, err := w.Store.Run(ctx, id); err == nil {
		_ = Nudge(ctx, w.Client, rec)
	}
}
