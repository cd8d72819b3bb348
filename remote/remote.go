// Package remote makes an environment of any byte stream that leads to a shell on another machine.
//
// The config file does that with commands. Use this package where a machine is reached
// through a Go library, such as a hosted service's, and give the result to a worker.
package remote

import (
	"context"
	"io"
	"time"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/providers/remote"
)

// Options describe an environment. Only Dial is required.
type Options struct {
	// Dial starts sh on a machine, with no terminal, and returns its standard input and output.
	// The context bounds only the dialling. Close must end any read or write, and may be called twice.
	Dial func(context.Context, belay.Machine) (io.ReadWriteCloser, error)
	// Hosts lists where runs are placed. The default is one host with no limit, named "default".
	Hosts []belay.Host
	// Machines, if set, makes a machine for each run. Otherwise a run's machine is a host, and has the host's name as its id.
	Machines belay.Machines
	// Sandbox defaults to bubblewrap.
	Sandbox belay.Sandbox
	// Dir is Belay's directory on a machine. The default is ~/.cache/belay.
	Dir string
	// Arch is as in [belay.Capabilities].
	Arch string
	// Timeout is how long the link may be down before commands are ended. The default is 2 minutes.
	Timeout time.Duration
}

// New returns the environment. It sends each machine the program belay-supervisor-linux-ARCH
// from beside the running executable, or else has Go build that.
func New(opts Options) belay.RemoteEnvironment {
	if len(opts.Hosts) == 0 {
		opts.Hosts = []belay.Host{{Name: "default"}}
	}
	return remote.Environment{Dial: opts.Dial, Places: opts.Hosts, Maker: opts.Machines, Sandbox: opts.Sandbox, Dir: opts.Dir, Arch: opts.Arch, Timeout: opts.Timeout}
}
