// Package link is a byte stream that outlasts the connections which carry it.
//
// Each end keeps what it has written until the other says that it has arrived, and writes it again on
// the next connection. Those receipts are heartbeats too. A link that hears nothing for its timeout has failed.
package link

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"sync"
	"time"
)

const (
	// maxBuffered bounds the bytes that wait in each direction.
	maxBuffered = 16 << 20
	maxData     = 256 << 10
	// A connection is given up after a quarter of the timeout in silence, which is this many heartbeats.
	beatsPerStall = 5
)

// A header starts each frame, and Length bytes of the stream follow it.
type header struct {
	// Received is how much of the stream the frame's sender has had.
	Received uint64
	Length   uint32
}

// ErrSilent means that nothing has come from the other end for the link's timeout.
var ErrSilent = errors.New("the other end has not answered")

var errStalled = errors.New("the connection has stalled")

// A Link is one end. Its methods may be called from many goroutines.
type Link struct {
	timeout time.Duration
	// lease fails the link, unless a frame comes first.
	lease *time.Timer
	done  chan struct{}
	// carrying is held by the one [Link.Carry] that is at work.
	carrying sync.Mutex

	mu      sync.Mutex
	changed sync.Cond
	err     error
	// unconfirmed holds what has been written from the offset confirmed on.
	unconfirmed []byte
	confirmed   uint64
	unread      bytes.Buffer
	received    uint64
	current     *carrier
}

// A carrier is a connection that is in use. Its fields are guarded by the link's mutex.
type carrier struct {
	io.ReadWriteCloser
	err error
	// next is the offset to send from, which is known once the first frame has come.
	next    uint64
	greeted bool
	// told is the last receipt that was sent, and due says that one must be.
	told uint64
	due  bool
}

// New returns an end that has no connection yet.
func New(timeout time.Duration) *Link {
	l := &Link{timeout: timeout, done: make(chan struct{})}
	l.changed.L = &l.mu
	l.mu.Lock()
	defer l.mu.Unlock()
	l.lease = time.AfterFunc(timeout, func() { l.Fail(fmt.Errorf("%w for %s", ErrSilent, timeout)) })
	return l
}

func (l *Link) Read(p []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for l.unread.Len() == 0 && l.err == nil {
		l.changed.Wait()
	}
	if l.unread.Len() == 0 {
		return 0, l.err
	}
	defer l.changed.Broadcast()
	return l.unread.Read(p)
}

func (l *Link) Write(p []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for len(l.unconfirmed) >= maxBuffered && l.err == nil {
		l.changed.Wait()
	}
	if l.err != nil {
		return 0, l.err
	}
	l.unconfirmed = append(l.unconfirmed, p...)
	l.changed.Broadcast()
	return len(p), nil
}

// Close ends the link at once, and drops what is on its way.
func (l *Link) Close() error {
	l.Fail(io.ErrClosedPipe)
	return nil
}

// Fail is [Link.Close] with the error for reads and writes to return.
func (l *Link) Fail(err error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.err == nil {
		l.err = err
		l.lease.Stop()
		l.drop(l.current, err)
		close(l.done)
		l.changed.Broadcast()
	}
}

// Done is closed once the link has ended.
func (l *Link) Done() <-chan struct{} { return l.done }

// Err says why the link has ended, or is nil.
func (l *Link) Err() error {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.err
}

// Carry has the link use a connection until that fails or stalls, another takes its place, or the link
// ends. It closes the connection, which must end any read or write of it.
func (l *Link) Carry(conn io.ReadWriteCloser) error {
	c := &carrier{ReadWriteCloser: conn, due: true}
	l.mu.Lock()
	l.drop(l.current, errors.New("another connection has taken over"))
	l.current = c
	if l.err != nil {
		l.drop(c, l.err)
	}
	l.mu.Unlock()

	l.carrying.Lock()
	defer l.carrying.Unlock()
	stop := func(err error) {
		l.mu.Lock()
		defer l.mu.Unlock()
		l.drop(c, err)
	}
	stall := time.AfterFunc(l.timeout/4, func() { stop(errStalled) })
	defer stall.Stop()
	var sending sync.WaitGroup
	sending.Go(func() { stop(l.send(c)) })
	stop(l.receive(c, func() {
		stall.Reset(l.timeout / 4)
		l.lease.Reset(l.timeout)
	}))
	sending.Wait()
	return c.err
}

// drop ends the use of a connection, if there is one. The caller holds the mutex.
func (l *Link) drop(c *carrier, err error) {
	if c != nil && c.err == nil {
		c.err = err
		go c.Close()
		l.changed.Broadcast()
	}
}

func (l *Link) send(c *carrier) error {
	beat := time.AfterFunc(l.timeout, func() {
		l.mu.Lock()
		defer l.mu.Unlock()
		c.due = true
		l.changed.Broadcast()
	})
	defer beat.Stop()
	for frame := make([]byte, 0, maxData+binary.Size(header{})); ; {
		frame, err := l.nextFrame(c, frame)
		if err == nil {
			beat.Reset(l.timeout / 4 / beatsPerStall)
			_, err = c.Write(frame)
		}
		if err != nil {
			return err
		}
	}
}

// nextFrame waits until there is something to say, and appends that to frame.
func (l *Link) nextFrame(c *carrier, frame []byte) ([]byte, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for ; c.err == nil; l.changed.Wait() {
		var data []byte
		if c.greeted {
			data = l.unconfirmed[c.next-l.confirmed:]
			data = data[:min(len(data), maxData)]
		}
		if len(data) > 0 || c.due || l.received-c.told > maxBuffered/8 {
			c.next, c.told, c.due = c.next+uint64(len(data)), l.received, false
			frame, err := binary.Append(frame, binary.BigEndian, header{l.received, uint32(len(data))})
			return append(frame, data...), err
		}
	}
	return nil, c.err
}

// receive calls heard whenever bytes come, so that a slow connection is not taken for one that has stalled.
func (l *Link) receive(c *carrier, heard func()) error {
	in, buf := bufio.NewReaderSize(c, 64<<10), make([]byte, maxData)
	for {
		var h header
		if err := binary.Read(in, binary.BigEndian, &h); err != nil {
			return err
		}
		if err := l.confirm(c, h.Received); err != nil {
			l.Fail(err)
			return err
		}
		heard()
		for left := int64(h.Length); left > 0; heard() {
			n, err := io.ReadAtLeast(in, buf[:min(left, maxData)], 1)
			if err == nil {
				err = l.deliver(c, buf[:n])
			}
			if err != nil {
				return err
			}
			left -= int64(n)
		}
	}
}

// confirm forgets what the other end has had.
func (l *Link) confirm(c *carrier, offset uint64) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	if !c.greeted {
		c.greeted, c.next = true, offset
	}
	if offset < l.confirmed || offset > min(c.next, l.confirmed+uint64(len(l.unconfirmed))) {
		c.greeted = false
		return errors.New("the other end confirms bytes that were never sent")
	}
	l.unconfirmed, l.confirmed = l.unconfirmed[offset-l.confirmed:], offset
	l.changed.Broadcast()
	return nil
}

func (l *Link) deliver(c *carrier, data []byte) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	for l.unread.Len() >= maxBuffered && c.err == nil {
		l.changed.Wait()
	}
	if c.err == nil {
		l.unread.Write(data)
		l.received += uint64(len(data))
		l.changed.Broadcast()
	}
	return c.err
}
