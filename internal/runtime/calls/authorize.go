// Package calls runs tool calls and what surrounds them, for both kinds of agent:
// permissions, hooks, checks and setup commands.
package calls

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/base/text"
	"github.com/belay/belay/internal/config/permit"
	"github.com/belay/belay/internal/model"
	"github.com/belay/belay/internal/runtime/attempt"
	"github.com/belay/belay/internal/tools"
)

// A Request is a call that an agent wants to make.
type Request struct {
	Call belay.ToolCall
	// Equivalents holds further calls whose rules apply to it too.
	Equivalents []belay.ToolCall
	// StandsFor, if set, holds the calls whose rules apply in place of its own.
	StandsFor []belay.ToolCall
	// Writes says that it changes files, or something beyond them.
	Writes bool
	// Ask is set for a call whose purpose is to ask a person.
	Ask *belay.InputRequested
	// Answer is what a person has said about this very call, if anything.
	Answer *belay.InputReceived
}

// Authorize returns why a call may not run, or what a person must answer first, or neither.
// It applies the rules of the run, and of every run above it.
func Authorize(a *attempt.Attempt, r Request) (refusal string, ask *belay.InputRequested) {
	judged := r.StandsFor
	if judged == nil {
		judged = []belay.ToolCall{r.Call}
	}
	lacking := slices.IndexFunc(judged, func(c belay.ToolCall) bool {
		return !offers(a.Spec, c.Name) && (c.Name != "edit" || !offers(a.Spec, "write"))
	})
	var verdict permit.Verdict
	for _, call := range slices.Concat(judged, r.Equivalents) {
		for _, policy := range a.Session.Policies {
			verdict = verdict.Stricter(policy.Judge(call.Name, call.Arguments, a.Session.Place()))
		}
	}
	switch name, mask := r.Call.Name, a.Session.Mask; {
	case lacking >= 0:
		return "Not run: the profile does not have the tool " + judged[lacking].Name + ".", nil
	case verdict.Decision == permit.Deny:
		return fmt.Sprintf("Not run: the rule %q denies it. Do not look for a way around that.", verdict.Rule), nil
	case r.Writes && a.Files.Frozen() != "":
		return "Not run, because " + a.Files.Frozen() + ".", nil
	case r.Answer != nil && !r.Answer.Approved && r.Ask == nil:
		return tools.Refusal("Not run: the user denied it", *r.Answer).Output, nil
	case r.Answer != nil, r.Ask == nil && verdict.Decision != permit.Ask:
		return "", nil
	default:
		ask = cmp.Or(r.Ask, &belay.InputRequested{Kind: belay.Approval, Text: mask.Hide(model.Label(name, r.Call.Arguments))})
		ask.ID, ask.Run, ask.Call = text.NewID(), a.Record.ID, r.Call
		ask.Call.Arguments = mask.HideJSON(r.Call.Arguments)
		return "", ask
	}
}
