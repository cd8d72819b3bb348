package egress

import (
	"bufio"
	"cmp"
	"context"
	"crypto/tls"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"time"

	"golang.org/x/net/http/httpproxy"
	"golang.org/x/net/proxy"

	"github.com/belay/belay/internal/base/hostenv"
)

const (
	dialTimeout = 30 * time.Second
	// nextAddressAfter is the head start that each address of a name gets before the next is tried too.
	nextAddressAfter = 300 * time.Millisecond
	// proxiedLookupTimeout bounds a lookup that the user's proxy makes needless. Behind one, there may be no DNS.
	proxiedLookupTimeout = 2 * time.Second
)

// A dialer makes the worker's side of connections, through the user's own proxy where that applies.
type dialer struct {
	proxyOf func(*url.URL) (*url.URL, error)
	trust   *trust
	resolve func(ctx context.Context, network, name string) ([]netip.Addr, error)
}

func newDialer(env hostenv.Env, trust *trust) *dialer {
	all := cmp.Or(env.Get("all_proxy"), env.Get("ALL_PROXY"))
	settings := httpproxy.Config{
		HTTPProxy:  cmp.Or(env.Get("http_proxy"), env.Get("HTTP_PROXY"), all),
		HTTPSProxy: cmp.Or(env.Get("https_proxy"), env.Get("HTTPS_PROXY"), all),
		NoProxy:    cmp.Or(env.Get("no_proxy"), env.Get("NO_PROXY")),
	}
	return &dialer{proxyOf: settings.ProxyFunc(), trust: trust, resolve: net.DefaultResolver.LookupNetIP}
}

// proxyFor returns the user's proxy for a scheme and a host, or nil.
func (d *dialer) proxyFor(scheme, host string) *url.URL {
	via, _ := d.proxyOf(&url.URL{Scheme: scheme, Host: host}) // it fails only in a CGI script
	return via
}

func (d *dialer) hasProxy(name string) bool {
	return d.proxyFor("https", name) != nil || d.proxyFor("http", name) != nil
}

// lookup returns no address, and no error, for a name that the user's proxy may know.
func (d *dialer) lookup(ctx context.Context, name string) ([]netip.Addr, error) {
	timeout := dialTimeout
	if d.hasProxy(name) {
		timeout = proxiedLookupTimeout
	}
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	addrs, err := d.resolve(ctx, "ip", name)
	for i, addr := range addrs {
		addrs[i] = addr.Unmap()
	}
	if d.hasProxy(name) {
		return addrs, nil
	}
	return addrs, err
}

// dial connects to a destination that the rules have checked.
func (d *dialer) dial(ctx context.Context, to destination, speaks protocol) (net.Conn, error) {
	ctx, cancel := context.WithTimeout(ctx, dialTimeout)
	defer cancel()
	via := d.proxyFor("https", to.String())
	switch {
	case via != nil && (speaks == secureHTTP || len(to.addrs) == 0):
		return d.dialThrough(ctx, via, to.String())
	case len(to.addrs) == 0:
		return nil, errors.New("its name could not be resolved")
	}
	return dialFirst(ctx, to.addrs, to.Port)
}

// dialFirst returns a connection to the first of some addresses to answer.
func dialFirst(ctx context.Context, addrs []netip.Addr, port uint16) (_ net.Conn, firstErr error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	connected, failed := make(chan net.Conn), make(chan error, len(addrs))
	try := func(addr netip.Addr) {
		conn, err := new(net.Dialer).DialContext(ctx, "tcp", netip.AddrPortFrom(addr, port).String())
		if err != nil {
			failed <- err
			return
		}
		select {
		case connected <- conn:
		case <-ctx.Done():
			failed <- cmp.Or(conn.Close(), ctx.Err())
		}
	}
	for started, failures := 0, 0; failures < len(addrs); {
		if started < len(addrs) {
			go try(addrs[started])
			started++
		}
		select {
		case conn := <-connected:
			return conn, nil
		case err := <-failed:
			failures, firstErr = failures+1, cmp.Or(firstErr, err)
		case <-time.After(nextAddressAfter):
		}
	}
	return nil, firstErr
}

// dialThrough has the user's proxy open a tunnel.
func (d *dialer) dialThrough(ctx context.Context, via *url.URL, host string) (conn net.Conn, err error) {
	switch address := net.JoinHostPort(via.Hostname(), cmp.Or(via.Port(), defaultPorts[via.Scheme])); via.Scheme {
	case "http":
		conn, err = new(net.Dialer).DialContext(ctx, "tcp", address)
	case "https":
		conn, err = (&tls.Dialer{Config: d.trust.clientConfig()}).DialContext(ctx, "tcp", address)
	default:
		socks, err := proxy.FromURL(via, proxy.Direct)
		if err != nil {
			return nil, err
		}
		return socks.(proxy.ContextDialer).DialContext(ctx, "tcp", host)
	}
	if err != nil {
		return nil, fmt.Errorf("reach the user's proxy: %w", err)
	}
	defer context.AfterFunc(ctx, func() { _ = conn.Close() })()
	if err := connect(conn, via.User, host); err != nil {
		return nil, errors.Join(err, conn.Close())
	}
	return conn, nil
}

func connect(conn net.Conn, user *url.Userinfo, host string) error {
	request := &http.Request{Method: http.MethodConnect, URL: &url.URL{Opaque: host}, Host: host, Header: http.Header{}}
	if user != nil {
		password, _ := user.Password()
		request.Header.Set("Proxy-Authorization", "Basic "+base64.StdEncoding.EncodeToString([]byte(user.Username()+":"+password)))
	}
	if err := request.Write(conn); err != nil {
		return err
	}
	response, err := http.ReadResponse(bufio.NewReader(byteReader{conn}), request) //nolint:bodyclose // its body is the tunnel
	if err == nil && response.StatusCode/100 != 2 {
		err = fmt.Errorf("the user's proxy answered %s", response.Status)
	}
	return err
}

// A byteReader reads one byte at a time, so that a buffer takes nothing that follows a header.
type byteReader struct{ io.Reader }

func (r byteReader) Read(p []byte) (int, error) { return r.Reader.Read(p[:min(len(p), 1)]) }
