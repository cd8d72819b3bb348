// Package cgroup has the kernel hold a workspace's processes to their limits, where this user may ask that of it.
//
// With cgroup v1 it makes groups below the worker's own. With v2, where a group that has processes
// can have no limited children, it asks systemd for a scope. Where neither works a group keeps nothing.
package cgroup

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"time"
)

const root = "/sys/fs/cgroup"

// period is the time over which a quota of processor time holds, in microseconds.
const period = 100_000

// Limits are those of a group. Memory is in bytes, and Tasks counts threads too. With no CPUs, the
// group still takes only one share of a busy machine, however many processes it has.
type Limits struct {
	Memory int64
	CPUs   float64
	Tasks  int
}

// A Group is one workspace's place in the cgroups.
type Group struct {
	// Wrapper is a command line that runs the rest of itself in the group, and Env what that needs.
	Wrapper, Env []string
	// Tasks holds files to which a thread writes "0" to join the group.
	Tasks []*os.File
	// Memory and CPUs say whether the kernel keeps those limits.
	Memory, CPUs bool

	// dirs holds the directories that were made, by controller.
	dirs map[string]string
}

// New makes the group with a name, or takes over one that a crash has left.
func New(name string, l Limits) *Group {
	g := &Group{dirs: map[string]string{}}
	own := memberships("self")
	if own["memory"] == "" {
		g.useSystemd(l)
		return g
	}
	memory, quota := strconv.FormatInt(l.Memory, 10), "-1"
	if l.CPUs > 0 {
		quota = strconv.Itoa(max(int(l.CPUs*period), 1000))
	}
	name = prefix + name
	g.Memory = g.add("memory", filepath.Join(own["memory"], name), "memory.limit_in_bytes", memory)
	if g.Memory {
		_ = write(g.dirs["memory"], "memory.memsw.limit_in_bytes", memory) // not every kernel counts swap
	}
	g.CPUs = own["cpu"] != "" && g.add("cpu", filepath.Join(own["cpu"], name), "cpu.cfs_quota_us", quota)
	if own["pids"] != "" {
		g.add("pids", filepath.Join(own["pids"], name), "pids.max", strconv.Itoa(l.Tasks))
	}
	sweep()
	return g
}

// add makes the group's directory for a controller, with one setting, and reports whether that worked.
func (g *Group) add(controller, dir, setting, value string) bool {
	_ = os.Remove(dir) // with its old limits and counts
	if err := os.Mkdir(dir, 0o755); err != nil && !errors.Is(err, os.ErrExist) {
		return false
	}
	g.dirs[controller] = dir
	if write(dir, setting, value) != nil {
		return false
	}
	tasks, err := os.OpenFile(filepath.Join(dir, "tasks"), os.O_WRONLY, 0)
	if err == nil {
		g.Tasks = append(g.Tasks, tasks)
	}
	return err == nil
}

// Remove deletes the group, which must have no process left.
func (g *Group) Remove() {
	for _, tasks := range g.Tasks {
		_ = tasks.Close()
	}
	for _, dir := range g.dirs {
		_ = os.Remove(dir) // or a later sweep does
	}
}

// Hits counts how often the kernel has killed a process of the group for want of memory, and refused it a
// new task. Pid is that of the wrapper.
func (g *Group) Hits(pid int) (memory, tasks int64) {
	if g.Wrapper != nil {
		dir := memberships(strconv.Itoa(pid))[""]
		return count(dir, "memory.events", "oom_kill"), count(dir, "pids.events", "max")
	}
	return count(g.dirs["memory"], "memory.oom_control", "oom_kill"), count(g.dirs["pids"], "pids.events", "max")
}

// Available returns the memory that this process can have, in bytes, or 0 if that is unknown.
func Available() int64 {
	available := count("/proc", "meminfo", "MemTotal:") << 10
	own := memberships("self")
	// A container sees its own group at the top.
	for _, path := range []string{own["memory"] + "/memory.limit_in_bytes", root + "/memory/memory.limit_in_bytes", own[""] + "/memory.max", root + "/memory.max"} {
		content, _ := os.ReadFile(path)
		if limit, err := strconv.ParseInt(strings.TrimSpace(string(content)), 10, 64); err == nil {
			available = min(available, limit)
		}
	}
	return available
}

// memberships returns the directories of a process's groups by controller, and that of cgroup v2 under "".
func memberships(pid string) map[string]string {
	dirs := map[string]string{}
	table, _ := os.ReadFile("/proc/" + pid + "/cgroup")
	for line := range strings.Lines(string(table)) {
		if fields := strings.SplitN(strings.TrimSpace(line), ":", 3); len(fields) == 3 {
			for controller := range strings.SplitSeq(fields[1], ",") {
				dirs[controller] = filepath.Join(root, controller, fields[2])
			}
		}
	}
	return dirs
}

func write(dir, name, value string) error {
	return os.WriteFile(filepath.Join(dir, name), []byte(value), 0)
}

// count returns the number that follows a key in a file, or 0.
func count(dir, name, key string) (n int64) {
	if dir == "" {
		return 0
	}
	content, _ := os.ReadFile(filepath.Join(dir, name))
	_, rest, _ := strings.Cut("\n"+string(content), "\n"+key+" ")
	_, _ = fmt.Sscan(rest, &n)
	return n
}

const prefix = "belay-"

// sweep deletes the groups of workers that were killed. One that has a process cannot be deleted, and a new one is left alone.
var sweep = sync.OnceFunc(func() {
	for _, dir := range memberships("self") {
		left, _ := filepath.Glob(filepath.Join(dir, prefix+"*"))
		for _, group := range left {
			if info, err := os.Stat(group); err == nil && time.Since(info.ModTime()) > time.Minute {
				_ = os.Remove(group)
			}
		}
	}
})
