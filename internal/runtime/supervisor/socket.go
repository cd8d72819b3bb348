package supervisor

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/netip"
	"os"
	"syscall"

	"github.com/belay/belay"
)

var loopback = netip.AddrFrom4([4]byte{127, 0, 0, 1})

// Listen returns a listener on the loopback address that commands have. It is a way to the worker that leads nowhere else.
func (w *Workspace) Listen(ctx context.Context) (net.Listener, error) {
	c, err := w.start(ctx)
	if err != nil {
		return nil, fmt.Errorf("start the environment: %w", err)
	}
	return Network{c}.Listen(ctx, netip.AddrPortFrom(loopback, 0))
}

// Dial connects to a port that a command listens on.
func (w *Workspace) Dial(ctx context.Context, port int) (net.Conn, error) {
	c, err := w.start(ctx)
	if err != nil {
		return nil, fmt.Errorf("start the environment: %w", err)
	}
	conn, err := Network{c}.dial(ctx, netip.AddrPortFrom(loopback, uint16(port)))
	if err != nil { // many dev servers take localhost to mean IPv6
		if conn, err := (Network{c}).dial(ctx, netip.AddrPortFrom(netip.IPv6Loopback(), uint16(port))); err == nil {
			return conn, nil
		}
	}
	return conn, err
}

// A Network is that of a supervisor's commands.
//
// The supervisor makes each socket and hands it over. A socket stays in the network where it was
// made, and what may be done with it depends on who does it. The worker owns a sandbox's
// namespaces, so it can set up their network although nothing inside has any privilege.
type Network struct{ c *client }

// Socket returns a new socket, as socket(2) does.
func (n Network) Socket(ctx context.Context, domain, typ, protocol int) (*os.File, error) {
	n.c.fdMu.Lock()
	defer n.c.fdMu.Unlock()
	r, err := n.c.call(context.WithoutCancel(ctx), request{Op: opSocket, Socket: [3]int{domain, typ, protocol}}, belay.Command{})
	if err := errors.Join(err, r.err("make", "a socket")); err != nil {
		return nil, err
	}
	rights := make([]byte, syscall.CmsgSpace(4))
	if _, _, _, _, err := n.c.fdSocket.ReadMsgUnix(make([]byte, 1), rights); err != nil {
		return nil, err
	}
	messages, err := syscall.ParseSocketControlMessage(rights)
	if err != nil {
		return nil, err
	}
	fds, err := syscall.ParseUnixRights(&messages[0])
	if err != nil {
		return nil, err
	}
	return os.NewFile(uintptr(fds[0]), "socket"), nil
}

// Listen listens for TCP.
func (n Network) Listen(ctx context.Context, at netip.AddrPort) (net.Listener, error) {
	return withSocket(ctx, n, syscall.SOCK_STREAM, at, net.FileListener, func(fd int, address syscall.Sockaddr) error {
		// In a container, the connections of an earlier supervisor may still be closing.
		if err := errors.Join(syscall.SetsockoptInt(fd, syscall.SOL_SOCKET, syscall.SO_REUSEADDR, 1), syscall.Bind(fd, address)); err != nil {
			return err
		}
		return syscall.Listen(fd, 4096)
	})
}

// ListenPacket listens for UDP.
func (n Network) ListenPacket(ctx context.Context, at netip.AddrPort) (net.PacketConn, error) {
	return withSocket(ctx, n, syscall.SOCK_DGRAM, at, net.FilePacketConn, syscall.Bind)
}

func (n Network) dial(ctx context.Context, to netip.AddrPort) (net.Conn, error) {
	return withSocket(ctx, n, syscall.SOCK_STREAM, to, net.FileConn, syscall.Connect)
}

// withSocket makes a socket for an address, has use bind or connect it, and wraps it.
func withSocket[T io.Closer](ctx context.Context, n Network, typ int, at netip.AddrPort, wrap func(*os.File) (T, error), use func(int, syscall.Sockaddr) error) (none T, _ error) {
	domain, address := syscall.AF_INET6, syscall.Sockaddr(&syscall.SockaddrInet6{Addr: at.Addr().As16(), Port: int(at.Port())})
	if at.Addr().Is4() {
		domain, address = syscall.AF_INET, &syscall.SockaddrInet4{Addr: at.Addr().As4(), Port: int(at.Port())}
	}
	socket, err := n.Socket(ctx, domain, typ, 0)
	if err != nil {
		return none, err
	}
	defer socket.Close()
	if err := use(int(socket.Fd()), address); err != nil {
		return none, fmt.Errorf("%s: %w", at, err)
	}
	return wrap(socket)
}

// newFDSocket returns the two ends of the connection over which sockets are handed.
func newFDSocket() (ours *net.UnixConn, theirs *os.File, _ error) {
	syscall.ForkLock.RLock()
	fds, err := syscall.Socketpair(syscall.AF_UNIX, syscall.SOCK_STREAM, 0)
	if err == nil {
		syscall.CloseOnExec(fds[0])
		syscall.CloseOnExec(fds[1])
	}
	syscall.ForkLock.RUnlock()
	if err != nil {
		return nil, nil, err
	}
	end, theirs := os.NewFile(uintptr(fds[0]), "fd-socket"), os.NewFile(uintptr(fds[1]), "fd-socket")
	defer end.Close()
	conn, err := net.FileConn(end)
	if err != nil {
		return nil, nil, errors.Join(err, theirs.Close())
	}
	return conn.(*net.UnixConn), theirs, nil
}

// handOverSocket is the supervisor's side of [Network.Socket].
func handOverSocket(domain, typ, protocol int) error {
	syscall.ForkLock.RLock() // no command may inherit it
	defer syscall.ForkLock.RUnlock()
	fd, err := syscall.Socket(domain, typ, protocol)
	if err != nil {
		return err
	}
	return errors.Join(syscall.Sendmsg(fdSocketFD, []byte{0}, syscall.UnixRights(fd), nil, 0), syscall.Close(fd))
}
