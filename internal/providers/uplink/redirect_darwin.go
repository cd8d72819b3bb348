package uplink

import (
	"context"
	"errors"
	"net"
	"net/netip"

	"github.com/belay/belay/internal/runtime/supervisor"
)

func redirect(context.Context, supervisor.Network, uint16) error { return errors.ErrUnsupported }

func originalAddress(conn *net.TCPConn) netip.AddrPort { return localAddress(conn) }
