package step

import (
	"regexp"
	"time"

	"github.com/belay/belay"
)

// The names by which Temporal knows a run.
const (
	RunWorkflow   = "run"
	ProgressQuery = "progress"
	// EpochMemo is the memo that holds a workflow's [Epoch].
	EpochMemo = "epoch"
	// CheckpointWorkflow is the name of a workflow and of its one activity.
	CheckpointWorkflow = "checkpoint"
)

// TaskTimeout is how long a crash inside a workflow task holds a workflow up.
const TaskTimeout = 2 * time.Second

// HeartbeatTimeout is how long a step goes on while its worker and Temporal hear nothing of each other.
const HeartbeatTimeout = 30 * time.Second

// A WorkflowState is what a step that has started early needs to know of its workflow.
type WorkflowState int

const (
	// Unknown is for a Temporal that does not answer, and for a workflow that waits for something else.
	Unknown WorkflowState = iota
	// Behind means that the workflow or its activity is waiting to be given to a worker.
	Behind
	// Halted means that it has closed, or is paused or cancelled.
	Halted
)

// An Epoch says whom a workflow serves.
type Epoch struct {
	Number int `json:"number"`
	// Created tells the run from one that had its id and was removed.
	Created time.Time `json:"created"`
}

// CheckpointRequest is the argument of the checkpoint workflow.
type CheckpointRequest struct {
	Run  string `json:"run"`
	Name string `json:"name"`
	// Worker, if set, has the run's files.
	Worker string `json:"worker,omitempty"`
}

// The search attributes of a run, all keywords.
const (
	StatusAttribute  = "BelayStatus"
	ModelAttribute   = "BelayModel"
	ProfileAttribute = "BelayProfile"
	ParentAttribute  = "BelayParent"
)

// Attributes lists the search attributes that a namespace must have.
func Attributes() []string {
	return []string{StatusAttribute, ModelAttribute, ProfileAttribute, ParentAttribute}
}

// Start is the argument of the run workflow.
type Start struct {
	Run   string `json:"run"`
	Epoch int    `json:"epoch"`
	// Task is the task's summary. A workflow that has continued as new has no
	// summary, so its details show this.
	Task string `json:"task"`
	// From is the result to go on from.
	From Result `json:"from"`
}

// A Launch is all that it takes to start a run's workflow.
type Launch struct {
	Start Start `json:"start"`
	Epoch Epoch `json:"epoch"`
	// Attributes holds pairs of a search attribute and its value.
	Attributes [][2]string `json:"attributes"`
	// Summary and Details are Markdown, for the Temporal UI.
	Summary string `json:"summary"`
	Details string `json:"details"`
}

// Progress is the answer to the progress query, and the workflow's result.
type Progress struct {
	Status belay.Status `json:"status"`
	Reason string       `json:"reason,omitempty"`
	// Answer and Verdict are as in [Result].
	Answer  string `json:"answer,omitempty"`
	Verdict string `json:"verdict,omitempty"`
	Turn    int    `json:"turn"`
	// Step is the label of the current step.
	Step       string      `json:"step"`
	Spend      belay.Usage `json:"spend"`
	Checkpoint int         `json:"checkpoint"`
	State      string      `json:"state"`
	// Environment and Machine are as in [Result].
	Environment string `json:"environment,omitempty"`
	Machine     string `json:"machine,omitempty"`
}

// NameRule says what [ValidName] accepts.
const NameRule = "use up to 100 letters, digits, dots, dashes and underscores, starting with a letter or digit"

var validName = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9._-]{0,99}$`)

// ValidName reports whether a run or a queue can have this name, which names
// a file too, and is typed on command lines.
func ValidName(name string) bool { return validName.MatchString(name) }

// ExecutionsPath returns the page of the Temporal UI that lists a run's executions. A run gets another each time that it goes on.
func ExecutionsPath(namespace, run string) string {
	return "/namespaces/" + namespace + "/workflows?query=WorkflowId%3D%22" + run + "%22"
}
