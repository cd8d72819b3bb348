package tests

import (
	"bufio"
	"bytes"
	"context"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/model/scripted"
	"github.com/belay/belay/internal/testkit"
	"github.com/belay/belay/internal/testkit/authserver"
)

const everything = "mcp-server-everything"

// usesEverything makes the same calls before and after a pause at the gate.
func usesEverything(g testkit.Gate) scripted.Script {
	calls := scripted.Reply{Calls: []scripted.Call{
		{Name: "all__get-sum", Arguments: `{"a": 2, "b": 3}`},
		{Name: "all__get-sum", Arguments: `{"a": "two"}`},
		{Name: "all__get-tiny-image"},
		{Name: "all__trigger-long-running-operation", Arguments: `{"duration": 0.6, "steps": 3}`},
		{Name: "all__get-env"},
	}}
	return func(r scripted.Request) scripted.Reply {
		if r.Turn == 2 && !bytes.Contains(r.Body, []byte(`"media_type":"image/png"`)) {
			return scripted.Status(400, "the image did not come through")
		}
		return scripted.Turns(calls, scripted.Bash(g.Wait()), calls, scripted.Say("Done."))(r)
	}
}

// checkEverything returns the server's variables.
func (w *world) checkEverything(id string) map[string]string {
	w.Helper()
	w.belay("wait", id)
	events := w.events(id)
	results := all[belay.ToolResult](events)
	for _, round := range [][]belay.ToolResult{results[:5], results[6:]} {
		for i, want := range []string{"is 5", "alid", "[an image, image/png, ", "completed", "PATH"} {
			testkit.Contains(w, round[i].Output, want)
			testkit.Equal(w, "failure of "+want, round[i].Failed, i == 1)
		}
	}
	await(w, id, 2, progress("2/3"))
	return decode[map[string]string](w, results[4].Output)
}

func TestMCPOverStdio(t *testing.T) {
	t.Parallel()
	testkit.Need(t, everything)
	g := testkit.NewGate(t)
	_, mark := testkit.Sleeper()
	w := newWorld(t, testkit.Tree{}, usesEverything(g)).with("NAMED=inherited", "BOTH=inherited", "UNNAMED=1", "TMPDIR=/tmp", "LANG=C", "LC_TIME=C")
	w.profile("p", `
on_interrupt: rerun
mcp_servers:
  all:
    command: `+everything+`
    args: [stdio, `+mark+`]
    inherit_env: [NAMED, BOTH, MISSING]
    env: {BOTH: literal, LANG: C.UTF-8}
`)
	w.belay("run", "work", "--detach", "--id", "r", "--profile", "p")
	await(w, "r", 1, progress("at the gate"))
	first := testkit.Processes(t, mark)
	w.crash()
	await(w, "r", 2, progress("at the gate"))
	second := testkit.Processes(t, mark)
	testkit.Equal(t, "one new server after a kill", len(second) == 1 && second[0] != first[0], true)
	testkit.Check(t, syscall.Kill(second[0], syscall.SIGKILL))
	g.Open(w)

	env := w.checkEverything("r")
	for _, basic := range []string{"PATH", "HOME", "USER", "LOGNAME", "LC_ALL", "LC_CTYPE", "LANGUAGE", "TZ", "BELAY_WORKSPACE"} {
		delete(env, basic)
	}
	testkit.Equal(t, "variables", env, map[string]string{"NAMED": "inherited", "BOTH": "literal", "LANG": "C.UTF-8", "LC_TIME": "C", "TMPDIR": "/tmp"})
	testkit.Equal(t, "servers left", testkit.Processes(t, mark), nil)
}

func TestMCPOverHTTP(t *testing.T) {
	t.Parallel()
	testkit.Need(t, everything)
	free := httptest.NewServer(nil)
	address := free.Listener.Addr().(*net.TCPAddr)
	free.Close()
	serve := func() (kill func()) {
		server := exec.CommandContext(t.Context(), everything, "streamableHttp")
		server.Env = append(os.Environ(), fmt.Sprint("PORT=", address.Port))
		testkit.Check(t, server.Start())
		testkit.Until(t, "the server listens", func() bool {
			conn, err := new(net.Dialer).DialContext(t.Context(), "tcp", address.String())
			return err == nil && conn.Close() == nil
		})
		return func() { _, _ = server.Process.Kill(), server.Wait() }
	}
	behind := httputil.NewSingleHostReverseProxy(&url.URL{Scheme: "http", Host: address.String()})
	door := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Authorization") != "Bearer sesame" {
			w.WriteHeader(http.StatusUnauthorized)
			return
		}
		behind.ServeHTTP(w, r)
	}))
	defer door.Close()

	g := testkit.NewGate(t)
	w := newWorld(t, testkit.Tree{}, usesEverything(g)).with("TOKEN=sesame")
	w.profile("p", "mcp_servers: {all: {url: '"+door.URL+"/mcp', headers: {Authorization: Bearer $TOKEN}}}")
	kill := serve()
	w.belay("run", "work", "--detach", "--id", "r", "--profile", "p")
	await(w, "r", 1, progress("at the gate"))
	kill()
	defer serve()() // which knows nothing of the session
	g.Open(w)
	w.checkEverything("r")

	w.profile("p", "mcp_servers: {all: {url: '"+door.URL+"/mcp'}}")
	testkit.Contains(t, w.exits(1, "run", "work", "--profile", "p").stderr, "connect to the MCP server all", "Unauthorized")
}

