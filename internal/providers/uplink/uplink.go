// Package uplink joins a network that has only a loopback device, such as a sandbox's, to a proxy.
package uplink

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/netip"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/runtime/supervisor"
)

// maxConnections is how many a sandbox may have open through its proxy. More wait their turn.
const maxConnections = 1024

var (
	loopback = netip.MustParseAddr("127.0.0.1")
	// ownAddress is the sandbox's own, beside its loopback.
	ownAddress = netip.MustParseAddr("198.18.0.1")
	nameServer = netip.MustParseAddrPort("127.0.0.53:53")
)

// An uplink listens inside for lookups, and the kernel sends it each TCP connection to an outside address.
type uplink struct {
	proxy   belay.Proxy
	network supervisor.Network
	sockets []io.Closer
	slots   chan struct{}
}

// Connect links a sandbox to its proxy until stop is called. One that is offline gets only
// the name server, so that the proxy can say which host a command wanted.
func Connect(ctx context.Context, network supervisor.Network, spec belay.WorkspaceSpec) (stop func(), err error) {
	u := &uplink{proxy: spec.Proxy, network: network, slots: make(chan struct{}, maxConnections)}
	if spec.Proxy == nil {
		return u.close, nil
	}
	err = u.answerLookups(ctx)
	if !spec.Network {
		return u.close, nil
	}
	if err == nil {
		err = u.takeConnections(ctx)
	}
	if err != nil {
		u.close()
		return nil, belay.Invalid("the sandbox cannot be given the network (%w); that needs user namespaces, and the kernel's nf_tables with its modules nft_chain_nat and nft_redir", err)
	}
	return u.close, nil
}

func (u *uplink) close() {
	for _, socket := range u.sockets {
		_ = socket.Close()
	}
}

func (u *uplink) answerLookups(ctx context.Context) error {
	conn, err := u.network.ListenPacket(ctx, nameServer)
	if err == nil {
		u.sockets = append(u.sockets, conn)
		go serveDNS(context.WithoutCancel(ctx), conn, u.proxy)
	}
	return err
}

func (u *uplink) takeConnections(ctx context.Context) error {
	for _, port := range u.proxy.LoopbackPorts() {
		if _, err := u.listen(ctx, netip.AddrPortFrom(loopback, port), localAddress); err != nil {
			return err
		}
		_, _ = u.listen(ctx, netip.AddrPortFrom(netip.IPv6Loopback(), port), localAddress) // the kernel may have no IPv6
	}
	port, err := u.listen(ctx, netip.AddrPortFrom(loopback, 0), originalAddress)
	if err != nil {
		return err
	}
	return redirect(ctx, u.network, port)
}

// listen hands the proxy each connection to an address, with where it was meant to go.
func (u *uplink) listen(ctx context.Context, at netip.AddrPort, meantFor func(*net.TCPConn) netip.AddrPort) (port uint16, _ error) {
	listener, err := u.network.Listen(ctx, at)
	if err != nil {
		return 0, fmt.Errorf("listen on %w", err)
	}
	u.sockets = append(u.sockets, listener)
	go func() {
		for {
			conn, err := listener.Accept()
			if errors.Is(err, net.ErrClosed) {
				return
			} else if err != nil {
				continue
			}
			u.slots <- struct{}{}
			go func() {
				u.proxy.Serve(conn, meantFor(conn.(*net.TCPConn)))
				<-u.slots
			}()
		}
	}()
	return listener.Addr().(*net.TCPAddr).AddrPort().Port(), nil
}

func localAddress(conn *net.TCPConn) netip.AddrPort {
	return conn.LocalAddr().(*net.TCPAddr).AddrPort()
}
