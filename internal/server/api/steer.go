package api

import (
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	"fmt"
	"slices"
	"strings"

	"github.com/danielgtaylor/huma/v2"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/server/auth"
	"github.com/belay/belay/starter"
)

// A steerInput is a request that steers a run.
type steerInput[T any] struct {
	Target
	Body T
}

// A keyedSteerInput is a steerInput that a key makes safe to repeat.
type keyedSteerInput[T any] struct {
	Target
	Keyed
	Body T
}

// A Message is something more for a run's model to hear.
type Message struct {
	Text      string   `json:"text"`
	Images    [][]byte `json:"images,omitempty"`
	Interrupt bool     `json:"interrupt,omitempty" doc:"Cut the step in flight short"`
	Model     string   `json:"model,omitempty"`
	Effort    string   `json:"effort,omitempty"`
	Profile   string   `json:"profile,omitempty"`
	Verify    string   `json:"verify,omitempty"`
	Limits    Limits   `json:"limits,omitzero"`
}

// A Retry may name the model to go on with.
type Retry struct {
	Model string `json:"model,omitempty"`
}

// Changes say what is to differ as a run goes on.
type Changes struct {
	Prompt      string          `json:"prompt,omitempty"`
	Model       string          `json:"model,omitempty"`
	Effort      string          `json:"effort,omitempty"`
	Profile     string          `json:"profile,omitempty"`
	Verify      string          `json:"verify,omitempty"`
	Environment string          `json:"environment,omitempty"`
	Network     bool            `json:"network,omitempty"`
	Allow       []string        `json:"allow,omitempty" doc:"More hosts that commands may reach"`
	Resources   belay.Resources `json:"resources,omitzero"`
	Limits      Limits          `json:"limits,omitzero"`
}

func (c Changes) changes(only belay.Half) starter.Changes {
	return starter.Changes{Only: only, Prompt: c.Prompt, Model: c.Model, Effort: c.Effort, Profile: c.Profile, Verify: c.Verify, Environment: c.Environment, Network: c.Network, Allow: c.Allow, Resources: c.Resources, Limits: c.Limits.limits()}
}

// A Fork says where a new run starts from, and what is to differ.
type Fork struct {
	Turn turnName   `json:"turn,omitempty"`
	ID   string     `json:"id,omitempty" doc:"The fork's id"`
	Only belay.Half `json:"only,omitempty" enum:"files,conversation" doc:"Go back with this half, and keep the other as it is now"`
	Changes
}

// A Rewind says where a run goes back to, and what is to differ.
type Rewind struct {
	Turn turnName   `json:"turn"`
	Stop bool       `json:"stop,omitempty" doc:"Stop there, and do not go on"`
	Only belay.Half `json:"only,omitempty" enum:"files,conversation" doc:"Go back with this half, and keep the other as it is now"`
	Changes
}

// Approval names the request to approve.
type Approval struct {
	Request string `json:"request" minLength:"1" doc:"The id of one of the run's requests"`
}

// A Consent approves a request.
type Consent struct {
	Approval
	Message string `json:"message,omitempty" doc:"Sent to the run that asks, which gets it with the call's result"`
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

func steering(verb, summary string) huma.Operation {
	return operation(verb, "POST /v1/runs/{id}/"+verb, summary)
}

// orZero is for a body that may be left out.
func orZero[T any](body *T) T { return *cmp.Or(body, new(T)) }

func (s *server) steeringRoutes() {
	handle(s, steering("send", "Give a run a message. One that has ended goes on"), func(ctx context.Context, in *keyedSteerInput[Message]) (belay.Run, error) {
		m := in.Body
		return auth.Client(ctx).Send(ctx, in.ID, starter.Message{Text: m.Text, Images: m.Images, Key: in.Key, Interrupt: m.Interrupt, Model: m.Model, Effort: m.Effort, Profile: m.Profile, Verify: m.Verify, Limits: m.Limits.limits()})
	})
	handle(s, steering("retry", "Make the step in flight again"), func(ctx context.Context, in *steerInput[*Retry]) (belay.Run, error) {
		return auth.Client(ctx).Retry(ctx, in.ID, orZero(in.Body).Model)
	})
	handle(s, steering("pause", "Have a run wait once its step in flight is done"), func(ctx context.Context, in *Target) (belay.Run, error) {
		return auth.Client(ctx).Pause(ctx, in.ID)
	})
	handle(s, steering("resume", "Have a run go on that is paused, or that ended short"), func(ctx context.Context, in *steerInput[*Changes]) (belay.Run, error) {
		return auth.Client(ctx).Resume(ctx, in.ID, orZero(in.Body).changes(""))
	})
	handle(s, steering("cancel", "Ask a run to end"), func(ctx context.Context, in *Target) (belay.Run, error) {
		return auth.Client(ctx).Cancel(ctx, in.ID)
	})
	handle(s, steering("approve", "Approve a call or a plan"), approve)
	handle(s, steering("deny", "Refuse a call, a plan or a question"), func(ctx context.Context, in *steerInput[Denial]) (belay.Run, error) {
		return auth.Client(ctx).Deny(ctx, in.ID, in.Body.Request, in.Body.Reason)
	})
	handle(s, steering("answer", "Answer a question"), func(ctx context.Context, in *steerInput[Answer]) (belay.Run, error) {
		return auth.Client(ctx).Answer(ctx, in.ID, in.Body.Request, in.Body.Text)
	})
	handle(s, creating(steering("fork", "Start a new run from a turn, by default the latest")), func(ctx context.Context, in *keyedSteerInput[*Fork]) (belay.Run, error) {
		f := orZero(in.Body)
		return auth.Client(ctx).Fork(ctx, starter.Point{Run: in.ID, Turn: string(f.Turn)}, in.runID(f.ID), f.changes(f.Only))
	})
	handle(s, steering("rewind", "Take a run back to a turn"), func(ctx context.Context, in *steerInput[Rewind]) (belay.Run, error) {
		return auth.Client(ctx).Rewind(ctx, starter.Point{Run: in.ID, Turn: string(in.Body.Turn)}, starter.RewindOptions{Changes: in.Body.changes(in.Body.Only), Stop: in.Body.Stop})
	})
}

// approve sends its message first, so that the model gets that with the call's result.
func approve(ctx context.Context, in *steerInput[Consent]) (belay.Run, error) {
	c := auth.Client(ctx)
	run, err := c.Get(ctx, in.ID)
	if words := in.Body.Message; err == nil && strings.TrimSpace(words) != "" {
		to := run.ID // if someone else has just answered
		if i := slices.IndexFunc(run.Requests, func(r belay.InputRequested) bool { return r.ID == in.Body.Request }); i >= 0 {
			to = run.Requests[i].Run
		}
		_, err = c.Send(ctx, to, starter.Message{Text: words, Key: fmt.Sprintf("%x", sha256.Sum256([]byte(in.Body.Request+" "+words)))})
	}
	if err != nil {
		return run, err
	}
	return c.Approve(ctx, in.ID, in.Body.Request)
}
