package visits

import (
	"bufio"
	"context"
	"encoding/gob"
	"errors"
	"io"
	"net"
	"os"
	"sync"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/base/duplex"
)

// Serve listens at a path, in place of whoever did before. Stop ends every visit.
func Serve(path string, host Host) (stop func(), _ error) {
	_ = os.Remove(path) // a worker that was killed has left it
	listener, err := atSocket(path, func(addr *net.UnixAddr) (*net.UnixListener, error) { return net.ListenUnix("unix", addr) })
	if err != nil {
		return nil, err
	}
	listener.SetUnlinkOnClose(false)
	if err := os.Chmod(path, 0o600); err != nil {
		return nil, errors.Join(err, listener.Close())
	}
	ctx, cancel := context.WithCancel(context.Background())
	var serving sync.WaitGroup
	serving.Go(func() {
		for ctx.Err() == nil {
			if conn, err := listener.Accept(); err == nil {
				serving.Go(func() { serve(ctx, conn, host) })
			}
		}
	})
	return func() {
		cancel()
		_ = errors.Join(listener.Close(), os.Remove(path))
		serving.Wait()
	}, nil
}

func serve(ctx context.Context, conn net.Conn, host Host) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	context.AfterFunc(ctx, func() { _ = conn.Close() })
	buffered := bufio.NewReader(conn)
	in, out := gob.NewDecoder(buffered), gob.NewEncoder(conn)
	var req request
	if in.Decode(&req) != nil {
		return
	}
	if req.Port != 0 {
		server, done, err := host.Dial(ctx, req.Run, req.Port)
		_ = out.Encode(lastFrame(Result{}, err)) // a client that has gone fails the join
		if err == nil {
			defer done()
			_ = duplex.Join(conn, buffered, server)
		}
		return
	}
	stdin, input := io.Pipe()
	defer stdin.Close()
	go func() {
		defer cancel() // the client has gone
		defer input.Close()
		for f := (frame{}); in.Decode(&f) == nil; f = (frame{}) {
			if len(f.Data) == 0 {
				_ = input.Close()
			}
			_, _ = input.Write(f.Data) // the command need not read it
		}
	}()
	cmd := belay.Command{Args: req.Args, Terminal: req.Terminal, Stdin: stdin, Output: frameWriter{out, false}, Stderr: frameWriter{out, true}}
	_ = out.Encode(lastFrame(host.Exec(ctx, req.Run, req.Edit, cmd)))
}

// A frameWriter sends each write as a frame.
type frameWriter struct {
	out    *gob.Encoder
	stderr bool
}

func (w frameWriter) Write(p []byte) (int, error) {
	if len(p) == 0 {
		return 0, nil
	}
	return len(p), w.out.Encode(frame{Data: p, Stderr: w.stderr})
}
