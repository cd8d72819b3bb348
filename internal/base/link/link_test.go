package link

import (
	"bytes"
	"errors"
	"io"
	"math/rand/v2"
	"net"
	"testing"
	"testing/synctest"
	"time"
)

// cutAfter breaks a connection in the middle of a write.
type cutAfter struct {
	net.Conn
	left int
}

func (c *cutAfter) Write(p []byte) (int, error) {
	if len(p) <= c.left {
		c.left -= len(p)
		return c.Conn.Write(p)
	}
	n, _ := c.Conn.Write(p[:c.left])
	return n, errors.Join(errors.New("cut"), c.Close())
}

func TestEveryByteArrivesOnceThroughCuts(t *testing.T) {
	a, b := New(time.Minute), New(time.Minute)
	defer a.Close()
	defer b.Close()
	go func() {
		for random := rand.New(rand.NewPCG(1, 2)); a.Err() == nil; {
			near, far := net.Pipe()
			go b.Carry(&cutAfter{far, random.IntN(1 << 20)}) //nolint:errcheck // it is meant to fail
			_ = a.Carry(&cutAfter{near, random.IntN(1 << 20)})
		}
	}()
	sent := make([]byte, 20<<20)
	_, _ = rand.NewChaCha8([32]byte{}).Read(sent)
	go io.Copy(b, b) //nolint:errcheck // it ends with the link
	go a.Write(sent) //nolint:errcheck // as above
	echoed := make([]byte, len(sent))
	if _, err := io.ReadFull(a, echoed); err != nil || !bytes.Equal(echoed, sent) {
		t.Fatalf("the echo differs, or failed: %v", err)
	}
}

func TestSilenceEndsAConnectionAndThenTheLink(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		a, b := New(time.Minute), New(time.Minute)
		near, far := net.Pipe()
		go a.Carry(near) //nolint:errcheck // it ends with the link
		go b.Carry(far)  //nolint:errcheck // as above
		time.Sleep(time.Hour)
		if a.Err() != nil {
			t.Fatalf("an idle link failed: %v", a.Err())
		}
		stalled, _ := net.Pipe()
		began := time.Now()
		if err := a.Carry(stalled); !errors.Is(err, errStalled) || time.Since(began) != 15*time.Second {
			t.Fatalf("a stalled connection ended after %s with %v", time.Since(began), err)
		}
		for _, end := range []*Link{a, b} {
			if _, err := end.Read(make([]byte, 1)); !errors.Is(err, ErrSilent) || time.Since(began) > time.Minute {
				t.Fatalf("the link ended after %s with %v", time.Since(began), err)
			}
		}
	})
}

func TestFalseReceiptEndsTheLink(t *testing.T) {
	l := New(time.Minute)
	near, far := net.Pipe()
	go far.Write([]byte{0, 0, 0, 0, 0, 0, 0, 9, 0, 0, 0, 0}) //nolint:errcheck // the link reads it
	if err := l.Carry(near); l.Err() == nil {
		t.Fatalf("the link goes on after %v", err)
	}
}
