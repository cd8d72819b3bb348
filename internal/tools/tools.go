// Package tools holds the tools that the model sees.
package tools

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"reflect"
	"slices"
	"strings"
	"sync"

	"github.com/google/jsonschema-go/jsonschema"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/base/secret"
	"github.com/belay/belay/internal/model"
)

// An Effect is how far a tool's effects reach.
type Effect int

// The effects, from narrowest to widest.
const (
	Talks   Effect = iota // it needs no workspace
	Reads                 // it changes nothing
	Writes                // it changes the workspace alone
	Runs                  // it does whatever the environment lets a command do
	Reaches               // it may do anything, anywhere
)

// A Scope is what a tool may use during one call.
type Scope struct {
	// Scope's Progress and Emit do not block.
	belay.Scope
	// Temp, if set, is a directory of the workspace's for files that are no part of the run.
	Temp string
	// Offline says that commands have no network.
	Offline bool
	// Notes, if set, says what the environment has done to commands, each thing once.
	Notes func() []string
	// Mask must hide secrets before any text is cut.
	Mask secret.Mask
	// Answer is set for a tool that asks a person.
	Answer *belay.InputReceived
}

// A Result is what the model is told.
type Result struct {
	Output string
	// Images are shown with the output.
	Images []model.Image
	// Failed says that the call did not do what was meant.
	Failed bool
	// ExitCode is that of a command.
	ExitCode int
	// Background says that a command left processes running.
	Background bool
	// NeededNetwork says that the call seems to have failed for being offline.
	NeededNetwork bool
	// Planned says that a person has approved a plan.
	Planned bool
	// Granted holds hosts that a person has allowed.
	Granted []string
}

// Failf returns a failed result.
func Failf(format string, args ...any) Result {
	return Result{Output: fmt.Sprintf(format, args...), Failed: true}
}

// A Tool is something that the model can call.
type Tool struct {
	model.Tool
	Effect Effect
	// Idempotent says that a call is safe to repeat, whatever its effect.
	Idempotent bool
	// Concurrent says that a call changes nothing, and may run at the same time as other such calls.
	Concurrent bool
	// Unlisted says that the model is not told of the tool, although it may call it.
	Unlisted bool
	// Changes says that a call may change something which no rollback is sure to reach.
	Changes bool
	// Instructions go into the system prompt, once for all the tools that have the same.
	Instructions string
	// Bind checks the arguments of a call, which are a JSON object.
	Bind func(arguments json.RawMessage) (Call, error)
}

// A Call is a tool with valid arguments.
type Call struct {
	// Ask, if set, is what a person must answer before Run.
	Ask *belay.InputRequested
	// StandsFor, if set, holds the calls of other tools by whose rules this one is judged.
	StandsFor []belay.ToolCall
	// Delegation or ChildAction, if set, takes the place of Run.
	Delegation  *Delegation
	ChildAction *ChildAction
	// Run fails only if the workspace is broken or ctx has ended. Whatever else
	// goes wrong is a failed result.
	Run func(context.Context, Scope) (Result, error)
}

// Define makes a tool whose schema and validation follow from the type A.
func Define[A any](name, description string, effect Effect, run func(context.Context, Scope, A) (Result, error)) Tool {
	return defineCall(name, description, effect, func(args A) (Call, error) {
		return Call{Run: func(ctx context.Context, scope Scope) (Result, error) {
			result, err := run(ctx, scope, args)
			if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
				return Failf("Could not %s %.200q: %v.", pathErr.Op, pathErr.Path, pathErr.Err), nil
			}
			return result, err
		}}, nil
	})
}

// defineCall is Define for a tool whose calls need more than a function to run.
func defineCall[A any](name, description string, effect Effect, bind func(A) (Call, error)) Tool {
	schema := compiledSchemaOf[A]()
	return Tool{Tool: model.Tool{Name: name, Description: description, Schema: schema.encoded, Essential: true}, Effect: effect, Concurrent: effect == Reads, Bind: func(arguments json.RawMessage) (Call, error) {
		var args A
		if err := schema.validate(arguments); err != nil {
			return Call{}, err
		}
		if err := json.Unmarshal(arguments, &args); err != nil {
			return Call{}, err
		}
		return bind(args)
	}}
}

type compiledSchema struct {
	encoded  json.RawMessage
	validate func(json.RawMessage) error
}

