package run

import (
	"cmp"
	"slices"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/base/digest"
	"github.com/belay/belay/internal/run/step"
)

// Reopen has a run go on in a new epoch, whether or not it has ended, which fences off
// its workflow. It is refused with [ErrChanged] if the run has been reopened since it was read.
type Reopen struct {
	AsRead   Record
	Settings Settings
	State    digest.Hash
	Next     step.Next
	// Message, if set, is put in the inbox.
	Message *Message
	// Started is logged if the run had ended.
	Started belay.RunStarted
	// Rewind, if set, is the checkpoint that State comes from.
	Rewind *Checkpoint
	// Edit, if set, is taken before any other step.
	Edit *Edit
	// Pull, if set, replaces what the record says of its pull request.
	Pull *Pull
	// Half is set if State has the files of another checkpoint. It then becomes that of a turn
	// of its own, which is Next's, so that neither of the two is hidden by it.
	Half *Half
}

// A Half says which part of a run has gone back.
type Half struct {
	Only      belay.Half
	FilesTurn int
	// Changed counts the files that differ from those of the conversation's checkpoint.
	Changed int
}

const rewound = "the run was rewound"

func (c Reopen) apply(m *member) error {
	if m.Epoch != c.AsRead.Epoch || c.Half != nil && (m.Head.State != c.AsRead.Head.State || max(m.Turns, m.Step.Turn) >= c.Next.Turn) {
		return ErrChanged
	}
	if c.Pull != nil && m.PullSaves != c.AsRead.PullSaves {
		return ErrChanged
	}
	if err := m.post(c.Message); err != nil {
		return err
	}
	m.followAgain(c.Pull)
	if c.Edit != nil {
		m.Edits, m.Synced = append(slices.Clip(m.Edits), *c.Edit), true
	}
	m.discardAttempt(rewound)
	if m.Status.Ended() {
		m.openSpan()
		m.log(0, c.Next.Turn, c.Started)
	}
	if c.Rewind != nil {
		m.rewind(*c.Rewind, *cmp.Or(c.Half, &Half{}))
	}
	m.cancelChildren("its parent was rewound")
	m.Epoch++
	m.adopt(c.Settings)
	m.Status, m.Reason, m.Output, m.Outcome, m.Hint = belay.Pending, "", "", "", ""
	m.Changes = nil
	m.Steering, m.Requests = Steering{Posted: m.Posted, Seen: m.Posted, Read: m.Read, Edits: m.Edits}, nil
	m.forgetEffects()
	m.Step = StepProgress{Number: max(m.Step.Number, m.Head.Number)}
	m.Head.Number, m.Head.State, m.Head.Next, m.Head.Children = m.Step.Number, c.State.String(), c.Next, nil
	if c.Half != nil {
		m.Step.Number++ // or a later rewind would not know that this came after
		m.Turns, m.Head.Number = c.Next.Turn, m.Step.Number
		m.log(0, m.Turns, belay.Checkpoint{State: m.Head.State, Changed: c.Half.Changed})
	}
	return nil
}

func (m *member) rewind(to Checkpoint, half Half) {
	m.Head.Checkpoint, m.Verdict = to.Turn, nil
	if half.Only != belay.OnlyConversation {
		m.Edits = nil
	}
	if to.Turn == 0 {
		m.Winner = ""
	}
	if to.Name != "" {
		m.Head.Checkpoint = to.Parent
	}
	// What came later in that turn is void too: the rest of its calls, or a compaction.
	f, lastVoided := m.family, to.Step
	later, err := f.world.Events(m.ID, to.Seq)
	for _, event := range slices.Concat(read(f, later, err), f.changes.Events) {
		if event.Turn == to.Turn && event.Step > lastVoided {
			lastVoided = event.Step
			m.log(event.Step, to.Turn, belay.StepDiscarded{Reason: rewound})
		}
	}
	f.changes.RewoundTo = &to
	m.log(0, to.Turn, belay.RunRewound{Turn: to.Turn, Only: half.Only, FilesTurn: half.FilesTurn})
}
