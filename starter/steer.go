package starter

import (
	"context"
	"fmt"

	"github.com/belay/belay/internal/dispatch"
)

// Cancel asks a run to end. The step in flight is discarded and its processes
// are killed. Cancelling a run that has ended does nothing.
func (c *Client) Cancel(ctx context.Context, id string) error {
	run, err := c.store.Find(ctx, id)
	if err != nil || run.Status.Ended() {
		return err
	}
	t, err := c.connect(ctx)
	if err != nil {
		return err
	}
	// Temporal keeps the request, so a run that has not begun needs its workflow first.
	if run.Step.Tries == 0 {
		err = dispatch.Start(ctx, t, run)
	}
	if err == nil {
		err = t.CancelWorkflow(ctx, run.ID, "")
	}
	if err != nil && !dispatch.IsNotFound(err) {
		return fmt.Errorf("cancel run %s: %w", run.ID, err)
	}
	return nil
}
