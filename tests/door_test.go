package tests

import (
	"context"
	"crypto/tls"
	"fmt"
	"io"
	"io/fs"
	"net"
	"net/http"
	"net/http/cookiejar"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/config/home"
	"github.com/belay/belay/internal/model/scripted"
	"github.com/belay/belay/internal/testkit"
)

// ports returns the addresses that a process listens on, as the kernel has them.
func ports(tb testing.TB, pid int) (addresses []string) {
	tb.Helper()
	sockets := map[string]bool{}
	descriptors, _ := filepath.Glob(fmt.Sprintf("/proc/%d/fd/*", pid))
	for _, descriptor := range descriptors {
		target, _ := os.Readlink(descriptor)
		sockets[target] = true
	}
	for _, table := range []string{"tcp", "tcp6", "udp", "udp6"} {
		rows, _ := os.ReadFile(fmt.Sprintf("/proc/%d/net/%s", pid, table))
		for row := range strings.Lines(string(rows)) {
			if f := strings.Fields(row); sockets["socket:["+f[9]+"]"] && (f[3] == "0A" || table[0] == 'u') {
				host, hex, _ := strings.Cut(f[1], ":")
				port, _ := strconv.ParseUint(hex, 16, 16)
				loopback, ok := map[string]string{"0100007F": "127.0.0.1", "00000000000000000000000001000000": "[::1]"}[host]
				if !ok || table[0] == 'u' {
					tb.Fatalf("it listens on %s %s", table, f[1])
				}
				addresses = append(addresses, fmt.Sprint(loopback, ":", port))
			}
		}
	}
	return addresses
}

// greeted reports whether a server of HTTP/2, as gRPC's is, answers a client's first words.
func greeted(ctx context.Context, address string, config *tls.Config) bool {
	conn, err := new(net.Dialer).DialContext(ctx, "tcp", address)
	if err != nil {
		return false
	}
	defer conn.Close()
	if config != nil {
		config.NextProtos = []string{"h2"}
		conn = tls.Client(conn, config)
	}
	_, _ = io.WriteString(conn, "PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n")
	var frame [9]byte
	const settings = 4
	_, err = io.ReadFull(conn, frame[:])
	return err == nil && frame[3] == settings
}

func TestEveryPortNeedsTheCredential(t *testing.T) {
	t.Parallel()
	w := newWorld(t, testkit.Tree{}, scripted.Turns(scripted.Say("Done.")))
	w.belay("run", "work", "--id", "r")
	api, server := w.api(), w.server()
	own, err := w.home.Credential().TLS()
	testkit.Check(t, err)
	other := home.At(t.TempDir()).Credential()
	testkit.Check(t, other.Make(t.Context()))
	stranger, err := other.TLS()
	testkit.Check(t, err)

	listening := ports(t, server.PID)
	testkit.Equal(t, "the API and Temporal are among the ports", slices.Contains(listening, server.Temporal) && slices.Contains(listening, server.URL[len("http://"):]), true)
	for _, address := range listening {
		if strings.HasSuffix(address, fmt.Sprint(":", server.Port)) {
			program{w, "http://" + address, "", api.http}.call(401, "GET /v1/runs", "")
		} else {
			testkit.Equal(t, address+" greets: in the clear, with no certificate, with another home's, with its own", [4]bool{
				greeted(t.Context(), address, nil),
				greeted(t.Context(), address, &tls.Config{RootCAs: own.RootCAs, ServerName: own.ServerName}),
				greeted(t.Context(), address, &tls.Config{RootCAs: own.RootCAs, ServerName: own.ServerName, Certificates: stranger.Certificates}),
				greeted(t.Context(), address, own),
			}, [4]bool{3: true})
		}
	}

	for _, path := range []string{"/", "/runs/r", "/static/page.js", "/v1/runs", "/v1/runs/r/events", "/openapi.json", "/metrics", "/namespaces/default/workflows", "/api/v1/namespaces"} {
		api.call(200, "GET "+path, "")
		api.call(401, "GET "+path, "", "Authorization", "")
		api.call(401, "GET "+path, "", "Authorization", "Bearer "+api.token[1:])
		api.call(403, "GET "+path, "", "Host", "rebound.example")
		api.call(403, "GET "+path, "", "Origin", "http://127.0.0.1:1")
	}
	for _, path := range []string{"/mcp", "/v1/ag-ui", "/v1/runs", "/v1/uploads"} {
		api.call(401, "POST "+path, "{}", "Authorization", "")
	}
	testkit.Equal(t, "the probes", api.call(200, "GET /healthz", "", "Authorization", "")+api.call(200, "GET /readyz", "", "Authorization", ""), "ok\nok\n")
	testkit.Check(t, filepath.Walk(string(w.home.Credential()), func(path string, info fs.FileInfo, err error) error {
		testkit.Equal(t, "what others may do with "+path, info.Mode()&0o077, 0)
		return err
	}))
}

