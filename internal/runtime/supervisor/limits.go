package supervisor

import (
	"cmp"
	"fmt"
	"slices"
	"syscall"
	"time"

	"github.com/belay/belay"
)

const (
	defaultProcesses = 2048
	// The process table is read this often, or less if that would take over a twentieth of the time.
	minLookEvery = 100 * time.Millisecond
	maxLookEvery = time.Second
)

// limits is what a supervisor must enforce itself. A zero is no limit, or one that a cgroup keeps.
type limits struct {
	Memory    int64
	Processes int
	CPUs      int
}

// exceeded words a limit that has ended something.
func exceeded(limit, ended string) string {
	return fmt.Sprintf("the run's processes went over their limit of %s, so %s", limit, ended)
}

func memoryLimit(bytes int64) string { return belay.Size(bytes).String() + " of memory" }

func processLimit(n int) string { return fmt.Sprint(n, " processes") }

// A monitor ends the command that takes a workspace over a limit, and spares the others.
type monitor struct {
	limits
	children *children
	report   func(string)
	// looks takes a channel to close after the next look.
	looks chan chan struct{}
}

func newMonitor(l limits, c *children, report func(string)) *monitor {
	m := &monitor{l, c, report, make(chan chan struct{})}
	go m.run()
	return m
}

// run sleeps while there is no process.
func (m *monitor) run() {
	var due <-chan time.Time
	for {
		var looked chan struct{}
		select {
		case <-m.children.started:
			if due == nil {
				due = time.After(minLookEvery)
			}
			continue
		case looked = <-m.looks:
		case <-due:
		}
		began := time.Now()
		due = nil
		if m.Processes > 0 && m.children.reap() {
			m.look()
			due = time.After(min(max(minLookEvery, 20*time.Since(began)), maxLookEvery))
		}
		if looked != nil {
			close(looked)
		}
	}
}

// lookNow returns once the limits hold.
func (m *monitor) lookNow() {
	looked := make(chan struct{})
	m.looks <- looked
	<-looked
}

func (m *monitor) look() {
	all := descendants(nil)
	count := func(ps []process) int64 { return int64(len(ps)) }
	switch {
	case len(all) > m.Processes:
		m.endLargest(all, count, processLimit(m.Processes))
	// Resident memory counts twice what processes share, and is far cheaper to read than each one's share.
	case m.Memory > 0 && resident(all) > m.Memory && proportional(all) > m.Memory:
		m.endLargest(all, resident, memoryLimit(m.Memory))
	}
}

func resident(ps []process) (total int64) {
	for _, p := range ps {
		total += p.resident
	}
	return total
}

// endLargest kills the command, or else the session, whose processes weigh the most.
func (m *monitor) endLargest(all []process, weigh func([]process) int64, limit string) {
	type suspect struct {
		weight int64
		find   func() []process
	}
	var suspects []suspect
	for _, cmd := range m.children.transient() {
		find := func() []process { return m.children.startedBy(cmd) }
		suspects = append(suspects, suspect{weigh(find()), find})
	}
	bySession := map[int][]process{}
	for _, p := range all {
		bySession[p.session] = append(bySession[p.session], p)
	}
	for session, members := range bySession {
		suspects = append(suspects, suspect{weigh(members), func() []process {
			return slices.DeleteFunc(descendants(nil), func(p process) bool { return p.session != session })
		}})
	}
	largest := slices.MaxFunc(suspects, func(a, b suspect) int { return cmp.Compare(a.weight, b.weight) })
	victims := largest.find()
	if len(victims) == 0 {
		return
	}
	name := slices.MaxFunc(victims, func(a, b process) int { return cmp.Compare(a.resident, b.resident) }).name
	m.report(exceeded(limit, fmt.Sprintf("the command that ran %q was killed", name)))
	for _, p := range victims {
		if p.pid == p.session {
			_ = syscall.Kill(-p.pid, syscall.SIGKILL) // the whole group at once, which no fork outruns
		}
	}
	killAll(largest.find)
}
