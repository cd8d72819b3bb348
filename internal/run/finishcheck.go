package run

import "github.com/belay/belay"

// maxContinuations is how often the model goes on by its own word, before a person speaks again.
const maxContinuations = 3

// A FinishCheck is what the model has said on being asked whether its task is done.
type FinishCheck struct {
	// Asked says that it has been asked since its last reply. Outcome is "" if it gave no clear answer.
	Asked   bool          `json:"asked,omitempty"`
	Outcome belay.Outcome `json:"outcome,omitempty"`
	Reason  string        `json:"reason,omitempty"`
	// Answer is the first word of what it said.
	Answer string `json:"answer,omitempty"`
	// Continued counts the times that it has gone on.
	Continued int `json:"continued,omitempty"`
}

// Forget voids the answer, for a new reply.
func (c *FinishCheck) Forget() { *c = FinishCheck{Continued: c.Continued} }

// Record takes the model's word for how the run ends.
func (c *FinishCheck) Record(outcome belay.Outcome, reason string) {
	c.Asked, c.Outcome, c.Reason = true, outcome, reason
}

// Continue reports whether a model that has work left may go on. If it may not, its outcome is partial.
func (c *FinishCheck) Continue(workLeft string, atLimit bool) bool {
	if atLimit || c.Continued == maxContinuations {
		c.Record(belay.Partial, workLeft)
		return false
	}
	c.Continued++
	return true
}

// ChecksFinish reports whether the run's model is asked if it is done. A run that was stored without the setting is not.
func (in Input) ChecksFinish() bool {
	p := in.Spec.Profile
	return p.CheckFinish != nil && *p.CheckFinish && p.Agent == ""
}

// completedReason returns the reason of a run that completes.
func completedReason(in Input, c FinishCheck) string {
	if !in.ChecksFinish() || c.Outcome == "" || c.Outcome == belay.Done {
		return ""
	}
	return string(c.Outcome) + ", " + c.Reason
}
