package ahead

import (
	"context"
	"sync"
	"time"

	"github.com/belay/belay/internal/run/step"
)

// newsLasts is how long a workflow counts as going on, after it was last known to.
const newsLasts = 100 * time.Millisecond

// A haltCheck finds out whether a step's workflow has halted. A long step may have
// missed a terminate since its last heartbeat, and nothing must start after that.
type haltCheck struct {
	workflows Workflows
	run       string

	asking sync.WaitGroup
	// state is what was known at a time. They may be read once asking is done.
	state step.WorkflowState
	at    time.Time
}

type haltCheckKey struct{}

// Committing is for a step to call as it begins to commit, so that Temporal can be asked meanwhile.
func Committing(ctx context.Context) {
	if c, ok := ctx.Value(haltCheckKey{}).(*haltCheck); ok {
		c.start(ctx)
	}
}

// start asks in the background, unless that has been done just now.
func (c *haltCheck) start(ctx context.Context) {
	c.asking.Wait()
	if c.state == step.Halted || time.Since(c.at) < newsLasts {
		return
	}
	c.asking.Go(func() {
		ctx, cancel := context.WithTimeout(ctx, time.Second)
		defer cancel()
		c.state = c.workflows.State(ctx, c.run)
		c.at = time.Now()
	})
}

func (c *haltCheck) halted(ctx context.Context) bool {
	c.start(ctx)
	c.asking.Wait()
	return c.state == step.Halted
}
