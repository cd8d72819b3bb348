package runtime

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/agent"
	"github.com/belay/belay/internal/gateway"
	"github.com/belay/belay/internal/model"
	"github.com/belay/belay/internal/permit"
	"github.com/belay/belay/internal/store"
	"github.com/belay/belay/internal/text"
	"github.com/belay/belay/internal/tools"
)

const (
	// lull is how long an idle agent must be silent. Its updates and its
	// requests come by different ways, and either may be first.
	lull = 10 * time.Millisecond
	// resultLag is how late an agent may report a result that the model is to get.
	// A call that is open for longer is one that goes on beside the conversation.
	resultLag = 2 * time.Second
)

// forwarded is the outcome of a call of the model.
type forwarded struct {
	main  bool
	usage belay.Usage
	err   error
}

// follow logs what the agent does and answers what it asks, until it is idle.
func (v *visit) follow(ctx context.Context) error {
	for {
		if err := v.proceed(ctx); err != nil {
			return err
		}
		silence, then := v.onSilence(ctx)
		// One main request is held at a time, and none is taken once the prompt is over.
		requests := v.guest.gate.Requests
		if v.guest.request != nil || v.end != nil {
			requests = nil
		}
		var err error
		select {
		case <-ctx.Done():
			return context.Cause(ctx)
		case update := <-v.guest.Updates():
			err = v.take(ctx, update)
		case request := <-requests:
			if v.guest.request = request; !request.Main {
				err = v.forward(ctx)
			}
		case call := <-v.guest.gate.Calls:
			v.guest.bridged = append(v.guest.bridged, call)
		case outcome := <-v.forwarded:
			err = v.account(outcome)
		case <-silence:
			if then == nil {
				return nil
			}
			err = then()
		}
		if err != nil {
			return err
		}
	}
}

// onSilence says what to do if nothing happens for a while: end the visit, if then is nil.
func (v *visit) onSilence(ctx context.Context) (after <-chan time.Time, then func() error) {
	g := v.guest
	// An agent may announce all the calls of a reply, and then ask about one at a time.
	held := len(v.running) == 0 && (v.asked != nil || len(g.bridged) > 0 || len(g.permissions) > 0)
	open := slices.ContainsFunc(v.state.Agent.Open, func(call belay.ToolCall) bool { return call.Name != agent.Subagent })
	switch {
	case v.inFlight > 0:
		return nil, nil
	case v.end != nil, held, g.request != nil && !open:
		return time.After(lull), nil
	case g.request != nil:
		return time.After(resultLag), func() error { return v.forward(ctx) }
	case open || v.agent.Protocol == agent.Command:
		return nil, nil
	}
	return time.After(v.patience), func() error { return v.failure(v.guest.stop(fmt.Errorf("did nothing for %s", v.patience))) }
}

// proceed lets through what the agent waits for, unless the visit is to end there.
func (v *visit) proceed(ctx context.Context) error {
	nested := slices.ContainsFunc(v.state.Agent.Open, func(call belay.ToolCall) bool { return call.Name == agent.Subagent })
	if v.guest.request != nil && v.asked == nil && len(v.guest.bridged) == 0 && (!v.begun || nested || v.agent.Protocol == agent.Command) {
		return v.forward(ctx)
	}
	// With no gateway to show where turns end, each permission after a result does.
	for len(v.guest.permissions) > 0 && v.asked == nil && (v.model.ID != "" || len(v.results) == 0 || len(v.running) > 0 || v.agent.Protocol == agent.Command) {
		if err := v.permit(ctx, v.guest.permissions[0]); err != nil || v.asked != nil {
			return err
		}
		v.guest.permissions = v.guest.permissions[1:]
	}
	return nil
}

func (v *visit) forward(ctx context.Context) error {
	if reached := v.spendReached(); reached != "" {
		return &setback{status: belay.Stopped, reason: reached}
	}
	request := v.guest.request
	if v.guest.request, v.inFlight = nil, v.inFlight+1; request.Main {
		v.begun, v.fault, v.denial = true, nil, ""
	}
	go func() {
		usage, err := request.Forward(ctx, v.model, v.patience)
		v.forwarded <- forwarded{request.Main, usage, err}
	}()
	return nil
}

func (v *visit) account(outcome forwarded) error {
	if v.inFlight--; outcome.usage != (belay.Usage{}) {
		priced := v.model.Priced(outcome.usage)
		v.spent = v.spent.Plus(priced)
		v.stream.emit(priced)
		v.stream.flush() // the agent is acting on the reply already
	}
	switch fault, ok := errors.AsType[*model.Fault](outcome.err); {
	case errors.Is(outcome.err, gateway.ErrAbandoned):
		v.begun = v.begun && !outcome.main
	case !ok:
		return outcome.err
	case !gateway.Mendable(fault):
		return setbackOf(v.model, fault)
	case outcome.main:
		v.fault, v.begun = fault, false
	}
	return nil
}

