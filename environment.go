package belay

import (
	"context"
	"io"
)

// An Environment is a kind of place where commands run. Its methods may be
// called from many goroutines.
type Environment interface {
	// Capabilities says what the environment can do. A task that needs more is
	// refused before it starts.
	Capabilities() Capabilities

	// Check returns an error that names the fix if the environment cannot work
	// on this machine.
	Check(ctx context.Context) error

	// Open returns a run's workspace. Its content is undefined until the first
	// Restore.
	Open(ctx context.Context, spec WorkspaceSpec) (Workspace, error)
}

// Capabilities are the promises of an environment.
type Capabilities struct {
	// Isolated means that, unless they are given the network, commands have no
	// lasting effect outside the workspace. They are then safe to run again.
	Isolated bool `json:"isolated"`
	// Network means that commands can be given the network.
	Network bool `json:"network"`
	// Images means that an OCI image can be the root of the file system.
	Images bool `json:"images"`
	// Mounts means that paths of the worker's can be shown to commands.
	Mounts bool `json:"mounts"`
	// Proxy means that commands reach the network only through a spec's [Proxy].
	Proxy bool `json:"proxy,omitempty"`
	// Hides means that commands do not find the files that a spec has Hidden.
	Hides bool `json:"hides,omitempty"`
	// Resources means that commands are held to those of a spec.
	Resources bool `json:"resources,omitempty"`
	// Remote means that commands run on another machine. The environment is then a
	// [RemoteEnvironment], and each of its workspaces a [RemoteWorkspace].
	Remote bool `json:"remote,omitempty"`
	// Creates means that each run gets a machine of its own, made from the name of its image.
	Creates bool `json:"creates,omitempty"`
	// Arch is the processor that images must be built for, as Go names it. The default is the worker's.
	Arch string `json:"arch,omitempty"`
}

// A WorkspaceSpec describes the workspace that a run needs.
type WorkspaceSpec struct {
	// Files is a directory on the worker, which makes and restores all snapshots.
	// An environment that keeps its files elsewhere copies them through it.
	Files Files
	// Scratch is a directory on the worker for this workspace alone. It is not
	// snapshotted.
	Scratch string
	// Cache is a directory on the worker for build caches, shared by the runs
	// of one source.
	Cache string
	// SharedCache is set for a run that must not change what other runs use. It is
	// then their Cache, which commands may only read, and Cache is the run's own.
	SharedCache string

	// Path is where the user has the files, and where commands should see them
	// if the environment can arrange that.
	Path string
	// WorkDir is where commands start, relative to the top of the workspace.
	WorkDir string
	// Env holds PATH, HOME and the toolchain settings of whoever started the
	// run, as NAME=value.
	Env []string
	// Granted holds the profile's variables and secrets, which win over all
	// others. Give them to commands, and write them nowhere.
	Granted []string
	// SecretFiles holds files on the worker for commands to read, each at a path
	// from the top of the workspace that snapshots leave out. Copy them nowhere that lasts.
	SecretFiles []Mount
	// Mounts is empty unless the environment has that capability.
	Mounts []Mount
	// Network says whether commands should reach the network.
	Network bool
	// Proxy is for an environment with that capability. With no Network it refuses everything.
	Proxy Proxy
	// Hidden holds patterns of absolute paths that commands must not read, with ** for any directories.
	// They know the workspace by its Path.
	Hidden []string
	// Resources is as the profile has it, so a zero stands for the default.
	Resources Resources
	// Root, if set, is a directory on the worker with the files of the task's
	// image. Env then holds the image's variables, and User its USER, which may be empty.
	Root, User string
	// WritableRoot is set for setup commands. Root is then the workspace's own, and what they
	// install there is kept. Otherwise it is shared, and must not be changed.
	WritableRoot bool
	// PrivateHome says that setup has secrets, so its home directory must be no part of the root.
	PrivateHome bool
	// Remote is set for an environment with that capability, in place of Root and Belay's own Mounts.
	Remote RemoteSpec
}

// A Snapshotter saves and restores a tree of files.
type Snapshotter interface {
	// Snapshot durably records the files and returns a name for that content.
	Snapshot(ctx context.Context) (string, error)
	// Restore makes the files exactly what a snapshot recorded, whatever they
	// were before.
	Restore(ctx context.Context, snapshot string) error
}

// Files is a directory whose snapshots are kept in Belay's store.
type Files interface {
	Snapshotter
	// Dir returns the directory's absolute path.
	Dir() string
}

// A Workspace is a run's files, and the processes at work on them.
//
// To run an outside [Agent] it must also have the method
// Listen(context.Context) (net.Listener, error), which listens where its commands can connect.
//
// For `belay forward` it must have Dial(ctx context.Context, port int) (net.Conn, error), which
// connects to a port that its commands listen on. If it has Exceeded() []string, the model is told
// each sentence that this returns: what a limit on resources has ended since the last call.
//
// If its commands work in the very directory of the spec's [Files], it should have that method
// Dir too. Its processes then live on when a child's changes are merged; otherwise it is restored.
type Workspace interface {
	// Snapshot returns a name that the spec's Files gave it. Restore first ends
	// every process in the workspace, including any that a crashed worker left behind.
	Snapshotter
	Access

	// Close ends every process and leaves the files.
	Close() error
}

// Access is what tools can do in a workspace, from many goroutines.
//
// A relative path starts where commands start. An error that concerns only the
// path or program asked for is an [io/fs.PathError], which the model gets to
// see; any other error means that the workspace is broken and must be restored.
type Access interface {
	// Run runs a command until its first process exits. Others that it started
	// live on. If ctx ends first, Run ends all of them and returns ctx's error.
	Run(ctx context.Context, cmd Command) (Exit, error)

	// ReadFile returns a regular file's content, or fails if it has more than
	// limit bytes.
	ReadFile(ctx context.Context, path string, limit int64) ([]byte, error)

	// WriteFile replaces a regular file's content and keeps its mode. It
	// creates the file and its parent directories as needed.
	WriteFile(ctx context.Context, path string, data []byte) error
}

// A Command is a program to run in a workspace.
type Command struct {
	// Args holds the program, which is looked up in PATH, and its arguments.
	Args []string
	// Env holds more variables, as NAME=value. A later one wins.
	Env []string
	// Stdin is the command's input. The default is none. Run may return while
	// a read of it is still under way.
	Stdin io.Reader
	// Output receives standard output until Run returns, and standard error
	// too, in the order written, unless Stderr is set. A write that blocks holds
	// up the command.
	Output, Stderr io.Writer
	// Terminal, if set, gives the command a terminal in place of pipes.
	Terminal *Terminal
	// Resident says that the command runs beside others for long, so that none of their exits counts it as Background.
	Resident bool
}

// A Terminal describes the terminal of a command.
type Terminal struct {
	// Type is the value of TERM.
	Type          string
	Columns, Rows int
}

// An Exit is how a command ended.
type Exit struct {
	// Code is the exit status, or 128 plus the signal that ended the command.
	Code int
	// Background says that processes are still running in the workspace.
	Background bool
}
