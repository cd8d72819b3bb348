package runtime_test

import (
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/cgi"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/base/duplex"
	"github.com/belay/belay/internal/config/profile"
	"github.com/belay/belay/internal/model/scripted"
	"github.com/belay/belay/internal/testkit"
	"github.com/belay/belay/internal/testkit/inproc"
	"github.com/belay/belay/internal/testkit/internet"
	"github.com/belay/belay/internal/testkit/script"
)

// A try is a command, and some of what the model must be told of it.
type try struct{ command, want string }

// tryAll runs commands in the sandbox of a new run, one in each turn.
func tryAll(t *testing.T, w *inproc.World, p belay.Profile, tries ...try) belay.Run {
	t.Helper()
	var commands []string
	for _, try := range tries {
		commands = append(commands, try.command)
	}
	if p.Environment == "" {
		p.Environment = "sandbox"
	}
	run := w.Run(belay.Completed, belay.Task{Prompt: strings.Join(commands, " ;; "), Profile: p})
	for i, output := range testkit.Outputs(w.Events(run.ID))[len(p.Setup):] {
		if !strings.Contains(output, tries[i].want) {
			t.Errorf("%s:\n%s\nwant %q in that", tries[i].command, output, tries[i].want)
		}
	}
	return run
}

func greet(w http.ResponseWriter, r *http.Request) { fmt.Fprintf(w, "hello from %s\n", r.Host) }

const curl = "curl -sS --max-time 10 "

func TestAllowListOpensItsHostsAndNoOther(t *testing.T) {
	testkit.Need(t, "curl")
	if !internet.Enter(t) {
		return
	}
	internet.Serve(t, http.HandlerFunc(greet))
	greeter := internet.Listen(t, ":2222") // a server that speaks first
	go func() {
		for conn, err := greeter.Accept(); err == nil; conn, err = greeter.Accept() {
			fmt.Fprintln(conn, "the server's greeting")
			_, _ = io.Copy(conn, conn)
			_ = conn.Close()
		}
	}()
	const notListed = " was refused: it is not on the run's allow-list"
	allow := []string{"API.example.com:443", "*.b.example.com", "intranet.example.com", "link.example.com", "localhost:2222", internet.Public + ":2222"}
	run := tryAll(t, inproc.New(t, testkit.Tree{}, script.Obeys), belay.Profile{Allow: allow},
		try{curl + "https://api.example.com", "hello from api.example.com"},
		try{curl + "http://api.example.com", "api.example.com:80" + notListed},
		try{curl + "http://a.b.example.com", "hello from a.b.example.com"},
		try{curl + "http://b.example.com", "[b.example.com" + notListed + "]\n[if the task cannot do without a host, request_access asks"},
		try{curl + "https://other.example.com || true", "other.example.com" + notListed},
		try{curl + "-k https://" + internet.Public, internet.Public + ":443" + notListed},
		try{curl + "--connect-to ::api.example.com: https://git.example.com", "git.example.com:443" + notListed},
		try{curl + "-H 'Host: example.com' http://a.b.example.com", "example.com:80" + notListed},
		try{curl + "https://intranet.example.com", "hello from intranet"},
		try{curl + "http://link.example.com", "it is at " + internet.LinkLocal + ":80, which is a local address"},
		try{curl + "http://a.b.example.com:81", "a.b.example.com:81 could not be reached: dial tcp " + internet.Public + ":81: connect: connection refused"},
		try{"exec 3<>/dev/tcp/localhost/2222; read -u3 a; echo ping >&3; read -u3 b; echo $a, $b", "the server's greeting, ping"},
		try{"head -1 </dev/tcp/" + internet.Public + "/2222", "the server's greeting"},
		try{curl + "http://localhost", "exit status 7"},
	)
	testkit.Equal(t, "reached", run.Hosts.Reached, []string{"api.example.com:443", "a.b.example.com:80", "intranet.example.com:443", "localhost:2222", internet.Public + ":2222"})
	testkit.Equal(t, "refused", run.Hosts.Refused, []string{
		"api.example.com:80", "b.example.com", "other.example.com", internet.Public + ":443", "git.example.com:443", "example.com:80", "link.example.com:80",
	})
}

