package belay

import "time"

// A Relation says what a run is to its parent.
type Relation string

// The relations. A delegate and an attempt are children: their parent waits for
// them, pays for them and cancels them. A fork is on its own.
const (
	Fork     Relation = "fork"
	Delegate Relation = "delegate"
	Attempt  Relation = "attempt"
)

// IsChild reports whether the run works for its parent.
func (r Run) IsChild() bool { return r.Relation == Delegate || r.Relation == Attempt }

// Feedback is what whoever asked for a run made of it.
type Feedback struct {
	// On is "delegation", "artifact" or "outcome". Ref says which artifact or outcome.
	On  string `json:"on"`
	Ref string `json:"ref,omitempty"`
	// Rating is from 1 to 5.
	Rating int       `json:"rating"`
	Notes  string    `json:"notes,omitempty"`
	Time   time.Time `json:"time"`
}

// ChildStarted says that the run has started a child, which has a log of its own.
type ChildStarted struct {
	Run      string   `json:"run"`
	Relation Relation `json:"relation"`
}

// ChildFinished says that the run has taken a child's result. It comes once for each child.
type ChildFinished struct {
	Run    string `json:"run"`
	Status Status `json:"status"`
	// Merged says that the child's changes are now the run's.
	Merged bool `json:"merged"`
}

// EventType returns "child.started".
func (ChildStarted) EventType() string { return "child.started" }

// EventType returns "child.finished".
func (ChildFinished) EventType() string { return "child.finished" }
