package dispatch

import (
	"context"
	"slices"

	"go.temporal.io/api/enums/v1"
	"go.temporal.io/api/workflow/v1"
	"go.temporal.io/sdk/client"

	"github.com/belay/belay/internal/run/step"
	"github.com/belay/belay/internal/store"
)

// Workflows reaches those of a store's runs by their ids. What it fails to do, the reconciler makes up for.
type Workflows struct {
	Client client.Client
	Store  *store.Store
}

// State returns what is known of a run's workflow.
func (w Workflows) State(ctx context.Context, id string) step.WorkflowState {
	described, err := w.Client.DescribeWorkflowExecution(ctx, id, "")
	status := described.GetWorkflowExecutionInfo().GetStatus()
	goesOn := status == enums.WORKFLOW_EXECUTION_STATUS_RUNNING || status == enums.WORKFLOW_EXECUTION_STATUS_CONTINUED_AS_NEW
	untaken := func(a *workflow.PendingActivityInfo) bool {
		return a.GetState() == enums.PENDING_ACTIVITY_STATE_SCHEDULED
	}
	switch {
	case err != nil && !IsNotFound(err):
		return step.Unknown
	case !goesOn || described.GetWorkflowExtendedInfo().GetCancelRequested():
		return step.Halted
	case described.GetPendingWorkflowTask() != nil || slices.ContainsFunc(described.GetPendingActivities(), untaken):
		return step.Behind
	}
	return step.Unknown
}

// Nudge is [Nudge] with the run as it is now.
func (w Workflows) Nudge(ctx context.Context, id string) {
	if rec, err := w.Store.Run(ctx, id); err == nil {
		_ = Nudge(ctx, w.Client, rec)
	}
}
