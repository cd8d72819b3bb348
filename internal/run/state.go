package run

import (
	"github.com/belay/belay"
	"github.com/belay/belay/internal/base/digest"
	"github.com/belay/belay/internal/model"
	"github.com/belay/belay/internal/model/repair"
)

// A State is all that a step needs to take a run further. It is immutable, so
// going on from any point is only a matter of naming its hash.
type State struct {
	// Turn is the turn in progress, or the last to have ended.
	Turn int `json:"turn"`
	// Transcript is the newest link of the conversation.
	Transcript digest.Hash `json:"transcript"`
	// Workspace is the snapshot of the files, and Before that at the last checkpoint.
	Workspace string `json:"workspace"`
	Before    string `json:"before"`
	// History is what the run has committed with git.
	History History `json:"history,omitzero"`
	// Unstored names the paths that the run has written although .belayignore leaves them out.
	Unstored []string `json:"unstored,omitempty"`
	// Background says that the last command left processes running.
	Background bool `json:"background,omitempty"`
	// Lost says that such processes were ended, and the model has yet to be told.
	Lost bool `json:"lost,omitempty"`
	// SetUp counts the setup commands that have run.
	SetUp int `json:"set_up,omitempty"`
	// Root is the snapshot of the image with what they have installed, or of only that for a container.
	Root string `json:"root,omitempty"`
	// Started counts the start hooks that have run. Start is the snapshot after
	// both, or "" if that is the spec's Base.
	Started  int      `json:"started,omitempty"`
	Start    string   `json:"start,omitempty"`
	Baseline Baseline `json:"baseline,omitzero"`
	// Checked counts the finish hooks that have accepted the last reply, and
	// SentBack the objections since a person last spoke.
	Checked  int `json:"checked,omitempty"`
	SentBack int `json:"sent_back,omitempty"`
	// Finish is what the model has said of that reply.
	Finish FinishCheck `json:"finish,omitzero"`
	// Recheck says that one of those hooks has changed the files since they were verified.
	Recheck bool `json:"recheck,omitempty"`
	// Raced is the spec's revision when the attempts were started.
	Raced int `json:"raced,omitempty"`
	// Planned is one more than the spec's revision when a person last approved a plan.
	Planned int   `json:"planned,omitempty"`
	Agent   Agent `json:"agent,omitzero"`
	// Children holds those whose result the run has yet to take.
	Children []Child `json:"children,omitempty"`
	// LeftOut names the optional MCP servers that could not be started.
	LeftOut []string `json:"left_out,omitempty"`
	// Queued holds messages for the next model call.
	Queued []model.Message `json:"queued,omitempty"`

	// Context is what is known of how much of the model's window is used.
	Context Context `json:"context,omitzero"`
	// Repairs holds, for each model and format, the changes that its service needs to a request.
	Repairs map[string]repair.List `json:"repairs,omitempty"`
	// Cache is what is known of the service's prompt cache.
	Cache Cache `json:"cache,omitzero"`
	// Recent holds the last few distinct calls, to notice a loop.
	Recent []Repeat `json:"recent,omitempty"`
	// Warned says that the model has been told of a limit which is near.
	Warned bool `json:"warned,omitempty"`
	// Stuck says that the model is in a loop which a warning did not end.
	Stuck bool `json:"stuck,omitempty"`
}

// ResetLoopChecks forgets the repeated calls and failed checks that count against the model.
// Whoever speaks to it, or has its run go on, gives it a fresh chance.
func (s *State) ResetLoopChecks() {
	s.Recent, s.Stuck, s.SentBack, s.Finish.Continued = nil, false, 0, 0
}

// WithFilesOf returns the state with the files of another, and all that goes with them.
func (s State) WithFilesOf(other State) State {
	s.Workspace, s.Before, s.History, s.Unstored = other.Workspace, other.Workspace, other.History, other.Unstored
	s.SetUp, s.Root, s.Started, s.Start = other.SetUp, other.Root, other.Started, other.Start
	s.Baseline = other.Baseline
	return s
}

// Agent is the state of an outside agent.
type Agent struct {
	Name string `json:"name"`
	// Conversation is the agent's name for it, or "" if it cannot load one. That
	// is kept in the snapshot Home, and holds only for files at the path Top.
	Conversation string `json:"conversation,omitempty"`
	Home         string `json:"home,omitempty"`
	Top          string `json:"top"`
	// Stamp tells whether a running agent is still in this state.
	Stamp string `json:"stamp"`
	// Told counts the messages of the transcript that it knows of.
	Told int `json:"told"`
	// Busy says that it is in the middle of a prompt, and MidTurn of a turn too.
	Busy    bool `json:"busy,omitempty"`
	MidTurn bool `json:"mid_turn,omitempty"`
	// Open holds its own calls that have no result, and Asked the one that a person has been asked about.
	Open  []belay.ToolCall `json:"open,omitempty"`
	Asked string           `json:"asked,omitempty"`
}

// A Child is a delegation or an attempt.
type Child struct {
	// Run is empty for a delegation that was refused, as Refusal says.
	Run     string `json:"run,omitempty"`
	Refusal string `json:"refusal,omitempty"`
	// Call is the open call that is bound to the child, if any.
	Call       string `json:"call,omitempty"`
	Background bool   `json:"background,omitempty"`
}

// Context describes the size of the transcript.
type Context struct {
	// Tokens is the service's count for the first Messages messages.
	Tokens   int64 `json:"tokens,omitempty"`
	Messages int   `json:"messages,omitempty"`
	// Compacted says that there has been a compaction since the last reply, and
	// Overflows counts the refusals for length since then.
	Compacted bool `json:"compacted,omitempty"`
	Overflows int  `json:"overflows,omitempty"`
}

// A Repeat counts how often a call has given one result since the last new one.
type Repeat struct {
	Hash  uint64 `json:"print"`
	Count int    `json:"count"`
}
