package outside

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
	"github.com/belay/belay/internal/base/clock"
	"github.com/belay/belay/internal/base/text"
	"github.com/belay/belay/internal/config"
	"github.com/belay/belay/internal/model"
	"github.com/belay/belay/internal/run"
	"github.com/belay/belay/internal/runtime/calls"
	"github.com/belay/belay/internal/tools"
)

// record makes the outcome of the agent's turn, or as much of it as there has been.
func (t *turn) record(ctx context.Context) (err error) {
	recorded := &t.Out.State.Agent
	if t.end != nil {
		if err := t.checkEnd(); err != nil {
			return err
		}
	}
	recorded.Home, err = t.snapshotAgent(ctx)
	if errors.Is(err, errHasSecret) { // if it must start again, it gets a recap
		recorded.Conversation, recorded.Home, err = "", "", nil
	}
	if err != nil {
		return err
	}
	recorded.Busy, recorded.MidTurn, recorded.Asked, recorded.Stamp = t.end == nil, t.asked != nil, "", text.NewID()
	t.process.stamp, t.Out.State.Checked, t.Out.MidTurn = recorded.Stamp, 0, recorded.MidTurn
	if t.restarts {
		t.Session.StopAgent()
		recorded.Conversation, recorded.Home = "", ""
	}
	t.addCallSummary()
	if t.asked != nil {
		recorded.Asked = approvalKey(t.asked.Call)
		t.Out.Log(*t.asked)
	} else {
		t.addReply()
	}
	recorded.Told = len(t.Out.Messages)

	for _, call := range t.results {
		after, err := calls.After(ctx, t.Attempt, call.ToolCall, tools.Result{Output: call.result.Output, Failed: call.result.Failed})
		if err != nil {
			return err
		}
		if feedback := strings.TrimPrefix(after.Output, call.result.Output); feedback != "" {
			t.Out.Tell("About your call " + text.Line(model.Label(call.Name, call.Arguments), 300) + ":" + feedback)
		}
		t.Out.CountRepeat(t.chain.Config.MaxRepeats, model.Label(call.Name, call.Arguments), call.result.Output)
	}
	// Agents look up hosts of their own accord, and each message costs them a restart. So they hear only of what may explain a failure.
	notes := calls.Notes(t.Attempt)
	if len(notes) > 0 && slices.ContainsFunc(t.results, func(call finishedCall) bool { return call.result.Failed }) {
		t.Out.Tell("About your last calls:\n" + strings.Join(notes, "\n"))
	} else {
		t.Out.Hint = ""
	}
	undone, err := t.Files.KeepCall(ctx)
	if err != nil {
		return err
	}
	if undone != "" {
		t.Out.Tell("Your latest changes to the files were rolled back, because " + undone + ".")
	}
	return nil
}

// checkEnd judges the end of a prompt.
func (t *turn) checkEnd() error {
	if t.model.ID == "" && t.end.Usage != (belay.Usage{}) {
		t.Out.Spent = t.end.Usage
		t.Stream.Emit(t.end.Usage)
	}
	CloseCalls(t.Attempt, belay.ToolResult{Output: "The agent ended its turn with no result for this call, which may still be running.", Failed: true})
	switch said := strings.TrimSpace(t.said.String()); {
	case t.refusal != nil && t.refusal.Fault.Class == model.Rejected && !t.fresh:
		t.restartConversation()
	case t.refusal != nil: // some report that as an answer
		return t.refusal
	case t.denied: // some take that for the end
		t.Out.Tell("Go on without it.")
	case t.end.Err != nil:
		return t.failure(t.process.Stop(fmt.Errorf("failed: %w", t.end.Err)))
	case t.end.Stop == model.Refused:
		return run.Fail(strings.TrimSuffix("the agent refused to go on: "+said, ": "))
	case t.end.Stop == model.Cut:
		t.Out.CountRepeat(t.chain.Config.MaxRepeats, "cut off")
		t.Out.Tell("You were cut off by a limit. Go on from where you stopped.")
	case said == "" && len(t.results) == 0 && t.agent.Protocol == agent.ACP:
		return t.failure(errors.New("gave an empty reply"))
	}
	return nil
}

// restartConversation has the agent start again from a recap. The service has
// refused something in its conversation, and only the agent could repair that.
func (t *turn) restartConversation() {
	t.restarts = true
	t.said.Reset()
	t.Out.Log(belay.RequestRepaired{Model: t.model.ID, Change: "started the agent's conversation again from a recap", Cause: t.Session.Mask.Hide(t.refusal.Fault.Words)})
	t.Out.CountRepeat(t.chain.Config.MaxRepeats, "refused")
	t.Out.Tell("Your conversation was started again, because the model's service refused it: " + t.Session.Mask.Hide(t.refusal.Fault.Words) + "\nDo not repeat what caused that.")
}

// addCallSummary adds to the transcript enough of the agent's own calls for a recap.
func (t *turn) addCallSummary() {
	lines := []string{"Your calls, and the end of each result:"}
	for _, call := range t.results {
		lines = append(lines, text.Line(model.Label(call.Name, call.Arguments), 400)+"\n→ "+tools.End(call.result.Output))
	}
	if len(t.results) > 0 {
		t.Out.Messages = append(t.Out.Messages, model.Aside(strings.Join(lines, "\n")))
	}
}

// addReply adds to the transcript what the agent said, and its calls of the run's tools.
func (t *turn) addReply() {
	reply := model.Message{Role: model.Assistant, Turn: t.Out.State.Turn, Parts: []model.Part{{Text: t.Session.Mask.Hide(t.said.String())}}}
	if t.end != nil {
		t.process.bridged = nil
	}
	for _, call := range t.process.bridged {
		reply.Parts = append(reply.Parts, model.Part{Call: &call.Call})
	}
	t.Out.AddReply(reply)
	if p := t.process; len(p.bridged) > 0 {
		p.bridgeTimer = time.AfterFunc(min(bridgeTimeout-time.Since(p.bridged[0].Arrived), cmp.Or(t.chain.Config.Linger, config.DefaultLinger)), func() { _ = p.Stop(nil) })
	}
}

// snapshotAgent returns a snapshot of the agent's state, once that has stopped changing.
func (t *turn) snapshotAgent(ctx context.Context) (taken string, err error) {
	if t.Out.State.Agent.Conversation == "" {
		return "", nil
	}
	if t.process.gateway.SawSecret() { // which a database may have cut in two
		return "", errHasSecret
	}
	if err = clock.Sleep(ctx, t.agent.Settle); err == nil {
		ctx, err = t.Hold(ctx)
	}
	for try, last := 0, "?"; err == nil && taken != last && try < 20; try++ {
		last = taken
		if remote := t.Session.Remote(); remote != nil {
			err = remote.FetchAgent(ctx, t.process.home.Options().Ignore)
		}
		if err == nil {
			taken, err = t.process.home.Snapshot(ctx)
		}
	}
	return taken, err
}
