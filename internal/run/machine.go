package run

import "github.com/belay/belay"

// AcquireMachine records that a run's workspace is open on a machine. It is logged once for each.
type AcquireMachine struct {
	Environment string
	Machine     belay.Machine
}

func (c AcquireMachine) apply(m *member) error {
	if m.MachineKey != c.Machine.Key && m.Environment == c.Environment && !m.Status.Ended() {
		m.MachineKey, m.Machine = c.Machine.Key, c.Machine.ID
		m.log(0, m.Turns, belay.MachineAcquired{Environment: c.Environment, Machine: c.Machine.ID})
	}
	return nil
}

// ReleaseMachine records that a run no longer has a machine. The log of a run that has ended stays closed.
type ReleaseMachine struct {
	Machine belay.Machine
	Reason  string
}

func (c ReleaseMachine) apply(m *member) error {
	if m.MachineKey == c.Machine.Key && !m.Status.Ended() {
		m.MachineKey = ""
		m.log(0, m.Turns, belay.MachineReleased{Machine: c.Machine.ID, Reason: c.Reason})
	}
	return nil
}
