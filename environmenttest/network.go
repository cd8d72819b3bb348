package environmenttest

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/netip"
)

type networked interface {
	Listen(context.Context) (net.Listener, error)
	Dial(context.Context, int) (net.Conn, error)
}

// greet answers the first line of a connection, and closes it.
func greet(conn net.Conn, name string) {
	defer conn.Close()
	line, _ := bufio.NewReader(conn).ReadString('\n')
	fmt.Fprintf(conn, "%s heard %s", name, line)
}

// ask returns a script that sends a line to an address, and prints the answer.
func ask(host string, port int) string {
	return fmt.Sprintf("exec 3<>/dev/tcp/%s/%d && echo hello >&3 && cat <&3", host, port)
}

func listensAndDials(w *workspace) {
	network, ok := w.Workspace.(networked)
	w.needs("Listen and Dial", ok)
	listener, err := network.Listen(w.Context())
	w.check(err)
	defer listener.Close()
	go func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			greet(conn, "the worker")
		}
	}()
	port := listener.Addr().(*net.TCPAddr).Port
	equal(w, "what a command hears", w.sh(ask("127.0.0.1", port)), "the worker heard hello\n")
	conn, err := network.Dial(w.Context(), port)
	w.check(err)
	defer conn.Close()
	fmt.Fprintln(conn, "itself")
	heard, err := io.ReadAll(conn)
	w.check(err)
	equal(w, "what is heard by way of Dial", string(heard), "the worker heard itself\n")
	_, err = network.Dial(w.Context(), 1)
	equal(w, "dialling a closed port fails", err != nil, true)
}

// A proxy knows one name, and answers every connection itself.
type proxy struct{}

func (proxy) LoopbackPorts() []uint16       { return []uint16{5432} }
func (proxy) Certificates() ([]byte, error) { return []byte("authorities\n"), nil }

func (proxy) Serve(conn net.Conn, to netip.AddrPort) { greet(conn, to.String()) }

func (proxy) Resolve(_ context.Context, name string) (netip.Addr, error) {
	if name != "known.test" {
		return netip.Addr{}, errors.New("it is not known")
	}
	return netip.MustParseAddr("198.18.0.9"), nil
}

func usesTheProxy(w *workspace) {
	w.needs("the capability Proxy", w.env.Capabilities().Proxy)
	w.spec.Network, w.spec.Proxy = true, proxy{}
	for range 2 { // what the first has set up must not be in the way
		w.open()
		equal(w, "a name", w.sh(ask("known.test", 80)), "198.18.0.9:80 heard hello\n")
		equal(w, "the loopback", w.sh(ask("127.0.0.1", 5432)), "127.0.0.1:5432 heard hello\n")
		equal(w, "certificates", w.sh("cat $SSL_CERT_FILE"), "authorities\n")
		w.sh("! (" + ask("unknown.test", 80) + ")")
	}
	w.spec.Network = false
	w.open()
	w.sh("! (" + ask("198.18.0.9", 80) + ")")
}
