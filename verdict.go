package belay

import "fmt"

// A Verdict is what a run's verify command made of its work.
type Verdict struct {
	Passed bool `json:"passed"`
	// PassedBefore is set if the command also ran before the agent's first turn.
	PassedBefore *bool `json:"passed_before,omitempty"`
	// Score is set if the command gave one. Higher is better.
	Score *float64 `json:"score,omitempty"`
	Notes string   `json:"notes,omitempty"`
	// Touched is set if the run has changed what the command may rest on.
	Touched *Touched `json:"touched,omitempty"`
}

// Touched names files that a run has changed, up to 100 of each kind.
type Touched struct {
	// Protected holds those that the verify command saw as they were at the start.
	Protected []string `json:"protected,omitempty"`
	// ChangedTests and DeletedTests hold the others that have the name of a test, and are not new.
	ChangedTests []string `json:"changed_tests,omitempty"`
	DeletedTests []string `json:"deleted_tests,omitempty"`
}

// EventType returns "verdict".
func (Verdict) EventType() string { return "verdict" }

// String says in a few words how the work did, like "failed before, passes now".
func (v Verdict) String() string {
	var words string
	switch {
	case v.PassedBefore == nil && v.Passed:
		words = "passed"
	case v.PassedBefore == nil:
		words = "failed"
	case *v.PassedBefore && v.Passed:
		words = "passed before, and passes now"
	case *v.PassedBefore:
		words = "passed before, fails now"
	case v.Passed:
		words = "failed before, passes now"
	default:
		words = "failed before, and fails now"
	}
	if v.Score != nil {
		words += fmt.Sprintf(", %g", *v.Score)
	}
	return words
}
