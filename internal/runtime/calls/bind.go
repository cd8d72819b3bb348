package calls

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/model"
	"github.com/belay/belay/internal/runtime/attempt"
	"github.com/belay/belay/internal/tools"
)

// A Bound is a call of the built-in agent's, with its tool and what the rules say of it.
type Bound struct {
	model.Call
	Tool   tools.Tool
	Action tools.Call
	// Refusal says why it may not run, and Ask what a person must answer first.
	Refusal string
	Ask     *belay.InputRequested
}

// Bind finds the tool for a call, and authorizes it. Answer is what a person has said about it, if anything.
func Bind(a *attempt.Attempt, offered tools.Set, call model.Call, answer *belay.InputReceived) Bound {
	tool, action, err := offered.Bind(call)
	if err != nil {
		return Bound{Call: call, Refusal: fmt.Sprintf("Not run: %v.", err)}
	}
	refusal, ask := Authorize(a, Request{
		Call: call.Event(), StandsFor: action.StandsFor, Writes: tool.Effect == tools.Writes || tool.Changes, Ask: action.Ask, Answer: answer,
	})
	return Bound{call, tool, action, refusal, ask}
}

// pathIn returns the path in a call of a file tool, or "".
func pathIn(call belay.ToolCall) string {
	if !slices.Contains([]string{"read", "write", "edit"}, call.Name) {
		return ""
	}
	return argument(call, "path")
}

// argument returns the string with a name among a call's arguments, or "".
func argument(call belay.ToolCall, name string) (value string) {
	var fields map[string]json.RawMessage
	_ = json.Unmarshal(call.Arguments, &fields) // a call that is wrong is refused later
	_ = json.Unmarshal(fields[name], &value)
	return value
}

func startsAtHome(call model.Call) bool { return strings.HasPrefix(pathIn(call.Event()), "~/") }

// ExpandHome returns a call of a file tool with the path that a shell would see, if its own starts with ~/.
// That is then the path which the rules and the hooks get.
func ExpandHome(ctx context.Context, a *attempt.Attempt, call model.Call) (model.Call, error) {
	if !startsAtHome(call) {
		return call, nil
	}
	if err := a.Files.Prepare(ctx); err != nil {
		return call, err
	}
	var home strings.Builder
	if _, err := a.Session.Workspace.Run(ctx, belay.Command{Args: []string{"sh", "-c", "printf %s ~"}, Output: &home}); err != nil {
		return call, err
	}
	var fields map[string]json.RawMessage
	_ = json.Unmarshal(call.Event().Arguments, &fields)                        // it has a path
	fields["path"], _ = json.Marshal(home.String() + pathIn(call.Event())[1:]) // a string cannot fail
	arguments, err := json.Marshal(fields)
	call.Arguments = string(arguments)
	return call, err
}
