// Package wire puts many streams on one connection, and bounded messages on a stream.
//
// It adds to yamux a way to cancel a stream, however much is waiting to be read on it. Each stream
// starts with four bytes: zero, or else the id of another stream, which it cancels.
package wire

import (
	"context"
	"encoding/binary"
	"io"
	"math"
	"net"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/hashicorp/yamux"
)

const (
	// window is how much of one stream may be on its way, or unread.
	window = 4 << 20
	// maxStreams is how many may be open. The other end of a session that has more is broken.
	maxStreams = 8192
)

// A Session is one end of a connection. Its methods may be called from many goroutines.
type Session struct {
	mux *yamux.Session
	// streams holds a *Stream for the id of each that is not closed.
	streams sync.Map
}

// NewSession takes over a connection, of whose two ends one is the client.
// It has no timeouts, and ends when the connection does.
func NewSession(conn io.ReadWriteCloser, client bool) *Session {
	start := yamux.Server
	if client {
		start = yamux.Client
	}
	mux, _ := start(conn, &yamux.Config{ // it fails only on bad settings
		AcceptBacklog: 1024, KeepAliveInterval: math.MaxInt64, ConnectionWriteTimeout: math.MaxInt64, MaxStreamWindowSize: window, LogOutput: io.Discard,
	})
	return &Session{mux: mux}
}

// Close ends every stream, and closes the connection.
func (s *Session) Close() error { return s.mux.Close() }

// Open starts a stream, without waiting for the other end.
func (s *Session) Open() (*Stream, error) {
	raw, err := s.open(0)
	if err != nil {
		return nil, err
	}
	return s.add(raw), nil
}

func (s *Session) open(cancels uint32) (*yamux.Stream, error) {
	raw, err := s.mux.OpenStream()
	if err == nil {
		err = binary.Write(raw, binary.BigEndian, cancels)
	}
	return raw, err
}

func (s *Session) add(raw *yamux.Stream) *Stream {
	stream := &Stream{Stream: raw, session: s}
	stream.ctx, stream.cancel = context.WithCancel(context.Background())
	s.streams.Store(raw.StreamID(), stream)
	return stream
}

// Serve calls handle, in a goroutine of its own, for each stream that the other end opens, and then
// closes that. It returns when the session has ended, and so has every call.
func (s *Session) Serve(handle func(*Stream)) {
	var handlers sync.WaitGroup
	for {
		raw, err := s.mux.AcceptStream()
		if err != nil || s.mux.NumStreams() > maxStreams {
			break
		}
		stream := s.add(raw) // before any stream that may cancel it is accepted
		handlers.Go(func() {
			defer stream.Close()
			var cancels uint32
			if err := binary.Read(stream, binary.BigEndian, &cancels); err == nil && cancels == 0 {
				handle(stream)
			} else if target, ok := s.streams.Load(cancels); ok {
				target.(*Stream).cancel()
			}
		})
	}
	_ = s.Close()
	for _, stream := range s.streams.Range {
		stream.(*Stream).cancel()
	}
	handlers.Wait()
}

// A Stream is a [net.Conn] that acts like one of TCP: it can be half closed, and reset.
type Stream struct {
	*yamux.Stream
	session *Session
	ctx     context.Context //nolint:containedctx // it is the stream's life
	cancel  context.CancelFunc
	closed  atomic.Bool
	reset   atomic.Bool
}

// Context ends when the other end cancels the stream, or the stream or its session is closed.
func (s *Stream) Context() context.Context { return s.ctx }

// Cancel ends the context of the stream's other end, and returns once it has.
func (s *Stream) Cancel() {
	if raw, err := s.session.open(s.StreamID()); err == nil {
		_ = raw.Close()
		_, _ = io.Copy(io.Discard, raw) // the other end closes it when it has done so
	}
}

// Read fails at the end of a stream that was reset, or that ended with its session.
func (s *Stream) Read(p []byte) (int, error) {
	n, err := s.Stream.Read(p)
	if s.closed.Load() {
		return 0, net.ErrClosed
	}
	if err == io.EOF && (s.ctx.Err() != nil || s.session.mux.IsClosed()) { //nolint:errorlint // a reader returns it as it is
		err = syscall.ECONNRESET
	}
	return n, err
}

// Write fails once the stream's context has ended.
func (s *Stream) Write(p []byte) (int, error) {
	if s.ctx.Err() != nil {
		return 0, syscall.EPIPE
	}
	return s.Stream.Write(p)
}

// CloseWrite tells the other end that no more is coming.
func (s *Stream) CloseWrite() error { return s.Stream.Close() }

// SetLinger with zero has Close reset the stream.
func (s *Stream) SetLinger(seconds int) error {
	s.reset.Store(seconds == 0)
	return nil
}

// Close does not wait. If the other end goes on writing, it is cancelled.
func (s *Stream) Close() error {
	if s.closed.Swap(true) {
		return nil
	}
	s.cancel()
	s.session.streams.Delete(s.StreamID())
	go func() {
		if s.reset.Load() {
			s.Cancel()
		}
		_ = s.Stream.Close()
		_ = s.SetReadDeadline(time.Time{})
		if n, _ := s.Stream.Read(make([]byte, 1)); n > 0 {
			s.Cancel()
			_, _ = io.Copy(io.Discard, s.Stream)
		}
	}()
	return nil
}
