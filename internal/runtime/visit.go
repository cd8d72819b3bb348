package runtime

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/agent"
	"github.com/belay/belay/internal/config"
	"github.com/belay/belay/internal/gateway"
	"github.com/belay/belay/internal/model"
	"github.com/belay/belay/internal/step"
	"github.com/belay/belay/internal/store"
	"github.com/belay/belay/internal/text"
	"github.com/belay/belay/internal/tools"
)

// A visit is a step in which an outside agent works, until it is next idle.
//
// An agent is idle when it has ended its prompt, or when none of its calls is
// running and it waits for us: for the model, for a permission, or for one of the
// run's tools. Its files and its conversation then agree, and both are recorded.
type visit struct {
	*work
	guest    *guest
	agent    belay.Agent
	settings config.Config
	// model is the zero value for an agent that has no gateway.
	model    config.Model
	patience time.Duration

	// begun says that the turn has had its reply, so that the next call of the model ends it.
	begun, acting bool
	said          strings.Builder
	results       []finishedCall
	// running holds the calls that have been permitted, and have no result.
	running   map[string]bool
	forwarded chan forwarded
	inFlight  int
	// fault is that of the last main call of the model, and denial what the agent
	// was refused since then.
	fault  *model.Fault
	denial string
	// These say why the visit ends, unless that is a call of the model or of a tool.
	end   *agent.End
	asked *belay.InputRequested
}

type finishedCall struct {
	belay.ToolCall
	result belay.ToolResult
}

// callAgent has the run's agent take a turn.
func (w *work) callAgent(ctx context.Context) (_ step.Result, err error) {
	if next := w.next(); next.Kind != step.Agent {
		return w.commit(ctx, next)
	}
	if w.run.Acts >= 2*maxActs {
		return step.Result{}, &setback{status: belay.Failed, reason: "the agent's turn was interrupted every time"}
	}
	v := &visit{work: w, running: map[string]bool{}, forwarded: make(chan forwarded)}
	if v.agent, err = agent.Lookup(w.brief.Profile); err != nil {
		return step.Result{}, err
	}
	// A program cannot be told that its effect is unknown.
	if v.agent.Protocol == agent.Command {
		if err := w.mayRepeat(v.agent.Command, !w.repeatable(tools.Tool{Effect: tools.Runs})); err != nil {
			return step.Result{}, err
		}
	}
	if err := cmp.Or(v.findModel(), w.readMail(ctx)); err != nil {
		return step.Result{}, err
	}
	if err := w.prepare(ctx, w.brief.Profile.Network); err != nil {
		return step.Result{}, err
	}
	w.touch()

	inTime, cancel := w.withTimeLimit(ctx)
	defer cancel()
	if err = v.resume(inTime); err == nil && v.agent.Protocol == agent.Command {
		err = v.mayAct(ctx)
	}
	if err == nil {
		err = v.follow(inTime)
	}
	for cancel(); v.inFlight > 0; {
		_ = v.account(<-v.forwarded) // what was spent counts, however the visit ended
	}
	if err != nil {
		return step.Result{}, err
	}
	return v.record(ctx)
}

// resume gets the agent going: by answering what it waits for, or with a prompt.
func (v *visit) resume(ctx context.Context) (err error) {
	for _, queued := range v.state.Queued {
		v.stream.emit(belay.Message{Text: v.seat.mask.Hide(queued.Text())})
	}
	v.messages, v.state.Queued = slices.Concat(v.messages, v.state.Queued), nil
	was := &v.state.Agent
	news := v.messages[min(was.Told, len(v.messages)):]

	// An approval is spent if its call may have run, and must not run again unasked.
	if v.run.Acts > 0 && !v.repeatable(tools.Tool{Effect: tools.Runs}) {
		was.Asked = ""
	}

	// A prompt takes no further message, and one that is cancelled leaves some
	// agents confused. So a busy agent hears news by being started again.
	v.guest = v.seat.guest
	if g := v.guest; g == nil || g.stamp != was.Stamp || g.impatience != nil && !g.impatience.Stop() || was.Busy && !slices.EqualFunc(news, g.bridged, answers) || v.agent.Protocol == agent.Command {
		v.seat.evictGuest()
		v.closeCalls("The agent was stopped before this call ran.")
		if v.guest, err = v.invite(ctx); err != nil {
			return err
		}
		v.seat.guest = v.guest
		v.guest.Prompt(v.briefing(true, v.guest.Describe().Loaded))
	} else if was.Busy {
		for i, call := range g.bridged {
			call.Answer(news[i])
		}
		v.begun, g.bridged, g.impatience = was.MidTurn, nil, nil
	} else {
		v.guest.Prompt(v.briefing(false, true))
	}
	v.guest.stamp, v.state.Turn, v.state.Lost = "", v.run.Step.Turn, false
	return nil
}

func answers(m model.Message, call *gateway.Call) bool {
	return m.Role == model.ToolResult && m.CallID == call.ID
}

