package remote

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os/exec"
	"slices"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/base/text"
	"github.com/belay/belay/internal/config"
)

// FromConfig returns the environment that an entry of the config file describes. Its commands
// get the variables in env, and it keeps their locks in a directory.
func FromConfig(entry config.Environment, env []string, locks string) Environment {
	e := Environment{Sandbox: entry.Sandbox, Dir: entry.Dir, Arch: entry.Arch, Timeout: entry.Timeout}
	hosts := entry.AllHosts()
	for _, h := range hosts {
		e.Places = append(e.Places, belay.Host{Name: h.Name, Capacity: h.Capacity})
	}
	if entry.Create != "" {
		e.Maker = commandMachines{entry, env, locks}
	}
	e.Dial = func(_ context.Context, m belay.Machine) (io.ReadWriteCloser, error) {
		h := hosts[max(0, slices.IndexFunc(hosts, func(h config.Host) bool { return h.Name == m.ID }))]
		return dial(shellCommand(h, entry.SSHArgs, m), append(slices.Clip(env), variablesOf(m)...))
	}
	return e
}

func variablesOf(m belay.Machine) []string {
	return []string{"BELAY_MACHINE=" + m.ID, "BELAY_KEY=" + m.Key}
}

// sshOptions come after the user's, and ssh takes the first value of each. Nobody
// is there to answer a prompt, and the machine must not get the user's keys or ports. No other session may depend on one of ours.
var sshOptions = strings.Fields(`-T -o BatchMode=yes -o ForwardAgent=no -o ForwardX11=no -o ClearAllForwardings=yes -o RemoteCommand=none
	-o ControlMaster=no -o ConnectTimeout=20 -o ServerAliveInterval=15`)

// shellCommand returns the command line that starts sh on a machine.
func shellCommand(h config.Host, sshArgs []string, m belay.Machine) []string {
	if h.SSH == "" {
		return []string{"sh", "-c", strings.TrimSpace(string(h.Command)) + " sh"}
	}
	// A login shell gives PATH the user's toolchains.
	return slices.Concat([]string{"ssh"}, sshArgs, sshOptions, []string{"--", strings.ReplaceAll(h.SSH, "$BELAY_MACHINE", m.ID), `exec "$SHELL" -l -c 'exec sh'`})
}

// A process is a connection by way of a command's standard input and output.
type process struct {
	io.Reader
	io.Writer
	close func() error
}

// Close ends the command, and returns its last words if it has failed.
func (p process) Close() error { return p.close() }

func dial(args, env []string) (io.ReadWriteCloser, error) {
	cmd := exec.Command(args[0], args[1:]...) //nolint:noctx // it outlives the call that needed it
	stderr := new(lastWords)
	cmd.Dir, cmd.Env, cmd.Stderr, cmd.WaitDelay = "/", env, stderr, 100*time.Millisecond
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true} // with no terminal to ask on
	stdin, stdinErr := cmd.StdinPipe()
	stdout, stdoutErr := cmd.StdoutPipe()
	if err := cmp.Or(stdinErr, stdoutErr, cmd.Start()); errors.Is(err, exec.ErrNotFound) {
		return nil, belay.Invalid("%s is not installed on the worker", args[0])
	} else if err != nil {
		return nil, err
	}
	return process{stdout, stdin, sync.OnceValue(func() error {
		_, _ = stdin.Close(), stdout.Close()
		// Most end by themselves now, with the reason why they had failed.
		overdue := time.AfterFunc(200*time.Millisecond, func() { _ = syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) })
		defer overdue.Stop()
		return stderr.explain(cmd.Wait())
	})}, nil
}

// lastWords keeps the end of what a command prints.
type lastWords struct{ tail []byte }

func (l *lastWords) Write(p []byte) (int, error) {
	l.tail = append(l.tail, p...)
	l.tail = l.tail[max(0, len(l.tail)-500):]
	return len(p), nil
}

// explain adds them to the command's error, if it has one.
func (l *lastWords) explain(err error) error {
	if words := text.Line(string(l.tail), 500); err != nil && words != "" {
		return fmt.Errorf("%s (%w)", words, err)
	}
	return err
}
