package egress

import (
	"bufio"
	"bytes"
	"context"
	"crypto/tls"
	"io"
	"net"
	"net/http"
	"regexp"
	"strings"
	"time"
)

// A client that is silent for this long is taken to wait for the server to speak first.
// One gets longer if its requests are to be read, since a slow start would have it lose its secret.
const greetingWait, patientGreetingWait = 500 * time.Millisecond, 5 * time.Second

// A protocol is what a client speaks, as far as its first bytes show.
type protocol int

const (
	other protocol = iota
	plainHTTP
	secureHTTP // or anything else over TLS
)

// A client is a command's side of a connection, whose first bytes can be looked at and are then read again.
type client struct {
	net.Conn
	seen []byte
}

func (c *client) Read(p []byte) (int, error) {
	if len(c.seen) == 0 {
		return c.Conn.Read(p)
	}
	n := copy(p, c.seen)
	c.seen = c.seen[n:]
	return n, nil
}

var requestLine = regexp.MustCompile(`^[A-Z]{3,10} (/|\*|https?://)\S*( HTTP/1\.[01]\r?\n|$)`)

// peek waits for the first bytes.
func (c *client) peek() protocol {
	if len(c.seen) == 0 {
		first := make([]byte, 16<<10)
		n, _ := c.Conn.Read(first) // the next read meets any error again
		c.seen = first[:n]
	}
	switch {
	case bytes.HasPrefix(c.seen, []byte{0x16, 0x03}):
		return secureHTTP
	case requestLine.Match(c.seen):
		return plainHTTP
	}
	return other
}

// protocol is peek for a connection to a port where the server may be the first to speak.
func (c *client) protocol(port uint16, wait time.Duration) protocol {
	if port != 80 && port != 443 {
		_ = c.SetReadDeadline(time.Now().Add(wait))
		defer c.SetReadDeadline(time.Time{}) //nolint:errcheck // it fails only once the connection is closed
	}
	return c.peek()
}

// unreadable stands for the name in a request that cannot be parsed, and is no host's.
const unreadable = "?"

// serverName returns the name that a client asks its server for, or "". One server may answer for many.
func (c *client) serverName() (name string) {
	speaks := c.peek()
	var rest bytes.Buffer
	whole := io.MultiReader(bytes.NewReader(c.seen), io.TeeReader(io.LimitReader(c.Conn, http.DefaultMaxHeaderBytes), &rest))
	switch speaks {
	case plainHTTP:
		name = unreadable
		if r, err := http.ReadRequest(bufio.NewReader(whole)); err == nil {
			name = hostname(r.Host)
		}
	case secureHTTP:
		_ = tls.Server(helloReader{c.Conn, whole}, &tls.Config{GetConfigForClient: func(info *tls.ClientHelloInfo) (*tls.Config, error) {
			name = strings.ToLower(info.ServerName)
			return nil, io.EOF
		}}).HandshakeContext(context.Background()) // closing the connection ends it
	case other:
	}
	c.seen = append(c.seen, rest.Bytes()...)
	return name
}

// hostname returns the name in a Host header.
func hostname(header string) string {
	if name, _, err := net.SplitHostPort(header); err == nil {
		header = name
	}
	return strings.TrimSuffix(strings.ToLower(header), ".")
}

// A helloReader lets package tls read a client's first message, and not answer it.
type helloReader struct {
	net.Conn
	from io.Reader
}

func (h helloReader) Read(p []byte) (int, error) { return h.from.Read(p) }
func (helloReader) Write([]byte) (int, error)    { return 0, io.ErrClosedPipe }
