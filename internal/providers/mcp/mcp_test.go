package mcp_test

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/model"
	"github.com/belay/belay/internal/providers/mcp"
	"github.com/belay/belay/internal/testkit"
	"github.com/belay/belay/internal/tools"
)

// A peer is a server of the Go SDK, whose tool echo answers with its arguments.
type peer struct {
	*sdk.Server
	connections atomic.Int32
}

func newPeer(revision string) *peer {
	p := &peer{Server: sdk.NewServer(&sdk.Implementation{Name: "peer"}, &sdk.ServerOptions{Instructions: "Echo first."})}
	p.AddReceivingMiddleware(func(next sdk.MethodHandler) sdk.MethodHandler {
		return func(ctx context.Context, method string, req sdk.Request) (sdk.Result, error) {
			if method == "server/discover" && revision < "2026" {
				return nil, errors.New("unknown method")
			}
			if method == "server/discover" || method == "initialize" {
				p.connections.Add(1)
			}
			result, err := next(ctx, method, req)
			if list, ok := result.(*sdk.ListToolsResult); ok {
				list.TTLMs = 3_600_000
			}
			return result, err
		}
	})
	p.add("echo")
	return p
}

func (p *peer) add(name string) {
	p.AddTool(&sdk.Tool{Name: name, InputSchema: json.RawMessage(`{"type": "object"}`)}, func(_ context.Context, req *sdk.CallToolRequest) (*sdk.CallToolResult, error) {
		var args struct {
			Text, Add  string
			Structured json.RawMessage
			Error      int64
		}
		result, err := &sdk.CallToolResult{}, json.Unmarshal(req.Params.Arguments, &args)
		if args.Text != "" {
			result.Content = []sdk.Content{&sdk.TextContent{Text: args.Text}}
		}
		if args.Structured != nil {
			result.StructuredContent = args.Structured
		}
		if args.Error != 0 {
			return nil, &jsonrpc.Error{Code: args.Error, Message: "no such row"}
		}
		if args.Add != "" {
			p.add(args.Add)
		}
		return result, err
	})
}

func (p *peer) handler(opts sdk.StreamableHTTPOptions) http.Handler {
	return sdk.NewStreamableHTTPHandler(func(*http.Request) *sdk.Server { return p.Server }, &opts)
}

// program runs the peer on the streams of any command, after the noise that many servers print.
type program struct {
	belay.Access
	peer *peer
}

type nopCloser struct{ io.Writer }

func (nopCloser) Close() error { return nil }

func (p program) Run(ctx context.Context, cmd belay.Command) (belay.Exit, error) {
	_, _ = io.WriteString(cmd.Output, "Listening on stdio\n\n{\"level\": 30}\r\n\ufeff")
	return belay.Exit{}, p.peer.Run(ctx, &sdk.IOTransport{Reader: cmd.Stdin.(io.ReadCloser), Writer: nopCloser{cmd.Output}})
}

func serve(t *testing.T, handler http.Handler) string {
	t.Helper()
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	return server.URL
}

func open(t *testing.T, spec belay.MCPServer, p *peer) tools.Server {
	t.Helper()
	server := mcp.Client{}.Open("s", spec, func(context.Context) (belay.Access, error) { return program{peer: p}, nil })
	t.Cleanup(server.Close)
	return server
}

func eachServer(t *testing.T, test func(t *testing.T, p *peer, server tools.Server)) {
	t.Helper()
	for _, revision := range []string{"2025-11-25", "2026-07-28"} {
		for _, transport := range []string{"stdio", "events", "json"} {
			t.Run(revision+"/"+transport, func(t *testing.T) {
				t.Parallel()
				p, spec := newPeer(revision), belay.MCPServer{Command: "peer"}
				if transport != "stdio" {
					spec = belay.MCPServer{URL: serve(t, p.handler(sdk.StreamableHTTPOptions{Stateless: revision > "2026", JSONResponse: transport == "json"}))}
				}
				test(t, p, open(t, spec, p))
			})
		}
	}
}