// closeCalls gives a result to each call of the agent's own that has none.
func (w *work) closeCalls(why string) {
	for _, call := range w.state.Agent.Open {
		w.stream.emit(belay.ToolResult{ID: call.ID, Name: call.Name, Output: why, Failed: true})
	}
	w.state.Agent.Open = nil
}

// record commits the agent's turn, or as much of it as there has been.
func (v *visit) record(ctx context.Context) (_ step.Result, err error) {
	now := &v.state.Agent
	if v.end != nil {
		if err := v.conclude(); err != nil {
			return step.Result{}, err
		}
	}
	if now.Home, err = v.settle(ctx); err != nil {
		return step.Result{}, err
	}
	now.Busy, now.MidTurn, now.Asked, now.Stamp = v.end == nil, v.asked != nil, "", store.NewID()
	v.guest.stamp, v.state.Checked, v.midTurn = now.Stamp, 0, now.MidTurn
	if v.asked != nil {
		now.Asked, v.events = identity(v.asked.Call), append(v.events, *v.asked)
	} else {
		v.addReply()
	}
	now.Told = len(v.messages)

	for _, call := range v.results {
		after, err := v.afterCall(ctx, call.ToolCall, tools.Result{Output: call.result.Output, Failed: call.result.Failed})
		if err != nil {
			return step.Result{}, err
		}
		if feedback := strings.TrimPrefix(after.Output, call.result.Output); feedback != "" {
			v.tell("About your call " + text.Line(tools.Label(call.Name, call.Arguments), 300) + ":" + feedback)
		}
		v.watchForLoop(v.settings, tools.Label(call.Name, call.Arguments), call.result.Output)
	}
	undone, err := v.keep(ctx, v.frozen())
	if err != nil {
		return step.Result{}, err
	}
	if undone != "" {
		v.tell("Your latest changes to the files were rolled back, because " + undone + ".")
	}
	return v.commit(ctx, v.next())
}

// conclude judges the end of a prompt.
func (v *visit) conclude() error {
	if v.model.ID == "" && v.end.Usage != (belay.Usage{}) {
		v.spent = v.end.Usage
		v.stream.emit(v.end.Usage)
	}
	v.closeCalls("The agent ended its turn with no result for this call, which may still be running.")
	switch said := strings.TrimSpace(v.said.String()); {
	case v.fault != nil: // some report that as an answer
		return setbackOf(v.model, v.fault)
	case v.denial != "": // some take that for the end
		v.tell(v.denial + " Go on without it.")
	case v.end.Err != nil:
		return v.failure(v.guest.stop(fmt.Errorf("failed: %w", v.end.Err)))
	case v.end.Stop == model.Refused:
		return &setback{status: belay.Failed, reason: strings.TrimSuffix("the agent refused to go on: "+said, ": ")}
	case v.end.Stop == model.Cut:
		v.watchForLoop(v.settings, "cut off")
		v.tell("You were cut off by a limit. Go on from where you stopped.")
	case said == "" && len(v.results) == 0 && v.agent.Protocol == agent.ACP:
		return v.failure(errors.New("gave an empty reply"))
	}
	return nil
}

// addReply adds the turn to the transcript, which for an outside agent holds what
// was said, the calls of the run's tools, and enough of its own for a recap.
func (v *visit) addReply() {
	if len(v.results) > 0 {
		account := []string{"Your calls, and the end of each result:"}
		for _, call := range v.results {
			account = append(account, text.Line(tools.Label(call.Name, call.Arguments), 400)+"\n→ "+tools.End(call.result.Output))
		}
		v.messages = append(v.messages, model.Aside(strings.Join(account, "\n")))
	}
	reply := model.Message{Role: model.Assistant, Turn: v.state.Turn, Parts: []model.Part{{Text: v.seat.mask.Hide(v.said.String())}}}
	if v.end != nil {
		v.guest.bridged = nil
	}
	for _, call := range v.guest.bridged {
		reply.Parts = append(reply.Parts, model.Part{Call: &call.Call})
	}
	v.nameCalls(reply)
	v.messages = append(v.messages, reply)
	for _, call := range reply.Calls() {
		v.events = append(v.events, callEvent(call))
	}
	if g := v.guest; len(g.bridged) > 0 {
		g.impatience = time.AfterFunc(min(bridgePatience, cmp.Or(v.settings.Linger, defaultLinger)), func() { _ = g.stop(nil) })
	}
}

// settle returns a snapshot of the agent's state, once that has stopped changing.
func (v *visit) settle(ctx context.Context) (taken string, err error) {
	if v.state.Agent.Conversation == "" {
		return "", nil
	}
	if err := cmp.Or(sleep(ctx, v.agent.Settle), v.hold(ctx)); err != nil {
		return "", err
	}
	for try, last := 0, "?"; err == nil && taken != last && try < 20; try++ {
		last = taken
		taken, err = v.guest.home.Snapshot(ctx)
	}
	return taken, err
}
