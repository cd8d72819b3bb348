// Package step holds the names and payloads that workflows and activities
// share. They are recorded in Temporal's history: keep them small, and never
// change the meaning of one.
package step

import (
	"strings"

	"github.com/belay/belay"
)

// Queue is the task queue of the stock worker.
const Queue = "belay"

// A Kind is a sort of step, and the name of its activity.
type Kind string

// The kinds of step.
const (
	Model   Kind = "model"   // one model call
	Agent   Kind = "agent"   // a turn of an outside agent's, with its snapshots
	Tool    Kind = "tool"    // one tool call, with its snapshot
	Compact Kind = "compact" // replaces old turns with a summary
	Setup   Kind = "setup"   // one setup command, with its snapshot
	Hook    Kind = "hook"    // one hook or check, at the start or the finish
	Merge   Kind = "merge"   // takes a child's result, with its snapshot
	Race    Kind = "race"    // starts a run's attempts, or picks the winner
	Edit    Kind = "edit"    // takes what a person has changed in the environment, with its snapshot
	Fork    Kind = "fork"    // finds what follows from the state that a fork was given
	Resume  Kind = "resume"  // finds what follows from a state that a run was put in
	Finish  Kind = "finish"  // closes the log and releases the workspace

	// Wait is no step: the workflow does nothing until it is woken.
	Wait Kind = "wait"
)

// Kinds lists every kind of step.
func Kinds() []Kind {
	return []Kind{Model, Agent, Tool, Compact, Setup, Hook, Merge, Race, Edit, Fork, Resume, Finish}
}

// An ID names a step. Temporal's activity id and attempt will not do: they
// change when a workflow is reset or continues as new.
type ID struct {
	Run string `json:"run"`
	// Epoch rises each time a run that had ended or was rewound goes on.
	Epoch int `json:"epoch"`
	// Number rises through the whole run, across epochs.
	Number int `json:"step"`
}

// Input is the argument of every step.
type Input struct {
	ID
	// Ending is set for Finish alone.
	Ending Ending `json:"ending,omitzero"`
}

// A Result is where a step left its run.
type Result struct {
	// Number is the step that committed this result. It is later than the step
	// asked for when the workflow was behind the store, as it is after a reset.
	Number int `json:"step"`
	// Outcome is [OK], or starts with [Failure] if the step's call or check has failed.
	Outcome string `json:"outcome,omitempty"`
	// Answer is the start of that of a run which has ended, and Verdict is its latest in words.
	Answer  string `json:"answer,omitempty"`
	Verdict string `json:"verdict,omitempty"`
	// State is the hash of the run's state.
	State string `json:"state"`
	// Checkpoint is the last turn that has ended.
	Checkpoint int `json:"checkpoint"`
	// Spend is the run's total so far.
	Spend belay.Usage `json:"spend"`
	Next  Next        `json:"next"`
	// Worker, if set, has the run's files and would take the next step.
	Worker string `json:"worker,omitempty"`
	// Environment and Machine say where the run's commands run.
	Environment string `json:"environment,omitempty"`
	Machine     string `json:"machine,omitempty"`
	// Children holds those that the step recorded, for the workflow to start.
	Children []Launch `json:"children,omitempty"`
	// Repeated says that the step had committed before this try, which did nothing.
	Repeated bool `json:"-"`
}

// The outcomes of a step.
const (
	OK      = "ok"
	Failure = "failed"
)

// Next tells the workflow what to do.
type Next struct {
	// Kind is empty once the run has finished.
	Kind Kind `json:"kind,omitempty"`
	Turn int  `json:"turn"`
	// Label describes the step in the Temporal UI.
	Label string `json:"label,omitempty"`
	// Join holds the children that a wait is for, if it is not for a person.
	Join []string `json:"join,omitempty"`
	// Ending is set when Kind is Finish or empty.
	Ending Ending `json:"ending,omitzero"`
}

// LeadsOn reports whether the next step may start before the workflow has this result. Only
// that can start children, and the next commit would forget them.
func (r Result) LeadsOn() bool {
	return len(r.Children) == 0 && (r.Next.Kind == Model || r.Next.Kind == Tool)
}

// Redacted returns the result without any words of a user's, a model's or a tool's.
func (r Result) Redacted() Result {
	r.Outcome, _, _ = strings.Cut(r.Outcome, ":")
	r.Answer, r.Verdict = "", ""
	if r.Next.Kind != "" {
		r.Next.Label = Do(r.Next.Kind, r.Next.Turn, string(r.Next.Kind)).Label
	}
	if r.Next.Ending.Reason != "" {
		r.Next.Ending.Reason = Withheld
	}
	return r
}

// CancelledOnRequest is the reason of a run that a person cancelled.
const CancelledOnRequest = "cancelled on request"

// Withheld stands for the words of a confidential run.
const Withheld = "confidential; see belay show"

// An Ending is how a run ends.
type Ending struct {
	Status belay.Status `json:"status"`
	Reason string       `json:"reason,omitempty"`
}
