// Package internet gives a test a network of its own, with servers that pass for the outside.
package internet

import (
	"encoding/pem"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/belay/belay/internal/testkit"
)

// Addresses in that network. Every one is answered, and only Own is an interface's.
const (
	Public    = "203.0.113.10"
	Own       = "198.51.100.7"
	Private   = "10.1.2.3"
	LinkLocal = "169.254.10.10"
)

// names is the network's hosts file. Nothing else resolves.
var names = map[string]string{
	Public:      "api.example.com other.example.com git.example.com npm.example.com go.example.com a.b.example.com example.com pypi.org storage.googleapis.com",
	Own:         "own.example.com",
	Private:     "intranet.example.com",
	LinkLocal:   "link.example.com",
	"127.0.0.1": "localhost",
}

const insideVariable = "IN_OWN_NETWORK"

// Enter reports whether the test is in a network of its own. If it is not, Enter runs the test again
// in one, as a process of its own, and the caller should return. No packet can leave that network.
func Enter(t *testing.T) (inside bool) {
	t.Helper()
	if os.Getenv(insideVariable) != "" {
		return true
	}
	t.Parallel()
	testkit.NeedSandbox(t)
	testkit.Need(t, "ip")
	var hosts, setup strings.Builder
	for address, known := range names {
		fmt.Fprintln(&hosts, address, known)
		if address == Own {
			fmt.Fprintf(&setup, "ip address add %s/32 dev lo && ", address)
		} else if address != "127.0.0.1" {
			fmt.Fprintf(&setup, "ip route add local %s dev lo && ", address)
		}
	}
	etc := testkit.Tree{"hosts": hosts.String(), "resolv.conf": "nameserver 127.0.0.1\n"}.Dir(t)
	resolver, err := filepath.EvalSymlinks("/etc/resolv.conf")
	testkit.Check(t, err)
	cmd := exec.CommandContext(t.Context(), "bwrap", "--unshare-user", "--unshare-net", "--die-with-parent", "--uid", "0", "--gid", "0", "--cap-add", "ALL",
		"--dev-bind", "/", "/", "--bind", etc+"/hosts", "/etc/hosts", "--bind", etc+"/resolv.conf", resolver,
		"sh", "-c", setup.String()+`exec "$@"`, "sh", os.Args[0], "-test.run=^"+t.Name()+"$", "-test.v")
	cmd.Env = append(os.Environ(), insideVariable+"=1", "TESTS_WITH_NEEDS=")
	if output, err := cmd.CombinedOutput(); err != nil || !strings.Contains(string(output), "--- PASS: "+t.Name()+" ") {
		t.Fatalf("%v\n%s", err, output)
	}
	return false
}

// Serve answers HTTP on port 80 and HTTPS on port 443 of every address, and has this process trust its certificate.
func Serve(t *testing.T, handler http.Handler) {
	t.Helper()
	for port, start := range map[string]func(*httptest.Server){":80": (*httptest.Server).Start, ":443": (*httptest.Server).StartTLS} {
		server := &httptest.Server{Listener: Listen(t, port), Config: &http.Server{Handler: handler}, EnableHTTP2: true}
		start(server)
		t.Cleanup(server.Close)
		if certificate := server.Certificate(); certificate != nil {
			dir := testkit.Tree{"ca.pem": string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certificate.Raw}))}.Dir(t)
			t.Setenv("SSL_CERT_FILE", filepath.Join(dir, "ca.pem"))
		}
	}
}

// Listen listens for TCP until the test ends.
func Listen(tb testing.TB, address string) net.Listener {
	tb.Helper()
	listener, err := new(net.ListenConfig).Listen(tb.Context(), "tcp", address)
	testkit.Check(tb, err)
	tb.Cleanup(func() { _ = listener.Close() })
	return listener
}
