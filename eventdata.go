package belay

import (
	"encoding/json"
	"fmt"
)

// RunStarted opens the log with the task in brief, and comes again each time a
// run that had ended goes on.
type RunStarted struct {
	Task        string `json:"task"`
	Dir         string `json:"dir"`
	Model       string `json:"model"`
	Agent       string `json:"agent,omitempty"`
	Environment string `json:"environment"`
	Network     bool   `json:"network"`
	// Allow is the allow-list.
	Allow []string `json:"allow,omitempty"`
	// Origin is set for a fork.
	Origin Origin `json:"origin,omitzero"`
}

// An Origin is the checkpoint that a fork started from.
type Origin struct {
	Run  string `json:"run"`
	Turn int    `json:"turn"`
}

// RunRewound says that the run goes on from a turn's checkpoint. The events of
// later turns that came before this one no longer count.
type RunRewound struct {
	Turn int `json:"turn"`
	// Only is set if just that half went back. The conversation is then that of
	// Turn and the files those of FilesTurn, and a new turn's checkpoint holds the two.
	Only      Half `json:"only,omitempty"`
	FilesTurn int  `json:"files_turn,omitempty"`
}

// String says what went back, and to where.
func (r RunRewound) String() string {
	switch r.Only {
	case OnlyFiles:
		return fmt.Sprint("rewound the files to turn ", r.FilesTurn)
	case OnlyConversation:
		return fmt.Sprint("rewound the conversation to turn ", r.Turn)
	}
	return fmt.Sprint("rewound to turn ", r.Turn)
}

// A Half is one of the two parts of a checkpoint.
type Half string

// The halves.
const (
	OnlyFiles        Half = "files"
	OnlyConversation Half = "conversation"
)

// A Message is text given to the model, such as the prompt.
type Message struct {
	Text string `json:"text"`
	// By is who sent it, and Via by what way, such as cli, page or api. Both are empty for Belay's own.
	By  string `json:"by,omitempty"`
	Via string `json:"via,omitempty"`
}

// A TextDelta is the next piece of the model's reply.
type TextDelta struct {
	Text string `json:"text"`
}

// A ReasoningDelta is the next piece of the model's visible reasoning.
type ReasoningDelta struct {
	Text string `json:"text"`
}

// A ToolCall is the model's request to run a tool.
type ToolCall struct {
	// ID is unique within the run.
	ID   string `json:"id"`
	Name string `json:"name"`
	// Arguments is a JSON object, or a JSON string holding what the model
	// wrote when that was not one.
	Arguments json.RawMessage `json:"arguments"`
}

// ToolProgress is the latest line that a running tool printed. It is for
// viewers, and the model never sees it.
type ToolProgress struct {
	ID   string `json:"id"`
	Line string `json:"line"`
}

// A ToolResult is what the model is told about a call.
type ToolResult struct {
	ID     string `json:"id"`
	Name   string `json:"name"`
	Output string `json:"output"`
	// Failed says that the call failed in meaning: a nonzero exit status, a
	// time-out, text that did not match.
	Failed bool `json:"failed"`
}

// StepDiscarded voids every earlier event of the same step, except [Usage].
type StepDiscarded struct {
	Reason string `json:"reason"`
}

// ContextCompacted says that the model now sees some turns only in summary.
type ContextCompacted struct {
	// FromTurn and ToTurn are the first and last such turns. Both are 0 if there
	// are none, and long results were only cut.
	FromTurn int    `json:"from_turn"`
	ToTurn   int    `json:"to_turn"`
	Summary  string `json:"summary"`
}

// RequestRepaired says that a model gets something other than the conversation
// and the tools as they are, from now on, because its service would not take those.
type RequestRepaired struct {
	// Model is PROVIDER/NAME.
	Model string `json:"model"`
	// Change says what differs, and Cause is the service's complaint.
	Change string `json:"change"`
	Cause  string `json:"cause"`
}

// A Checkpoint marks the end of a turn.
type Checkpoint struct {
	// State is the hash of the conversation and the files.
	State string `json:"state"`
	// Changed counts the files that the turn changed.
	Changed int `json:"changed"`
}

// RunFinished comes once for each [RunStarted], after everything else.
type RunFinished struct {
	Status Status `json:"status"`
	Reason string `json:"reason"`
	Output string `json:"output"`
	// Outcome is as in [Run].
	Outcome Outcome `json:"outcome,omitempty"`
	// By and Via are as in [Message], for a run that someone has cancelled.
	By  string `json:"by,omitempty"`
	Via string `json:"via,omitempty"`
}

// EventType returns "run.started".
func (RunStarted) EventType() string { return "run.started" }

// EventType returns "message".
func (Message) EventType() string { return "message" }

// EventType returns "text.delta".
func (TextDelta) EventType() string { return "text.delta" }

// EventType returns "reasoning.delta".
func (ReasoningDelta) EventType() string { return "reasoning.delta" }

// EventType returns "tool.call".
func (ToolCall) EventType() string { return "tool.call" }

// EventType returns "tool.progress".
func (ToolProgress) EventType() string { return "tool.progress" }

// EventType returns "tool.result".
func (ToolResult) EventType() string { return "tool.result" }

// EventType returns "step.discarded".
func (StepDiscarded) EventType() string { return "step.discarded" }

// EventType returns "usage".
func (Usage) EventType() string { return "usage" }

// EventType returns "context.compacted".
func (ContextCompacted) EventType() string { return "context.compacted" }

// EventType returns "request.repaired".
func (RequestRepaired) EventType() string { return "request.repaired" }

// EventType returns "checkpoint".
func (Checkpoint) EventType() string { return "checkpoint" }

// EventType returns "run.rewound".
func (RunRewound) EventType() string { return "run.rewound" }

// EventType returns "run.finished".
func (RunFinished) EventType() string { return "run.finished" }