func list(t *testing.T, server tools.Server) tools.Set {
	t.Helper()
	listed, err := server.Tools(t.Context())
	testkit.Check(t, err)
	return listed
}

func echo(t *testing.T, server tools.Server, arguments string) string {
	t.Helper()
	_, call, err := list(t, server).Bind(model.Call{Name: "s__echo", Arguments: arguments})
	testkit.Check(t, err)
	result, err := call.Run(t.Context(), tools.Scope{Scope: belay.Scope{Progress: func(string) {}}})
	testkit.Check(t, err)
	return result.Output
}

func TestStructuredContentArrivesOnceAndExactly(t *testing.T) {
	eachServer(t, func(t *testing.T, _ *peer, server tools.Server) {
		for arguments, want := range map[string]string{
			`{"structured": {"id": 1234567890123456789}}`:                                            `{"id":1234567890123456789}`,
			`{"text": "\"structuredContent\": 1", "structured": {"z": 1.10, "a": 9007199254740993}}`: "\"structuredContent\": 1\n" + `{"z":1.10,"a":9007199254740993}`,
			`{"text": "{\"a\": 1, \"b\": 2}", "structured": {"b": 2, "a": 1}}`:                       `{"a": 1, "b": 2}`,
			`{"text": "one", "structured": {"result": "one"}}`:                                       "one",
			`{"text": "[1]", "structured": {"result": [1]}}`:                                         "[1]",
			`{"text": "one", "structured": {"result": ["one", "two"]}}`:                              "one\n" + `{"result":["one","two"]}`,
		} {
			testkit.Equal(t, arguments, echo(t, server, arguments), want)
		}
	})
}

func TestOneConnectionServesEveryCall(t *testing.T) {
	eachServer(t, func(t *testing.T, p *peer, server tools.Server) {
		for range 3 {
			testkit.Equal(t, "output", echo(t, server, `{"text": "a"}`), "a")
		}
		for _, code := range []string{"-32602", "-32000", "-32003", "404"} {
			testkit.Equal(t, "an error", echo(t, server, `{"error": `+code+`}`), "The server answered with the error "+code+": no such row")
		}
		testkit.Equal(t, "connections", p.connections.Load(), 1)
	})
}

func TestCallsAtOneTimeKeepTheirOwnDigits(t *testing.T) {
	eachServer(t, func(t *testing.T, _ *peer, server tools.Server) {
		listed := list(t, server)
		var calls sync.WaitGroup
		for i := range 10 {
			id := fmt.Sprintf(`{"id":123456789012345678%d}`, i) // as float64 they are all the same
			_, call, err := listed.Bind(model.Call{Name: "s__echo", Arguments: `{"structured": ` + id + `}`})
			testkit.Check(t, err)
			calls.Go(func() {
				result, _ := call.Run(t.Context(), tools.Scope{})
				testkit.Equal(t, "output", result.Output, id)
			})
		}
		calls.Wait()
	})
}

func TestToolsThatACallAddsAreOffered(t *testing.T) {
	eachServer(t, func(t *testing.T, _ *peer, server tools.Server) {
		echo(t, server, `{"add": "more"}`)
		testkit.Equal(t, "tools", list(t, server).Names(), []string{"s__echo", "s__more"})
		testkit.Equal(t, "instructions", list(t, server).Instructions(), "The MCP server s says of its tools:\n\nEcho first.")
	})
}

func TestToolsThatAProgramAddsByItselfAreOffered(t *testing.T) {
	p := newPeer("2025-11-25")
	server := open(t, belay.MCPServer{Command: "peer"}, p)
	list(t, server)
	p.add("more")
	testkit.Until(t, "there are two tools", func() bool { return len(list(t, server)) == 2 })
}

func TestToolsStayWhileTheServerIsDown(t *testing.T) {
	p := newPeer("2026-07-28")
	web := httptest.NewServer(p.handler(sdk.StreamableHTTPOptions{Stateless: true}))
	server := open(t, belay.MCPServer{URL: web.URL}, p)
	echo(t, server, `{}`)
	web.Close()
	testkit.Contains(t, echo(t, server, `{}`), "Not run: connect to the MCP server s")
}