// noteServer appends to a file in its directory, and dies when asked to.
const noteServer = `
while read -r line; do
  id=$(echo "$line" | sed -n 's/.*"id":\([0-9]*\).*/\1/p')
  case $line in
    *'"initialize"'*) answer='"result":{"protocolVersion":"2025-06-18","capabilities":{"tools":{}},"serverInfo":{"name":"n","version":"1"}}' ;;
    *'"tools/list"'*) answer='"result":{"tools":[{"name":"add.note","inputSchema":{"type":"object"}},{"name":"die","inputSchema":{"type":"object"}}]}' ;;
    *'"name":"die"'*) echo out of memory >&2; exit 3 ;;
    *'"tools/call"'*) echo note >> notes; answer='"result":{"content":[{"type":"text","text":"'$PWD'"}]}' ;;
    *) answer='"error":{"code":-32601,"message":"unknown"}' ;;
  esac
  [ -z "$id" ] || echo '{"jsonrpc":"2.0","id":'$id','$answer'}'
done
`

func TestMCPServerInTheWorkspace(t *testing.T) {
	t.Parallel()
	testkit.NeedSandbox(t)
	w := newWorld(t, testkit.Tree{"server.sh": noteServer}, func(r scripted.Request) scripted.Reply {
		note := scripted.Use(r.Tools[0])
		return scripted.Turns(note, scripted.Use("n__die"), note, scripted.Say("Done."))(r)
	})
	w.profile("p", "tools: [n__*]\nmcp_servers: {n: {command: sh, args: [server.sh], workspace: true}}")
	for _, environment := range []string{"sandbox", "remote"} {
		w.belay("run", "work", "--id", environment, "--profile", "p", "--environment", environment)
		got := outputs(w.events(environment))
		testkit.Equal(t, "where it ran", []string{got[0], got[2]}, []string{w.dir, w.dir})
		testkit.Contains(t, got[1], "exit status 3: out of memory", "unknown")
		testkit.Equal(t, "notes", w.files(environment)["notes"], strings.Repeat("note\n", 2))
	}
	testkit.Equal(t, "the user's directory", testkit.Read(t, w.dir), testkit.Tree{"server.sh": noteServer})

	w.profile("p", "mcp_servers: {n: {command: no-such-program}}")
	testkit.Contains(t, w.exits(1, "run", "work", "--profile", "p").stderr, "no-such-program", "no such file")
}

func TestMCPLoginOutlastsACrash(t *testing.T) {
	t.Parallel()
	server := mcp.NewServer(&mcp.Implementation{Name: "guarded"}, nil)
	mcp.AddTool(server, &mcp.Tool{Name: "greet"}, func(context.Context, *mcp.CallToolRequest, struct{}) (*mcp.CallToolResult, any, error) {
		return &mcp.CallToolResult{Content: []mcp.Content{&mcp.TextContent{Text: "hello"}}}, nil, nil
	})
	guarded := authserver.New(t, 3600, mcp.NewStreamableHTTPHandler(func(*http.Request) *mcp.Server { return server }, nil))
	g, greet := testkit.NewGate(t), scripted.Use("s__greet")
	w := newWorld(t, testkit.Tree{}, scripted.Turns(greet, scripted.Bash(g.Wait()), greet, scripted.Say("Done.")))
	w.profile("p", "on_interrupt: rerun\nmcp_servers: {s: {url: '"+guarded.URL+"'}}")
	login := func() {
		t.Helper()
		p := w.command("mcp", "login", "s")
		p.Stderr = nil
		printed, err := p.StderrPipe()
		testkit.Check(t, err)
		p.start()
		for lines := bufio.NewScanner(printed); lines.Scan(); {
			if strings.HasPrefix(lines.Text(), "http") {
				authserver.Browse(t, lines.Text())
			}
		}
		testkit.Equal(t, "output", p.finish().stdout, "logged in to s\n")
	}

	testkit.Contains(t, w.exits(1, "run", "work", "--profile", "p").stderr, "run `belay mcp login s`")
	login()
	w.belay("run", "work", "--detach", "--id", "r", "--profile", "p")
	await(w, "r", 1, progress("at the gate"))
	guarded.Expire()
	w.crash()
	await(w, "r", 2, progress("at the gate"))
	testkit.Equal(t, "refreshes", guarded.Refreshes(), 1)

	guarded.Revoke()
	w.crash()
	await(w, "r", 1, func(waiting belay.RunWaiting) bool { return strings.Contains(waiting.Reason, "belay mcp login s") })
	login()
	g.Open(w)
	w.belay("resume", "r")
	w.belay("wait", "r")
	testkit.Equal(t, "last result", outputs(w.events("r"))[2], "hello")

	w.belay("mcp", "logout", "s")
	w.refuses("not logged in", "mcp", "logout", "s")
	w.refuses("give its URL", "mcp", "login", "absent")
}
