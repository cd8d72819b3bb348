package egress

import (
	"bytes"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"net"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"github.com/belay/belay/internal/base/hostenv"
	"github.com/belay/belay/internal/base/hosts"
)

// systemBundles are where distributions keep the authorities that they trust.
var systemBundles = []string{"/etc/ssl/certs/ca-certificates.crt", "/etc/pki/tls/certs/ca-bundle.crt", "/etc/ssl/ca-bundle.pem", "/etc/ssl/cert.pem"}

// trust holds the authorities that the user trusts, and one of the proxy's own, whose key never leaves memory.
type trust struct {
	users        func() []byte
	clientConfig func() *tls.Config
	own          func() (*tls.Certificate, error)
}

func newTrust(env hostenv.Env) *trust {
	t := &trust{users: sync.OnceValue(func() []byte { return readAuthorities(env) })}
	t.clientConfig = sync.OnceValue(func() *tls.Config {
		roots := x509.NewCertPool()
		roots.AppendCertsFromPEM(t.users())
		return &tls.Config{RootCAs: roots}
	})
	t.own = sync.OnceValues(func() (*tls.Certificate, error) {
		name := pkix.Name{CommonName: "Belay sandbox " + rand.Text()[:8]}
		return issue(&x509.Certificate{Subject: name, IsCA: true, BasicConstraintsValid: true, KeyUsage: x509.KeyUsageCertSign}, nil)
	})
	return t
}

// readAuthorities returns the certificates, and nothing else, in the system's bundle and in those that the user's variables name.
func readAuthorities(env hostenv.Env) []byte {
	paths := slices.Clone(systemBundles)
	for _, name := range hostenv.CertificateVariables() {
		paths = append(paths, env.Get(name))
	}
	for _, dir := range filepath.SplitList(env.Get(hostenv.CertificateDirVariable)) {
		hashed, _ := filepath.Glob(filepath.Join(dir, "*"))
		paths = append(paths, hashed...)
	}
	var bundle bytes.Buffer
	seen := map[string]bool{}
	for _, path := range slices.Compact(slices.Sorted(slices.Values(paths))) {
		rest, _ := os.ReadFile(path) // a program would do without it too
		for block, rest := pem.Decode(bytes.TrimPrefix(rest, []byte("\ufeff"))); block != nil; block, rest = pem.Decode(rest) {
			if block.Type == "CERTIFICATE" && !seen[string(block.Bytes)] {
				seen[string(block.Bytes)] = true
				bundle.Write(pem.EncodeToMemory(block))
			}
		}
	}
	return bundle.Bytes()
}

// bundle returns what commands are to trust.
func (t *trust) bundle() ([]byte, error) {
	own, err := t.own()
	if err != nil {
		return nil, err
	}
	return slices.Concat(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: own.Leaf.Raw}), t.users()), nil
}

// certificate returns one with which the proxy passes for a host.
func (t *trust) certificate(name string) (*tls.Certificate, error) {
	own, err := t.own()
	if err != nil {
		return nil, err
	}
	template := &x509.Certificate{Subject: pkix.Name{Organization: []string{"Belay sandbox"}}, KeyUsage: x509.KeyUsageDigitalSignature, ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth}}
	switch ip := net.ParseIP(name); {
	case ip != nil:
		template.IPAddresses = []net.IP{ip}
	case name == hosts.Localhost:
		template.DNSNames, template.IPAddresses = []string{name}, []net.IP{net.IPv4(127, 0, 0, 1), net.IPv6loopback}
	default:
		template.DNSNames = []string{name}
	}
	return issue(template, own)
}

// issue makes a key and its certificate, which is signed by an authority or else by itself.
func issue(template *x509.Certificate, by *tls.Certificate) (*tls.Certificate, error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return nil, err
	}
	if by == nil {
		by = &tls.Certificate{Leaf: template, PrivateKey: key}
	}
	template.NotBefore, template.NotAfter = time.Now().Add(-time.Hour), time.Now().AddDate(1, 0, 0)
	der, err := x509.CreateCertificate(rand.Reader, template, by.Leaf, &key.PublicKey, by.PrivateKey)
	if err != nil {
		return nil, err
	}
	leaf, err := x509.ParseCertificate(der)
	return &tls.Certificate{Certificate: [][]byte{der}, PrivateKey: key, Leaf: leaf}, err
}
