package testkit

import (
	"net"
	"sync"
	"sync/atomic"
	"testing"
	"time"
)

// A Relay passes TCP connections on, as a network would: with a delay, and not always.
type Relay struct {
	Address string
	// Bytes counts what has crossed, in both directions.
	Bytes atomic.Int64

	delay time.Duration
	mu    sync.Mutex
	conns []net.Conn
	// down has it refuse connections. Stalled, if set, has it hold all bytes back until that is closed.
	down    bool
	stalled chan struct{}
}

// StartRelay starts one that leads to an address, and adds some time to each round trip.
func StartRelay(tb testing.TB, to string, roundTrip time.Duration) *Relay {
	tb.Helper()
	listener, err := new(net.ListenConfig).Listen(tb.Context(), "tcp", "127.0.0.1:0")
	Check(tb, err)
	r := &Relay{Address: listener.Addr().String(), delay: roundTrip / 2}
	tb.Cleanup(func() {
		_ = listener.Close()
		r.Mend()
		r.Cut()
	})
	go func() {
		for near, err := listener.Accept(); err == nil; near, err = listener.Accept() {
			far, err := net.Dial("tcp", to) //nolint:noctx // clean-ups need it
			r.mu.Lock()
			if err != nil || r.down {
				_ = near.Close()
			}
			if err == nil {
				r.conns = append(r.conns, near, far)
				go r.pass(near, far)
				go r.pass(far, near)
			}
			r.mu.Unlock()
		}
	}()
	return r
}

func (r *Relay) pass(to, from net.Conn) {
	type packet struct {
		data []byte
		due  time.Time
	}
	underWay := make(chan packet, 1024)
	go func() {
		defer close(underWay)
		for buf := make([]byte, 64<<10); ; {
			n, err := from.Read(buf)
			if err != nil {
				return
			}
			underWay <- packet{append([]byte(nil), buf[:n]...), time.Now().Add(r.delay)}
		}
	}()
	for p := range underWay {
		time.Sleep(time.Until(p.due))
		r.waitOutStall()
		n, _ := to.Write(p.data) // the other direction sees that it has closed
		r.Bytes.Add(int64(n))
	}
	r.waitOutStall()
	_ = to.Close()
}

func (r *Relay) waitOutStall() {
	r.mu.Lock()
	stalled := r.stalled
	r.mu.Unlock()
	if stalled != nil {
		<-stalled
	}
}

// Cut closes every connection, and refuses more until [Relay.Mend].
func (r *Relay) Cut() {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, conn := range r.conns {
		_ = conn.Close()
	}
	r.conns, r.down = nil, true
}

// Stall lets nothing through until [Relay.Mend], not even the end of a connection.
func (r *Relay) Stall() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.stalled = make(chan struct{})
}

// Mend ends a cut or a stall.
func (r *Relay) Mend() {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.stalled != nil {
		close(r.stalled)
	}
	r.down, r.stalled = false, nil
}
