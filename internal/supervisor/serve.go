package supervisor

import (
	"context"
	"encoding/gob"
	"fmt"
	"os"
	"os/signal"
	"strings"
	"sync"
	"syscall"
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
}

func serve() error {
	syscall.CloseOnExec(lockFD)
	syscall.CloseOnExec(selfFD)
	// Outlive a command's careless kill. Ignoring these would pass to commands.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGTERM, syscall.SIGINT, syscall.SIGHUP, syscall.SIGQUIT, syscall.SIGPIPE)
	if err := becomeSupervisor(); err != nil {
		return err
	}

	in := gob.NewDecoder(os.Stdin)
	s := &server{out: newSender(os.Stdout), children: newChildren()}
	if err := in.Decode(&s.settings); err != nil {
		return err
	}
	for _, variable := range s.Env {
		name, value, _ := strings.Cut(variable, "=")
		if err := os.Setenv(name, value); err != nil {
			return fmt.Errorf("set %s: %w", name, err)
		}
	}
	send(s.out, reply{Done: true})

	defer s.children.endAll()
	var cancels sync.Map // by request id
	for {
		var req request
		if in.Decode(&req) != nil {
			return nil //nolint:nilerr // the worker has closed the workspace, or died
		}
		if req.Op == opCancel {
			if cancel, ok := cancels.Load(req.ID); ok {
				cancel.(context.CancelFunc)()
			}
			continue
		}
		ctx, cancel := context.WithCancel(context.Background())
		cancels.Store(req.ID, cancel)
		go func() {
			defer cancels.Delete(req.ID)
			defer cancel()
			s.answer(ctx, req)
		}()
	}
}

func (s *server) answer(ctx context.Context, req request) {
	var last reply
	var err error
	switch req.Op {
	case opRun:
		last, err = s.run(ctx, req)
	case opRead:
		last.Data, err = s.readFile(req.Path, req.Limit)
	case opWrite:
		err = s.writeFile(req.Path, req.Data)
	default:
		err = fmt.Errorf("unknown operation %d", req.Op)
	}
	if err != nil {
		last = failure(err)
	}
	last.ID, last.Done = req.ID, true
	send(s.out, last)
}
