package run

import (
	"github.com/belay/belay"
	"github.com/belay/belay/internal/run/step"
)

// A Fence is the token of one attempt at a step. A command that has one is refused with
// [step.ErrStale] once that attempt has committed or aborted, or another has begun.
type Fence string

func (f Fence) fence() Fence { return f }

// Begin opens a worker's attempt at a step, and discards any attempt that is still
// open. It is refused with [step.ErrStale] for another epoch, and with [ErrDone].
type Begin struct {
	Step   step.ID
	Worker string
}

func (c Begin) apply(m *member) error {
	switch {
	case c.Step.Epoch != m.Epoch:
		return step.ErrStale
	case c.Step.Number <= m.Head.Number || c.Step.Number < m.Step.Number || m.Status.Ended():
		return ErrDone
	}
	m.discardAttempt("its worker stopped before it was done")
	m.logInterruptedSend()
	if m.Step.Redo && m.stepIsOpen() {
		m.forgetEffects()
	}
	if c.Step.Number > m.Step.Number {
		m.Step = StepProgress{Number: c.Step.Number, Turn: m.Head.Next.Turn}
	}
	m.Step.Fence, m.Step.Interruption, m.Step.Redo = Fence(m.family.world.Random(16)), "", false
	m.Step.Tries++
	m.Status, m.Reason, m.Joining = belay.Running, "", nil
	m.Moved, m.Worker = m.Worker != c.Worker, c.Worker
	return nil
}

// Append adds events to the log. They stand only if the attempt commits.
type Append struct {
	Fence
	Events []belay.EventData
}

func (c Append) apply(m *member) error {
	m.log(m.Step.Number, m.Step.Turn, c.Events...)
	return nil
}

// StartEffects records that the attempt is about to have effects, so that the next
// one can tell a call that was interrupted from one that never started.
type StartEffects struct {
	Fence
	// Watched says that [RecordSend] comes before any effect on the network.
	Watched bool
}

func (c StartEffects) apply(m *member) error {
	m.EffectsStarted++
	if c.Watched {
		m.Watched++
	}
	return nil
}

func (m *member) forgetEffects() { m.EffectsStarted, m.Watched, m.SentTo = 0, 0, "" }

// EstimateSpend records what a model call that has begun is likely to cost. That counts
// against the run's limits until the call's usage is logged, and for good if that never is.
type EstimateSpend struct {
	Fence
	Usage belay.Usage
}

func (c EstimateSpend) apply(m *member) error {
	m.addUnreported(m.Estimated)
	m.Estimated = c.Usage
	return nil
}

// RecordUnreported adds an estimate of spend that will never be reported.
type RecordUnreported struct {
	Fence
	Usage belay.Usage
}

func (c RecordUnreported) apply(m *member) error {
	m.addUnreported(c.Usage)
	return nil
}

// Abort discards the attempt. The failure's status and reason describe the run until the next begins.
type Abort struct {
	Fence
	Failure Failure
	Refusal Refusal
}

func (c Abort) apply(m *member) error {
	failure, progress := c.Failure, &m.Step
	m.Status, m.Reason = failure.Status, failure.Reason
	progress.WaitsFor, progress.Until, progress.Refusal = failure.Service, failure.Until, c.Refusal
	if failure.Limit > 0 {
		progress.Failures++
		progress.SameFailures, progress.FailureLimit = progress.failuresLike(failure)+1, failure.Limit
	}
	if failure.Quiet {
		progress.Fence = ""
	}
	m.discardAttempt(failure.Reason)
	if failure.Status == belay.Waiting {
		m.wait(failure.Reason)
	}
	return nil
}
