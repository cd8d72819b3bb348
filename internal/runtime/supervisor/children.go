package supervisor

import (
	"bytes"
	"errors"
	"fmt"
	"hash/fnv"
	"maps"
	"os"
	"os/signal"
	"slices"
	"sync"
	"syscall"
	"time"
)

const (
	// grace is how long a cancelled command has to act on SIGTERM.
	grace = 500 * time.Millisecond
	// killTimeout bounds the wait for a process that not even SIGKILL ends.
	killTimeout = 5 * time.Second
)

// A process is one line of the system's process table.
type process struct {
	pid, parent, session int
	name                 string
	// resident is the memory that it has in use, in bytes.
	resident int64
}

// children starts, reaps and ends the processes below the supervisor. Orphans
// become its children, so none escapes by forking twice or calling setsid.
type children struct {
	forker forker
	// started receives after a command has started.
	started chan struct{}

	mu      sync.Mutex
	running map[int]*command // by pid, which is also the session
	closed  bool
}

type command struct {
	pid      int
	exited   chan int
	resident bool
	// older holds the sessions that were there before the command. Ending the
	// command spares them: a time-out must not take a dev server with it.
	older map[int]bool
}

func newChildren(f forker) *children {
	c := &children{forker: f, started: make(chan struct{}, 1), running: map[int]*command{}}
	died := make(chan os.Signal, 1)
	signal.Notify(died, syscall.SIGCHLD)
	go func() {
		for range died {
			c.reap()
		}
	}()
	return c
}

// start starts a command, which attr must give a session of its own.
func (c *children) start(program string, args []string, attr *syscall.ProcAttr, resident bool) (_ *command, err error) {
	cmd := &command{exited: make(chan int, 1), resident: resident, older: map[int]bool{}}
	if c.reap() {
		for _, p := range descendants(nil) {
			cmd.older[p.session] = true
		}
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.closed {
		return nil, os.ErrClosed
	}
	if cmd.pid, err = c.forker.forkExec(program, args, attr); err != nil {
		return nil, err
	}
	c.running[cmd.pid] = cmd
	for _, other := range c.running {
		other.older[cmd.pid] = other != cmd
	}
	select {
	case c.started <- struct{}{}:
	default:
	}
	return cmd, nil
}

// transient returns the running commands that are not resident.
func (c *children) transient() []*command {
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.DeleteFunc(slices.Collect(maps.Values(c.running)), func(cmd *command) bool { return cmd.resident })
}

// inBackground reports whether any process is left, beside those of resident commands.
func (c *children) inBackground() bool {
	if !c.reap() {
		return false
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	residents := map[int]bool{}
	for pid, cmd := range c.running {
		residents[pid] = cmd.resident
	}
	return len(descendants(residents)) > 0
}

// startedBy lists a command's processes.
func (c *children) startedBy(cmd *command) []process {
	c.mu.Lock()
	defer c.mu.Unlock()
	return descendants(cmd.older)
}

// reap collects the children that have exited, and reports whether any are left.
func (c *children) reap() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	for {
		var status syscall.WaitStatus
		pid, err := syscall.Wait4(-1, &status, syscall.WNOHANG, nil)
		if pid <= 0 {
			return !errors.Is(err, syscall.ECHILD)
		}
		if cmd := c.running[pid]; cmd != nil {
			delete(c.running, pid)
			if status.Signaled() {
				cmd.exited <- 128 + int(status.Signal())
			} else {
				cmd.exited <- status.ExitStatus()
			}
		}
	}
}

// end ends a command and all that it started.
func (c *children) end(cmd *command) {
	started := func() []process { return c.startedBy(cmd) }
	for _, p := range started() {
		_ = syscall.Kill(p.pid, syscall.SIGTERM)
	}
	for deadline := time.Now().Add(grace); len(started()) > 0 && time.Now().Before(deadline); {
		time.Sleep(2 * time.Millisecond)
	}
	killAll(started)
}

// endAll ends every process, and starts no more.
func (c *children) endAll() {
	c.mu.Lock()
	c.closed = true
	c.mu.Unlock()
	killAll(func() []process { return descendants(nil) })
}

// killAll kills what find returns until that is nothing, since a process can
// fork between being found and being killed.
func killAll(find func() []process) {
	for deadline := time.Now().Add(killTimeout); time.Now().Before(deadline); time.Sleep(time.Millisecond) {
		killed := false
		for _, p := range find() {
			killed = !errors.Is(syscall.Kill(p.pid, syscall.SIGKILL), syscall.EPERM) || killed
		}
		if !killed {
			return
		}
	}
}

// descendants lists the processes below this one, without those in or below a
// spared session.
func descendants(spared map[int]bool) []process {
	byParent := map[int][]process{}
	for _, p := range processes() {
		if !spared[p.session] {
			byParent[p.parent] = append(byParent[p.parent], p)
		}
	}
	found := byParent[os.Getpid()]
	for i := 0; i < len(found); i++ {
		found = append(found, byParent[found[i].pid]...)
		delete(byParent, found[i].pid)
	}
	return found
}

// markVariable is set in every command to the workspace that it belongs to. It
// finds the processes of a supervisor that was itself killed.
const markVariable = "BELAY_WORKSPACE"

// markOf names a workspace without showing commands where Belay's home is.
func markOf(dir string) string {
	sum := fnv.New128a()
	_, _ = sum.Write([]byte(dir))
	return fmt.Sprintf("%x", sum.Sum(nil))
}

func marked(pid int, mark string) bool {
	return bytes.Contains(environment(pid), []byte(markVariable+"="+mark+"\x00"))
}

// killMarked ends every process that has the mark.
func killMarked(mark string) {
	killAll(func() (found []process) {
		for _, pid := range pids() {
			if pid != os.Getpid() && marked(pid, mark) {
				found = append(found, process{pid: pid})
			}
		}
		return found
	})
}
