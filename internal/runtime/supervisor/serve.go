package supervisor

import (
	"context"
	"encoding/gob"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"syscall"

	"github.com/belay/belay/internal/base/hostenv"
)

func init() {
	if len(os.Args) != 2 || os.Args[1] != hookFlag {
		return
	}
	if err := serve(); err != nil {
		fmt.Fprintln(os.Stderr, "supervisor:", err)
		os.Exit(1)
	}
	os.Exit(0)
}

// A server is the supervisor's side of the pipes.
type server struct {
	settings
	out      *sender
	children *children
	monitor  *monitor
	jobs     sync.Map // by request id
}

func serve() error {
	syscall.CloseOnExec(lockFD)
	syscall.CloseOnExec(selfFD)
	syscall.CloseOnExec(fdSocketFD)
	// Outlive a command's careless kill. Ignoring these would pass to commands.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGTERM, syscall.SIGINT, syscall.SIGHUP, syscall.SIGQUIT, syscall.SIGPIPE)
	if err := becomeSupervisor(); err != nil {
		return err
	}

	in := gob.NewDecoder(os.Stdin)
	s := &server{out: newSender(os.Stdout)}
	if err := in.Decode(&s.settings); err != nil {
		return err
	}
	forker, err := newForker(s.settings)
	if err != nil {
		return err
	}
	s.children = newChildren(forker)
	s.monitor = newMonitor(s.Limits, s.children, func(what string) { send(s.out, reply{Exceeded: what}) })
	os.Clearenv() // of what a wrapper needed
	for _, variable := range s.Env {
		name, value, _ := strings.Cut(variable, "=")
		if err := os.Setenv(name, value); err != nil {
			return fmt.Errorf("set %s: %w", name, err)
		}
	}
	if mask, err := strconv.ParseUint(os.Getenv(hostenv.UmaskVariable), 8, 9); err == nil {
		syscall.Umask(int(mask))
	}
	send(s.out, reply{Done: true})

	defer s.children.endAll()
	for {
		var req request
		if in.Decode(&req) != nil {
			return nil // the worker has closed the workspace, or died
		}
		s.accept(req)
	}
}

// A job is a request that is being answered.
type job struct {
	done   <-chan struct{}
	cancel context.CancelFunc
	input  chan []byte
	// unread has an element for each piece of output that the worker has yet to pass on.
	unread chan struct{}
}

// accept does not block, so that the end of the pipe is seen at once.
func (s *server) accept(req request) {
	if req.Op == opCancel || req.Op == opTaken {
		if j, ok := s.jobs.Load(req.ID); ok && req.Op == opCancel {
			j.(job).cancel()
		} else if ok {
			<-j.(job).unread
		}
		return
	}
	ctx, cancel := context.WithCancel(context.Background())
	j := job{ctx.Done(), cancel, make(chan []byte), make(chan struct{}, window)}
	s.jobs.Store(req.ID, j)
	go func() {
		defer s.jobs.Delete(req.ID)
		defer cancel()
		s.answer(ctx, req, j)
	}()
}

// feed passes input to a command, and returns when the command has taken it.
func (s *server) feed(req request) error {
	if j, ok := s.jobs.Load(req.Target); ok {
		select {
		case j.(job).input <- req.Data:
			return nil
		case <-j.(job).done:
		}
	}
	return syscall.EPIPE
}

func (s *server) answer(ctx context.Context, req request, j job) {
	var last reply
	var err error
	switch req.Op {
	case opRun:
		last, err = s.run(ctx, req, j)
	case opInput:
		err = s.feed(req)
	case opRead:
		last.Data, err = s.readFile(req.Path, req.Limit)
	case opWrite:
		err = s.writeFile(req.Path, req.Data)
	case opSocket:
		err = handOverSocket(req.Socket[0], req.Socket[1], req.Socket[2])
	default:
		err = fmt.Errorf("unknown operation %d", req.Op)
	}
	if err != nil {
		last = failure(err)
	}
	last.ID, last.Done = req.ID, true
	send(s.out, last)
}

// open opens a regular file, inside Root if there is one.
func (s *server) open(path string, flag int) (*os.File, error) {
	if !filepath.IsAbs(path) {
		path = filepath.Join(s.Dir, path)
	}
	mkdirAll, openFile := os.MkdirAll, os.OpenFile
	if s.Root != "" {
		root, err := os.OpenRoot(s.Root)
		if err != nil {
			return nil, err
		}
		defer root.Close()
		if path, err = filepath.Rel(s.Root, path); err != nil || !filepath.IsLocal(path) {
			return nil, errors.New("the path is outside the workspace")
		}
		mkdirAll, openFile = root.MkdirAll, root.OpenFile
	}
	if flag&os.O_CREATE != 0 {
		if err := mkdirAll(filepath.Dir(path), 0o777); err != nil {
			return nil, err
		}
	}
	// Opening a pipe would block.
	f, err := openFile(path, flag|syscall.O_NONBLOCK, 0o666)
	if err != nil {
		return nil, err
	}
	info, err := f.Stat()
	switch {
	case err != nil:
	case info.IsDir():
		err = syscall.EISDIR
	case !info.Mode().IsRegular():
		err = errors.New("not a regular file")
	default:
		return f, nil
	}
	return nil, errors.Join(err, f.Close())
}

func (s *server) readFile(path string, limit int64) ([]byte, error) {
	f, err := s.open(path, os.O_RDONLY)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	data, err := io.ReadAll(io.LimitReader(f, limit+1))
	if int64(len(data)) > limit {
		return nil, fmt.Errorf("the file has more than %d bytes", limit)
	}
	return data, err
}

func (s *server) writeFile(path string, data []byte) error {
	f, err := s.open(path, os.O_WRONLY|os.O_CREATE|os.O_TRUNC)
	if err != nil {
		return err
	}
	_, err = f.Write(data)
	return errors.Join(err, f.Close())
}
