package egress

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/belay/belay/internal/base/hostenv"
	"github.com/belay/belay/internal/base/hosts"
	"github.com/belay/belay/internal/testkit"
)

func TestReach(t *testing.T) {
	for want, addrs := range map[reach]string{
		public:  "203.0.113.1 2001:db8::1 64:ff9b::203.0.113.1",
		private: "10.0.0.1 172.16.0.1 192.168.0.1 100.64.0.1 0.1.2.3 fd12::1 64:ff9b::10.0.0.1",
		local:   "127.0.0.2 0.0.0.0 :: ::1 169.254.169.254 fe80::1 fe80::1%eth0 224.0.0.1 255.255.255.255 168.63.129.16 fd00:ec2::254 64:ff9b::127.0.0.1",
	} {
		for addr := range strings.FieldsSeq(addrs) {
			testkit.Equal(t, addr, reachOf(netip.MustParseAddr(addr)), want)
		}
	}
}

// A bench is a proxy whose every name leads to one server on the loopback.
type bench struct {
	*Proxy
	t       *testing.T
	port    uint16
	lookups []string
}

func newBench(t *testing.T, handler http.HandlerFunc, policy func(port uint16) Policy) *bench {
	t.Helper()
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	b := &bench{t: t, port: server.Listener.Addr().(*net.TCPAddr).AddrPort().Port()}
	p := policy(b.port)
	p.Allow = append(p.Allow, hosts.Host{Name: hosts.Localhost, Port: b.port})
	b.Proxy = New(p, new(Journal))
	t.Cleanup(b.Close)
	b.dialer.resolve = func(_ context.Context, _, name string) ([]netip.Addr, error) {
		b.lookups = append(b.lookups, name)
		return []netip.Addr{netip.MustParseAddr("127.0.0.1")}, nil
	}
	return b
}

// client returns one that connects as a command in the sandbox would.
func (b *bench) client() *http.Client {
	return &http.Client{Transport: &http.Transport{DialContext: func(ctx context.Context, _, address string) (net.Conn, error) {
		addr, err := b.Resolve(ctx, hostname(address))
		ours, theirs := net.Pipe()
		go b.Serve(theirs, netip.AddrPortFrom(addr, b.port))
		return ours, err
	}}}
}

func (b *bench) do(client *http.Client, method, name, path string) error {
	request, err := http.NewRequestWithContext(b.t.Context(), method, fmt.Sprint("http://", name, ":", b.port, path), nil)
	testkit.Check(b.t, err)
	response, err := client.Do(request)
	if err != nil {
		return err
	}
	return response.Body.Close()
}

func withMirror(port uint16) Policy {
	return Policy{Allow: hosts.Of("packages", "api.test"), Env: hostenv.Env{fmt.Sprint("GOPROXY=http://mirror.test:", port, "/go,direct")}}
}

func TestNameIsResolvedOnceAndOnlyIfAllowed(t *testing.T) {
	b := newBench(t, func(http.ResponseWriter, *http.Request) {}, withMirror)
	testkit.Check(t, b.do(b.client(), "GET", "api.test", "/"))
	_, err := b.Resolve(t.Context(), "stolen-data.other.test")
	testkit.Fails(t, err, "allow-list")
	testkit.Equal(t, "lookups", b.lookups, []string{"api.test"})
}

func TestSendIsRecordedBeforeItLeaves(t *testing.T) {
	story := make(chan string, 10)
	b := newBench(t, func(http.ResponseWriter, *http.Request) { story <- "served" }, withMirror)
	client := b.client() // which keeps its connections from one row to the next
	for _, row := range []struct{ method, name, path, want string }{
		{"GET", "mirror.test", "/a", "served"},
		{"POST", "mirror.test", "/-/npm/v1/security/advisories/bulk", "served"},
		{"PUT", "mirror.test", "/a", "recorded served"},
		{"GET", "api.test", "/", "recorded served"},
		{"GET", "api.test", "/on-an-old-connection", "recorded served"},
	} {
		stop := b.journal.Watch(func(string) error {
			story <- "recorded"
			return nil
		})
		testkit.Check(t, b.do(client, row.method, row.name, row.path))
		stop()
		var happened []string
		for len(story) > 0 {
			happened = append(happened, <-story)
		}
		testkit.Equal(t, row.method+" "+row.name+row.path, strings.Join(happened, " "), row.want)
	}

	defer b.journal.Watch(func(string) error {
		b.Close() // as the attempt does when it fails
		return errors.New("the store is down")
	})()
	testkit.Fails(t, b.do(client, "POST", "api.test", "/"))
	testkit.Equal(t, "requests that left unrecorded", len(story), 0)
}