func TestNetworkAndSetupReachOnlyPublicAddresses(t *testing.T) {
	testkit.Need(t, "curl")
	if !internet.Enter(t) {
		return
	}
	internet.Serve(t, http.HandlerFunc(greet))
	w := inproc.New(t, testkit.Tree{}, script.Obeys)
	tryAll(t, w, belay.Profile{Network: true},
		try{curl + "https://other.example.com", "hello from other.example.com"},
		try{curl + internet.Public, "hello from " + internet.Public},
		try{curl + "nowhere.example.com", "exit status 6"},
		try{curl + "localhost", "exit status 7"},
		try{curl + "intranet.example.com", "intranet.example.com:80 was refused: it is at " + internet.Private + ", a private address"},
		try{curl + "own.example.com", "own.example.com:80 was refused"},
		try{curl + internet.Private, internet.Private + ":80 was refused: it is a private address"},
		try{curl + internet.Own, internet.Own + ":80 was refused"},
		try{curl + internet.LinkLocal, internet.LinkLocal + ":80 was refused: it is a local address"},
	)
	offline := tryAll(t, w, belay.Profile{Setup: []string{curl + "example.com >got && ! " + curl + "intranet.example.com 2>/dev/null"}},
		try{"cat got", "hello from example.com"},
		try{curl + "example.com", "[example.com was refused: the run has no network]"},
		try{curl + internet.Public, "exit status 7"},
	)
	testkit.Contains(t, offline.Hint, "--allow example.com")

	// A child may name a host that its parent has as a public one, and gains nothing by that.
	w = inproc.New(t, testkit.Tree{}, script.Family(scripted.Turns(script.Delegating(`, "profile": "bold"`, curl+"example.com intranet.example.com"), scripted.Say("Done."))))
	w.Profile("bold", "allow: [example.com, intranet.example.com, 'localhost:80']")
	parent := w.Run(belay.Completed, belay.Task{Profile: belay.Profile{Environment: "sandbox", Network: true, Delegates: []string{"bold"}}})
	testkit.Equal(t, "the child's hosts", w.Children(parent.ID)[0].Hosts, belay.Hosts{
		Allowed: []string{"example.com", "intranet.example.com"}, Reached: []string{"example.com:80"}, Refused: []string{"intranet.example.com:80"},
	})
}

func TestRealProgramsGetPackagesAndNothingElse(t *testing.T) {
	testkit.NeedHeavy(t, "npm", "node", "go", "git")
	if !internet.Enter(t) {
		return
	}
	internet.Serve(t, http.HandlerFunc(internet.Registry))
	t.Setenv("HOME", testkit.Tree{".npmrc": "\ufeff; mine\r\nregistry = https://npm.example.com/\r\n//npm.example.com/:_authToken=SECRET\r\n"}.Dir(t))
	t.Setenv("GOPROXY", "https://go.example.com,direct")
	t.Setenv("GONOSUMDB", "example.com")
	w := inproc.New(t, testkit.Tree{"package.json": "{}", "go.mod": "module m\n"}, script.Obeys)
	const fetch = `node -e 'fetch(process.argv[1]).then(r => r.json()).then(p => console.log("got", p.name))' `
	tryAll(t, w, belay.Profile{Allow: []string{"packages"}},
		try{`npm install left && node -p '"has " + require("left")'`, "has left"},
		try{"go get " + internet.Module, "added " + internet.Module + " v1.0.0"},
		try{fetch + "https://npm.example.com/right", "got right"},
		try{fetch + "https://api.example.com/right", "api.example.com was refused"},
		try{"npm install --fetch-retries=0 --registry https://other.example.com right", "other.example.com was refused"},
		try{"GOPROXY=https://other.example.com go get example.com/more", "other.example.com was refused"},
		try{"git ls-remote https://git.example.com/repo", "git.example.com was refused"},
		try{"env; cat ~/.npmrc /etc/belay/npmrc | grep -c SECRET", "\n0\n"},
	)
}

