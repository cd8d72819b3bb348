package daemon

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"os/signal"
	"slices"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/base/duplex"
	"github.com/belay/belay/internal/base/link"
	"github.com/belay/belay/internal/base/wire"
	"github.com/belay/belay/internal/providers/remote/protocol"
)

// pieceSize bounds the data of one reply.
const pieceSize = 1 << 20

// A server answers the worker's requests.
type server struct {
	dir     layout
	link    *link.Link
	session *wire.Session
	opening sync.Mutex
	// workspace is set by the first request.
	workspace atomic.Pointer[workspace]
}

// serve is the daemon. It returns once its link has ended, and so have the workspace's processes.
func serve(dir layout, token string, timeout time.Duration) error {
	inherited := os.NewFile(3, "listener")
	listener, err := net.FileListener(inherited)
	if err := cmp.Or(err, inherited.Close()); err != nil {
		return err
	}
	s := &server{dir: dir, link: link.New(timeout)}
	s.session = wire.NewSession(s.link, false)
	go func() {
		for {
			conn, err := listener.Accept()
			if err != nil {
				return
			}
			go s.link.Carry(conn) //nolint:errcheck // the worker connects again
		}
	}()
	go s.session.Serve(s.handle)

	s.waitForEnd()
	_, _ = listener.Close(), os.Remove(dir.socket(token))
	_ = s.session.Close()
	s.opening.Lock()
	if w := s.workspace.Load(); w != nil {
		return w.close()
	}
	return nil
}

func (s *server) waitForEnd() {
	fenced, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM)
	defer stop()
	defer signal.Notify(make(chan os.Signal, 1), syscall.SIGTERM) // which comes again until this process has ended
	for look := time.Tick(time.Second); !s.isWiped(); {
		select {
		case <-fenced.Done():
			return
		case <-s.link.Done():
			return
		case <-look:
		}
	}
}

func (s *server) isWiped() bool {
	w := s.workspace.Load()
	return w != nil && isWiped(w.lock)
}

// A call is a request that is being answered.
type call struct {
	protocol.Request
	*server
	stream *wire.Stream
	// replying is held while a reply is written, which two streams of output may do at once.
	replying sync.Mutex
}

func (s *server) handle(stream *wire.Stream) {
	req, err := wire.Receive[protocol.Request](stream)
	if err != nil {
		return
	}
	ctx, c, w := stream.Context(), &call{Request: req, server: s, stream: stream}, s.workspace.Load()
	switch {
	case req.Op == protocol.Open:
		c.open(ctx)
	case w == nil:
		c.finish(protocol.Reply{}, errors.New("the workspace is not open"))
	case req.Op == protocol.Receive:
		c.finish(protocol.Reply{}, c.receive(ctx, w))
	case req.Op == protocol.Restore, req.Op == protocol.Patch:
		c.finish(protocol.Reply{}, c.restore(ctx, w))
	case req.Op == protocol.Snapshot:
		c.snapshot(ctx, w)
	case req.Op == protocol.Run:
		c.run(ctx, w)
	case req.Op == protocol.Read:
		data, err := w.ReadFile(ctx, req.Path, req.Limit)
		_, _ = output{c, false}.Write(data)
		c.finish(protocol.Reply{}, err)
	case req.Op == protocol.Write:
		c.write(ctx, w)
	case req.Op == protocol.Listen:
		c.listen(ctx, w)
	case req.Op == protocol.Dial:
		conn, err := w.Dial(ctx, req.Port)
		if c.finish(protocol.Reply{}, err) {
			join(stream, conn)
		}
	case req.Op == protocol.Close:
		c.finish(protocol.Reply{}, w.close())
		_, _ = io.Copy(io.Discard, stream) // until the worker has had that reply
		_ = s.link.Close()
	default:
		c.finish(protocol.Reply{}, fmt.Errorf("unknown operation %d", req.Op))
	}
}

func (c *call) reply(r protocol.Reply) error {
	c.replying.Lock()
	defer c.replying.Unlock()
	return wire.Send(c.stream, r)
}

// finish sends the last reply, and reports whether that told of success.
func (c *call) finish(r protocol.Reply, err error) bool {
	if c.isWiped() {
		_ = c.link.Close()
		return false
	}
	if w := c.workspace.Load(); w != nil {
		r.Exceeded = w.Exceeded()
	}
	r.Done, r.Error = true, protocol.Encode(err, c.Op == protocol.Run || c.Op == protocol.Read || c.Op == protocol.Write)
	return c.reply(r) == nil && err == nil
}

func (c *call) open(ctx context.Context) {
	c.opening.Lock()
	w, err := openWorkspace(ctx, c.dir, *c.Spec, proxy{c.session, *c.Spec})
	var r protocol.Reply
	if err == nil {
		c.workspace.Store(w)
		r.Paths = w.paths
	}
	c.opening.Unlock()
	if !c.finish(r, err) {
		_, _ = io.Copy(io.Discard, c.stream) // until the worker has had that reply
		_ = c.link.Close()
	}
}

func (c *call) run(ctx context.Context, w *workspace) {
	wanted := c.Command
	cmd := belay.Command{Args: wanted.Args, Env: wanted.Env, Output: output{c, false}, Terminal: wanted.Terminal, Resident: wanted.Resident}
	if wanted.Input {
		cmd.Stdin = c.stream
	}
	if wanted.SplitOutput {
		cmd.Stderr = output{c, true}
	}
	exit, err := w.Run(ctx, cmd)
	c.finish(protocol.Reply{Exit: exit}, err)
}

func (c *call) write(ctx context.Context, w *workspace) {
	data := make([]byte, c.Limit)
	_, err := io.ReadFull(c.stream, data)
	if err == nil {
		err = w.WriteFile(ctx, c.Path, data)
	}
	c.finish(protocol.Reply{}, err)
}

// listen passes the worker each connection to a new port, until it closes the stream.
func (c *call) listen(ctx context.Context, w *workspace) {
	listener, err := w.Listen(ctx)
	if err != nil {
		c.finish(protocol.Reply{}, err)
		return
	}
	defer listener.Close()
	go func() {
		for {
			conn, err := listener.Accept()
			if err != nil {
				return
			}
			go callBack(c.session, protocol.Callback{Accepted: c.stream.StreamID()}, conn)
		}
	}()
	c.finish(protocol.Reply{Port: listener.Addr().(*net.TCPAddr).Port}, nil)
	_, _ = io.Copy(io.Discard, c.stream)
}

// output writes replies.
type output struct {
	*call
	stderr bool
}

func (o output) Write(p []byte) (int, error) {
	for piece := range slices.Chunk(p, pieceSize) {
		if err := o.reply(protocol.Reply{Data: piece, Stderr: o.stderr}); err != nil {
			return 0, err
		}
	}
	return len(p), nil
}

// join carries a connection over a stream, and closes both. If one fails, the other is reset.
func join(stream *wire.Stream, conn net.Conn) {
	defer stream.Close()
	tcp := conn.(*net.TCPConn)
	if duplex.Join(tcp, tcp, keptOpen{stream}) != nil {
		_, _ = tcp.SetLinger(0), stream.SetLinger(0)
	}
	_ = tcp.Close()
}

// keptOpen is a stream for [duplex.Join] not to close.
type keptOpen struct{ *wire.Stream }

func (keptOpen) Close() error { return nil }
