package egress

import (
	"fmt"
	"net"
	"net/netip"
	"slices"

	"github.com/belay/belay/internal/base/hosts"
)

// rules is a policy with its registries spelled out.
type rules struct {
	public bool
	allow  hosts.List
	above  []hosts.List
	// uploadable holds the registries that may take uploads at the address that they serve packages from.
	uploadable hosts.List
	// onlyGoModules says that goStorage is open for nothing else.
	onlyGoModules bool
}

func newRules(policy Policy) rules {
	r := rules{public: policy.Public, uploadable: slices.Concat(uploadRegistries, mirrors(policy.Env))}
	r.onlyGoModules = !r.public && !r.spellOut(policy.Allow).Covers(goStorage)
	if r.onlyGoModules {
		r.uploadable = append(r.uploadable, goStorage)
	}
	r.allow = r.spellOut(policy.Allow)
	for _, list := range policy.Above {
		r.above = append(r.above, r.spellOut(list))
	}
	return r
}

func (r rules) spellOut(list hosts.List) (all hosts.List) {
	for _, h := range list {
		if h.Name == hosts.Packages {
			all = slices.Concat(all, downloadRegistries, r.uploadable)
		} else {
			all = append(all, h)
		}
	}
	return all
}

// names reports whether a host is allowed by itself, and not only as a public one.
func (r rules) names(h hosts.Host) bool {
	return r.allow.Covers(h) && !slices.ContainsFunc(r.above, func(list hosts.List) bool { return !list.Covers(h) })
}

func (r rules) opensName(name string) bool { return r.public || r.allow.HasName(name) }

func (r rules) opens(h hosts.Host) bool { return r.public || r.allow.Covers(h) }

func (r rules) takesUploads(h hosts.Host) bool {
	return r.uploadable.Covers(h) && !downloadRegistries.Covers(h)
}

func (r rules) isRegistry(h hosts.Host) bool {
	return r.uploadable.Covers(h) || downloadRegistries.Covers(h)
}

func (r rules) whyClosed() string {
	if len(r.allow) == 0 {
		return "the run has no network"
	}
	return "it is not on the run's allow-list"
}

// check returns a destination with only the addresses that may be dialled, or else why it is refused.
//
// Whoever owns a name chooses its addresses. So a name never leads to the loopback or to a
// link-local address, such as a cloud's metadata service, unless that is allowed by itself too.
func (r rules) check(to destination) (_ destination, refusal string) {
	if !r.opens(to.Host) {
		return to, r.whyClosed()
	}
	named, resolved := r.names(to.Host), to.addrs
	to.addrs = nil
	for _, addr := range resolved {
		itself := hosts.Host{Name: addr.String(), Port: to.Port}
		if addr.IsLoopback() {
			itself.Name = hosts.Localhost
		}
		switch reach := reachOf(addr); {
		case reach == public, reach == private && named, r.names(itself):
			to.addrs = append(to.addrs, addr)
		case itself == to.Host:
			refusal = fmt.Sprintf("it is %s, and not on the run's allow-list", reach)
		case reach == private:
			refusal = fmt.Sprintf("it is at %s, %s, and not on the run's allow-list", addr, reach)
		default:
			refusal = fmt.Sprintf("it is at %s, which is %s and not on the run's allow-list", itself, reach)
		}
	}
	if len(to.addrs) > 0 {
		return to, ""
	}
	return to, refusal
}

// A reach says who can get to an address.
type reach string

const (
	public  reach = "a public address"
	private reach = "a private address"
	local   reach = "a local address"
)

var (
	// metadata holds the services of clouds that are not at a link-local address.
	metadata = prefixes("168.63.129.16/32", "100.100.100.200/32", "192.0.0.192/32", "fd00:ec2::/32")
	// notPublic holds the ranges that are private although [netip.Addr.IsPrivate] does not say so.
	notPublic = prefixes("0.0.0.0/8", "100.64.0.0/10", "192.0.0.0/24", "240.0.0.0/4", "fec0::/10", "64:ff9b:1::/48")
	// nat64 holds IPv6 addresses that end in the IPv4 address which they lead to.
	nat64 = netip.MustParsePrefix("64:ff9b::/96")
)

func reachOf(addr netip.Addr) reach {
	if nat64.Contains(addr) {
		addr = netip.AddrFrom4([4]byte(addr.AsSlice()[12:]))
	}
	within := func(p netip.Prefix) bool { return p.Contains(addr) }
	switch {
	case !addr.IsGlobalUnicast() || slices.ContainsFunc(metadata, within):
		return local
	case addr.IsPrivate() || slices.ContainsFunc(notPublic, within) || isOurs(addr):
		return private
	}
	return public
}

// isOurs reports whether an address may be this machine's, or on its local IPv6 network.
func isOurs(addr netip.Addr) bool {
	own, err := net.InterfaceAddrs()
	return err != nil || slices.ContainsFunc(own, func(a net.Addr) bool {
		network, _ := netip.ParsePrefix(a.String())
		return network.Addr() == addr || addr.Is6() && network.Contains(addr)
	})
}

func prefixes(written ...string) (all []netip.Prefix) {
	for _, prefix := range written {
		all = append(all, netip.MustParsePrefix(prefix))
	}
	return all
}
