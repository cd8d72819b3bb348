package daemon

import (
	"context"
	"net"
	"net/netip"

	"github.com/belay/belay/internal/base/wire"
	"github.com/belay/belay/internal/providers/remote/protocol"
)

// A proxy is the [belay.Proxy] that leads to the worker's. So the rules and the secrets stay there.
type proxy struct {
	session *wire.Session
	spec    protocol.Spec
}

func (p proxy) LoopbackPorts() []uint16 { return p.spec.LoopbackPorts }

func (p proxy) Certificates() ([]byte, error) { return p.spec.Certificates, nil }

func (p proxy) Resolve(_ context.Context, name string) (netip.Addr, error) {
	stream, err := p.session.Open()
	if err != nil {
		return netip.Addr{}, err
	}
	defer stream.Close()
	if err := wire.Send(stream, protocol.Callback{Resolve: name}); err != nil {
		return netip.Addr{}, err
	}
	answer, err := wire.Receive[protocol.Resolved](stream)
	if err == nil && !answer.Addr.IsValid() {
		err = &net.DNSError{Name: name, IsNotFound: !answer.Temporary}
	}
	return answer.Addr, err
}

func (p proxy) Serve(conn net.Conn, to netip.AddrPort) {
	callBack(p.session, protocol.Callback{Serve: to}, conn)
}

// callBack passes a connection to the worker, and closes it.
func callBack(session *wire.Session, what protocol.Callback, conn net.Conn) {
	stream, err := session.Open()
	if err == nil {
		err = wire.Send(stream, what)
	}
	if err != nil { // the session has ended
		_ = conn.Close()
		return
	}
	join(stream, conn)
}
