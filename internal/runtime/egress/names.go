package egress

import (
	"errors"
	"net/netip"
	"sync"

	"github.com/belay/belay/internal/base/hosts"
)

// standIns is a range that no real host has, since it is set aside for benchmarks.
// Its first 256 addresses are left to the environment.
var (
	standIns     = netip.MustParsePrefix("198.18.0.0/15")
	firstStandIn = netip.MustParseAddr("198.18.1.1")
)

// A destination is where a connection is meant to go.
type destination struct {
	hosts.Host
	// addrs holds what the name was resolved to. It is empty if only the user's proxy can resolve it.
	addrs []netip.Addr
}

// names gives each name an address of its own, and remembers what the name was resolved to.
type names struct {
	mu     sync.Mutex
	last   netip.Addr
	byName map[string]netip.Addr
	byAddr map[netip.Addr]destination
}

func (n *names) assign(name string, addrs []netip.Addr) (netip.Addr, error) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.byName == nil {
		n.last, n.byName, n.byAddr = firstStandIn.Prev(), map[string]netip.Addr{}, map[netip.Addr]destination{}
	}
	standIn, known := n.byName[name]
	if !known {
		standIn = n.last.Next()
		if !standIns.Contains(standIn) {
			return netip.Addr{}, errors.New("too many names have been looked up")
		}
		n.last, n.byName[name] = standIn, standIn
	}
	n.byAddr[standIn] = destination{hosts.Host{Name: name}, addrs}
	return standIn, nil
}

// destination returns what a command means by an address.
func (n *names) destination(to netip.AddrPort) destination {
	n.mu.Lock()
	defer n.mu.Unlock()
	addr := to.Addr().Unmap()
	found, named := n.byAddr[addr]
	switch {
	case named:
	case addr.IsLoopback():
		found = destination{hosts.Host{Name: hosts.Localhost}, []netip.Addr{netip.AddrFrom4([4]byte{127, 0, 0, 1}), netip.IPv6Loopback()}}
	default:
		found = destination{hosts.Host{Name: addr.String()}, []netip.Addr{addr}}
	}
	found.Port = to.Port()
	return found
}
