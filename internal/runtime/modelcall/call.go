package modelcall

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"slices"

	"github.com/belay/belay/internal/config"
	"github.com/belay/belay/internal/model"
	"github.com/belay/belay/internal/model/catalog"
	"github.com/belay/belay/internal/model/compaction"
	"github.com/belay/belay/internal/model/repair"
)

// A Call is a request to one model.
type Call struct {
	// Model has been through [Caller.Learn].
	Model config.Model
	// Request has no name, id, workarounds or limit on output: those follow from the model.
	Request model.Request
	// Repairs are those that earlier requests of the conversation have needed with this model.
	Repairs  repair.List
	Timeouts model.Timeouts
	// OnRepair, if set, is told of new repairs once the service has taken them, before any delta.
	OnRepair func(change, cause string)
	// OnDelta, if set, gets each piece of the reply.
	OnDelta func(model.Delta)
	// OnDiscard, if set, is told the usage of a whole reply that is not the result.
	OnDiscard func(catalog.Usage)
}

// A Result is the outcome of a call. After an error it has only the usage.
type Result struct {
	model.Reply
	// Message is the reply as an entry of the transcript, without its turn.
	Message model.Message
	// Repairs are those for the next call, and Raised says that they raise the limit on output.
	Repairs repair.List
	Raised  bool
}

// Author names who can read a reply's opaque parts: the same model, over the same format.
func Author(m config.Model) string { return m.ID + " " + string(m.Provider.Format) }

// Do makes a call. It makes a further request only to repair one that was
// refused, or to use a renewed key. Its error is a [*model.Fault], or ctx's.
func (c *Caller) Do(ctx context.Context, call Call) (result Result, err error) {
	err = c.With(ctx, call.Model, func(client model.Client, _ model.Endpoint) error {
		result, err = newSearcher(call, client).run(ctx)
		return err
	})
	return result, err
}

// request returns the request before any repair.
func (call Call) request() model.Request {
	req, m := call.Request, call.Model
	req.ID, req.Name, req.Effort, req.MaxOutput = Author(m), m.Name, m.NearestEffort(req.Effort), firstOutputLimit(m)
	if m.NoSummary {
		req.Workarounds = []model.Workaround{model.NoSummary}
	}
	if platform := m.Platform(); platform != "" && platform != model.Azure { // the others have it for some models at most
		req.Workarounds = append(slices.Clip(req.Workarounds), model.NoStrict)
	}
	return req
}

// send makes one request.
func (call Call) send(ctx context.Context, client model.Client, req model.Request, onDelta func(model.Delta)) (Result, error) {
	m := call.Model
	if size := compaction.RequestTokens(req); m.Platform() == model.Ollama && m.Window > 0 && size > m.Window {
		return Result{}, &model.Fault{Class: model.TooLong, Words: fmt.Sprintf("it has about %d tokens, and OLLAMA_CONTEXT_LENGTH allows %d", size, m.Window)}
	}
	var prefix string
	if m.Provider.Format == config.Messages && !req.Has(model.AllReasoning) {
		req, prefix = req.Bind()
	}

	ctx, timer := model.Watch(ctx, call.Timeouts)
	defer timer.Stop()
	reply, err := client.Stream(ctx, req, func(delta model.Delta) {
		timer.SawContent()
		onDelta(delta)
	})
	message := model.Message{Role: model.Assistant, Parts: reply.Parts, Model: req.ID, Prefix: prefix}
	if err == nil && reply.Stop == model.Refused {
		return Result{Reply: model.Reply{Usage: reply.Usage}}, model.Decline(cmp.Or(reply.Refusal, message.Text()))
	}
	return Result{Reply: reply, Message: message}, err
}

const (
	// usualOutput is the limit on a reply for a model whose own is unknown, where the format wants one.
	usualOutput = 64_000
	// leastRaised is the lowest that a limit is raised to.
	leastRaised = 32_000
)

// firstOutputLimit returns the limit on a reply until one has been cut, or 0 to
// leave it to the service. Only Messages must have one, and some services of the
// other formats count one that is sent against the rate limit or the credit.
func firstOutputLimit(m config.Model) int64 {
	switch {
	case m.Configured.MaxOutput > 0:
		return m.Configured.MaxOutput
	case m.Provider.Format != config.Messages:
		return 0
	}
	return min(cmp.Or(m.MaxOutput, usualOutput), highestOutputLimit(m))
}

func highestOutputLimit(m config.Model) int64 {
	return min(cmp.Or(m.MaxOutput, math.MaxInt32), cmp.Or(m.Window/2, math.MaxInt32))
}

// raiseOutput adds the repair that doubles the limit, if the reply was cut and the user has set none.
func (call Call) raiseOutput(repairs repair.List, result Result) (_ repair.List, raises bool) {
	if result.Stop != model.Cut || call.Model.Configured.MaxOutput > 0 {
		return repairs, false
	}
	limit := func(l repair.List) int64 {
		return l.Apply(model.Request{MaxOutput: firstOutputLimit(call.Model)}).MaxOutput
	}
	was := max(limit(repairs), result.Usage.OutputTokens)
	raised := append(slices.Clip(repairs), repair.Repair{Kind: repair.RaiseOutput, Limit: min(max(leastRaised, 2*was), highestOutputLimit(call.Model))})
	if limit(raised) <= was {
		return repairs, false
	}
	return raised, true
}
