package starter

import (
	"cmp"
	"context"
	"slices"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/run"
	"github.com/belay/belay/internal/store/state"
)

// A Turn is what was said and done in one turn, without its discarded steps.
type Turn struct {
	Checkpoint
	// Messages holds what the model was told, other than results.
	Messages []string `json:"messages"`
	// Text is what the model said.
	Text  string      `json:"text"`
	Calls []Call      `json:"calls"`
	Usage belay.Usage `json:"usage"`
	// Changes is what the turn did to the files.
	Changes *Diff `json:"-"`
}

// A Call is a tool call with its result.
type Call struct {
	belay.ToolCall
	Output string `json:"output"`
	Failed bool   `json:"failed"`
}

// Turn returns the turn that leads up to a point.
func (c *Client) Turn(ctx context.Context, point Point) (Turn, error) {
	at, err := c.resolve(ctx, point)
	if err != nil {
		return Turn{}, err
	}
	turn := Turn{Checkpoint: describeCheckpoint(at.run.ID, at.Checkpoint), Messages: []string{}, Calls: []Call{}}

	// The turn's first checkpoint says which it followed.
	before, after := at.spec.Base, int64(0)
	own, ownErr := c.store.CheckpointsOfTurn(ctx, at.run.ID, at.Turn)
	first := append(own, at.Checkpoint)[0]
	earlier, err := c.store.CheckpointsOfTurn(ctx, at.run.ID, first.Parent)
	if err := cmp.Or(ownErr, err); err != nil {
		return Turn{}, err
	}
	for _, k := range earlier {
		if k.Name == "" && k.Turn != at.Turn && k.Seq <= first.Seq {
			previous, err := state.Load[run.State](ctx, c.store.Objects, k.State)
			if err != nil {
				return Turn{}, wrapRun(at.run.ID, err)
			}
			before, after = previous.Workspace, k.Seq
		}
	}
	if turn.Changes, err = c.diff(ctx, at, before, at.state.Workspace); err != nil {
		return Turn{}, err
	}

	var kept []belay.Event
	for event, err := range c.Events(ctx, at.run.ID, after) {
		if err != nil {
			return Turn{}, err
		}
		if event.Seq > at.Seq {
			break
		}
		if event.Turn != at.Turn {
			continue
		}
		switch data := event.Data.(type) {
		case belay.Usage:
			turn.Usage = turn.Usage.Plus(data)
		case belay.StepDiscarded:
			kept = slices.DeleteFunc(kept, func(e belay.Event) bool { return e.Step == event.Step })
		default:
			kept = append(kept, event)
		}
	}
	turn.addEvents(kept)
	return turn, nil
}

func (t *Turn) addEvents(events []belay.Event) {
	var said []byte
	for _, event := range events {
		switch data := event.Data.(type) {
		case belay.Message:
			t.Messages = append(t.Messages, data.Text)
		case belay.TextDelta:
			said = append(said, data.Text...)
		case belay.ToolCall:
			t.Calls = append(t.Calls, Call{ToolCall: data})
		case belay.ToolResult:
			if i := slices.IndexFunc(t.Calls, func(c Call) bool { return c.ID == data.ID }); i >= 0 {
				t.Calls[i].Output, t.Calls[i].Failed = data.Output, data.Failed
			}
		}
	}
	t.Text = string(said)
}
