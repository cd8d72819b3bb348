package supervisor

import (
	"math"
	"slices"
	"sync"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/runtime/cgroup"
)

// A confinement is the worker's side of the limits on one supervisor's commands.
type confinement struct {
	wanted belay.Resources
	group  *cgroup.Group

	mu sync.Mutex
	// reported holds what the supervisor has said, and the rest counts the hits that have been passed on.
	reported             []string
	memoryHits, taskHits int64
}

// DefaultResources returns the limits of a run on this machine that names none.
func DefaultResources() belay.Resources {
	return belay.Resources{Memory: belay.Size(cgroup.Available() / 2), Processes: defaultProcesses}
}

// confine makes a cgroup with a name, if it can. Nil resources are no limits at all.
func confine(name string, wanted *belay.Resources) *confinement {
	if wanted == nil {
		return &confinement{group: new(cgroup.Group)}
	}
	r := wanted.Or(DefaultResources())
	// The kernel only refuses forks, and counts threads too. So the supervisor ends a
	// storm, and the cgroup keeps it from outrunning the supervisor.
	return &confinement{wanted: r, group: cgroup.New(name, cgroup.Limits{Memory: int64(r.Memory), CPUs: r.CPUs, Tasks: 4*r.Processes + 512})}
}

// rest returns the limits that the cgroup does not keep.
func (c *confinement) rest() limits {
	l := limits{Processes: c.wanted.Processes}
	if !c.group.Memory {
		l.Memory = int64(c.wanted.Memory)
	}
	if !c.group.CPUs {
		l.CPUs = int(math.Ceil(c.wanted.CPUs))
	}
	return l
}

func (c *confinement) report(what string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if len(c.reported) < 10 && !slices.Contains(c.reported, what) {
		c.reported = append(c.reported, what)
	}
}

// take says what the limits have ended since it was last called. Pid is the supervisor's, or its wrapper's.
func (c *confinement) take(pid int) []string {
	c.mu.Lock()
	defer c.mu.Unlock()
	all := c.reported
	memory, tasks := c.group.Hits(pid)
	if tasks > c.taskHits && len(all) == 0 {
		all = append(all, exceeded(processLimit(c.wanted.Processes), "no more processes or threads could start"))
	}
	if memory > c.memoryHits {
		all = append(all, exceeded(memoryLimit(int64(c.wanted.Memory)), "the largest was killed"))
	}
	c.reported, c.memoryHits, c.taskHits = nil, memory, tasks
	return all
}

// Exceeded says what the limits on resources have ended since it was last called.
func (w *Workspace) Exceeded() []string {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.client == nil {
		return nil
	}
	return w.client.confinement.take(w.client.cmd.Process.Pid)
}
