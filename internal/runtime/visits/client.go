package visits

import (
	"bufio"
	"cmp"
	"context"
	"encoding/gob"
	"errors"
	"fmt"
	"io"
	"net"

	"github.com/belay/belay"
)

// ErrNoWorker means that no worker listens at a path.
var ErrNoWorker = errors.New("no worker is listening")

// A clientConn is a connection whose request has been sent.
type clientConn struct {
	*net.UnixConn
	buffered *bufio.Reader
	in       *gob.Decoder
	out      *gob.Encoder
}

func (c *clientConn) Read(p []byte) (int, error) { return c.buffered.Read(p) }

// WriteTo keeps [io.Copy] from going around the buffer.
func (c *clientConn) WriteTo(w io.Writer) (int64, error) { return c.buffered.WriteTo(w) }

func send(path string, req request) (*clientConn, error) {
	conn, err := atSocket(path, func(addr *net.UnixAddr) (*net.UnixConn, error) { return net.DialUnix("unix", nil, addr) })
	if err != nil {
		return nil, fmt.Errorf("%w: %w", ErrNoWorker, err)
	}
	c := &clientConn{UnixConn: conn, buffered: bufio.NewReader(conn), out: gob.NewEncoder(conn)}
	c.in = gob.NewDecoder(c.buffered)
	if err := c.out.Encode(req); err != nil {
		return nil, errors.Join(err, conn.Close())
	}
	return c, nil
}

// await passes output on to a command's writers, and returns what the last frame says.
func (c *clientConn) await(ctx context.Context, cmd belay.Command) (Result, error) {
	defer context.AfterFunc(ctx, func() { _ = c.Close() })()
	stdout := cmp.Or(cmd.Output, io.Discard)
	for {
		var f frame
		if c.in.Decode(&f) != nil {
			return Result{}, cmp.Or(ctx.Err(), errors.New("the worker has stopped, so what you changed since the run's last step may not be kept"))
		}
		if f.Last {
			return f.Result, f.err()
		}
		to := stdout
		if f.Stderr {
			to = cmp.Or(cmd.Stderr, stdout)
		}
		if _, err := to.Write(f.Data); err != nil {
			return Result{}, err
		}
	}
}

// Exec is [Host.Exec] at the worker that listens at a path.
func Exec(ctx context.Context, path, run string, edit belay.Edited, cmd belay.Command) (Result, error) {
	c, err := send(path, request{Run: run, Edit: edit, Args: cmd.Args, Terminal: cmd.Terminal})
	if err != nil {
		return Result{}, err
	}
	defer c.Close()
	go func() {
		if cmd.Stdin != nil {
			_, _ = io.Copy(frameWriter{out: c.out}, cmd.Stdin) // the command sees the end of what could be read
		}
		_ = c.out.Encode(frame{})
	}()
	return c.await(ctx, cmd)
}

// Dial is [Host.Dial] at the worker that listens at a path.
func Dial(ctx context.Context, path, run string, port int) (net.Conn, error) {
	c, err := send(path, request{Run: run, Port: port})
	if err != nil {
		return nil, err
	}
	if _, err := c.await(ctx, belay.Command{}); err != nil {
		_ = c.Close()
		return nil, err
	}
	return c, nil
}
