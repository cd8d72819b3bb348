package starter

import (
	"cmp"
	"context"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"go.temporal.io/sdk/client"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/run"
	"github.com/belay/belay/internal/run/step"
	"github.com/belay/belay/internal/store/state"
)

// A Point names one of a run's checkpoints.
type Point struct {
	Run string
	// Turn is the number of a turn, or the name of a checkpoint. The default is
	// the last turn that has ended.
	Turn string
}

// A Checkpoint is a state that a run can be forked from or rewound to.
type Checkpoint struct {
	Run  string `json:"run"`
	Turn int    `json:"turn"`
	// Name is empty for the checkpoint that ends a turn.
	Name  string `json:"name,omitempty"`
	State string `json:"state"`
	// Undone says that the run was rewound to a point before this one.
	Undone bool `json:"undone,omitempty"`
	// Seq is the last event at the time.
	Seq int64 `json:"seq"`
	// Tokens and CostUSD are the run's spend so far. CostUSD is nil if the price is unknown.
	Tokens  int64    `json:"total_tokens"`
	CostUSD *float64 `json:"total_cost_usd,omitempty"`
	// Context is the size of the turn's largest model call, in tokens.
	Context int64 `json:"context_tokens"`
}

// Point returns the point that names the checkpoint.
func (c Checkpoint) Point() Point { return Point{c.Run, cmp.Or(c.Name, strconv.Itoa(c.Turn))} }

func describeCheckpoint(run string, c run.Checkpoint) Checkpoint {
	return Checkpoint{run, c.Turn, c.Name, c.State.String(), c.Undone, c.Seq, c.Tokens, c.CostUSD, c.Context}
}

// Checkpoints returns a run's checkpoints, oldest first.
func (c *Client) Checkpoints(ctx context.Context, id string) ([]Checkpoint, error) {
	rec, err := c.store.Find(ctx, id)
	if err != nil {
		return nil, err
	}
	stored, err := c.store.Checkpoints(ctx, rec.ID)
	return describeCheckpoints(stored), err
}

// CheckpointsBefore returns the last n that end turns of a run, up to the event numbered seq, oldest first. It takes
// the run's whole id, and as long for a long run as for a short one. Unless undoneToo is set, it leaves out the undone ones.
func (c *Client) CheckpointsBefore(ctx context.Context, id string, seq int64, n int, undoneToo bool) ([]Checkpoint, error) {
	stored, err := c.store.CheckpointsBefore(ctx, id, seq, n, undoneToo)
	return describeCheckpoints(stored), err
}

func describeCheckpoints(stored []run.Checkpoint) []Checkpoint {
	all := make([]Checkpoint, len(stored))
	for i, checkpoint := range stored {
		all[i] = describeCheckpoint(checkpoint.Run, checkpoint)
	}
	return all
}

// Resolve returns the checkpoint that a point names.
func (c *Client) Resolve(ctx context.Context, point Point) (Checkpoint, error) {
	at, err := c.resolve(ctx, point)
	return describeCheckpoint(at.run.ID, at.Checkpoint), err
}

// A name must not look like a turn's number.
var validName = regexp.MustCompile(`^[A-Za-z][A-Za-z0-9._-]{0,99}$`)

// Checkpoint gives a name to the state that a run is in now. A call that is in flight
// is not part of it. The run is not held up, and may have ended.
func (c *Client) Checkpoint(ctx context.Context, id, name string) (Checkpoint, error) {
	if !validName.MatchString(name) {
		return Checkpoint{}, belay.Invalid("the name %.120q will not do: use up to 100 letters, digits, dots, dashes and underscores, starting with a letter", name)
	}
	rec, err := c.findOwn(ctx, id)
	if err != nil {
		return Checkpoint{}, err
	}
	point := Point{rec.ID, name}
	if taken, err := c.resolve(ctx, point); err == nil {
		if taken.State.String() == rec.Head.State {
			return describeCheckpoint(rec.ID, taken.Checkpoint), nil
		}
		return Checkpoint{}, run.WrongState("run %s has a checkpoint named %s already, in turn %d; choose another name", rec.ID, name, taken.Turn)
	}
	t, err := c.connect(ctx)
	if err != nil {
		return Checkpoint{}, err
	}
	options := client.StartWorkflowOptions{ID: rec.ID + "@" + name, TaskQueue: rec.Queue, WorkflowTaskTimeout: step.TaskTimeout}
	workflow, err := t.ExecuteWorkflow(ctx, options, step.CheckpointWorkflow, step.CheckpointRequest{Run: rec.ID, Name: name, Worker: rec.Worker})
	if err == nil {
		err = workflow.Get(ctx, nil)
	}
	if err != nil {
		return Checkpoint{}, fmt.Errorf("take checkpoint %s: %w", name, err)
	}
	return c.Resolve(ctx, point)
}

