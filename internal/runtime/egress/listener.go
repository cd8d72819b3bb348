package egress

import (
	"bytes"
	"errors"
	"net"
	"sync"

	"github.com/belay/belay/internal/base/hosts"
)

// oneConnection is a listener that accepts one connection, and ends when that is closed.
type oneConnection struct {
	pending chan net.Conn
	addr    net.Addr
}

func newOneConnection(conn net.Conn) oneConnection {
	l := oneConnection{make(chan net.Conn, 1), conn.LocalAddr()}
	l.pending <- &notifyingConn{conn, sync.OnceFunc(func() { close(l.pending) })}
	return l
}

func (l oneConnection) Accept() (net.Conn, error) {
	if conn, open := <-l.pending; open {
		return conn, nil
	}
	return nil, net.ErrClosed
}

func (oneConnection) Close() error     { return nil }
func (l oneConnection) Addr() net.Addr { return l.addr }

type notifyingConn struct {
	net.Conn
	closed func()
}

func (c *notifyingConn) Close() error {
	defer c.closed()
	return c.Conn.Close()
}

// tlsErrors reads an HTTP server's log, which is the only place where that says that a client refused its certificate.
type tlsErrors struct {
	journal *Journal
	host    hosts.Host
}

func (e tlsErrors) Write(line []byte) (int, error) {
	if bytes.Contains(line, []byte("TLS handshake error")) && bytes.Contains(line, []byte("certificate")) {
		_ = e.journal.fail(e.host, errors.New("Belay reads the requests to it, so the program must trust the certificates in $SSL_CERT_FILE")) //nolint:staticcheck // a name
	}
	return len(line), nil
}
