// Package supervisor runs commands and file operations inside an environment.
//
// bubblewrap cannot start a second command in a live sandbox, so each workspace has one
// resident process that does. It is the worker's own executable, run again: importing this
// package installs the hook that takes over before main. It ends every process below it when
// its standard input closes, which also happens if the worker dies.
//
// Keep the imports few. The hook runs as soon as they are initialised, and so saves each
// supervisor the start-up time and memory of the rest.
package supervisor

import (
	"encoding/gob"
	"errors"
	"io"
	"io/fs"
	"sync"
	"syscall"

	"github.com/belay/belay"
)

// hookFlag is the argument that turns the executable into a supervisor.
const hookFlag = "--belay-supervisor"

// A supervisor inherits these files after the standard three.
const (
	lockFD        = 3 // the workspace's lock, held until everything has ended
	selfFD        = 4 // its own executable, which may have no name any more
	fdSocketFD    = 5 // where it hands sockets to the worker
	firstCgroupFD = 6 // any number of files by which to join a cgroup
)

// settings is the first message to a supervisor, which answers with an empty reply.
type settings struct {
	Dir    string
	Env    []string
	Root   string
	Limits limits
	// Cgroups counts the inherited files by which to join a cgroup each.
	Cgroups int

	PretendOwnership bool
	Overlay          string
}

type operation int

const (
	opRun operation = iota + 1
	opCancel
	opTaken // a piece of output has been passed on
	opInput // Data for the command that Target started, or the end of its input
	opRead
	opWrite
	opSocket
)

type request struct {
	ID    int
	Op    operation
	Args  []string
	Env   []string
	Path  string
	Data  []byte
	Limit int64

	Target   int
	Socket   [3]int
	Resident bool
	// These say how a command is connected.
	Input, SplitOutput bool
	Terminal           *belay.Terminal
}

// window is how many pieces of a command's output may be on their way, so that a slow reader holds up only that command.
const window = 16

// A request gets any number of replies with output, then one that is Done.
type reply struct {
	ID         int
	Data       []byte
	Stderr     bool
	Done       bool
	Code       int
	Background bool
	Errno      syscall.Errno
	Problem    string
	// Exceeded is set in a reply to no request, and says what a limit has ended.
	Exceeded string
}

func failure(err error) reply {
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
		err = pathErr.Err
	}
	if errno, ok := errors.AsType[syscall.Errno](err); ok {
		return reply{Errno: errno}
	}
	return reply{Problem: err.Error()}
}

// err is the inverse of failure.
func (r reply) err(op, path string) error {
	switch {
	case r.Errno != 0:
		return &fs.PathError{Op: op, Path: path, Err: r.Errno}
	case r.Problem != "":
		return &fs.PathError{Op: op, Path: path, Err: errors.New(r.Problem)}
	}
	return nil
}

// A sender lets many goroutines write to one pipe.
type sender struct {
	mu      sync.Mutex
	encoder *gob.Encoder
}

func newSender(w io.Writer) *sender { return &sender{encoder: gob.NewEncoder(w)} }

// send drops errors: whoever reads the other pipe learns that the peer is gone.
func send[M settings | request | reply](s *sender, message M) {
	s.mu.Lock()
	defer s.mu.Unlock()
	_ = s.encoder.Encode(message)
}
