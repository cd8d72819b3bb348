package belay

import (
	"context"
	"net"
	"net/netip"
	"strings"
)

// A Proxy is the only way out of an environment that has the capability. The environment
// gives it each name that a command looks up, and each TCP connection that leaves the loopback.
// Its methods may be called from many goroutines.
type Proxy interface {
	// Resolve returns the IPv4 address that stands for a name. After an error the name does not exist.
	Resolve(ctx context.Context, name string) (netip.Addr, error)
	// Serve carries a connection that a command made to an address, or refuses it. It closes conn.
	Serve(conn net.Conn, to netip.AddrPort)
	// LoopbackPorts returns the ports of the environment's loopback whose connections are for Serve too.
	LoopbackPorts() []uint16
	// Certificates returns the authorities that commands must trust, as PEM.
	Certificates() ([]byte, error)
}

// Hosts is what a run has done on the network.
type Hosts struct {
	// Network says that every public address is allowed.
	Network bool `json:"network,omitempty"`
	// Allowed holds the profile's allow-list, with what people have added to it.
	Allowed []string `json:"allowed,omitempty"`
	// Reached and Refused hold the first 200, each once, as HOST:PORT. A name that was refused before any connection has no port.
	Reached []string `json:"reached,omitempty"`
	Refused []string `json:"refused,omitempty"`
	// Granted holds each widening of the rules since the run started.
	Granted []AccessGranted `json:"granted,omitempty"`
}

// HostReached says that a command has connected to a host. It comes once for each.
type HostReached struct {
	// Host is HOST:PORT.
	Host string `json:"host"`
}

// HostRefused says that the run's rules kept a command from a host.
type HostRefused struct {
	// Host is HOST:PORT, or only the name if looking that up was refused.
	Host   string `json:"host"`
	Reason string `json:"reason"`
}

// AccessGranted says that a person has widened the run's network rules.
type AccessGranted struct {
	// Hosts holds what was added to the allow-list, and Network says that every public address was.
	Hosts   []string `json:"hosts,omitempty"`
	Network bool     `json:"network,omitempty"`
	By      string   `json:"by"`
}

// String says who allowed what.
func (g AccessGranted) String() string {
	opened := g.Hosts
	if g.Network {
		opened = append([]string{"every public address"}, opened...)
	}
	return g.By + " allowed " + strings.Join(opened, ", ")
}

// EventType returns "host.reached".
func (HostReached) EventType() string { return "host.reached" }

// EventType returns "host.refused".
func (HostRefused) EventType() string { return "host.refused" }

// EventType returns "access.granted".
func (AccessGranted) EventType() string { return "access.granted" }
