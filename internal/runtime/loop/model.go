// Package loop is the built-in agent: its prompt, its call of the model, and compaction.
package loop

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/model"
	"github.com/belay/belay/internal/run"
	"github.com/belay/belay/internal/run/step"
	"github.com/belay/belay/internal/runtime/attempt"
	"github.com/belay/belay/internal/runtime/calls"
	"github.com/belay/belay/internal/runtime/modelcall"
)

// maxEmptyReplies is how often a model may answer with nothing before the run fails.
const maxEmptyReplies = 3

// CallModel is the step that opens a turn: it asks the model for its next message.
func CallModel(ctx context.Context, a *attempt.Attempt) error {
	out, state, turn := a.Out, &a.Out.State, a.Record.Step.Turn
	if err := a.ReadMessages(ctx); err != nil {
		return err
	}
	q, err := newQuestion(ctx, a)
	if err != nil {
		return err
	}
	offered, err := calls.Toolset(ctx, a)
	if err != nil {
		return err
	}
	if needsCompaction(out, q.Models[0].Facts) {
		out.Next = step.Do(step.Compact, turn, "compact the context")
		return nil
	}
	run.WarnOfLimits(a.Input, out)
	cache := state.Cache.At(time.Now())
	q.System, q.Messages, q.Tools, q.LongCache, q.shown = systemPrompt(a, offered), slices.Concat(out.Messages, finishExchange(state.Finish), state.Queued), offered.Describe(), cache.Long(), true

	q.Encodings = &a.Session.Encodings
	reply, err := q.ask(ctx)
	if run.HasFault(err, model.TooLong) && state.Context.Overflows < maxOverflows {
		state.Context.Overflows++
		for !planCompaction(out).Shrinks() && state.Context.Overflows < maxOverflows {
			state.Context.Overflows++
		}
		out.Log(belay.StepDiscarded{Reason: err.Error()})
		out.Next = step.Do(step.Compact, turn, "shrink the context")
		return nil
	}
	if err != nil {
		return err
	}
	if strings.TrimSpace(reply.Message.Text()) == "" && len(reply.Message.Calls()) == 0 {
		return handleEmptyReply(out, reply)
	}

	state.Agent = run.Agent{} // its conversation is no longer the run's
	state.Turn, state.Cache, state.Queued, state.Checked = turn, cache, nil, 0
	state.Finish.Forget()
	out.Messages, reply.Message.Turn = q.Messages, turn
	out.AddReply(reply.Message)
	state.Context = run.Context{Tokens: reply.Usage.InputTokens + reply.Usage.OutputTokens, Messages: len(out.Messages)}

	// A model that is cut off every time is in a loop like any other.
	switch made, cutOff := reply.Message.Calls(), reply.Stop == model.Cut; {
	case len(made) > 0 && (cutOff || unfinished(made[len(made)-1])):
		calls.SkipPending(a, "your reply was cut off by the limit on output, so none of its calls ran. Make them again in smaller pieces")
		out.CountRepeat(q.Config.MaxRepeats, "cut off")
	case cutOff:
		out.CountRepeat(q.Config.MaxRepeats, "cut off")
		out.Tell("Your reply was cut off by the limit on output. Go on from where it stopped.")
	}
	return nil
}

// handleEmptyReply has the model asked again: with a higher limit on output, if its reasoning used that up.
func handleEmptyReply(out *run.Outcome, reply modelcall.Result) error {
	reason := "the model's reply was empty"
	if reply.Stop == model.Cut {
		reason += ": its reasoning used up the limit on output"
	}
	if !reply.Raised {
		return run.Retry(maxEmptyReplies, reason)
	}
	out.Log(belay.StepDiscarded{Reason: reason + ", which is now raised"})
	return nil
}

// unfinished reports whether a call's arguments stop in the middle. Some
// services label such a reply as complete.
func unfinished(call model.Call) bool {
	err := json.NewDecoder(strings.NewReader(call.Arguments)).Decode(new(json.RawMessage))
	return errors.Is(err, io.ErrUnexpectedEOF)
}
