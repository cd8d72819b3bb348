package run

import (
	"cmp"
	"regexp"
	"strings"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/base/digest"
	"github.com/belay/belay/internal/base/text"
	"github.com/belay/belay/internal/run/step"
)

// Commit makes an attempt the one outcome of its step. It may overrule the step,
// which knows nothing of what people have asked since it began.
type Commit struct {
	Fence
	// Began is the record as the attempt found it.
	Began Record
	// StateHash names the run's new state, which belongs to Turn and has these GitCommits.
	StateHash  digest.Hash
	Turn       int
	GitCommits []belay.Commit
	Effects
}

// Effects are what a step does to its run, beside leaving a new state.
type Effects struct {
	Events []belay.EventData
	// Next is the step that follows.
	Next step.Next
	// Finished, if set, ends the run. But a message that the step before did not
	// know of has the run go on instead, unless it was cancelled.
	Finished *belay.RunFinished
	// Changes goes with Finished.
	Changes *belay.DiffSize
	// MessagesRead says that the model has had the messages that were unread when the attempt began.
	MessagesRead bool
	// DropsVerdict says that the files have changed since the run's verdict was given.
	DropsVerdict bool
	// Hint and Winner, if set, replace the run's. So do Settings, unless a person has changed them meanwhile.
	Hint, Winner string
	Settings     *Settings

	NewChildren   []NewChild
	ChildCommands []ChildCommand
}

func (c Commit) apply(m *member) error {
	if c.Turn > m.Turns {
		m.Turns = c.Turn
		m.PaidTurns++
	}
	if c.Settings != nil && m.Spec == c.Began.Spec {
		m.adopt(*c.Settings)
	} else if c.Settings != nil && c.Settings.Granted != nil {
		return ErrChanged // the next try adds to the new settings
	}
	m.Hint, m.Winner, m.Commits = cmp.Or(c.Hint, m.Hint), cmp.Or(c.Winner, m.Winner), c.GitCommits
	if c.DropsVerdict {
		m.Verdict = nil
	}
	if c.takesEdits() { // which leaves the call that is due as it was
		m.Edits = m.Edits[len(c.Began.Edits):]
	} else if c.StateHash.String() != m.Head.State {
		m.forgetEffects()
		m.Requests, m.Answer = m.childRequests(), nil
	}
	m.Step.Fence, m.Reason = "", ""
	m.Head.Number, m.Head.State, m.Head.Children = m.Step.Number, c.StateHash.String(), nil
	m.Head.Outcome = outcomeOf(c.Events)
	if c.MessagesRead {
		m.Read, m.family.changes.MessagesRead = c.Began.Posted, true
	}
	m.log(m.Step.Number, c.Turn, c.Events...)
	for _, child := range c.NewChildren {
		m.createChild(child)
	}
	for _, command := range c.ChildCommands {
		if err := m.commandChild(command); err != nil {
			return err
		}
	}
	hasNews := m.Posted > m.Seen || len(m.Edits) > 0
	m.Seen = c.Began.Posted
	c.setNext(m, hasNews)
	return nil
}

func (c Commit) setNext(m *member, hasNews bool) {
	if c.Next.Join != nil && !hasNews && m.CancelReason == "" && m.family.allOpen(c.Next.Join) {
		m.Joining = c.Next.Join
	}
	m.Head.Next = c.Next
	switch {
	case c.Finished != nil && (!hasNews || c.Finished.Status == belay.Cancelled || m.CancelReason != ""):
		finished := *c.Finished
		if finished.Status == belay.Cancelled {
			finished.By, finished.Via = m.CancelledBy, m.CancelledVia
		}
		m.Changes = c.Changes
		m.log(0, c.Turn, finished)
	case len(m.Edits) > 0 && m.CancelReason == "":
		m.Head.Next = step.Do(step.Edit, c.Turn, "a person's changes")
	case c.Next.Kind == step.Finish:
	case m.CancelReason != "":
		m.Head.Next = step.End(m.Turns, belay.Cancelled, m.CancelReason)
	case m.needFromPerson() != "":
		m.Head.Next = step.WaitForPerson(m.Turns)
	case m.Joining != nil:
	case c.Finished != nil, c.Next.Kind == step.Wait:
		m.Head.Next = step.Continue(m.Turns)
	}
	if m.Head.Next.Kind == step.Wait {
		m.updateStatus()
	} else {
		m.WaitReason = ""
	}
}

// outcomeOf says in a few words how a step went, from its closing events.
func outcomeOf(events []belay.EventData) string {
	outcome := step.OK
	for _, data := range events {
		var failure string
		switch data := data.(type) {
		case belay.ToolResult:
			if data.Failed {
				failure = cmp.Or(data.Output, "no output")
			}
		case belay.HookResult:
			failure = data.Feedback
		}
		if found := exitStatus.FindString(failure[max(0, len(failure)-4<<10):]); found != "" {
			failure = strings.Trim(found, "[]")
		}
		if failure != "" {
			outcome = step.Failure + ": " + text.Line(failure, 100)
		}
	}
	return outcome
}

// exitStatus matches the line that says how a command has failed.
var exitStatus = regexp.MustCompile(`(?m)^\[(exit status|timed out|killed)[^\]\n]*\]$`)
