package belay

import (
	"context"
	"errors"
)

// ErrUnreachable matches the error of a [RemoteEnvironment] whose machine does not
// answer, or is gone. A run waits for as long as that lasts, and goes on from its last step.
var ErrUnreachable = errors.New("the machine cannot be reached")

// A RemoteEnvironment runs commands on other machines. Belay gives each run one of them
// before it opens the run's workspace. Package remote makes such an environment of any byte stream.
type RemoteEnvironment interface {
	Environment
	Machines
	// Hosts lists where runs can be placed. One that [Capabilities.Creates] machines may have a single host with no name.
	Hosts() []Host
}

// A Sandbox is how commands are confined on another machine.
type Sandbox string

// The ways to confine them.
const (
	SandboxBubblewrap Sandbox = "bubblewrap"
	SandboxContainer  Sandbox = "container" // the machine is a container with no network, made for the run and entered as root
	SandboxNone       Sandbox = "none"
)

// A Host is somewhere to place runs.
type Host struct {
	Name string `json:"name"`
	// Capacity is how many runs it takes at once, without those that wait. Zero is no limit.
	Capacity int `json:"capacity,omitempty"`
}

// Machines makes and destroys the machines of runs. Its methods may be called from many goroutines,
// and each may be called again after a crash at any point.
type Machines interface {
	// Create returns the id of the one machine that has the spec's key. It makes that if there is none.
	Create(ctx context.Context, spec MachineSpec) (id string, _ error)
	// Running reports whether a machine is still there to be used. An error means that this is unknown.
	Running(ctx context.Context, m Machine) (bool, error)
	// Destroy removes whatever was made for m's key, if anything. M has no ID if Create never returned one.
	Destroy(ctx context.Context, m Machine) error
}

// A MachineSpec describes the machine that a run needs.
type MachineSpec struct {
	// Key is the idempotency key. It has only lower-case letters, digits and dashes, and is never used for another machine.
	// The keys of one run differ only after the last dash.
	Key string
	// Run is the run's id, or empty for a machine that only serves one command.
	Run string
	// Host is the name of the one that Belay has chosen.
	Host string
	// Image is a name, and may be empty.
	Image string
	// Resources is as the profile has it, so a zero stands for the default.
	Resources Resources
}

// A Machine is a run's own, or its share of a host.
type Machine struct {
	ID  string `json:"id"`
	Key string `json:"key"`
}

// A RemoteSpec is what a workspace needs beside its files, on a machine that cannot see the worker's.
type RemoteSpec struct {
	Machine Machine
	// Root, if set, is the snapshot of the task's image, or one that [RemoteWorkspace.SnapshotRoot] has returned.
	Root string
	// Skills, if set, is the snapshot of the profile's skills.
	Skills string
	// Agent, if set, is the directory on the worker with the state of an outside agent.
	Agent string
}

// A RemoteWorkspace is one on another machine. It need not keep the directory of the spec's [Files] up to date.
type RemoteWorkspace interface {
	Workspace
	// Paths says where commands find things.
	Paths() Paths
	// Lost reports whether the connection has ended for good, and with it the processes.
	Lost() bool
	// Patch makes the changes that lead from one snapshot to another, and ends no process.
	Patch(ctx context.Context, from, to string) error
	// SnapshotRoot records what has been installed outside the workspace, if the spec has WritableRoot. It returns "" if that cannot be kept.
	SnapshotRoot(ctx context.Context) (string, error)
	// SendAgent makes the agent's directory like that on the worker. FetchAgent does the reverse, without the
	// paths that ignore names in gitignore syntax. Neither may use Belay's store, since the files may hold a secret.
	SendAgent(ctx context.Context) error
	FetchAgent(ctx context.Context, ignore string) error
}

// Paths are absolute, and as commands see them.
type Paths struct {
	// Top is that of the workspace, and Temp a directory for files that are not kept.
	Top, Temp     string
	Skills, Agent string
}

// MachineAcquired says that a run has been placed on a machine.
type MachineAcquired struct {
	Environment string `json:"environment"`
	Machine     string `json:"machine"`
}

// MachineReleased says that a run's machine is being destroyed, or its share of a host given up.
type MachineReleased struct {
	Machine string `json:"machine"`
	Reason  string `json:"reason"`
}

// EventType returns "machine.acquired".
func (MachineAcquired) EventType() string { return "machine.acquired" }

// EventType returns "machine.released".
func (MachineReleased) EventType() string { return "machine.released" }