func TestSecretIsFoundHoweverABodyIsCut(t *testing.T) {
	s := newSwap([]Secret{{Name: "KEY", Value: `se"cret&1`}})
	response := &http.Response{Header: http.Header{"Link": {"/?key=se%22cret%261"}}, Body: io.NopCloser(iotest.OneByteReader(strings.NewReader(`se"cret&1 se"c`)))}
	testkit.Check(t, s.conceal(response))
	body, err := io.ReadAll(response.Body)
	testkit.Check(t, err)
	testkit.Equal(t, "the body", string(body), `********* se"c`)
	testkit.Equal(t, "the header", response.Header.Get("Link"), "/?key="+Placeholder("KEY"))
	testkit.Fails(t, s.conceal(&http.Response{Header: http.Header{"Content-Encoding": {"br"}}}), "cannot be searched")
}

// dial connects to a name as a command would.
func (b *bench) dial(name string, port uint16) net.Conn {
	addr, err := b.Resolve(b.t.Context(), name)
	testkit.Check(b.t, err)
	ours, theirs := net.Pipe()
	b.t.Cleanup(func() { _ = ours.Close() })
	go b.Serve(theirs, netip.AddrPortFrom(addr, port))
	return ours
}

func TestHeaderThatComesInPiecesIsRead(t *testing.T) {
	b := newBench(t, func(http.ResponseWriter, *http.Request) {}, withMirror)
	for host, served := range map[string]bool{"Host: api.test": true, "Host: other.test": false, "no colon": false} {
		conn := b.dial("api.test", b.port)
		fmt.Fprint(conn, "GET / HTTP/1.1\r\n")
		fmt.Fprint(conn, host+"\r\n\r\n")
		_, err := http.ReadResponse(bufio.NewReader(conn), nil) //nolint:bodyclose // the connection is closed
		testkit.Equal(t, "a request with "+host+" is served", err == nil, served)
	}
}

func TestSendOverAnOldWebSocketIsRecorded(t *testing.T) {
	b := newBench(t, func(w http.ResponseWriter, _ *http.Request) {
		conn, _, _ := http.NewResponseController(w).Hijack()
		defer conn.Close()
		fmt.Fprint(conn, "HTTP/1.1 101 Switching Protocols\r\nConnection: Upgrade\r\nUpgrade: echo\r\n\r\n")
		_, _ = io.Copy(conn, conn)
	}, withMirror)
	conn := b.dial("mirror.test", b.port)
	fmt.Fprint(conn, "GET / HTTP/1.1\r\nHost: mirror.test\r\nConnection: Upgrade\r\nUpgrade: echo\r\n\r\n")
	in := bufio.NewReader(conn)
	_, err := http.ReadResponse(in, nil) //nolint:bodyclose // the connection is closed
	testkit.Check(t, err)
	recorded := make(chan string, 1)
	defer b.journal.Watch(func(host string) error {
		recorded <- host
		return nil
	})()
	fmt.Fprintln(conn, "order")
	_, err = in.ReadString('\n')
	testkit.Check(t, err)
	testkit.Equal(t, "sends that were recorded", len(recorded), 1)
}

func TestNumberIsNoName(t *testing.T) {
	b := newBench(t, nil, func(uint16) Policy { return Policy{Public: true} })
	for _, name := range []string{"2130706433", "0x7f.1", "127.1"} {
		_, err := b.Resolve(t.Context(), name)
		testkit.Fails(t, err, "not the name of a host")
	}
}