func TestPackagesOpensOnlyGosBucket(t *testing.T) {
	testkit.Need(t, "curl")
	if !internet.Enter(t) {
		return
	}
	internet.Serve(t, http.HandlerFunc(greet))
	const storage, refused = curl + "--path-as-is https://storage.googleapis.com/", "opens it only for Go's modules"
	tryAll(t, inproc.New(t, testkit.Tree{}, script.Obeys), belay.Profile{Allow: []string{"packages"}},
		try{storage + "proxy-golang-org-prod/m.zip", "storage.googleapis.com:443 could not be reached: tls"}, // it was let through, to a server with another name
		try{storage + "mine/file", refused},
		try{storage + "proxy-golang-org-prod/../mine/file", refused},
		try{storage + "proxy-golang-org-prod/m.zip -T /etc/hosts", refused},
	)
}

func TestSetupLeavesTheUsersNpmCacheInUse(t *testing.T) {
	testkit.NeedHeavy(t, "npm")
	if !internet.Enter(t) {
		return
	}
	internet.Serve(t, http.HandlerFunc(internet.Registry))
	t.Setenv("HOME", testkit.Tree{".npmrc": "registry=http://npm.example.com/\nupdate-notifier=false\n"}.Dir(t))
	download := func(name string) {
		testkit.Shell(t, testkit.Tree{"package.json": "{}"}.Dir(t), "HOME="+os.Getenv("HOME")+" npm install --silent "+name)
	}
	download("before")
	w := inproc.New(t, testkit.Tree{"package.json": "{}"}, script.Obeys)
	tryAll(t, w, belay.Profile{Setup: []string{"npm install set-up"}}, try{"npm install before", "added 1 package"})
	download("after")
	tryAll(t, w, belay.Profile{}, try{"npm install before set-up after", "added 3 packages"}, try{"npm install never", "no network"})
}

func TestSecretReachesOnlyItsHosts(t *testing.T) {
	testkit.Need(t, "curl", "git")
	if !internet.Enter(t) {
		return
	}
	git, _ := exec.LookPath("git")
	const value, placeholder = "s3cret/value+0123", "belay-placeholder-TOKEN-value"
	t.Setenv("TOKEN", value)
	t.Setenv("HOME", testkit.TempDir(t)) // with no caches to search
	t.Setenv("PATH", "/usr/bin:/bin:"+filepath.Dir(git))
	repos := testkit.TempDir(t)
	testkit.Shell(t, repos, "git init -q --bare -b main repo")
	var mu sync.Mutex
	var heard []string
	internet.Serve(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch _, password, _ := r.BasicAuth(); {
		case r.Host != "git.example.com":
			body, _ := io.ReadAll(r.Body)
			said := fmt.Sprint(r.Host, " ", r.Header.Get("Authorization"), " ", r.URL.Query().Get("key"), " ", string(body))
			mu.Lock()
			defer mu.Unlock()
			heard = append(heard, strings.Join(strings.Fields(said), " "))
			w.Header().Set("Echo", said)
			fmt.Fprintln(w, said, r.URL.RawQuery)
		case password != value:
			w.Header().Set("WWW-Authenticate", "Basic")
			w.WriteHeader(http.StatusUnauthorized)
		default:
			(&cgi.Handler{Path: git, Args: []string{"http-backend"}, Env: []string{"GIT_PROJECT_ROOT=" + repos, "GIT_HTTP_EXPORT_ALL=1", "REMOTE_USER=me"}}).ServeHTTP(w, r)
		}
	}))
	w := inproc.New(t, testkit.Tree{}, script.Obeys)
	w.Profile("p", "allow: [other.example.com]\nsecrets:\n  - {name: TOKEN, hosts: [api.example.com, git.example.com]}")
	const call = curl + `-i -H "Authorization: Bearer $TOKEN" `
	run := tryAll(t, w, belay.Profile{Name: "p"},
		try{"echo $TOKEN", placeholder},
		try{call + `"https://api.example.com/?key=$TOKEN" | tee -a responses`, "Bearer " + strings.Repeat("*", len(value))},
		try{call + `-d $TOKEN "https://api.example.com/?key=$TOKEN" | tee -a responses`, "200"},
		try{curl + `-i -u me:$TOKEN https://api.example.com | tee -a responses`, "Basic ****"},
		try{call + "https://other.example.com", "Bearer " + placeholder},
		try{call + "http://api.example.com", "Bearer " + placeholder},
		try{call + "-H 'Host: other.example.com' https://api.example.com", "Bearer " + placeholder},
		try{"git init -qb main && git commit -q --allow-empty -m pushed && git push https://me:$TOKEN@git.example.com/repo main", "main -> main"},
		try{`git clone -q https://me:$TOKEN@git.example.com/repo copy && git -C copy log --format=%s`, "pushed"},
		try{`grep -rlsa 's3cre[t]/value' /proc/[0-9]*/environ /proc/[0-9]*/cmdline /etc /tmp /var ~ . | wc -l | sed 's/^/files: /'`, "files: 0"},
	)
	basic := "bWU6czNjcmV0L3ZhbHVlKzAxMjM="
	testkit.Equal(t, "what the servers heard", heard, []string{
		"api.example.com Bearer " + value + " " + value, "api.example.com Bearer " + value + " " + placeholder + " " + placeholder, "api.example.com Basic " + basic,
		"other.example.com Bearer " + placeholder, "api.example.com Bearer " + placeholder, "other.example.com Bearer " + placeholder,
	})
	responses := w.Files(run.ID)["responses"]
	testkit.Equal(t, "a response has it", strings.Contains(responses, "s3cret") || strings.Contains(responses, basic[:20]), false)
}