func TestRedirectsAreFollowedOnOneHostOnly(t *testing.T) {
	var strayed atomic.Bool
	elsewhere := serve(t, http.HandlerFunc(func(http.ResponseWriter, *http.Request) { strayed.Store(true) }))
	p, mux := newPeer("2025-11-25"), http.NewServeMux()
	handler := p.handler(sdk.StreamableHTTPOptions{})
	mux.HandleFunc("/mcp/", func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Authorization") == "Bearer k" {
			handler.ServeHTTP(w, r)
		}
	})
	mux.Handle("/mcp", http.RedirectHandler("/mcp/", http.StatusTemporaryRedirect))
	mux.Handle("/moved", http.RedirectHandler("/mcp", http.StatusMovedPermanently))
	mux.Handle("/away", http.RedirectHandler(elsewhere, http.StatusTemporaryRedirect))
	mux.Handle("/loop", http.RedirectHandler("/loop", http.StatusFound))
	url := serve(t, mux)
	at := func(path string) tools.Server {
		return open(t, belay.MCPServer{URL: url + path, Headers: map[string]string{"Authorization": "Bearer k"}}, p)
	}

	testkit.Equal(t, "output", echo(t, at("/mcp"), `{"text": "a"}`), "a")
	testkit.Equal(t, "output", echo(t, at("/moved"), `{"text": "a"}`), "a")
	_, err := at("/away").Tools(t.Context())
	testkit.Fails(t, err, "redirects to another host, "+strings.TrimPrefix(elsewhere, "http://"))
	testkit.Equal(t, "the other host was asked", strayed.Load(), false)
	_, err = at("/loop").Tools(t.Context())
	testkit.Fails(t, err, "more than 10 times")
}

// scriptedProgram answers each request with the JSON that is given for its method, and any other with an internal error.
type scriptedProgram struct {
	belay.Access
	results map[string]string
	starts  atomic.Int32
}

func (p *scriptedProgram) Run(_ context.Context, cmd belay.Command) (belay.Exit, error) {
	p.starts.Add(1)
	for requests := json.NewDecoder(cmd.Stdin); requests.More(); {
		var request struct {
			ID     int
			Method string
		}
		if requests.Decode(&request) == nil && request.ID != 0 {
			fmt.Fprintf(cmd.Output, "{\"jsonrpc\": \"2.0\", \"id\": %d, %s}\n", request.ID, cmp.Or(p.results[request.Method], `"error": {"code": -32603, "message": "no"}`))
		}
	}
	return belay.Exit{}, nil
}

func TestServerThatKeepsLooselyToTheProtocol(t *testing.T) {
	p := &scriptedProgram{results: map[string]string{
		"initialize": `"result": {"protocolVersion": "2025-06-18", "capabilities": {}, "serverInfo": {"name": "s"}}`,
		"tools/list": `"result": {"tools": [{"name": "echo"}]}`,
		"tools/call": `"result": {"content": [{"type": "text", "text": "hi"}, {"type": "json", "json": 1}]}`,
	}}
	server := mcp.Client{}.Open("s", belay.MCPServer{Command: "s"}, func(context.Context) (belay.Access, error) { return p, nil })
	defer server.Close()
	for range 2 {
		testkit.Equal(t, "output", echo(t, server, `{}`), "hi\n"+`{"type": "json", "json": 1}`)
	}
	testkit.Equal(t, "starts", p.starts.Load(), 1)
}

func TestErrorHasNoSecretOfTheURLs(t *testing.T) {
	t.Setenv("KEY", "open sesame|")
	gone := httptest.NewServer(nil)
	gone.Close()
	_, err := open(t, belay.MCPServer{URL: gone.URL + "/$KEY"}, nil).Tools(t.Context())
	testkit.Fails(t, err, gone.URL+"/$KEY")
	testkit.Equal(t, "it has the secret", strings.Contains(err.Error(), "sesame"), false)
}
