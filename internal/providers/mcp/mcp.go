// Package mcp uses the tools of an MCP server, over stdio or streamable HTTP.
package mcp

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/base/hostenv"
	"github.com/belay/belay/internal/base/secret"
	"github.com/belay/belay/internal/model"
	"github.com/belay/belay/internal/tools"
)

const (
	// connectTimeout leaves time for a server that downloads itself first.
	connectTimeout = 2 * time.Minute
	pingTimeout    = 10 * time.Second
	maxTools       = 500
)

// A Server is a connection to an MCP server, made when it is needed and again
// whenever it has been lost. It serves one call at a time.
type Server struct {
	name  string
	spec  belay.MCPServer
	place tools.Place

	session *session
	tools   tools.Set
	calls   int
	// progress holds a func(string) for the token of the call in flight.
	progress sync.Map
}

// Open returns a server. A program runs where place says.
func Open(name string, spec belay.MCPServer, place tools.Place) tools.Server {
	return &Server{name: name, spec: spec, place: place}
}

// Tools implements [tools.Server].
func (s *Server) Tools(ctx context.Context) (tools.Set, error) {
	if s.tools != nil {
		return s.tools, nil
	}
	ctx, cancel := context.WithTimeout(ctx, connectTimeout)
	defer cancel()
	if err := s.connect(ctx); err != nil {
		return nil, err
	}
	listed := tools.Set{}
	if offers := s.session.InitializeResult().Capabilities; offers != nil && offers.Tools != nil {
		for tool, err := range s.session.Tools(ctx, nil) {
			if err == nil && len(listed) == maxTools {
				err = fmt.Errorf("there are more than %d", maxTools)
			}
			if err != nil {
				return nil, fmt.Errorf("list the tools of the MCP server %s: %w", s.name, s.disconnect(err))
			}
			listed = append(listed, s.toTool(tool))
		}
	}
	s.tools = listed
	return listed, nil
}

func (s *Server) toTool(remote *sdk.Tool) tools.Tool {
	schema, _ := json.Marshal(remote.InputSchema) // it came as JSON
	hints := cmp.Or(remote.Annotations, &sdk.ToolAnnotations{})
	tool := tools.Tool{
		Tool:   model.Tool{Name: tools.RemoteName(s.name, remote.Name), Description: remote.Description, Schema: tools.Portable(schema)},
		Effect: tools.Reaches, Idempotent: hints.ReadOnlyHint || hints.IdempotentHint, Changes: !hints.ReadOnlyHint,
		// The server checks the arguments.
		Bind: func(arguments json.RawMessage) (tools.Call, error) {
			return tools.Call{Run: func(ctx context.Context, scope tools.Scope) (tools.Result, error) {
				return s.call(ctx, scope, &sdk.CallToolParams{Name: remote.Name, Arguments: arguments})
			}}, nil
		},
	}
	if s.spec.Workspace {
		// What a tool does to the files is rolled back in any case, so one that says nothing may try.
		tool.Effect, tool.Changes = tools.Runs, tool.Changes && remote.Annotations != nil
	}
	return tool
}

func (s *Server) call(ctx context.Context, scope tools.Scope, params *sdk.CallToolParams) (tools.Result, error) {
	if err := s.connect(ctx); err != nil {
		return tools.Failf("Not run: %v.", err), ctx.Err()
	}
	s.calls++
	token := strconv.Itoa(s.calls)
	params.SetProgressToken(token)
	s.progress.Store(token, scope.Progress)
	defer s.progress.Delete(token)

	timeout := cmp.Or(s.spec.Timeout, tools.DefaultTimeout)
	limited, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	answer, err := s.session.CallTool(limited, params)
	switch {
	case err == nil:
		return resultOf(answer, scope), nil
	case ctx.Err() != nil:
		return tools.Result{}, s.disconnect(ctx.Err())
	case limited.Err() != nil:
		err = fmt.Errorf("it timed out after %s", timeout)
	case answered(err):
		return tools.Failf("%s", scope.Bound(err.Error())), nil
	}
	return tools.Failf("The call to the MCP server %s broke off: %v. Whether it had any effect is unknown: check before you repeat it.", s.name, s.disconnect(err)), nil
}

// connect makes sure that there is a live session. It pings an existing one, because a call
// that fails might have had an effect, and cannot be sent again.
func (s *Server) connect(ctx context.Context) (err error) {
	if s.session != nil {
		probe, cancel := context.WithTimeout(ctx, pingTimeout)
		defer cancel()
		err := s.session.Ping(probe, nil)
		if refusal, ok := errors.AsType[*jsonrpc.Error](err); err == nil || ok && refusal.Code == jsonrpc.CodeMethodNotFound {
			return nil
		}
		s.Close()
	}
	ctx, cancel := context.WithTimeout(ctx, connectTimeout)
	defer cancel()
	client := sdk.NewClient(&sdk.Implementation{Name: "belay", Version: "1"}, &sdk.ClientOptions{
		Capabilities: &sdk.ClientCapabilities{},
		ProgressNotificationHandler: func(_ context.Context, req *sdk.ProgressNotificationClientRequest) {
			if show, ok := s.progress.Load(fmt.Sprint(req.Params.ProgressToken)); ok {
				show.(func(string))(progressLine(req.Params))
			}
		},
	})
	if s.session, err = dial(ctx, client, s.spec, s.place); err != nil {
		return fmt.Errorf("connect to the MCP server %s: %w", s.name, err)
	}
	return nil
}

