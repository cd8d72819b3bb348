package loop

import (
	"cmp"
	"context"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/base/text"
	"github.com/belay/belay/internal/model"
	"github.com/belay/belay/internal/run"
	"github.com/belay/belay/internal/runtime/attempt"
	"github.com/belay/belay/internal/runtime/calls"
)

const finishQuestion = `Before this run ends: is all that the user asked for done, and have you checked it? Call no tool now. Answer with one line, in one of these forms:

done
continue: what is left that you can still do or check
partial: what is left, and why you give up on it
blocked: what you need that only the user can give`

// maxFinishReason is the length of an outcome's reason, in characters.
const maxFinishReason = 400

var finishAnswer = regexp.MustCompile(`(?im)^[ \t*_>#` + "`" + `-]*(done|continue|partial|blocked)[*_` + "`" + `]*[ \t]*(?:[:.,;!—–-]((?s).*)|$)`)

// CheckFinish is the step that asks a model which has answered whether its task is done. It is no turn,
// and adds to the conversation only if the run goes on, so that the answer stays the run's output.
func CheckFinish(ctx context.Context, a *attempt.Attempt, hook run.Hook) error {
	out, check := a.Out, &a.Out.State.Finish
	q, err := newQuestion(ctx, a)
	if err != nil {
		return err
	}
	offered, err := calls.Toolset(ctx, a)
	if err != nil {
		return err
	}
	// It begins as the last request did, and so is read from the service's cache.
	q.System, q.Tools, q.LongCache = systemPrompt(a, offered), offered.Describe(), out.State.Cache.At(time.Now()).Long()
	q.Messages = slices.Concat(out.Messages, []model.Message{model.Aside(finishQuestion)})
	reply, err := q.ask(ctx)
	switch {
	case run.HasFault(err, model.TooLong), run.HasFault(err, model.Rejected), run.HasFault(err, model.Declined), err != nil && a.SpendReached(out.Spent) != "":
		check.Record("", "") // the work is no worse for that
		return nil
	case err != nil:
		return err
	}

	word, reason := readFinishAnswer(reply.Message)
	check.Answer = cmp.Or(word, "something else")
	reason = cmp.Or(text.Line(a.Session.Mask.Hide(reason), maxFinishReason), "the model did not say what is left")
	switch word {
	case "continue":
		if check.Continue(reason, run.LimitReached(a.Input, out) != "") {
			id := fmt.Sprint("hook_", a.Record.Step.Number)
			out.Log(belay.HookCall{ID: id, Moment: hook.Moment, Name: hook.Name}, belay.HookResult{ID: id, Feedback: reason})
			out.Tell("Do what is left, and end with a report on the whole task:\n\n" + reason)
		}
	case "", string(belay.Done):
		check.Record(belay.Outcome(word), "")
	default:
		check.Record(belay.Outcome(word), reason)
	}
	return nil
}

// finishExchange returns what a conversation gains from the finish check when it goes on. With that,
// the next request begins as the check's did.
func finishExchange(check run.FinishCheck) []model.Message {
	if check.Answer == "" {
		return nil
	}
	return []model.Message{model.Aside(finishQuestion), model.Aside("You answered " + check.Answer + ". The run goes on, and you may call tools again.")}
}

// readFinishAnswer returns the first word of an answer to finishQuestion, or "", and the rest.
func readFinishAnswer(answer model.Message) (word, reason string) {
	if len(answer.Calls()) > 0 {
		return "continue", answer.Text()
	}
	found := finishAnswer.FindStringSubmatch(answer.Text())
	if found == nil {
		return "", ""
	}
	return strings.ToLower(found[1]), strings.TrimLeft(found[2], "*_` \t\n")
}
