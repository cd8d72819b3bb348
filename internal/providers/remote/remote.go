// Package remote runs commands on other machines, over any byte stream that leads to a shell there.
//
// It copies a small program to the machine, which package daemon is. Files cross by hash, and
// whatever commands do on the network comes back through the worker. The machine is not trusted.
package remote

import (
	"cmp"
	"context"
	"io"
	"slices"
	"time"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/config"
	"github.com/belay/belay/internal/files/workdir"
	"github.com/belay/belay/internal/providers/remote/protocol"
)

// DefaultTimeout is that of [Environment.Timeout].
const DefaultTimeout = 2 * time.Minute

// An Environment is a [belay.RemoteEnvironment].
type Environment struct {
	// Dial starts sh on a machine, and returns its standard input and output.
	Dial func(context.Context, belay.Machine) (io.ReadWriteCloser, error)
	// Places holds the hosts, of which there is at least one.
	Places []belay.Host
	// Maker, if set, makes a machine for each run. Otherwise a run's machine is a host, and has that host's name as its id.
	Maker belay.Machines
	// Sandbox defaults to bubblewrap.
	Sandbox belay.Sandbox
	// Dir is Belay's directory on the machine. The default is belay in the user's cache directory.
	Dir string
	// Arch is as in [belay.Capabilities].
	Arch string
	// Timeout is how long the link may be down before commands are ended.
	Timeout time.Duration
	// Overlay says when the files in a sandbox there are one.
	Overlay workdir.Mode
}

var _ belay.RemoteEnvironment = Environment{}

// Capabilities implements [belay.Environment].
func (e Environment) Capabilities() belay.Capabilities {
	return config.RemoteCapabilities(e.Sandbox, e.Maker != nil, e.Arch)
}

// Check implements [belay.Environment]. It reaches no machine, but sees whether the commands that make them answer.
func (e Environment) Check(ctx context.Context) (err error) {
	if commands, ok := e.Maker.(commandMachines); ok {
		_, err = commands.list(ctx, "")
	}
	return err
}

// Hosts implements [belay.RemoteEnvironment].
func (e Environment) Hosts() []belay.Host { return e.Places }

// Create implements [belay.Machines].
func (e Environment) Create(ctx context.Context, spec belay.MachineSpec) (string, error) {
	if e.Maker == nil {
		return spec.Host, nil
	}
	return e.Maker.Create(ctx, spec)
}

// Running implements [belay.Machines].
func (e Environment) Running(ctx context.Context, m belay.Machine) (bool, error) {
	if e.Maker == nil {
		return slices.ContainsFunc(e.Places, func(h belay.Host) bool { return h.Name == m.ID }), nil
	}
	return e.Maker.Running(ctx, m)
}

// Destroy implements [belay.Machines]. On a host, it ends the run's processes and deletes its files.
func (e Environment) Destroy(ctx context.Context, m belay.Machine) error {
	if e.Maker != nil {
		return e.Maker.Destroy(ctx, m)
	}
	if known, _ := e.Running(ctx, m); !known {
		return nil
	}
	conn, err := e.start(ctx, m, protocol.Remove, m.Key)
	if err != nil {
		return err
	}
	_ = conn.Close() // it has said that it is done
	return nil
}

// Open implements [belay.Environment].
func (e Environment) Open(ctx context.Context, spec belay.WorkspaceSpec) (belay.Workspace, error) {
	e.Sandbox, e.Timeout = cmp.Or(e.Sandbox, belay.SandboxBubblewrap), cmp.Or(e.Timeout, DefaultTimeout)
	w, err := newWorkspace(e, spec)
	if err == nil {
		err = w.connect(ctx)
	}
	if err != nil {
		return nil, err
	}
	return w, nil
}