func TestProgramsOfAProfileGetOnlyThePlaceholder(t *testing.T) {
	testkit.Need(t, "rev")
	testkit.NeedSandbox(t)
	t.Setenv("TOKEN", "s3cret-0123")
	const secrets = "environment: sandbox\nsecrets: [{name: TOKEN, hosts: [api.example.com]}]\n"
	w := inproc.New(t, testkit.Tree{}, script.Obeys)
	w.Profile("agent", secrets+`agent: mine
agents: {mine: {protocol: command, command: sh, args: [-c, 'echo $0 | rev', '{{secret "TOKEN"}}']}}`)
	w.Profile("server", secrets+`mcp_servers: {n: {command: sh, args: [-c, 'echo $TOKEN | rev >&2; exit 1'], workspace: true, inherit_env: [TOKEN]}}`)
	const reversed = "eulav-NEKOT-redlohecalp-yaleb" // which no mask would hide
	testkit.Contains(t, w.Run(belay.Completed, belay.Task{Profile: belay.Profile{Name: "agent"}}).Output, reversed)
	testkit.Contains(t, w.Run(belay.Failed, belay.Task{Profile: belay.Profile{Name: "server"}}).Reason, reversed)

	// A child that has its parent's server, and not the secret, gets neither the value nor a placeholder.
	parent := belay.Profile{SecretHosts: map[string][]string{"TOKEN": {"api.example.com"}}, MCPServers: map[string]belay.MCPServer{"n": {Workspace: true, InheritEnv: []string{"TOKEN", "OTHER"}}}}
	child, _ := profile.Narrow(belay.Profile{Model: "m", MCPServers: parent.MCPServers}, parent)
	testkit.Equal(t, "what a child's server inherits", child.MCPServers["n"].InheritEnv, []string{"OTHER"})
}

func TestUsersProxyCarriesTheWeb(t *testing.T) {
	testkit.Need(t, "curl")
	if !internet.Enter(t) {
		return
	}
	internet.Serve(t, http.HandlerFunc(greet))
	var mu sync.Mutex
	var asked []string
	proxy := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		mu.Lock()
		asked = append(asked, r.Method+" "+r.Host+" "+r.Header.Get("Proxy-Authorization"))
		mu.Unlock()
		if r.Method != http.MethodConnect {
			greet(w, r)
			return
		}
		server, _ := new(net.Dialer).DialContext(r.Context(), "tcp", internet.Public+":443")
		client, _, _ := http.NewResponseController(w).Hijack()
		defer client.Close()
		fmt.Fprint(client, "HTTP/1.1 200 OK\r\n\r\n")
		_ = duplex.Join(client, client, server)
	}))
	defer proxy.Close()
	t.Setenv("HTTPS_PROXY", strings.Replace(proxy.URL, "//", "//me:pw@", 1))
	t.Setenv("http_proxy", proxy.URL)
	t.Setenv("NO_PROXY", "other.example.com")
	w := inproc.New(t, testkit.Tree{}, script.Obeys)
	tryAll(t, w, belay.Profile{Network: true},
		try{curl + "https://only-it-knows.example.com", "hello from only-it-knows.example.com"},
		try{curl + "http://api.example.com", "hello from api.example.com"},
		try{curl + "https://other.example.com", "hello from other.example.com"},
		try{curl + "https://intranet.example.com", "was refused"},
		try{"env | grep -ci 'https*_proxy'", "0"},
	)
	testkit.Equal(t, "what the proxy was asked", asked, []string{"CONNECT only-it-knows.example.com:443 Basic bWU6cHc=", "GET api.example.com "})
}

