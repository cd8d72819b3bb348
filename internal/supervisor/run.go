package supervisor

import (
	"context"
	"io"
	"os"
	"os/exec"
	"syscall"
	"time"
)

// maxPipe is the most that a pipe can hold unread.
const maxPipe = 1 << 20

func (s *server) run(ctx context.Context, req request) (reply, error) {
	program, err := exec.LookPath(req.Args[0])
	if err != nil {
		return reply{}, syscall.ENOENT
	}
	// An earlier command may have deleted the directory, and the next must
	// still be able to put that right.
	_ = os.MkdirAll(s.Dir, 0o777)

	empty, err := os.Open(os.DevNull)
	if err != nil {
		return reply{}, err
	}
	defer empty.Close()
	output, input, err := os.Pipe()
	if err != nil {
		return reply{}, err
	}
	cmd, err := s.children.start(program, req.Args, &syscall.ProcAttr{
		Dir:   s.Dir,
		Env:   os.Environ(),
		Files: []uintptr{empty.Fd(), input.Fd(), input.Fd()},
	})
	_ = input.Close()
	if err != nil {
		_ = output.Close()
		return reply{}, err
	}

	forwarded := make(chan struct{})
	go func() {
		forward(output, func(data []byte) { send(s.out, reply{ID: req.ID, Data: data}) })
		close(forwarded)
	}()
	var code int
	select {
	case code = <-cmd.exited:
	case <-ctx.Done():
		s.children.end(cmd)
	}
	_ = output.SetReadDeadline(time.Now())
	<-forwarded
	go discard(output)
	return reply{Code: code, Background: s.children.reap()}, nil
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
