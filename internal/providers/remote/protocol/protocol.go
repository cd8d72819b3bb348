// Package protocol is what a worker and the daemon on another machine say to each other.
//
// Each operation has a stream of its own, which starts with a [Request] from the worker or a
// [Callback] from the daemon. Nothing here is stored, and both sides are of one build.
package protocol

import (
	"net/netip"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/base/digest"
)

// The lines by which the program on the machine answers, before it speaks over a link.
const (
	// Ready ends in the version of this protocol, which must rise with any change to it.
	Ready = Greeting + "2"
	// Gone says that the daemon which was asked for has ended.
	Gone     = "belay-gone"
	Greeting = "belay-supervisor "
)

// The commands of that program. It is run in its directory, and each has a machine's key as its first argument.
const (
	Start  = "start"  // KEY TOKEN TIMEOUT: start a daemon, and attach to it
	Attach = "attach" // KEY TOKEN
	Remove = "remove" // KEY: end its daemon, and delete its files
	// Install comes before any other on the first use of a copy, with the name to give that.
	Install = "install"
)

// An Op is an operation. Each ends with a [Reply] that is Done.
type Op int

// The operations, with what is on the stream beside the request and the last reply.
const (
	Open     Op = iota + 1
	Receive     // a reply with Bases, and a transfer to the daemon
	Restore     // the same
	Patch       // the same
	Snapshot    // after the last reply, a transfer to the worker
	Run         // the command's input, and replies with its output
	Read        // replies with the file's content
	Write       // the file's content
	Listen      // after the last reply, nothing until the listener is closed
	Dial        // after the last reply, the connection
	Close
)

// A Part is one of the trees of files that a workspace has.
type Part int

// The parts.
const (
	Files Part = iota
	Root
	Skills
	Agent
)

// A Request starts an operation.
type Request struct {
	Op   Op
	Spec *Spec

	Part Part
	// Tree is the snapshot to get to. Base is the one to patch from, or the last that the worker has.
	Tree, Base digest.Hash
	// Reread says not to rely on the daemon's cache, which has turned out to be damaged.
	Reread bool
	// Ignore names the paths to leave out of the part Agent.
	Ignore string

	Command Command
	Path    string
	Limit   int64
	Port    int
}

// A Spec is a [belay.WorkspaceSpec] with no path of the worker's to be read.
type Spec struct {
	Sandbox               belay.Sandbox
	Path, WorkDir         string
	Env, Granted, Hidden  []string
	Network, WritableRoot bool
	PrivateHome           bool
	// Arch is what Root was built for.
	Arch      string
	Memory    int64
	CPUs      float64
	Processes int
	User      string
	// Cache and SharedCache are names. With no Cache, the workspace has one of its own.
	Cache, SharedCache string
	// SecretFiles holds the content of each, by its path.
	SecretFiles  map[string][]byte
	Root, Skills string
	Agent        bool
	Ignore       string
	MaxBytes     int64
	Overlay      string

	Proxy         bool
	LoopbackPorts []uint16
	Certificates  []byte
}

// A Command is a [belay.Command] without its streams.
type Command struct {
	Args, Env                    []string
	Input, SplitOutput, Resident bool
	Terminal                     *belay.Terminal
}

// A Reply comes from a daemon, so nothing in it can be trusted.
type Reply struct {
	Data   []byte
	Stderr bool

	Done  bool
	Error *Error
	// Exceeded is what the limits on resources have ended since the last reply.
	Exceeded []string

	Paths belay.Paths
	Exit  belay.Exit
	Port  int
	// Bases holds snapshots that the daemon has whole.
	Bases []digest.Hash
	// Tree is a snapshot. Skipped holds the paths that it could not hold with why, and Ignored those that it was not to.
	Tree    digest.Hash
	Skipped [][2]string
	Ignored []string
}

// A Callback starts a stream of the daemon's, and has one field set.
type Callback struct {
	// Resolve is a name to look up, and gets a [Resolved].
	Resolve string
	// Serve is where a command's connection is to go. The rest of the stream is that connection.
	Serve netip.AddrPort
	// Accepted is the stream of the operation Listen that has got a connection, which is the rest of this one.
	Accepted uint32
}

// Resolved has no valid address if there is none, and Temporary then says that asking again may help.
type Resolved struct {
	Addr      netip.Addr
	Temporary bool
}
