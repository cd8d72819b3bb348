package belay

import "encoding/json"

// InputRequested asks a person for something. The run waits for the answer.
type InputRequested struct {
	// ID names this one request.
	ID   string      `json:"id"`
	Kind RequestKind `json:"kind"`
	// Run is the run that asks, and Call the call that waits.
	Run  string   `json:"run"`
	Call ToolCall `json:"call"`
	// Text is the call in brief, the question, or the summary of the plan.
	Text string `json:"text"`
	// Options holds the suggested answers to a question.
	Options []string `json:"options,omitempty"`
	// Steps holds the steps of a plan.
	Steps []string `json:"steps,omitempty"`
}

// A RequestKind says what a person is asked for.
type RequestKind string

// The kinds of request.
const (
	Approval RequestKind = "approval" // may this call run?
	Question RequestKind = "question"
	Plan     RequestKind = "plan"
)

// InputReceived is a person's answer to a request.
type InputReceived struct {
	// ID is that of the request.
	ID string `json:"id"`
	// Approved is false for a denial, and for a question that was declined.
	Approved bool `json:"approved"`
	// Text is the answer to a question, or the reason for a denial.
	Text string `json:"text,omitempty"`
	// By is who answered, and Via is as in [Message].
	By  string `json:"by,omitempty"`
	Via string `json:"via,omitempty"`
}

// Edited says that a person has worked in the run's environment, and that the run has kept what they did.
type Edited struct {
	// What is the command that they ran, or the file that they copied in.
	What string `json:"what"`
	By   string `json:"by"`
}

// ServiceStarted says that one of the profile's services was started.
type ServiceStarted struct {
	Name string `json:"name"`
	// Problem says why it did not become ready, if it did not.
	Problem string `json:"problem,omitempty"`
}

// RunWaiting says that the run needs a person before it can go on.
type RunWaiting struct {
	Reason string `json:"reason"`
}

// RunChanged says that a live run goes on with other settings.
type RunChanged struct {
	Model   string `json:"model"`
	Profile string `json:"profile"`
}

// SignalIgnored says that a signal sent through Temporal did nothing, and why.
type SignalIgnored struct {
	Signal string `json:"signal"`
	Reason string `json:"reason"`
}

// A HookCall is the start of a hook or a check that runs as a step of its own.
type HookCall struct {
	// ID is also that of its [ToolProgress] and its [HookResult].
	ID     string `json:"id"`
	Moment Moment `json:"moment"`
	// Name is like "verify: go test ./...".
	Name string `json:"name"`
}

// A HookResult is the end of a [HookCall].
type HookResult struct {
	ID string `json:"id"`
	// Feedback is empty if the hook accepted.
	Feedback string `json:"feedback"`
}

// Custom is an event of a tool's or a hook's own.
type Custom struct {
	Name  string          `json:"name"`
	Value json.RawMessage `json:"value"`
	// Model is the run's model at the time.
	Model string `json:"model"`
}

// EventType returns "input.requested".
func (InputRequested) EventType() string { return "input.requested" }

// EventType returns "input.received".
func (InputReceived) EventType() string { return "input.received" }

// EventType returns "run.waiting".
func (RunWaiting) EventType() string { return "run.waiting" }

// EventType returns "run.changed".
func (RunChanged) EventType() string { return "run.changed" }

// EventType returns "signal.ignored".
func (SignalIgnored) EventType() string { return "signal.ignored" }

// EventType returns "hook.call".
func (HookCall) EventType() string { return "hook.call" }

// EventType returns "hook.result".
func (HookResult) EventType() string { return "hook.result" }

// EventType returns "custom".
func (Custom) EventType() string { return "custom" }

// EventType returns "edited".
func (Edited) EventType() string { return "edited" }

// EventType returns "service.started".
func (ServiceStarted) EventType() string { return "service.started" }
