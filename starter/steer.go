package starter

import (
	"context"
	"fmt"
	"strings"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/dispatch"
	"github.com/belay/belay/internal/state"
	"github.com/belay/belay/internal/step"
	"github.com/belay/belay/internal/store"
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

// Resume has a run that stopped, failed or was cancelled go on from its last
// state, under the same id. One that completed needs a prompt. Resuming a live
// run with no changes does nothing.
func (c *Client) Resume(ctx context.Context, id string, changes Changes) (belay.Run, error) {
	release, err := c.store.Hold(ctx)
	if err != nil {
		return belay.Run{}, err
	}
	defer release()
	at, err := c.resolve(ctx, Point{Run: id})
	if err != nil {
		return belay.Run{}, err
	}
	run := at.run
	switch unchanged := digest(changes) == digest(Changes{}); {
	case !run.Status.Ended() && unchanged:
		return run.Run, c.opts.Serve(ctx)
	case !run.Status.Ended():
		return belay.Run{}, belay.Invalid("run %s is %s; to change it, cancel it and then resume it", run.ID, run.Status)
	case run.Status == belay.Completed && strings.TrimSpace(changes.Prompt) == "":
		return belay.Run{}, belay.Invalid(`run %s has completed; say what more to do, as in: belay resume %[1]s "now add tests"`, run.ID)
	}
	if err := affordable(at, changes); err != nil {
		return belay.Run{}, err
	}
	// A compaction may have come after the last checkpoint.
	if at.state, err = state.Named(ctx, c.store, run.Head.State); err != nil {
		return belay.Run{}, blame(run.ID, err)
	}
	return c.reopen(ctx, at, changes, store.Reopening{Next: step.Do(step.Resume, at.Turn, "resume")})
}