// answered reports whether an error is the server's own answer to a request.
func answered(err error) bool {
	refusal, ok := errors.AsType[*jsonrpc.Error](err)
	return ok && refusal.Code >= jsonrpc.CodeInternalError && refusal.Code <= jsonrpc.CodeInvalidRequest
}

// disconnect ends the session after err, and adds the program's error output.
func (s *Server) disconnect(err error) error {
	err, s.session = s.session.end(err), nil
	return err
}

// Close implements [tools.Server].
func (s *Server) Close() {
	if s.session != nil {
		_ = s.disconnect(nil)
	}
}

// closeTimeout is how long a server has to acknowledge the end of its session.
const closeTimeout = time.Second

// A session is one connection.
type session struct {
	*sdk.ClientSession
	program *tools.Program // nil over HTTP
}

func dial(ctx context.Context, client *sdk.Client, spec belay.MCPServer, place tools.Place) (_ *session, err error) {
	s := &session{}
	var transport sdk.Transport = &sdk.StreamableClientTransport{
		Endpoint: secret.Expand(spec.URL), DisableStandaloneSSE: true,
		// A redirect could lead the headers elsewhere.
		HTTPClient: &http.Client{Transport: headers(spec.Headers), CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }},
	}
	if spec.Command != "" {
		where, err := place(ctx)
		if err != nil {
			return nil, err
		}
		s.program = tools.Spawn(ctx, where, append([]string{spec.Command}, spec.Args...), append(hostenv.Named(spec.InheritEnv), hostenv.Of(spec.Env)...))
		transport = &sdk.IOTransport{Reader: s.program.Output, Writer: s.program.Input}
	}
	// Connect can outlast its context while it waits for a program that is stuck.
	defer context.AfterFunc(ctx, func() { _ = s.program.Stop(nil) })()
	if s.ClientSession, err = client.Connect(ctx, transport, nil); err != nil {
		return nil, s.end(err)
	}
	return s, nil
}

// end closes the session, and returns err with the program's error output.
func (s *session) end(err error) error {
	err = s.program.Stop(err)
	if s.ClientSession != nil {
		closed := make(chan struct{})
		go func() {
			defer close(closed)
			_ = s.Close() // the server may be gone
		}()
		select {
		case <-closed:
		case <-time.After(closeTimeout):
		}
	}
	return err
}

// headers is a transport that adds them, with their secrets, to every request.
type headers map[string]string

func (h headers) RoundTrip(req *http.Request) (*http.Response, error) {
	req = req.Clone(req.Context())
	for name, value := range h {
		req.Header.Set(name, secret.Expand(value))
	}
	return http.DefaultTransport.RoundTrip(req)
}

const maxImages = 10

// resultOf turns a server's answer into text and images.
func resultOf(answer *sdk.CallToolResult, scope tools.Scope) tools.Result {
	result := tools.Result{Failed: answer.IsError}
	var parts []string
	addImage := func(data []byte) string {
		image, description, err := model.NewImage(data)
		switch {
		case err != nil:
			return fmt.Sprintf("[%d bytes are left out: %v]", len(data), err)
		case len(result.Images) == maxImages:
			return "[a further image is left out]"
		}
		result.Images = append(result.Images, image)
		return "[an image, " + description + "]"
	}
	for _, content := range answer.Content {
		part := "[content that the model cannot take is left out]"
		switch content := content.(type) {
		case *sdk.TextContent:
			part = content.Text
		case *sdk.ImageContent:
			part = addImage(content.Data)
		case *sdk.ResourceLink:
			part = fmt.Sprintf("[%s: %s]", content.Name, content.URI)
		case *sdk.EmbeddedResource:
			if resource := content.Resource; resource != nil && len(resource.Blob) > 0 {
				part = addImage(resource.Blob)
			} else if resource != nil {
				part = resource.Text
			}
		}
		parts = append(parts, part)
	}
	if len(parts) == 0 && answer.StructuredContent != nil {
		encoded, _ := json.Marshal(answer.StructuredContent) // it came as JSON
		parts = []string{string(encoded)}
	}
	result.Output = scope.Bound(strings.Join(parts, "\n"))
	return result
}

func progressLine(p *sdk.ProgressNotificationParams) string {
	if p.Total > 0 {
		return strings.TrimSpace(fmt.Sprintf("%g/%g %s", p.Progress, p.Total, p.Message))
	}
	if p.Message == "" {
		return fmt.Sprint(p.Progress)
	}
	return p.Message
}
