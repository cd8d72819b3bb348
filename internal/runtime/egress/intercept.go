package egress

import (
	"context"
	"crypto/tls"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httputil"
	"net/netip"
	"net/url"
	"slices"
	"sync"
	"time"

	"github.com/belay/belay/internal/base/hosts"
)

// An interceptor reads the requests on a connection, and makes each in the client's place.
type interceptor struct {
	*Proxy
	// direct dials the address that the rules checked, and proxied the user's proxy.
	direct, proxied *http.Transport
}

// destinationKey finds the destination in the context of a request.
type destinationKey struct{}

func newInterceptor(p *Proxy) *interceptor {
	i := &interceptor{Proxy: p}
	i.proxied = &http.Transport{
		TLSClientConfig: p.trust.clientConfig().Clone(), ForceAttemptHTTP2: true, DisableCompression: true,
		TLSHandshakeTimeout: dialTimeout, IdleConnTimeout: time.Minute, MaxIdleConnsPerHost: 64, ReadBufferSize: 64 << 10,
	}
	i.direct = i.proxied.Clone()
	i.proxied.Proxy = func(r *http.Request) (*url.URL, error) { return p.dialer.proxyOf(r.URL) }
	i.direct.DialContext = func(ctx context.Context, _, _ string) (net.Conn, error) {
		return p.dialer.dial(ctx, ctx.Value(destinationKey{}).(destination), other)
	}
	context.AfterFunc(p.ctx, func() {
		i.direct.CloseIdleConnections()
		i.proxied.CloseIdleConnections()
	})
	return i
}

// serve returns once the client has no more requests.
func (i *interceptor) serve(c *client, to destination, speaks protocol) error {
	listener := newOneConnection(c)
	server := &http.Server{
		Handler:     http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { i.forward(w, r, to) }),
		BaseContext: func(net.Listener) context.Context { return context.WithValue(i.ctx, destinationKey{}, to) },
		ErrorLog:    log.New(tlsErrors{i.journal, to.Host}, "", 0),
	}
	if speaks == plainHTTP {
		_ = server.Serve(listener) // it ends when the connection does
		return nil
	}
	certificate, err := i.trust.certificate(to.Name)
	if err != nil {
		return i.journal.fail(to.Host, err)
	}
	server.TLSConfig = &tls.Config{Certificates: []tls.Certificate{*certificate}}
	_ = server.ServeTLS(listener, "", "")
	return nil
}

func (i *interceptor) forward(w http.ResponseWriter, r *http.Request, to destination) {
	refuse := func(status int, err error) {
		http.Error(w, "Belay did not reach "+to.String()+": "+err.Error(), status)
	}
	asked := hosts.Host{Name: hostname(r.Host), Port: to.Port}
	sameSite := isSameSite(to.Host, asked.Name)
	if !sameSite {
		if err := i.checkOtherSite(asked); err != nil {
			refuse(http.StatusForbidden, err)
			return
		}
	}
	if to.Host == goStorage && i.rules.onlyGoModules && !isGoModule(r) {
		refuse(http.StatusForbidden, i.journal.refuse(to.Host, onlyForGo))
		return
	}
	if !sameSite || !i.rules.isRegistry(to.Host) || !onlyDownloads(r) {
		if err := i.journal.beforeSend(r.Context(), to.Host); err != nil {
			refuse(http.StatusServiceUnavailable, err)
			return
		}
		r.Body = watchedBody{r.Body, func() error { return i.journal.beforeSend(i.ctx, to.Host) }}
	}

	target := &url.URL{Scheme: "https", Host: to.String()}
	if r.TLS == nil {
		target.Scheme = "http"
	}
	if addr, _ := netip.ParseAddr(asked.Name); to.Name == hosts.Localhost && addr.IsLoopback() { // which its certificate may have in place of the name
		target.Host = netip.AddrPortFrom(addr, to.Port).String()
	}
	// A secret crosses no network in the clear.
	secrets := newSwap(slices.DeleteFunc(slices.Clone(i.secrets), func(s Secret) bool { return !s.Hosts.Covers(to.Host) }))
	mayReveal := sameSite && (r.TLS != nil || to.Name == hosts.Localhost)
	transport := i.direct
	if i.dialer.proxyFor(target.Scheme, target.Host) != nil {
		transport = i.proxied
	}
	(&httputil.ReverseProxy{
		Transport: transport, FlushInterval: -1, BufferPool: buffers{}, ErrorLog: log.New(io.Discard, "", 0),
		Rewrite: func(proxied *httputil.ProxyRequest) {
			out := proxied.Out
			out.URL.Scheme, out.URL.Host, out.URL.RawQuery = target.Scheme, target.Host, r.URL.RawQuery
			secrets.prepare(out, mayReveal)
		},
		ModifyResponse: func(response *http.Response) error {
			i.journal.reach(to.Host)
			if upgraded, ok := response.Body.(io.ReadWriteCloser); ok {
				response.Body = watchedSocket{upgraded, func() error { return i.journal.beforeSend(i.ctx, to.Host) }}
			}
			return secrets.conceal(response)
		},
		ErrorHandler: func(_ http.ResponseWriter, _ *http.Request, err error) {
			refuse(http.StatusBadGateway, i.journal.fail(to.Host, secrets.concealError(err)))
		},
	}).ServeHTTP(finalOnly{w}, r)
}

// A watchedBody calls before ahead of handing on each piece, since a request may outlast the step that began it.
type watchedBody struct {
	io.ReadCloser
	before func() error
}

func (b watchedBody) Read(p []byte) (int, error) {
	n, err := b.ReadCloser.Read(p)
	if err := b.before(); err != nil {
		return 0, err
	}
	return n, err
}

// A watchedSocket does the same for what is sent over a WebSocket.
type watchedSocket struct {
	io.ReadWriteCloser
	before func() error
}

func (s watchedSocket) Write(p []byte) (int, error) {
	if err := s.before(); err != nil {
		return 0, err
	}
	return s.ReadWriteCloser.Write(p)
}

// finalOnly drops interim responses, whose headers nothing has concealed.
type finalOnly struct{ http.ResponseWriter }

func (w finalOnly) WriteHeader(status int) {
	if status >= http.StatusOK {
		w.ResponseWriter.WriteHeader(status)
	}
}

func (w finalOnly) Unwrap() http.ResponseWriter { return w.ResponseWriter }

// buffers are larger than the default, which halves the cost of a download.
type buffers struct{}

type buffer [256 << 10]byte

var bufferPool = sync.Pool{New: func() any { return new(buffer) }}

func (buffers) Get() []byte  { return bufferPool.Get().(*buffer)[:] }
func (buffers) Put(b []byte) { bufferPool.Put((*buffer)(b)) }
