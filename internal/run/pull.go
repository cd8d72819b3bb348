package run

import "github.com/belay/belay"

// Following is what Belay remembers as it follows a run's pull request.
type Following struct {
	// Title and Issue are for the pull request. Issue is the number of the one that it closes, if any.
	Title string `json:"title,omitempty"`
	Issue int    `json:"issue,omitempty"`
	// Epoch is the latest whose ending has been dealt with.
	Epoch int `json:"epoch,omitempty"`
	// Handled holds the keys of the reviews, comments and failed checks that the run has been given.
	Handled []string `json:"handled,omitempty"`
	// Owed holds the keys of those that are to get a reply once the work on them is pushed.
	Owed []string `json:"owed,omitempty"`
}

// A Pull is all that a record says of a pull request.
type Pull struct {
	belay.PullRequest
	Progress Following
}

// Pull returns what the record says of its pull request, which it must have.
func (r Record) Pull() Pull { return Pull{*r.PullRequest, r.Following} }

// AwaitsPublishing reports whether the run has ended, and its pull request has yet to learn of that.
func (r Record) AwaitsPublishing() bool {
	p := r.PullRequest
	return p != nil && p.Following && p.Reason == "" && r.Status.Ended() && r.Following.Epoch < r.Epoch
}

// SavePull records what has become of a pull request. It is refused with [ErrChanged] if the run has been
// reopened since it was read, or if someone else has saved meanwhile.
type SavePull struct {
	AsRead Record
	Pull   Pull
}

func (c SavePull) apply(m *member) error {
	if m.Epoch != c.AsRead.Epoch || m.PullSaves != c.AsRead.PullSaves {
		return ErrChanged
	}
	m.setPull(c.Pull)
	return nil
}

func (m *member) setPull(p Pull) {
	m.PullRequest, m.Following = &p.PullRequest, p.Progress
	m.PullSaves++
}

// followAgain has a run that goes on follow its pull request, unless that has ended.
func (m *member) followAgain(saved *Pull) {
	switch {
	case saved != nil:
		m.setPull(*saved)
	case m.PullRequest != nil && !HasEnded(*m.PullRequest):
		pull := m.Pull()
		pull.Following, pull.Reason = true, ""
		m.setPull(pull)
	}
}

// HasEnded reports whether a pull request has been merged or closed.
func HasEnded(p belay.PullRequest) bool {
	return p.State == belay.PullMerged || p.State == belay.PullClosed
}
