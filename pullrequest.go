package belay

// A PullRequest is where a run's work is published.
type PullRequest struct {
	// Repo is the address of the repository at its forge.
	Repo string `json:"repo"`
	// Branch is Belay's own, and Base the one to merge it into.
	Branch string `json:"branch"`
	Base   string `json:"base,omitempty"`
	// URL, Number and State are empty until it has been opened.
	URL    string    `json:"url,omitempty"`
	Number int       `json:"number,omitempty"`
	State  PullState `json:"state,omitempty"`
	// Commit is the latest that Belay has pushed.
	Commit string `json:"commit,omitempty"`
	// Following says that Belay pushes the run's work whenever it completes, and
	// brings it the failed checks and the reviews. Rounds counts the times that it has.
	Following bool `json:"following"`
	Rounds    int  `json:"rounds,omitempty"`
	// Reason says why Belay has stopped following an open one, or what holds it up.
	Reason string `json:"reason,omitempty"`
}

// A PullState says what has become of a pull request.
type PullState string

// The states of a pull request.
const (
	PullOpen   PullState = "open"
	PullMerged PullState = "merged"
	PullClosed PullState = "closed"
)

// String describes the pull request to a person.
func (p PullRequest) String() string {
	words := p.URL + " (" + string(p.State) + ")"
	if p.URL == "" {
		words = "not opened"
	}
	if p.Reason != "" {
		words += ": " + p.Reason
	}
	return words
}
