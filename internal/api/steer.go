package api

import (
	"bytes"
	"cmp"
	"context"

	"github.com/danielgtaylor/huma/v2"

	"github.com/belay/belay"
	"github.com/belay/belay/starter"
)

// An order is a request that steers a run. One with nothing to say needs no body.
type order[T any] struct {
	Target
	Keyed
	Body *T
}

// A Message is something more for a run's model to hear.
type Message struct {
	Text      string   `json:"text"`
	Images    [][]byte `json:"images,omitempty"`
	Interrupt bool     `json:"interrupt,omitempty" doc:"Cut the step in flight short"`
	Model     string   `json:"model,omitempty"`
	Profile   string   `json:"profile,omitempty"`
	Limits    Limits   `json:"limits,omitzero"`
}

// A Retry may name the model to go on with.
type Retry struct {
	Model string `json:"model,omitempty"`
}

// Changes say what is to differ as a run goes on.
type Changes struct {
	Prompt  string `json:"prompt,omitempty"`
	Model   string `json:"model,omitempty"`
	Profile string `json:"profile,omitempty"`
	Network bool   `json:"network,omitempty"`
	Limits  Limits `json:"limits,omitzero"`
}

func (c Changes) changes() starter.Changes {
	return starter.Changes{Prompt: c.Prompt, Model: c.Model, Profile: c.Profile, Network: c.Network, Limits: c.Limits.limits()}
}

// A Fork says where a new run starts from, and what is to differ.
type Fork struct {
	Turn turnName `json:"turn,omitempty"`
	ID   string   `json:"id,omitempty" doc:"The fork's id"`
	Changes
}

// A Rewind says where a run goes back to, and what is to differ.
type Rewind struct {
	Turn turnName `json:"turn"`
	Stop bool     `json:"stop,omitempty" doc:"Stop there, and do not go on"`
	Changes
}

// Approval names the request to approve.
type Approval struct {
	Request string `json:"request,omitempty" doc:"The request's id. The default is the only one that is open"`
}

// A Denial refuses a request.
type Denial struct {
	Approval
	Reason string `json:"reason,omitempty"`
}

// An Answer answers a question.
type Answer struct {
	Approval
	Text string `json:"text"`
}

// A turnName is a turn's number, or a checkpoint's name.
type turnName string

func (turnName) Schema(huma.Registry) *huma.Schema {
	return &huma.Schema{Description: "A turn's number, or a checkpoint's name", OneOf: []*huma.Schema{{Type: "integer"}, {Type: "string"}}}
}

func (t *turnName) UnmarshalJSON(written []byte) error {
	if string(written) != "null" {
		*t = turnName(bytes.Trim(written, `"`))
	}
	return nil
}

// steer adds the route of an order, which answers with the run.
func steer[T any](s *server, verb, summary string, do func(ctx context.Context, id string, body T, key Keyed) (belay.Run, error)) {
	op := operation(verb, "POST /v1/runs/{id}/"+verb, summary)
	if verb == "fork" {
		op = creating(op)
	}
	handle(s, op, func(ctx context.Context, in *order[T]) (belay.Run, error) {
		return do(ctx, in.ID, *cmp.Or(in.Body, new(T)), in.Keyed)
	})
}

func (s *server) steeringRoutes() {
	c := s.client
	steer(s, "send", "Give a run a message. One that has ended goes on", func(ctx context.Context, id string, m Message, k Keyed) (belay.Run, error) {
		return c.Send(ctx, id, starter.Message{Text: m.Text, Images: m.Images, Key: k.Key, Interrupt: m.Interrupt, Model: m.Model, Profile: m.Profile, Limits: m.Limits.limits()})
	})
	steer(s, "retry", "Make the step in flight again", func(ctx context.Context, id string, r Retry, _ Keyed) (belay.Run, error) {
		return c.Retry(ctx, id, r.Model)
	})
	steer(s, "resume", "Have a run go on that is paused, or that ended short", func(ctx context.Context, id string, changes Changes, _ Keyed) (belay.Run, error) {
		return c.Resume(ctx, id, changes.changes())
	})
	steer(s, "approve", "Approve a call or a plan", func(ctx context.Context, id string, a Approval, _ Keyed) (belay.Run, error) {
		return c.Approve(ctx, id, a.Request)
	})
	steer(s, "deny", "Refuse a call, a plan or a question", func(ctx context.Context, id string, d Denial, _ Keyed) (belay.Run, error) {
		return c.Deny(ctx, id, d.Request, d.Reason)
	})
	steer(s, "answer", "Answer a question", func(ctx context.Context, id string, a Answer, _ Keyed) (belay.Run, error) {
		return c.Answer(ctx, id, a.Request, a.Text)
	})
	steer(s, "fork", "Start a new run from a turn, by default the latest", func(ctx context.Context, id string, f Fork, k Keyed) (belay.Run, error) {
		return c.Fork(ctx, starter.Point{Run: id, Turn: string(f.Turn)}, k.runID(f.ID), f.changes())
	})
	steer(s, "rewind", "Take a run back to a turn", func(ctx context.Context, id string, r Rewind, _ Keyed) (belay.Run, error) {
		if r.Turn == "" {
			return belay.Run{}, belay.Invalid("give the turn to go back to")
		}
		return c.Rewind(ctx, starter.Point{Run: id, Turn: string(r.Turn)}, r.changes(), r.Stop)
	})
	handle(s, operation("pause", "POST /v1/runs/{id}/pause", "Have a run wait once its step in flight is done"), func(ctx context.Context, in *Target) (belay.Run, error) {
		return c.Pause(ctx, in.ID)
	})
	handle(s, operation("cancel", "POST /v1/runs/{id}/cancel", "Ask a run to end"), func(ctx context.Context, in *Target) (belay.Run, error) {
		if err := c.Cancel(ctx, in.ID); err != nil {
			return belay.Run{}, err
		}
		return c.Get(ctx, in.ID)
	})
}
