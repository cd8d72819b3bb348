// Package duplex joins two connections.
package duplex

import (
	"io"
	"net"
)

// Join copies what a client sends to a server, and what that answers back, until both have said
// all or one fails. It reads the client's side from sent, and closes the server's connection.
func Join(client net.Conn, sent io.Reader, server net.Conn) error {
	defer server.Close()
	done := make(chan error, 2)
	pass := func(to net.Conn, from io.Reader) {
		_, err := io.Copy(to, from)
		if half, ok := to.(interface{ CloseWrite() error }); ok && err == nil {
			_ = half.CloseWrite() // the other direction reports a connection that is gone
		}
		done <- err
	}
	go pass(server, sent)
	go pass(client, server)
	if err := <-done; err != nil {
		return err
	}
	return <-done
}
