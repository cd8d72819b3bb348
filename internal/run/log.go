package run

import (
	"cmp"
	"slices"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/base/digest"
)

// A Checkpoint is a state that a run can go on from.
type Checkpoint struct {
	Run string
	// Name is empty for the checkpoint that ends a turn.
	Name string
	Turn int
	// Parent is the last turn that had ended before. The first is its own parent.
	Parent int
	State  digest.Hash
	// Step and Seq are the last step and event at the time.
	Step int
	Seq  int64
	// Undone says that the run has been rewound to a point before this one.
	Undone bool
	// Tokens and CostUSD are the run's spend so far, and Context the size of the turn's largest model call.
	Tokens, Context int64
	CostUSD         *float64
}

// Compare orders checkpoints by age.
func (c Checkpoint) Compare(other Checkpoint) int {
	return cmp.Or(cmp.Compare(c.Seq, other.Seq), cmp.Compare(c.Name, other.Name))
}

func (r Record) checkpoint(name string, turn int, state digest.Hash) Checkpoint {
	return Checkpoint{
		Run: r.ID, Name: name, Turn: turn, Parent: r.Head.Checkpoint, State: state, Step: r.Head.Number, Seq: r.Seq,
		Tokens: r.Usage.InputTokens + r.Usage.OutputTokens, CostUSD: r.Usage.CostUSD, Context: r.Context,
	}
}

// NameCheckpoint names a state that the run had when it was read. A name that is taken stays as it is.
type NameCheckpoint struct {
	AsRead Record
	Name   string
	Turn   int
	State  digest.Hash
}

func (c NameCheckpoint) apply(m *member) error {
	if m.Epoch != c.AsRead.Epoch {
		return ErrChanged
	}
	f := m.family
	all, err := f.world.Checkpoints(m.ID)
	if !slices.ContainsFunc(all, func(other Checkpoint) bool { return other.Name == c.Name }) {
		f.changes.Checkpoints = append(f.changes.Checkpoints, c.AsRead.checkpoint(c.Name, c.Turn, c.State))
	}
	return err
}

// log appends events on behalf of a step, or of no step if number is 0. Some
// also change the record, so that the log and the record cannot disagree.
func (m *member) log(number, turn int, events ...belay.EventData) {
	f := m.family
	for _, data := range events {
		m.Seq++
		f.changes.Events = append(f.changes.Events, belay.Event{Seq: m.Seq, Run: m.ID, Turn: turn, Step: number, Type: data.EventType(), Time: f.world.Now(), Data: data})
		switch data := data.(type) {
		case belay.Usage:
			if data.InputTokens > 0 {
				m.Estimated = belay.Usage{}
			}
			m.Context = max(m.Context, data.InputTokens+data.OutputTokens)
			for _, payer := range m.withAncestors() {
				payer.Usage = payer.Usage.Plus(data)
			}
		case belay.InputRequested:
			m.Requests = append(slices.Clip(m.Requests), data)
		case belay.HostReached:
			m.Hosts.Reached = withHost(m.Hosts.Reached, data.Host)
		case belay.HostRefused:
			m.Hosts.Refused = withHost(m.Hosts.Refused, data.Host)
		case belay.AccessGranted:
			m.Hosts.Granted = append(slices.Clip(m.Hosts.Granted), data)
		case belay.Verdict:
			m.Verdict = &data
		case belay.Checkpoint:
			state, err := digest.Parse(data.State)
			f.changes.Checkpoints = append(f.changes.Checkpoints, m.checkpoint("", turn, read(f, state, err)))
			m.Head.Checkpoint, m.Context = turn, 0
		case belay.RunFinished:
			m.addUnreported(m.Estimated)
			m.Paused, m.WaitReason, m.Requests, m.Answer, m.Estimated = false, "", nil, nil, belay.Usage{}
			m.Status, m.Reason, m.Output, m.Outcome = data.Status, data.Reason, data.Output, data.Outcome
		}
	}
}

func (m *member) addUnreported(estimate belay.Usage) {
	for _, payer := range m.withAncestors() {
		payer.Unreported = payer.Unreported.Plus(estimate)
	}
}

// discardAttempt voids the events of an attempt that began and did not commit, and fences it off.
func (m *member) discardAttempt(reason string) {
	if m.Step.Fence != "" {
		m.Step.Fence = ""
		m.log(m.Step.Number, m.Step.Turn, belay.StepDiscarded{Reason: cmp.Or(m.Step.Interruption, reason)})
	}
}
