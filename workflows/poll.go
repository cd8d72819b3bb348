package workflows

import (
	"time"

	"go.temporal.io/sdk/workflow"

	"github.com/belay/belay/internal/temporal/job"
)

const (
	// pollsInHistory is how often a workflow polls before it continues as new.
	pollsInHistory = 200
	// lastLookAfter is how long a workflow with nothing to do stays. Whoever gives it work wakes it
	// first, so that it finds that work even if they die before they can wake it again.
	lastLookAfter = time.Minute
)

// pollWorkflow calls the activity of its own name whenever that has asked for, or it is nudged.
// The activity finds what to do from the store and the forge, so the workflow remembers nothing.
func pollWorkflow(ctx workflow.Context, subject string) error {
	name, mail, wasDone := workflow.GetInfo(ctx).WorkflowType.Name, mailboxOf(ctx), false
	for range pollsInHistory {
		mail.woken = false
		var polled job.Polled
		if err := workflow.ExecuteActivity(withJobOptions(ctx), name, subject).Get(ctx, &polled); err != nil {
			return err
		}
		if polled.Done && wasDone && !mail.woken {
			return nil
		}
		if polled.Done {
			polled.Wait = lastLookAfter
		}
		if polled.Wait > 0 {
			if _, err := workflow.AwaitWithTimeout(ctx, polled.Wait, func() bool { return mail.woken }); err != nil {
				return err
			}
		}
		wasDone = polled.Done && !mail.woken
	}
	return workflow.NewContinueAsNewError(ctx, name, subject)
}
