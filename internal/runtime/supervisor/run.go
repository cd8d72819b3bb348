package supervisor

import (
	"context"
	"io"
	"os"
	"os/exec"
	"slices"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/creack/pty"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/base/overlay"
)

// maxPipe is the most that a pipe can hold unread.
const maxPipe = 1 << 20

func (s *server) run(ctx context.Context, req request, j job) (reply, error) {
	program, err := exec.LookPath(req.Args[0])
	if err != nil {
		return reply{}, syscall.ENOENT
	}
	// An earlier command may have deleted the directory, and the next must
	// still be able to put that right.
	_ = os.MkdirAll(s.Dir, 0o777)

	if req.Resident {
		skipPIDs()
	}

	// Environ keeps only the last value of each variable.
	attr := &syscall.ProcAttr{Dir: s.Dir, Env: (&exec.Cmd{Env: append(os.Environ(), req.Env...)}).Environ(), Sys: &syscall.SysProcAttr{Setsid: true}}
	ends, err := connect(req, attr)
	var cmd *command
	if err == nil {
		cmd, err = s.children.start(program, req.Args, attr, req.Resident)
	}
	closeAll(ends.theirs...)
	if err != nil {
		closeAll(append(ends.outputs, ends.input)...)
		return reply{}, err
	}

	go feed(ctx, ends.input, j.input)
	var forwarding sync.WaitGroup
	for i, output := range ends.outputs {
		forwarding.Go(func() {
			forward(output, func(data []byte) {
				j.unread <- struct{}{}
				send(s.out, reply{ID: req.ID, Data: data, Stderr: i == 1})
			})
		})
	}
	var code int
	select {
	case code = <-cmd.exited:
	case <-ctx.Done():
		s.children.end(cmd)
	}
	overlay.AwaitRenames()
	for _, output := range ends.outputs {
		_ = output.SetReadDeadline(time.Now())
	}
	forwarding.Wait()
	for _, output := range ends.outputs {
		go discard(output)
	}
	background := s.children.inBackground()
	if background {
		s.monitor.lookNow() // so that it is this command's result that says what became of them
	}
	return reply{Code: code, Background: background}, nil
}

// feed writes a command's input until an empty piece, or the end of the command.
func feed(ctx context.Context, to *os.File, input <-chan []byte) {
	defer closeAll(to)
	for {
		select {
		case <-ctx.Done():
			return
		case data := <-input:
			if len(data) == 0 {
				return
			}
			_, _ = to.Write(data) // the command need not read it
		}
	}
}

// forward passes on a command's output until its read deadline says that the
// command has exited.
func forward(output *os.File, emit func([]byte)) {
	buf := make([]byte, 64<<10)
	for {
		n, err := output.Read(buf)
		if err != nil {
			break
		}
		emit(buf[:n])
	}

	// Waiting for the end of the pipe would wait for background processes too,
	// so take only what is in it now.
	if raw, err := output.SyscallConn(); err == nil {
		_ = raw.Control(func(fd uintptr) {
			for total := 0; total < maxPipe; {
				n, _ := syscall.Read(int(fd), buf)
				if n <= 0 {
					return
				}
				emit(buf[:n])
				total += n
			}
		})
	}
}

// discard keeps reading, since background processes would die of a closed pipe.
func discard(output *os.File) {
	_ = output.SetReadDeadline(time.Time{})
	_, _ = io.Copy(io.Discard, output)
	_ = output.Close()
}

// ends are the two sides of a command's standard streams.
type ends struct {
	theirs []*os.File
	// outputs holds standard output, and then standard error if that is apart.
	outputs []*os.File
	input   *os.File // nil if there is none
}

// connect makes the streams that a request asks for, and puts them in attr.
// The caller closes them, also after an error.
func connect(req request, attr *syscall.ProcAttr) (e ends, err error) {
	if req.Terminal != nil {
		return connectTerminal(*req.Terminal, attr)
	}
	var stdin *os.File
	if req.Input {
		stdin, e.input, err = os.Pipe()
	} else {
		stdin, err = os.Open(os.DevNull)
	}
	e.theirs = append(e.theirs, stdin)
	for i := 0; err == nil && (i == 0 || i == 1 && req.SplitOutput); i++ {
		var ours, theirs *os.File
		ours, theirs, err = os.Pipe()
		e.outputs, e.theirs = append(e.outputs, ours), append(e.theirs, theirs)
	}
	if err == nil {
		attr.Files = []uintptr{stdin.Fd(), e.theirs[1].Fd(), e.theirs[len(e.theirs)-1].Fd()}
	}
	return e, err
}

func connectTerminal(terminal belay.Terminal, attr *syscall.ProcAttr) (e ends, _ error) {
	master, slave, err := pty.Open()
	if err != nil {
		return e, err
	}
	defer master.Close()
	e.theirs = []*os.File{slave}
	if err := pty.Setsize(master, &pty.Winsize{Cols: uint16(terminal.Columns), Rows: uint16(terminal.Rows)}); err != nil {
		return e, err
	}
	attr.Files, attr.Sys.Setctty = []uintptr{slave.Fd(), slave.Fd(), slave.Fd()}, true
	attr.Env = append(slices.DeleteFunc(attr.Env, func(v string) bool { return strings.HasPrefix(v, "TERM=") || slices.Contains(unattended, v) }), "TERM="+terminal.Type)

	fd := int(master.Fd())
	output, err := reopen(fd)
	e.outputs = []*os.File{output}
	if err == nil {
		e.input, err = reopen(fd)
	}
	return e, err
}

// reopen returns a copy of a file that obeys deadlines.
func reopen(fd int) (*os.File, error) {
	syscall.ForkLock.RLock()
	defer syscall.ForkLock.RUnlock()
	fd, err := syscall.Dup(fd)
	if err != nil {
		return nil, err
	}
	syscall.CloseOnExec(fd)
	err = syscall.SetNonblock(fd, true)
	return os.NewFile(uintptr(fd), "terminal"), err
}

func closeAll(files ...*os.File) {
	for _, f := range files {
		_ = f.Close() // a nil file only reports an error
	}
}