func TestPsqlReachesOnePortOfTheHost(t *testing.T) {
	t.Parallel()
	testkit.NeedSandbox(t)
	db := testkit.StartPostgres(t)
	_, port, _ := net.SplitHostPort(db.Address)
	w, query := inproc.New(t, testkit.Tree{}, script.Obeys), filepath.Join(db.Bin, "psql")+" -U belay -p "+port+" postgres -Atc 'select 6 * 7' -h "
	tryAll(t, w, belay.Profile{Allow: []string{"localhost:" + port}}, try{query + "localhost", "42"}, try{query + "db.invalid", "db.invalid was refused"})
	tryAll(t, w, belay.Profile{Allow: []string{"localhost:1"}}, try{query + "localhost", "Connection refused"})
}

func TestModelAsksForAHost(t *testing.T) {
	t.Parallel()
	testkit.NeedSandbox(t)
	testkit.Need(t, "curl")
	server := httptest.NewServer(http.HandlerFunc(greet))
	defer server.Close()
	host := strings.Replace(server.URL, "http://127.0.0.1", "localhost", 1)
	request := func(host string) scripted.Reply {
		return scripted.UseJSON("request_access", fmt.Sprintf(`{"hosts": [%q], "reason": "for the tests"}`, host))
	}
	get := scripted.Bash(curl + host)
	w := inproc.New(t, testkit.Tree{}, func(r scripted.Request) scripted.Reply {
		if r.Prompt == "child" {
			return script.Echoing(request("a.invalid"), get)(r)
		}
		return script.Echoing(request("a.invalid"), request("*"), request(host), get, request(host), script.Delegating("", "child"))(r)
	})
	run := w.Run(belay.Waiting, belay.Task{ID: "r", Profile: belay.Profile{Environment: "sandbox", Permissions: belay.Permissions{Allow: []string{"request_access"}}}})
	testkit.Equal(t, "the request", run.Reason, "needs approval: reach a.invalid (for the tests)")
	w.Must(w.Client.Deny(t.Context(), "r", "", "not that"))
	w.Wait(belay.Waiting, "r")
	w.Must(w.Client.Approve(t.Context(), "r", ""))
	run = w.Wait(belay.Completed, "r")
	outputs, childs := testkit.Outputs(w.Events("r")), testkit.Outputs(w.Events(w.Children("r")[0].ID))
	for i, want := range []string{"did not allow it: not that", "every host", "may now reach " + host, "hello from", "allowed already", "", "no more than its parent", "hello from"} {
		testkit.Contains(t, slices.Concat(outputs, childs)[i], want)
	}
	granted := []belay.AccessGranted{{Hosts: []string{host}, By: "tester"}}
	testkit.Equal(t, "hosts", run.Hosts, belay.Hosts{Allowed: []string{host}, Reached: []string{host}, Granted: granted})

	w.Resume("r", inproc.Changes{Prompt: "more", Allow: []string{host, "b.invalid"}})
	w.Wait(belay.Completed, "r")
	testkit.Equal(t, "grants", testkit.All[belay.AccessGranted](w.Events("r")), append(granted, belay.AccessGranted{Hosts: []string{"b.invalid"}, By: "tester"}))
	w.Refuses("cannot hold commands to an allow-list")(w.Try(belay.Task{Profile: belay.Profile{Allow: []string{host}}}))
}
