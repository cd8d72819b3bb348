package supervisor

import (
	"bytes"
	"context"
	"encoding/gob"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"runtime"
	"slices"
	"sync"
	"syscall"
	"time"

	"github.com/belay/belay"
)

// exitTimeout is how long a supervisor has to end its processes before it is killed.
const exitTimeout = 2 * killTimeout

// A client is the worker's side of one supervisor.
type client struct {
	cmd   *exec.Cmd
	stdin io.Closer
	out   *sender

	confinement *confinement
	// disconnect undoes the launch's Connect.
	disconnect func()

	fdSocket *net.UnixConn
	fdMu     sync.Mutex // held while a socket is being passed over fdSocket

	exited chan struct{}
	err    error // why it exited; set before exited is closed

	mu     sync.Mutex
	lastID int
	calls  map[int]chan reply
}

// launch starts a supervisor, and waits until it is ready.
func launch(ctx context.Context, l Launch, lock *os.File, confined *confinement) (*client, error) {
	self, selfPath, err := openSelf()
	if err != nil {
		return nil, err
	}
	defer self.Close()

	fdSocket, theirs, err := newFDSocket()
	if err != nil {
		return nil, err
	}
	defer theirs.Close()

	args := slices.Concat(confined.group.Wrapper, l.Wrapper, []string{selfPath, hookFlag})
	cmd := exec.Command(args[0], args[1:]...) //nolint:noctx // it outlives the call that needed it
	cmd.Dir, cmd.Env = "/", append([]string{}, confined.group.Env...)
	cmd.ExtraFiles = append([]*os.File{lockFD - 3: lock, selfFD - 3: self, fdSocketFD - 3: theirs}, confined.group.Tasks...)
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true, Credential: l.User} // out of reach of the worker's Ctrl-C
	cmd.WaitDelay = time.Second
	stdin, stdinErr := cmd.StdinPipe()
	stdout, stdoutErr := cmd.StdoutPipe()
	if err := errors.Join(stdinErr, stdoutErr); err != nil {
		return nil, errors.Join(err, fdSocket.Close())
	}

	ready := make(chan reply, 1)
	c := &client{
		cmd: cmd, stdin: stdin, out: newSender(stdin), confinement: confined, disconnect: func() {}, fdSocket: fdSocket,
		exited: make(chan struct{}), calls: map[int]chan reply{0: ready},
	}
	started := make(chan error)
	go c.runProcess(stdout, started)
	if err := <-started; err != nil {
		return nil, err
	}
	send(c.out, settings{Dir: l.Dir, Env: l.Env, Root: l.Root, Limits: confined.rest(), Cgroups: len(confined.group.Tasks), PretendOwnership: l.PretendOwnership, Overlay: l.Overlay})
	select {
	case <-ready:
	case <-c.exited:
		return nil, c.err
	case <-ctx.Done():
		c.close()
		return nil, ctx.Err()
	}
	if l.Connect != nil {
		disconnect, err := l.Connect(ctx, Network{c})
		if err != nil {
			c.close()
			return nil, err
		}
		c.disconnect = disconnect
	}
	return c, nil
}

// runProcess starts the process and delivers its replies until it exits.
func (c *client) runProcess(stdout io.Reader, started chan<- error) {
	// A wrapper that asks to die with its parent dies with the thread that
	// started it, so that thread must last.
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	defer c.fdSocket.Close()
	var stderr bytes.Buffer
	c.cmd.Stderr = &stderr
	err := c.cmd.Start()
	started <- err
	if err != nil {
		return
	}

	in := gob.NewDecoder(stdout)
	for {
		var r reply
		if in.Decode(&r) != nil {
			break
		}
		c.deliver(r)
	}
	_ = c.stdin.Close()
	c.err = errors.New("the environment has ended")
	if err := c.cmd.Wait(); err != nil {
		c.err = fmt.Errorf("%w: %w", c.err, err)
	}
	if message := bytes.TrimSpace(stderr.Bytes()); len(message) > 0 {
		c.err = fmt.Errorf("%w: %.500s", c.err, message)
	}
	close(c.exited)
}

func (c *client) deliver(r reply) {
	c.mu.Lock()
	defer c.mu.Unlock()
	switch replies := c.calls[r.ID]; {
	case r.Exceeded != "":
		c.confinement.report(r.Exceeded)
	case replies != nil:
		replies <- r // it has room for a whole window, and the last
	}
	if r.Done {
		delete(c.calls, r.ID)
	}
}

// call makes a request and returns its last reply. If ctx ends first, it
// cancels the request and waits for that to take effect.
func (c *client) call(ctx context.Context, req request, streams belay.Command) (reply, error) {
	replies := make(chan reply, window+1)
	c.mu.Lock()
	c.lastID++
	req.ID = c.lastID
	c.calls[req.ID] = replies
	c.mu.Unlock()

	send(c.out, req)
	if streams.Stdin != nil {
		go c.feed(ctx, req.ID, streams.Stdin)
	}
	var cancelled error
	var overdue <-chan time.Time
	for ended := ctx.Done(); ; {
		select {
		case r := <-replies:
			if r.Done {
				return r, cancelled
			}
			write(streams, r)
			send(c.out, request{ID: req.ID, Op: opTaken})
		case <-c.exited:
			if len(replies) == 0 {
				return reply{}, c.err
			}
		case <-ended:
			ended, cancelled, overdue = nil, ctx.Err(), time.After(exitTimeout)
			send(c.out, request{ID: req.ID, Op: opCancel})
		case <-overdue:
			c.close()
		}
	}
}

// write drops errors, since a command need not be listened to.
func write(streams belay.Command, output reply) {
	switch {
	case output.Stderr:
		_, _ = streams.Stderr.Write(output.Data)
	case streams.Output != nil:
		_, _ = streams.Output.Write(output.Data)
	}
}

// feed sends a command its input, each piece once the last has been taken.
func (c *client) feed(ctx context.Context, target int, input io.Reader) {
	buf := make([]byte, 64<<10)
	for {
		n, _ := io.ReadAtLeast(input, buf, 1)
		r, err := c.call(ctx, request{Op: opInput, Target: target, Data: buf[:n]}, belay.Command{})
		if n == 0 || err != nil || r.Errno != 0 {
			return
		}
	}
}

func (c *client) dead() bool {
	select {
	case <-c.exited:
		return true
	default:
		return false
	}
}

// close ends the supervisor, and with it every process that it started.
func (c *client) close() {
	_ = c.stdin.Close()
	select {
	case <-c.exited:
	case <-time.After(exitTimeout):
		_ = c.cmd.Process.Kill()
		<-c.exited
	}
}
