// Package hosts reads the entries of an allow-list, and says what they cover.
package hosts

import (
	"fmt"
	"net"
	"net/netip"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

const (
	// Packages is the entry that stands for the package registries.
	Packages = "packages"
	// Localhost is the worker's own loopback.
	Localhost = "localhost"
)

// A Host is a name or an IPv4 address, with a port or with 0 for all of them.
// A name that starts with "*." stands for every name below the rest.
type Host struct {
	Name string
	Port uint16
}

var validName = regexp.MustCompile(`^(\*\.)?([a-z0-9_][a-z0-9_-]{0,62}\.)*[a-z0-9_][a-z0-9_-]{0,62}$`)

// Parse reads HOST or HOST:PORT, in any letter case.
func Parse(written string) (Host, error) {
	fail := func(why string) (Host, error) { return Host{}, fmt.Errorf("the host %.100q %s", written, why) }
	h := Host{Name: strings.ToLower(strings.TrimSpace(written))}
	if strings.Contains(h.Name, "/") {
		return fail("must be only a name or an address, with a port if you like, such as api.example.com:443")
	}
	if name, port, err := net.SplitHostPort(h.Name); err == nil {
		number, err := strconv.ParseUint(port, 10, 16)
		if err != nil || number == 0 {
			return fail("must have a port between 1 and 65535, or none")
		}
		h = Host{name, uint16(number)}
	}
	h.Name = strings.TrimSuffix(h.Name, ".")
	if h.Name == "127.0.0.1" || h.Name == "::1" {
		h.Name = Localhost
	}
	switch addr, notAddress := netip.ParseAddr(h.Name); {
	case h.Name == "*":
		return fail("would be every host; --network allows all public ones")
	case h.Name == Localhost && h.Port == 0:
		return fail("needs a port, like localhost:5432")
	case notAddress == nil && !addr.Is4():
		return fail("is an IPv6 address; give its name instead")
	case addr.IsLoopback() || addr.IsUnspecified():
		return fail("is this machine; write it like localhost:5432")
	case len(h.Name) > 253 || !validName.MatchString(h.Name):
		return fail("is not like example.com, *.example.com or 192.0.2.1:8080; write a name in other letters as xn--…")
	case h.Name == Packages && h.Port != 0:
		return fail("takes no port")
	}
	return h, nil
}

func (h Host) String() string {
	if h.Port == 0 {
		return h.Name
	}
	return h.Name + ":" + strconv.Itoa(int(h.Port))
}

// Covers reports whether h stands for all that other does.
func (h Host) Covers(other Host) bool {
	return (h.Port == 0 || h.Port == other.Port) && h.coversName(other.Name)
}

func (h Host) coversName(name string) bool {
	suffix, wildcard := strings.CutPrefix(h.Name, "*")
	_, notAddress := netip.ParseAddr(name)
	return h.Name == name || wildcard && notAddress != nil && strings.HasSuffix(name, suffix)
}

// A List is an allow-list.
type List []Host

// ParseList returns the entries that it can read, and the error of the first that it cannot.
func ParseList(written []string) (list List, firstErr error) {
	for _, entry := range written {
		if h, err := Parse(entry); err == nil {
			list = append(list, h)
		} else if firstErr == nil {
			firstErr = err
		}
	}
	return list, firstErr
}

// Of is [ParseList] for entries that have been checked.
func Of(written ...string) List {
	list, _ := ParseList(written)
	return list
}

// Covers reports whether one entry stands for all that h does.
func (l List) Covers(h Host) bool {
	return slices.ContainsFunc(l, func(entry Host) bool { return entry.Covers(h) })
}

// HasName reports whether the list covers any port of a name.
func (l List) HasName(name string) bool {
	return slices.ContainsFunc(l, func(entry Host) bool { return entry.coversName(name) })
}

// Beyond returns, each once, the entries that another list does not cover.
func (l List) Beyond(other List) (more []string) {
	other = slices.Clip(other)
	for _, h := range l {
		if !other.Covers(h) {
			more, other = append(more, h.String()), append(other, h)
		}
	}
	return more
}
