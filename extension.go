package belay

import (
	"context"
	"encoding/json"
	"time"
)

// A Tool is a Go function that the model can call.
type Tool struct {
	// Name has up to 64 letters, digits, dashes and underscores.
	Name        string
	Description string
	// Schema is the JSON Schema of the arguments, which are checked against it.
	Schema json.RawMessage
	// Idempotent says that a call which a crash cut short may run again.
	// Otherwise the model is told that its outcome is unknown.
	Idempotent bool
	// Concurrent says that a call changes nothing. It may then run again, and
	// at the same time as the reads and other such calls next to it in a turn.
	Concurrent bool
	// Timeout bounds one call. The default is 10 minutes.
	Timeout time.Duration
	// Run makes a call. The model sees its output, or else its error or panic.
	// Runs share it, so it is called from many goroutines.
	Run func(ctx context.Context, scope Scope, arguments json.RawMessage) (output string, err error)
}

// A Hook is a Go function that runs at a set moment of every run on its worker,
// but not at the start or finish of a child. After a crash it may run again for the same occasion.
type Hook struct {
	Name string
	At   Moment
	// Run accepts by returning no feedback. What feedback does depends on the
	// moment. After an error or a panic the step is tried again, five times at
	// most, and then the run fails. After a call, the error joins its result instead.
	Run func(ctx context.Context, scope Scope, occasion Occasion) (feedback string, err error)
}

// A Moment is when a hook runs.
type Moment string

// The moments, with what a hook's feedback does at each.
const (
	AtStart    Moment = "start"       // before turn 1; it is given to the model
	BeforeTool Moment = "before_tool" // it refuses the call
	AfterTool  Moment = "after_tool"  // it is added to the result
	AtFinish   Moment = "finish"      // when the model stops; it sends the agent back
)

// An Occasion is what a hook is told.
type Occasion struct {
	Moment Moment `json:"moment"`
	// Call is set around a call, and Result after one.
	Call   *ToolCall   `json:"call,omitempty"`
	Result *ToolResult `json:"result,omitempty"`
	// Output is the model's answer, and Changes what the run has changed, without
	// counts of lines. Both are set at the finish.
	Output  string       `json:"output,omitempty"`
	Changes []FileChange `json:"changes,omitempty"`
}

// A Scope is what a tool or a hook may use until it returns. After that its
// workspace refuses everything, and its events are ignored.
type Scope struct {
	Run      string
	Turn     int
	Model    string
	Metadata map[string]string
	// Workspace is the run's files. What is done to them is part of the step.
	Workspace Access
	// Top is the path by which Workspace knows its top, where a [FileChange]'s path starts.
	Top string
	// Emit logs a [Custom] event at once. It fails if value is not JSON of at
	// most 1 MiB, or after 10,000 events.
	Emit func(name string, value any) error
	// Progress shows viewers a line.
	Progress func(line string)
}

// An Observer is given every event of its worker's runs, in order for each run.
//
// It reads its own copy from the store, so that whatever it does, no run and no
// other observer notices. After a crash it may get the latest events again.
type Observer struct {
	// Name marks how far the observer has come, across restarts.
	Name string
	// Observe is called from one goroutine for each run.
	Observe func(context.Context, Event)
}