// compiledSchemas holds one for each type of arguments, since some tools are defined anew for every step.
var compiledSchemas sync.Map

func compiledSchemaOf[A any]() compiledSchema {
	if known, ok := compiledSchemas.Load(reflect.TypeFor[A]()); ok {
		return known.(compiledSchema)
	}
	encoded, schemaErr := SchemaOf[A]()
	validate, err := validator(encoded)
	if err := cmp.Or(schemaErr, err); err != nil {
		panic(err)
	}
	compiled := compiledSchema{encoded, validate}
	compiledSchemas.Store(reflect.TypeFor[A](), compiled)
	return compiled
}

// SchemaOf returns the closed JSON Schema of a struct.
func SchemaOf[A any]() (json.RawMessage, error) {
	schema, err := jsonschema.For[A](nil)
	if err != nil {
		return nil, err
	}
	for _, property := range schema.Properties {
		// Not every service takes a list of types, and null means "left out" anyway.
		if len(property.Types) == 2 && property.Types[0] == "null" {
			property.Type, property.Types = property.Types[1], nil
		}
	}
	return json.Marshal(schema)
}

// Compile prepares a JSON Schema for use. It may not refer to other documents.
func Compile(encoded json.RawMessage) (*jsonschema.Resolved, error) {
	var schema jsonschema.Schema
	if err := json.Unmarshal(encoded, &schema); err != nil {
		return nil, err
	}
	resolved, err := schema.Resolve(nil)
	if err != nil {
		return nil, err
	}
	// Only validation says whether it knows the schema's dialect.
	if err := resolved.Validate(nil); err != nil && strings.Contains(err.Error(), "cannot validate version") {
		return nil, err
	}
	return resolved, nil
}

func validator(schema json.RawMessage) (func(json.RawMessage) error, error) {
	resolved, err := Compile(schema)
	return func(arguments json.RawMessage) error {
		var object map[string]any
		if err := json.Unmarshal(arguments, &object); err != nil {
			return err
		}
		// Models write null for an argument that they leave out.
		maps.DeleteFunc(object, func(_ string, value any) bool { return value == nil })
		return resolved.Validate(object)
	}, err
}

// A Set is the tools of a run, in the order in which the model sees them.
type Set []Tool

// Builtin returns the tools that every worker has.
func Builtin() Set {
	return Set{bashTool(), readTool(), writeTool(), editTool(), waitTool(), questionTool(), planTool()}
}

// Describe returns what the model is told of each tool.
func (s Set) Describe() []model.Tool {
	described := make([]model.Tool, 0, len(s))
	for _, tool := range s {
		if !tool.Unlisted {
			described = append(described, tool.Tool)
		}
	}
	return described
}

// Instructions returns what the system prompt says of the tools.
func (s Set) Instructions() string {
	var all []string
	for _, tool := range s {
		if tool.Instructions != "" && !slices.Contains(all, tool.Instructions) {
			all = append(all, tool.Instructions)
		}
	}
	return strings.Join(all, "\n\n")
}

// Names returns the names of the tools.
func (s Set) Names() (names []string) {
	for _, tool := range s {
		names = append(names, tool.Name)
	}
	return names
}

// Bind checks a call. Its error is written for the model.
func (s Set) Bind(call model.Call) (Tool, Call, error) {
	i := slices.Index(s.Names(), call.Name)
	if i < 0 {
		return Tool{}, Call{}, fmt.Errorf("there is no tool named %.100q; the tools are %s", call.Name, strings.Join(s.Names(), ", "))
	}
	arguments, ok := call.Object()
	if !ok {
		return Tool{}, Call{}, fmt.Errorf("the arguments of %s are not a JSON object", call.Name)
	}
	// Decoders differ on a key that comes twice. The rules and the tool must not.
	var fields map[string]json.RawMessage
	_ = json.Unmarshal(arguments, &fields) // it is an object
	arguments, _ = json.Marshal(fields)
	bound, err := s[i].Bind(arguments)
	if err != nil {
		return Tool{}, Call{}, fmt.Errorf("invalid arguments for %s: %.500s", call.Name, strings.TrimPrefix(err.Error(), "validating root: "))
	}
	return s[i], bound, nil
}

// Arguments returns the JSON of an object with one string.
func Arguments(name, value string) json.RawMessage {
	encoded, _ := json.Marshal(map[string]string{name: value}) // strings cannot fail
	return encoded
}
