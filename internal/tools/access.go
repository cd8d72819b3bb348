package tools

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/base/hosts"
	"github.com/belay/belay/internal/base/text"
)

// AccessName is the name of the tool that asks for hosts.
const AccessName = "request_access"

// maxRequested keeps a request short enough for a person to read all of it.
const maxRequested = 10

type accessArguments struct {
	Hosts  []string `json:"hosts" jsonschema:"Each like api.example.com, *.example.com:443, or localhost:5432 for a port of the user's machine. The word packages stands for the package registries."`
	Reason string   `json:"reason" jsonschema:"Why the task needs them, in a sentence."`
}

// Access returns the tool that asks a person to allow more hosts than those that are.
// A child may not ask, since it never gets more than its parent.
func Access(allowed hosts.List, isChild bool) Tool {
	return defineCall(AccessName, "Ask the user to let commands reach more hosts, for the rest of the task. The task stands still until they answer, "+
		"which may take many hours, so ask only for what it cannot do without.", Talks, func(args accessArguments) (Call, error) {
		wanted, err := hosts.ParseList(args.Hosts)
		if err != nil {
			return Call{}, err
		}
		if len(wanted) == 0 || len(wanted) > maxRequested {
			return Call{}, errors.New("name between 1 and 10 hosts")
		}
		more := wanted.Beyond(allowed)
		switch {
		case len(more) == 0:
			return answered(Result{Output: "That is allowed already."}), nil
		case isChild:
			return answered(Failf("A child gets no more than its parent. Do what you can, and say in your report which hosts are needed.")), nil
		}
		return Call{
			Ask: &belay.InputRequested{Kind: belay.Approval, Text: fmt.Sprintf("reach %s (%s)", strings.Join(more, ", "), text.Line(args.Reason, 300))},
			Run: func(_ context.Context, scope Scope) (Result, error) {
				if !scope.Answer.Approved {
					return Refusal("The user did not allow it", *scope.Answer), nil
				}
				return Result{Output: "Commands may now reach " + strings.Join(more, ", ") + ".", Granted: more}, nil
			},
		}, nil
	})
}

func answered(result Result) Call {
	return Call{Run: func(context.Context, Scope) (Result, error) { return result, nil }}
}
