// Package egress is the proxy through which a sandbox reaches the network.
//
// Commands do not know of it. Each name that they may look up gets an address that stands only
// for that name, so a connection shows which host it is for, whatever its protocol. Most are
// passed on byte for byte. Only HTTP to a host that has a secret, or to a registry that takes
// uploads, is read.
package egress

import (
	"context"
	"errors"
	"net"
	"net/netip"
	"regexp"
	"slices"
	"sync"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/base/hostenv"
	"github.com/belay/belay/internal/base/hosts"
)

// A Policy says what a proxy lets through.
type Policy struct {
	// Public opens every public address, and Allow what it names.
	Public bool
	Allow  hosts.List
	// Above holds the allow-list of each run above a child. An address that is not public must be on them all.
	Above   []hosts.List
	Secrets []Secret
	// Env holds the user's settings for mirrors, proxies and certificates.
	Env hostenv.Env
}

// A Proxy implements [belay.Proxy] for one workspace.
type Proxy struct {
	rules   rules
	secrets []Secret
	journal *Journal
	names   names
	dialer  *dialer
	trust   *trust
	web     func() *interceptor

	// ctx ends when the proxy is closed.
	ctx    context.Context //nolint:containedctx // it bounds connections that no call waits for
	cancel context.CancelFunc
}

var _ belay.Proxy = (*Proxy)(nil)

// New returns a proxy that tells a journal of its traffic. It starts nothing until it is used.
func New(policy Policy, journal *Journal) *Proxy {
	p := &Proxy{rules: newRules(policy), secrets: policy.Secrets, journal: journal, trust: newTrust(policy.Env)}
	p.ctx, p.cancel = context.WithCancel(context.Background())
	p.dialer = newDialer(policy.Env, p.trust)
	p.web = sync.OnceValue(func() *interceptor { return newInterceptor(p) })
	return p
}

// Close ends every connection.
func (p *Proxy) Close() { p.cancel() }

// Certificates implements [belay.Proxy].
func (p *Proxy) Certificates() ([]byte, error) { return p.trust.bundle() }

// LoopbackPorts implements [belay.Proxy].
func (p *Proxy) LoopbackPorts() (ports []uint16) {
	for _, h := range p.rules.allow {
		if h.Name == hosts.Localhost && !slices.Contains(ports, h.Port) {
			ports = append(ports, h.Port)
		}
	}
	return ports
}

// numeric matches a name that the user's proxy may read as an address, such as 2130706433 for the loopback.
var numeric = regexp.MustCompile(`(^|\.)(0x[0-9a-f]*|\d+)$`)

// Resolve implements [belay.Proxy]. A name that the rules do not open never leaves the machine.
func (p *Proxy) Resolve(ctx context.Context, name string) (netip.Addr, error) {
	h, err := hosts.Parse(name)
	if err != nil || h.Name != name || name[0] == '*' || numeric.MatchString(name) {
		return netip.Addr{}, errors.New("it is not the name of a host")
	}
	if !p.rules.opensName(name) {
		return netip.Addr{}, p.journal.refuse(h, p.rules.whyClosed())
	}
	addrs, err := p.dialer.lookup(ctx, name)
	if err != nil {
		return netip.Addr{}, err
	}
	return p.names.assign(name, addrs)
}

// Serve implements [belay.Proxy].
func (p *Proxy) Serve(conn net.Conn, to netip.AddrPort) {
	defer context.AfterFunc(p.ctx, func() { _ = conn.Close() })()
	if err := p.serve(&client{Conn: conn}, p.names.destination(to)); err != nil {
		reset(conn)
	}
	_ = conn.Close()
}

func (p *Proxy) serve(c *client, to destination) error {
	to, refusal := p.rules.check(to)
	if refusal != "" {
		return p.journal.refuse(to.Host, refusal)
	}
	read := p.rules.takesUploads(to.Host) || slices.ContainsFunc(p.secrets, func(s Secret) bool { return s.Hosts.Covers(to.Host) })
	speaks := other
	if read {
		speaks = c.protocol(to.Port, patientGreetingWait)
	} else if p.dialer.hasProxy(to.Name) {
		speaks = c.protocol(to.Port, greetingWait)
	}
	if speaks == other && to.Host == goStorage && p.rules.onlyGoModules {
		return p.journal.refuse(to.Host, onlyForGo)
	}
	// A proxy takes plain HTTP as requests, and not as a tunnel.
	if read && speaks == secureHTTP || speaks == plainHTTP {
		return p.web().serve(c, to, speaks)
	}
	return p.tunnel(c, to, speaks)
}

// reset has a connection fail, where closing it would pass for the host's last word.
func reset(conn net.Conn) {
	if tcp, ok := conn.(interface{ SetLinger(int) error }); ok {
		_ = tcp.SetLinger(0)
	}
}
