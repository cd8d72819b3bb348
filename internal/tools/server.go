package tools

import (
	"context"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"strings"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/model"
)

// A Server offers tools from another process. It connects when it has to.
type Server interface {
	// Tools returns the tools that the server has now. Once it has succeeded, it always does.
	Tools(context.Context) (Set, error)
	// Close ends the connection, and the server's program if it has one.
	Close()
}

// ErrLogin matches the error of a server to which a person must log in first.
var ErrLogin = errors.New("it needs a login")

// A Place returns where a server's program is to run.
type Place func(context.Context) (belay.Access, error)

// RemoteName is the name under which the model sees a server's tool. One that
// services would refuse is changed, and kept apart from others by a checksum.
func RemoteName(server, tool string) string {
	name := server + "__" + tool
	if safe := (model.Call{Name: name}).SafeName(); safe != name {
		return fmt.Sprintf("%.59s_%04x", safe, crc32.ChecksumIEEE([]byte(name))&0xffff)
	}
	return name
}

// The names of a browser's tools.
const (
	BrowserName = "browser"
	FindingName = "report_finding"
)

// MaxFindings is how many findings a run can record.
const MaxFindings = 100

// FindingsDir holds a folder of findings for each run.
const FindingsDir = "ui-audit/"

// FindingPath is where a run's nth finding is kept, from the top of the
// workspace and before the extensions .md and .png.
func FindingPath(run string, n int) string { return fmt.Sprint(FindingsDir, run, "/", n) }

// A Program is one that runs across calls, and is talked to over its standard streams.
type Program struct {
	Input  io.WriteCloser
	Output io.ReadCloser

	cancel     context.CancelFunc
	exited     chan struct{}
	exitReason string
}

// Spawn starts a program, which outlives ctx. If it cannot start or exits, its
// streams close, and [Program.Stop] says why.
func Spawn(ctx context.Context, where belay.Access, args, env []string) *Program {
	stdin, input := io.Pipe()
	output, stdout := io.Pipe()
	p := &Program{Input: input, Output: output, exited: make(chan struct{})}
	ctx, p.cancel = context.WithCancel(context.WithoutCancel(ctx))
	go func() {
		defer close(p.exited)
		var stderr Capture
		exit, err := where.Run(ctx, belay.Command{Args: args, Env: env, Stdin: stdin, Output: stdout, Stderr: &stderr, Resident: true})
		p.exitReason = Cause(stderr.Text())
		if err == nil {
			p.exitReason = strings.TrimSuffix(fmt.Sprintf("exit status %d: %s", exit.Code, p.exitReason), ": ")
		} else if ctx.Err() == nil {
			p.exitReason = err.Error()
		}
		_ = errors.Join(stdin.Close(), stdout.Close())
	}()
	return p
}

// Stop ends the program and all that it started. It returns err with the [Cause]
// in the program's standard error, or nil if err is. A nil program returns err.
func (p *Program) Stop(err error) error {
	if p == nil {
		return err
	}
	p.cancel()
	_ = p.Output.Close() // or output that nobody reads would hold up the workspace
	<-p.exited
	if err == nil || p.exitReason == "" {
		return err
	}
	return fmt.Errorf("%w (%s)", err, p.exitReason)
}
