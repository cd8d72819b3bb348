package egress

import (
	"context"
	"net/netip"

	"github.com/belay/belay/internal/base/duplex"
	"github.com/belay/belay/internal/base/hosts"
)

// tunnel passes a connection on as it is.
func (p *Proxy) tunnel(c *client, to destination, speaks protocol) error {
	up := &upload{proxy: p, client: c, to: to.Host, harmless: downloadRegistries.Covers(to.Host)}
	if err := up.beforeSend(); err != nil {
		return err
	}
	server, err := p.dialer.dial(p.ctx, to, speaks)
	if err != nil {
		return p.journal.fail(to.Host, err)
	}
	defer context.AfterFunc(p.ctx, func() { _ = server.Close() })()
	p.journal.reach(to.Host)
	return duplex.Join(c.Conn, up, server)
}

// An upload is what a client sends through a tunnel.
type upload struct {
	proxy  *Proxy
	client *client
	to     hosts.Host
	// harmless says that the host only serves downloads.
	harmless, checked bool
}

func (u *upload) Read(p []byte) (int, error) {
	if !u.checked {
		u.checked = true
		if err := u.checkServerName(); err != nil {
			return 0, err
		}
	}
	n, err := u.client.Read(p)
	if n > 0 {
		if err := u.beforeSend(); err != nil {
			return 0, err
		}
	}
	return n, err
}

func (u *upload) beforeSend() error {
	if u.harmless {
		return nil
	}
	return u.proxy.journal.beforeSend(u.proxy.ctx, u.to)
}

// checkServerName keeps a client from asking an allowed host for another site that has the same servers.
func (u *upload) checkServerName() error {
	asked := hosts.Host{Name: u.client.serverName(), Port: u.to.Port}
	if u.harmless && u.client.peek() == other { // a registry speaks only HTTP
		asked.Name = unreadable
	}
	if asked.Name == "" || isSameSite(u.to, asked.Name) {
		return nil
	}
	u.harmless = false
	return u.proxy.checkOtherSite(asked)
}

// isSameSite reports whether asking a host for a name stays within what allowing the host meant.
// Whoever allows an address allows all that is served there.
func isSameSite(h hosts.Host, name string) bool {
	_, notAddress := netip.ParseAddr(h.Name)
	return name == h.Name || notAddress == nil || h.Name == hosts.Localhost
}

func (p *Proxy) checkOtherSite(asked hosts.Host) error {
	if p.rules.opens(asked) {
		return nil
	}
	if _, err := hosts.Parse(asked.String()); err != nil {
		return err
	}
	return p.journal.refuse(asked, p.rules.whyClosed())
}
