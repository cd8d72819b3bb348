// Package visits is how a command of a person's gets to the worker that has a run's environment.
//
// The worker listens on a Unix socket in the home, which only its user can open and no sandbox shows.
// A connection starts with a request, in gob. It then carries a command's streams as frames, or a port's bytes as they are.
package visits

import (
	"context"
	"errors"
	"net"

	"github.com/belay/belay"
)

// A Host has the environments of runs.
type Host interface {
	// Exec runs a command in a run's environment. Unless the edit is empty, it then has the run take what that changed.
	Exec(ctx context.Context, run string, edit belay.Edited, cmd belay.Command) (Result, error)
	// Dial connects to a port there. The environment keeps running until done is called.
	Dial(ctx context.Context, run string, port int) (_ net.Conn, done func(), _ error)
}

// A Result is how a command ended.
type Result struct {
	Code int
	// Note, if set, says what becomes of its changes.
	Note string
}

// A request is for a port, or else for a command.
type request struct {
	Run  string
	Port int

	Edit     belay.Edited
	Args     []string
	Terminal *belay.Terminal
}

// A frame from the client is a piece of input, or with no data its end. One from the worker is a piece of output, or the last.
type frame struct {
	Data   []byte
	Stderr bool

	Last bool
	Result
	Problem string
	Invalid bool
}

func lastFrame(result Result, err error) frame {
	if err == nil {
		return frame{Last: true, Result: result}
	}
	return frame{Last: true, Problem: err.Error(), Invalid: errors.Is(err, belay.ErrInvalid)}
}

func (f frame) err() error {
	switch {
	case f.Invalid:
		return belay.Invalid("%s", f.Problem)
	case f.Problem != "":
		return errors.New(f.Problem)
	}
	return nil
}
