// Package tools holds the tools that the model sees.
package tools

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"strings"

	"github.com/google/jsonschema-go/jsonschema"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/model"
)

// An Effect is how far a tool's effects reach.
type Effect int

// The reaches of a tool.
const (
	Reads  Effect = iota // it changes nothing
	Writes               // it changes the workspace alone
	Runs                 // it does whatever the environment lets a command do
)

// A Scope is what a tool may use during one call.
type Scope struct {
	Workspace belay.Workspace
	// Offline says that commands have no network.
	Offline bool
	// Progress shows viewers a line. It does not block.
	Progress func(line string)
}

// A Result is what the model is told.
type Result struct {
	Output string
	// Image, if set, is shown with the output.
	Image *model.Image
	// Failed says that the call did not do what was meant.
	Failed bool
	// Background says that a command left processes running.
	Background bool
	// NeededNetwork says that the call seems to have failed for being offline.
	NeededNetwork bool
}

// Failf returns a failed result.
func Failf(format string, args ...any) Result {
	return Result{Output: fmt.Sprintf(format, args...), Failed: true}
}

// A Tool is something that the model can call.
type Tool struct {
	model.Tool
	Effect Effect
	bind   func(arguments json.RawMessage) (Action, error)
}

// An Action is a call with valid arguments. An error means that the workspace
// is broken or ctx has ended; whatever else goes wrong is a failed result.
type Action func(context.Context, Scope) (Result, error)

// define makes a tool whose schema and validation follow from the type A.
func define[A any](name, description string, effect Effect, run func(context.Context, Scope, A) (Result, error)) Tool {
	schema, err := jsonschema.For[A](nil)
	if err != nil {
		panic(err)
	}
	validator, resolveErr := schema.Resolve(nil)
	encoded, encodeErr := json.Marshal(schema)
	if err := errors.Join(resolveErr, encodeErr); err != nil {
		panic(err)
	}
	return Tool{model.Tool{Name: name, Description: description, Schema: encoded}, effect, func(arguments json.RawMessage) (Action, error) {
		var object map[string]any
		if err := json.Unmarshal(arguments, &object); err != nil {
			return nil, err
		}
		// Models write null for an argument that they leave out.
		maps.DeleteFunc(object, func(_ string, value any) bool { return value == nil })
		if err := validator.Validate(object); err != nil {
			return nil, err
		}
		var args A
		if err := json.Unmarshal(arguments, &args); err != nil {
			return nil, err
		}
		return func(ctx context.Context, scope Scope) (Result, error) {
			result, err := run(ctx, scope, args)
			if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
				return Failf("Could not %s %.200q: %v.", pathErr.Op, pathErr.Path, pathErr.Err), nil
			}
			return result, err
		}, nil
	}}
}

// A Set is the tools of a run, in the order in which the model sees them.
type Set []Tool

// Builtin returns bash, read, write and edit.
func Builtin() Set { return Set{bashTool(), readTool(), writeTool(), editTool()} }

// Describe returns what the model is told of each tool.
func (s Set) Describe() []model.Tool {
	described := make([]model.Tool, len(s))
	for i, tool := range s {
		described[i] = tool.Tool
	}
	return described
}

// Bind checks a call. Its error is written for the model.
func (s Set) Bind(call model.Call) (Action, Effect, error) {
	var names []string
	for _, tool := range s {
		if names = append(names, tool.Name); tool.Name != call.Name {
			continue
		}
		arguments, ok := call.Object()
		if !ok {
			return nil, 0, fmt.Errorf("the arguments of %s are not a JSON object", tool.Name)
		}
		action, err := tool.bind(arguments)
		if err != nil {
			return nil, 0, fmt.Errorf("invalid arguments for %s: %.500s", tool.Name, strings.TrimPrefix(err.Error(), "validating root: "))
		}
		return action, tool.Effect, nil
	}
	return nil, 0, fmt.Errorf("there is no tool named %.100q; the tools are %s", call.Name, strings.Join(names, ", "))
}

// Label describes a call to a person, like "bash: go test ./...".
func Label(name string, arguments json.RawMessage) string {
	var subject struct{ Command, Path string }
	_ = json.Unmarshal(arguments, &subject) // the name will do for anything else
	if subject.Command+subject.Path == "" {
		return name
	}
	return name + ": " + subject.Command + subject.Path
}
