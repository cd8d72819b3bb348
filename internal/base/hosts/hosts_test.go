package hosts_test

import (
	"testing"

	"github.com/belay/belay/internal/base/hosts"
	"github.com/belay/belay/internal/testkit"
)

func TestParse(t *testing.T) {
	for written, want := range map[string]string{
		" API.Example.com.:0443 ": "api.example.com:443", "*.example.com": "*.example.com", "Packages": "packages", //nolint:gocritic // the spaces are meant
		"127.0.0.1:80": "localhost:80", "[::1]:80": "localhost:80", "10.0.0.1": "10.0.0.1",
	} {
		h, err := hosts.Parse(written)
		testkit.Check(t, err)
		testkit.Equal(t, written, h.String(), want)
	}
	for written, want := range map[string]string{
		"": "is not like", "*": "--network", "https://example.com/": "only a name", "10.0.0.0/8": "only a name", "a:0": "between", "a:65536": "between", "a:": "between",
		"localhost": "needs a port", "0.0.0.0:80": "this machine", "[2001:db8::1]:80": "IPv6", "a*.com": "is not like", "bücher.de": "xn--", "packages:80": "no port",
	} {
		_, err := hosts.Parse(written)
		testkit.Fails(t, err, want)
	}
}

func TestBeyond(t *testing.T) {
	list := hosts.Of("*.example.com", "a.test:443", "*.0.0.1")
	covered := hosts.Of("a.example.com:1", "a.b.example.com", "*.b.example.com", "a.test:443")
	testkit.Equal(t, "what is covered", covered.Beyond(list), nil)
	rest := []string{"example.com", "badexample.com", "a.test:80", "a.test", "b.a.test:443", "10.0.0.1", "packages"}
	testkit.Equal(t, "the rest", hosts.Of(append(rest, rest...)...).Beyond(list), rest)
}