// A loadedPoint is a point with its run, spec and state read from the store.
type loadedPoint struct {
	run.Checkpoint
	run   run.Record
	spec  run.Spec
	state run.State
}

func (c *Client) resolve(ctx context.Context, point Point) (at loadedPoint, err error) {
	if at.run, err = c.store.Find(ctx, point.Run); err != nil {
		return at, err
	}
	if at.Checkpoint, err = c.findCheckpoint(ctx, at.run, point.Turn); err != nil {
		return at, err
	}
	if at.spec, err = state.Load[run.Spec](ctx, c.store.Objects, at.run.Spec); err == nil {
		at.state, err = state.Load[run.State](ctx, c.store.Objects, at.State)
	}
	return at, wrapRun(at.run.ID, err)
}

// head returns the latest state of a run, which need not be a checkpoint.
func (c *Client) head(ctx context.Context, rec run.Record) (at loadedPoint, err error) {
	at.run, at.Turn = rec, rec.Head.Checkpoint
	if at.spec, err = state.Load[run.Spec](ctx, c.store.Objects, rec.Spec); err == nil {
		at.state, err = state.Named(ctx, c.store.Objects, rec.Head.State)
	}
	return at, wrapRun(rec.ID, err)
}

// findCheckpoint reads all of a run's only for a name, or to say which there are.
func (c *Client) findCheckpoint(ctx context.Context, rec run.Record, turn string) (run.Checkpoint, error) {
	if number, err := strconv.Atoi(cmp.Or(turn, strconv.Itoa(rec.Head.Checkpoint))); err == nil {
		ofTurn, err := c.store.CheckpointsOfTurn(ctx, rec.ID, number)
		if found, missing := pick(rec, ofTurn, turn); err != nil || missing == nil {
			return found, err
		}
	}
	all, readErr := c.store.Checkpoints(ctx, rec.ID)
	found, err := pick(rec, all, turn)
	return found, cmp.Or(readErr, err)
}

func pick(rec run.Record, all []run.Checkpoint, turn string) (run.Checkpoint, error) {
	number, notNumber := strconv.Atoi(turn)
	matches := func(c run.Checkpoint) bool { return c.Name == "" && c.Turn == number }
	switch {
	case turn == "":
		// A run that was rewound to a named checkpoint is at that one.
		if i := slices.IndexFunc(all, func(c run.Checkpoint) bool {
			return c.State.String() == rec.Head.State && c.Turn == rec.Head.Checkpoint
		}); i >= 0 {
			return all[i], nil
		}
		number = rec.Head.Checkpoint
	case notNumber != nil:
		matches = func(c run.Checkpoint) bool { return c.Name == turn }
	}

	var names []string
	last := rec.ForkedAt
	for _, c := range slices.Backward(all) {
		if matches(c) {
			return c, nil
		}
		if c.Name != "" {
			names = append(names, c.Name)
		} else {
			last = max(last, c.Turn)
		}
	}
	known := fmt.Sprintf("its turns are %d to %d", rec.ForkedAt, last)
	if len(names) > 0 {
		known += ", and its checkpoints " + strings.Join(names, ", ")
	}
	if notNumber == nil && number >= 0 && number < rec.ForkedAt {
		known += "; earlier ones are those of run " + rec.Parent
	}
	return run.Checkpoint{}, belay.Invalid("run %s has no turn %q; %s", rec.ID, turn, known)
}
