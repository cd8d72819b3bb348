package run

import "github.com/belay/belay"

// A Section is a part of a report, which has the runs that ask the same of a person. Its name is stored.
type Section string

// The sections.
const (
	NeedsYou  Section = "needs_you"
	Failed    Section = "failed"
	Passed    Section = "passed"
	Unchecked Section = "unchecked"
	Running   Section = "running"
	Cancelled Section = "cancelled"
)

// Sections returns them all.
func Sections() []Section { return []Section{NeedsYou, Failed, Passed, Unchecked, Running, Cancelled} }

// SectionOf returns the one that a run is in.
func SectionOf(r belay.Run) Section {
	isUnpublished := r.PullRequest != nil && r.PullRequest.Reason != "" && r.Changes != nil && r.Changes.Files > 0
	switch {
	case r.Status == belay.Failed:
		return Failed
	case r.Status == belay.Cancelled:
		return Cancelled
	case r.Status == belay.Pending || r.Status == belay.Running:
		return Running
	case r.Status != belay.Completed, r.Outcome == belay.Partial, r.Outcome == belay.Blocked, isUnpublished:
		return NeedsYou
	case r.Verdict != nil && r.Verdict.Passed:
		return Passed
	}
	return Unchecked
}
