package remote

import (
	"context"
	"errors"
	"io"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/base/clock"
	"github.com/belay/belay/internal/base/link"
	"github.com/belay/belay/internal/base/text"
	"github.com/belay/belay/internal/base/wire"
	"github.com/belay/belay/internal/providers/remote/protocol"
)

const (
	// confirmTimeout is how long a daemon has to confirm that it has ended something. After that it is given up.
	confirmTimeout = 15 * time.Second
	maxRedialDelay = 5 * time.Second
	// A daemon has up to maxCallbacks under way, which is more than a sandbox has connections.
	maxCallbacks, maxCallbackSize = 2048, 4 << 10
)

// A connection is the worker's side of one daemon.
type connection struct {
	link    *link.Link
	session *wire.Session
	proxy   belay.Proxy
	timeout time.Duration
	slots   chan struct{}
	// listeners holds a *listener for the stream of each.
	listeners sync.Map
	carrying  sync.WaitGroup
	// ending says that the daemon has been told to exit, so a connection that ends is not made again.
	ending atomic.Bool
}

// connect starts a daemon.
func (e Environment) connect(ctx context.Context, m belay.Machine, proxy belay.Proxy) (*connection, error) {
	token := text.NewID()
	first, err := e.start(ctx, m, protocol.Start, m.Key, token, e.Timeout.String())
	if err != nil {
		return nil, err
	}
	c := &connection{link: link.New(e.Timeout), proxy: proxy, timeout: e.Timeout, slots: make(chan struct{}, maxCallbacks)}
	c.session = wire.NewSession(c.link, true)
	go c.session.Serve(c.calledBack)
	c.carrying.Go(func() { e.carry(context.WithoutCancel(ctx), c, first, m, token) })
	return c, nil
}

// carry gives a link one connection after another, for as long as it lasts.
func (e Environment) carry(ctx context.Context, c *connection, conn io.ReadWriteCloser, m belay.Machine, token string) {
	l := c.link
	defer l.Close()
	ctx, cancel := context.WithCancel(ctx)
	go func() {
		<-l.Done()
		cancel()
	}()
	for delay := time.Duration(0); ; delay = min(2*delay+50*time.Millisecond, maxRedialDelay, e.Timeout/8) {
		if conn != nil {
			_, _ = l.Carry(conn), conn.Close() // why it broke makes no difference
			delay = 50 * time.Millisecond
		}
		if c.ending.Load() || clock.Sleep(ctx, delay) != nil {
			return
		}
		dialling, stop := context.WithTimeout(ctx, e.Timeout/4)
		var err error
		conn, err = e.start(dialling, m, protocol.Attach, m.Key, token)
		stop()
		if errors.Is(err, errGone) {
			l.Fail(errGone)
		} else if err != nil && e.isGone(ctx, m) {
			l.Fail(errors.New("it is gone"))
		}
	}
}

func (e Environment) isGone(ctx context.Context, m belay.Machine) bool {
	running, err := e.Running(ctx, m)
	return err == nil && !running
}

func (c *connection) close() {
	_ = c.session.Close()
	c.carrying.Wait()
}

// closeSoon gives a daemon that is about to exit a moment to do so.
func (c *connection) closeSoon() {
	c.ending.Store(true)
	select {
	case <-c.link.Done():
	case <-time.After(time.Second):
	}
	c.close()
}

// call sends a request, and has talk do the rest. If ctx ends first, it cancels the request and waits for that to take effect.
func (c *connection) call(ctx context.Context, req protocol.Request, talk func(*wire.Stream) error) error {
	stream, err := c.begin(ctx, req, talk)
	if err == nil {
		_ = stream.Close()
	}
	return err
}

// begin is [connection.call] for a request whose stream is of use afterwards.
func (c *connection) begin(ctx context.Context, req protocol.Request, talk func(*wire.Stream) error) (*wire.Stream, error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	stream, err := c.session.Open()
	if err != nil {
		return nil, c.explain(err)
	}
	finished := make(chan struct{})
	defer close(finished)
	inTime := context.AfterFunc(ctx, func() {
		go stream.Cancel()
		patience := confirmTimeout
		if errors.Is(ctx.Err(), context.DeadlineExceeded) { // nobody waits for a call that has only timed out
			patience += c.timeout
		}
		select {
		case <-finished:
		case <-time.After(patience):
			c.link.Fail(errors.New("it did not confirm that it had stopped"))
		}
	})
	if err = wire.Send(stream, req); err == nil {
		err = talk(stream)
	}
	if err != nil && ctx.Err() != nil {
		_ = stream.CloseWrite()
		_, _ = io.Copy(io.Discard, stream) // the daemon closes it when it has stopped
		err = ctx.Err()
	}
	inTime()
	if err != nil {
		_ = stream.Close()
		return nil, c.explain(err)
	}
	return stream, nil
}

// explain returns why the link has ended in place of err, if it has.
func (c *connection) explain(err error) error {
	if _, said := errors.AsType[*protocol.Error](err); !said && c.link.Err() != nil {
		return unreachable(c.link.Err())
	}
	return err
}

func (c *connection) calledBack(stream *wire.Stream) {
	select {
	case c.slots <- struct{}{}:
		defer func() { <-c.slots }()
	case <-stream.Context().Done():
		return
	}
	callback, err := wire.Receive[protocol.Callback](io.LimitReader(stream, maxCallbackSize))
	l, listening := c.listeners.Load(callback.Accepted)
	switch {
	case err != nil:
	case listening:
		l.(*listener).offer(stream)
	case c.proxy == nil:
	case callback.Resolve != "":
		addr, err := c.proxy.Resolve(stream.Context(), callback.Resolve)
		lookup, ok := errors.AsType[*net.DNSError](err)
		_ = wire.Send(stream, protocol.Resolved{Addr: addr, Temporary: ok && !lookup.IsNotFound}) // a lookup that gets no answer fails
	case callback.Serve.IsValid():
		c.proxy.Serve(stream, callback.Serve)
	}
}

// A listener is a port on the machine.
type listener struct {
	*wire.Stream
	port     int
	accepted chan net.Conn
}

// offer returns once the connection has been accepted and closed, or cannot be.
func (l *listener) offer(conn *wire.Stream) {
	select {
	case l.accepted <- conn:
		<-conn.Context().Done()
	case <-l.Context().Done():
	}
}

func (l *listener) Accept() (net.Conn, error) {
	select {
	case conn := <-l.accepted:
		return conn, nil
	case <-l.Context().Done():
		return nil, net.ErrClosed
	}
}

func (l *listener) Addr() net.Addr { return &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1), Port: l.port} }