func (v *visit) take(ctx context.Context, update agent.Update) error {
	open, scope := &v.state.Agent.Open, v.scope("")
	switch event := update.Event.(type) {
	case nil:
		if v.end = cmp.Or(update.End, v.end); update.Permission != nil {
			v.guest.permissions = append(v.guest.permissions, update.Permission)
		}
	case belay.TextDelta:
		v.said.WriteString(event.Text)
		v.stream.emit(belay.TextDelta{Text: scope.Mask.Hide(event.Text)})
	case belay.ReasoningDelta:
		v.stream.emit(belay.ReasoningDelta{Text: scope.Mask.Hide(event.Text)})
	case belay.Custom:
		_ = scope.Emit(event.Name, event.Value) // a plan beyond the limits is only not shown
	case belay.ToolProgress:
		v.scope(event.ID).Progress(event.Line)
	case belay.ToolCall:
		event.Arguments = scope.Mask.HideJSON(event.Arguments)
		*open = append(*open, event)
		v.stream.emit(event)
		return v.mayAct(ctx)
	case belay.ToolResult:
		if i := slices.IndexFunc(*open, func(call belay.ToolCall) bool { return call.ID == event.ID }); i >= 0 {
			event.Name, event.Output = (*open)[i].Name, scope.Bound(event.Output)
			v.results = append(v.results, finishedCall{(*open)[i], event})
			*open = slices.Delete(*open, i, i+1)
			delete(v.running, event.ID)
			v.stream.emit(event)
		}
	}
	return nil
}

// mayAct records, once for a visit, that the agent's calls may have effects.
func (v *visit) mayAct(ctx context.Context) error {
	if v.acting {
		return nil
	}
	v.acting = true
	return v.attempt.Act(ctx)
}

// permit answers a permission by the profile's rules, or else asks a person.
func (v *visit) permit(ctx context.Context, p *agent.Permission) error {
	label := v.seat.mask.Hide(tools.Label(p.Call.Name, p.Call.Arguments))
	verdict, refusal := v.judgeOutside(p)
	if refusal == "" && verdict.Decision == permit.Ask {
		answer := v.run.Answer
		if p.Call.Arguments = v.seat.mask.HideJSON(p.Call.Arguments); answer == nil || v.state.Agent.Asked != identity(p.Call) {
			v.asked = &belay.InputRequested{ID: store.NewID(), Kind: belay.Approval, Run: v.run.ID, Call: p.Call, Text: label}
			return nil
		}
		if v.state.Agent.Asked = ""; !answer.Approved {
			refusal = tools.Refusal("Not run: the user denied it", *answer).Output
		}
		// The protocol has no place for a reason.
		if answer.Text != "" {
			v.tell("About your call " + text.Line(label, 300) + ": " + refusal)
		}
	}
	var err error
	if refusal == "" {
		refusal, err = v.beforeCall(ctx, p.Call)
	}
	if refusal != "" {
		v.denial = "About your call " + text.Line(label, 300) + ": " + refusal
		_ = v.take(ctx, agent.Update{Event: belay.ToolResult{ID: p.Call.ID, Output: refusal, Failed: true}}) // not all report it
	} else if err == nil {
		err = v.mayAct(ctx)
		if p.Call.Name != agent.Subagent { // which counts by its own calls
			v.running[p.Call.ID] = true
		}
	}
	p.Answer(refusal == "" && err == nil)
	return err
}

// identity is what an approval is for. An agent that makes a command again may
// describe it in other words.
func identity(call belay.ToolCall) string {
	if call.Name == "bash" {
		return tools.Label(call.Name, call.Arguments)
	}
	return call.Name + ": " + string(call.Arguments)
}

// judgeOutside judges a call of an agent's own as that of the built-in tools which do the same.
func (v *visit) judgeOutside(p *agent.Permission) (verdict permit.Verdict, refusal string) {
	calls := []belay.ToolCall{p.Call}
	if name := p.Call.Name; name == "edit" || name == "read" {
		for _, path := range p.Paths {
			calls = append(calls, belay.ToolCall{Name: name, Arguments: agent.Arguments("path", path)})
			if name == "edit" {
				calls = append(calls, belay.ToolCall{Name: "write", Arguments: agent.Arguments("path", path)})
			}
		}
	}
	for _, call := range calls {
		verdict = verdict.Stricter(v.judgeCall(call))
	}
	if !v.offers(p.Call.Name) && (p.Call.Name != "edit" || !v.offers("write")) {
		return verdict, "Not run: the profile does not have the tool " + p.Call.Name + "."
	}
	return verdict, v.forbidden(verdict, p.Call.Name == "edit")
}
