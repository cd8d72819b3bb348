package activities

import (
	"context"
	"sync/atomic"
	"time"

	"go.temporal.io/api/workflowservice/v1"
	"go.temporal.io/sdk/activity"
	"go.temporal.io/sdk/client"

	"github.com/belay/belay/internal/base/clock"
	"github.com/belay/belay/internal/temporal/dispatch"
)

const (
	// heartbeatEvery also bounds how late a step hears of its cancellation from a
	// Temporal server that cannot push that to workers.
	heartbeatEvery = 2 * time.Second
	// heartbeatGap spaces out those of a worker with hundreds of steps, which would be most of Temporal's load.
	heartbeatGap = 10 * time.Millisecond
)

// heartbeats sends those of one worker.
//
// The SDK's own end the activity as soon as one of them is slow or fails, long before Temporal
// would. So it gets to send one only when the activity must end, to learn why.
type heartbeats struct {
	client   client.Client
	identity string
	// activities counts those at work.
	activities atomic.Int64
}

// send heartbeats for an activity until the context ends.
func (h *heartbeats) send(ctx context.Context) {
	h.activities.Add(1)
	defer h.activities.Add(-1)
	timeout := activity.GetInfo(ctx).HeartbeatTimeout
	deadline := time.Now().Add(timeout)
	for clock.Sleep(ctx, min(h.interval(), timeout/3)) == nil {
		reply, err := h.sendOne(ctx, deadline)
		if err == nil {
			deadline = time.Now().Add(timeout)
		}
		stopped := reply.GetCancelRequested() || reply.GetActivityPaused() || reply.GetActivityReset()
		if stopped || dispatch.IsNotFound(err) || time.Now().After(deadline) {
			activity.RecordHeartbeat(ctx)
			deadline = time.Now().Add(timeout) // which matters only if Temporal is back
		}
	}
}

func (h *heartbeats) interval() time.Duration {
	return max(heartbeatEvery, time.Duration(h.activities.Load())*heartbeatGap)
}

func (h *heartbeats) sendOne(ctx context.Context, deadline time.Time) (*workflowservice.RecordActivityTaskHeartbeatResponse, error) {
	ctx, cancel := context.WithDeadline(ctx, deadline)
	defer cancel()
	info := activity.GetInfo(ctx)
	return h.client.WorkflowService().RecordActivityTaskHeartbeat(ctx, &workflowservice.RecordActivityTaskHeartbeatRequest{
		Namespace: info.Namespace, TaskToken: info.TaskToken, Identity: h.identity,
	})
}
