package server

import (
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"net/url"
	"os"
	"strconv"
	"strings"
	"syscall"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/config/home"
	"github.com/belay/belay/internal/server/auth"
)

// The variables that say where the server listens.
const (
	listenVariable = "BELAY_LISTEN"
	certVariable   = "BELAY_TLS_CERT"
	keyVariable    = "BELAY_TLS_KEY"
	proxyVariable  = "BELAY_PROXY_URL"
)

// listen opens the HTTP port: where the variables say, or else on loopback, with
// the usual port if that is free.
func listen(ctx context.Context, dir home.Dir, usualPort int) (*auth.Authenticator, []net.Listener, error) {
	chosen, proxy := strings.TrimSpace(os.Getenv(listenVariable)), strings.TrimRight(strings.TrimSpace(os.Getenv(proxyVariable)), "/")
	address := cmp.Or(chosen, fmt.Sprint("127.0.0.1:", usualPort))
	host, _, err := net.SplitHostPort(address)
	if err != nil {
		return nil, nil, belay.Invalid("%s must be like 0.0.0.0:18233: %w", listenVariable, err)
	}
	var pair tls.Certificate
	if cert, key := os.Getenv(certVariable), os.Getenv(keyVariable); cert+key != "" {
		if pair, err = tls.LoadX509KeyPair(cert, key); err != nil {
			return nil, nil, belay.Invalid("read the files that %s and %s name: %w", certVariable, keyVariable, err)
		}
	}
	switch u, err := url.Parse(proxy); {
	case proxy != "" && (err != nil || u.Scheme != "http" && u.Scheme != "https" || proxy != u.Scheme+"://"+u.Host):
		return nil, nil, belay.Invalid("%s must be like https://belay.example.com, with no path", proxyVariable)
	case proxy == "" && pair.Leaf == nil && !auth.IsLoopback(host):
		return nil, nil, belay.Invalid("%s=%s would send the token over the network in the clear; set %s and %s, or name the proxy in front with %s",
			listenVariable, chosen, certVariable, keyVariable, proxyVariable)
	}

	listeners, err := bind(ctx, address)
	for tries := 3; err != nil && chosen == "" && tries > 0; tries-- {
		listeners, err = bind(ctx, "127.0.0.1:0")
	}
	if err != nil {
		return nil, nil, err
	}
	own := "http://" + listeners[0].Addr().String()
	if pair.Leaf != nil {
		own = "https://" + net.JoinHostPort(nameIn(pair.Leaf, host), strconv.Itoa(portOf(listeners[0])))
		for i, plain := range listeners {
			listeners[i] = tls.NewListener(plain, &tls.Config{Certificates: []tls.Certificate{pair}, NextProtos: []string{"h2", "http/1.1"}})
		}
	}
	token, err := Token(dir)
	if err != nil {
		return nil, nil, err
	}
	signer, err := auth.NewSigner(strings.ToLower(cmp.Or(proxy, own)), token)
	return &auth.Authenticator{Signer: signer, Cert: pair.Leaf}, listeners, err
}

// bind listens on an address. On loopback it takes the port for IPv4 and IPv6 alike:
// a browser may bring its cookie for localhost to either, and must find nobody else there.
func bind(ctx context.Context, address string) ([]net.Listener, error) {
	var sockets net.ListenConfig
	first, err := sockets.Listen(ctx, "tcp", address)
	if err != nil {
		return nil, err
	}
	host, port, _ := net.SplitHostPort(first.Addr().String())
	other, loopback := map[string]string{"127.0.0.1": "::1", "::1": "127.0.0.1"}[host]
	if !loopback {
		return []net.Listener{first}, nil
	}
	switch second, err := sockets.Listen(ctx, "tcp", net.JoinHostPort(other, port)); {
	case err == nil:
		return []net.Listener{first, second}, nil
	case errors.Is(err, syscall.EADDRINUSE):
		return nil, errors.Join(err, first.Close())
	}
	return []net.Listener{first}, nil // the machine has only the one
}

func portOf(l net.Listener) int { return l.Addr().(*net.TCPAddr).Port }

// Token returns the token of a home's HTTP port. All servers of a cluster can be given the same.
func Token(dir home.Dir) (string, error) {
	if shared := strings.TrimSpace(os.Getenv("BELAY_TOKEN")); shared != "" && dir.InCluster() {
		return shared, nil
	}
	return dir.Credential().Token()
}

// nameIn returns the name by which to reach a server that has a certificate.
func nameIn(cert *x509.Certificate, host string) string {
	switch {
	case cert.VerifyHostname(host) == nil:
	case len(cert.DNSNames) > 0:
		return strings.Replace(cert.DNSNames[0], "*", "belay", 1)
	case len(cert.IPAddresses) > 0:
		return cert.IPAddresses[0].String()
	}
	return host
}