func TestLinkSignsABrowserIn(t *testing.T) {
	t.Parallel()
	w := newWorld(t, testkit.Tree{}, scripted.Turns(scripted.Say("Done.")))
	w.belay("run", "work", "--id", "run-one")
	link, err := url.Parse(strings.TrimSpace(w.belay("ui", "run-")))
	testkit.Check(t, err)
	browser := w.api()
	testkit.Equal(t, "the link has the token", strings.Contains(link.String(), browser.token), false)
	jar, _ := cookiejar.New(nil)
	// A browser takes a name under .localhost for loopback, and Go's resolver need not.
	loopback := &http.Transport{DialContext: func(ctx context.Context, network, _ string) (net.Conn, error) {
		return new(net.Dialer).DialContext(ctx, network, "127.0.0.1:"+link.Port())
	}}
	browser.url, browser.token, browser.http = "http://"+link.Host, "", &http.Client{Jar: jar, Transport: loopback}

	browser.call(401, "GET "+strings.Replace(link.RequestURI(), ".", ".9", 1), "")
	browser.call(401, "GET /v1/runs", "")
	testkit.Contains(t, browser.call(200, "GET "+link.RequestURI(), ""), `data-run="run-one"`)
	browser.call(200, "GET /v1/runs", "")
	browser.call(401, "GET /v1/runs", "", "Sec-Fetch-Site", "same-site", "Sec-Fetch-Dest", "script")
	browser.call(403, "POST /v1/runs/run-one/send", `{"text": "hi"}`, "Origin", "http://127.0.0.1:1")
}

func TestAgentWithTheNetworkCannotDriveBelay(t *testing.T) {
	t.Parallel()
	testkit.NeedSandbox(t)
	testkit.Need(t, "curl")
	w := newWorld(t, testkit.Tree{}, family(nil)).pinned()
	token := w.api().token
	w.belay("server", "stop")
	w = w.with("BELAY_TOKEN=" + token)
	command := fmt.Sprintf("env; cat %s/*; curl -s %s/v1/runs", w.home.Credential(), w.api().url)
	said := w.belay("run", command, "--id", "r", "--environment", "sandbox", "--json", "--allow", strings.Replace(w.api().url, "http://127.0.0.1", "localhost", 1))
	testkit.Contains(t, said, "Unauthorized", "No such file")
	testkit.Equal(t, "it found the credential", strings.Contains(said, token) || strings.Contains(said, "PRIVATE KEY"), false)
}

// A browser tries ::1 for a name under .localhost, and would take the link to whoever is there.
func TestServerSharesItsPortWithNobodyOnIPv6(t *testing.T) {
	t.Parallel()
	w, port := newWorld(t, testkit.Tree{}, nil), testkit.FreePort(t)
	other, err := new(net.ListenConfig).Listen(t.Context(), "tcp", "[::1]:"+port)
	if err != nil {
		testkit.Missing(t, "IPv6 on loopback")
	}
	w = w.with("BELAY_LISTEN=127.0.0.1:" + port)
	testkit.Contains(t, w.exits(1, "server", "start").stderr, "[::1]:"+port, "in use")
	testkit.Check(t, other.Close())
	api := w.api()
	api.url = "http://[::1]:" + port
	api.call(200, "GET /v1/runs", "")
}

func TestListeningBeyondLoopbackIsExplicit(t *testing.T) {
	t.Parallel()
	w := newWorld(t, testkit.Tree{}, nil)
	testkit.Contains(t, w.with("BELAY_LISTEN=0.0.0.0:0").exits(1, "server", "start").stderr, "in the clear", "BELAY_TLS_CERT", "BELAY_PROXY_URL")

	certificate := home.At(t.TempDir()).Credential()
	testkit.Check(t, certificate.Make(t.Context()))
	trust, err := certificate.TLS()
	testkit.Check(t, err)
	api := w.with("BELAY_LISTEN=127.0.0.1:0", "BELAY_TLS_CERT="+certificate.Cert(), "BELAY_TLS_KEY="+certificate.Key()).api()
	testkit.Contains(t, api.url, "https://localhost:")
	api.http = &http.Client{Transport: &http.Transport{TLSClientConfig: trust, ForceAttemptHTTP2: true}}
	api.call(200, "GET /v1/runs", "")
	w.belay("server", "stop")

	api = w.with("BELAY_PROXY_URL=https://belay.example/").api()
	testkit.Equal(t, "the server's URL", api.url, "https://belay.example")
	api.url = fmt.Sprint("http://127.0.0.1:", w.server().Port)
	api.call(200, "GET /v1/runs", "", "Host", "belay.example", "Origin", "https://belay.example")
	api.call(403, "GET /v1/runs", "", "Host", "other.example")
}

func TestTemporalCommand(t *testing.T) {
	t.Parallel()
	testkit.Need(t, "temporal")
	w := newWorld(t, testkit.Tree{}, echoing(scripted.Use("ask_user_question", "question", "Which?")))
	w.exits(3, "run", "work", "--id", "the-run")
	w.listed(`BelayStatus = "waiting"`)
	said := testkit.Shell(t, w.dir, w.belay("server", "env")+`
		temporal workflow list
		temporal workflow query -w the-run --type progress
		temporal workflow signal -w the-run --name answer --input '{"text": "that one"}'`)
	testkit.Contains(t, said, "Running  the-run", `"status":"waiting"`)
	w.until("the-run", belay.Completed)
	testkit.Equal(t, "the answer", all[belay.InputReceived](w.events("the-run"))[0].Text, "that one")
}
