// Package mcp uses the tools of an MCP server, over stdio or streamable HTTP.
package mcp

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/base/text"
	"github.com/belay/belay/internal/config/oauth"
	"github.com/belay/belay/internal/model"
	"github.com/belay/belay/internal/tools"
)

const (
	// connectTimeout leaves time for a server that downloads itself first.
	connectTimeout  = 2 * time.Minute
	maxTools        = 500
	maxInstructions = 16 << 10
)

// A Server is a connection to an MCP server, made when it is needed and again
// whenever it has been lost. Only its calls may be made from many goroutines.
type Server struct {
	name   string
	spec   belay.MCPServer
	place  tools.Place
	logins oauth.Logins

	// mu guards the session among calls.
	mu      sync.Mutex
	session *session
	tools   tools.Set
	// stale says that the server's tools may have changed since they were listed.
	stale atomic.Bool
	// progress holds a func(string) for the token of each call in flight.
	progress sync.Map
}

// A Client uses servers for one user.
type Client struct{ Logins oauth.Logins }

// Open returns a server. A program runs where place says.
func (c Client) Open(name string, spec belay.MCPServer, place tools.Place) tools.Server {
	return &Server{name: name, spec: spec, place: place, logins: c.Logins}
}

// Tools implements [tools.Server].
func (s *Server) Tools(ctx context.Context) (tools.Set, error) {
	// A server that is gone is started again by a call, and not only to be asked for its tools.
	if s.tools != nil && (s.session == nil || !s.stale.Load()) {
		return s.tools, nil
	}
	listed, err := s.list(ctx)
	if err == nil {
		s.tools = listed
	} else if s.tools == nil {
		return nil, err
	}
	return s.tools, nil
}

func (s *Server) list(ctx context.Context) (tools.Set, error) {
	ctx, cancel := context.WithTimeout(ctx, connectTimeout)
	defer cancel()
	if s.session == nil {
		if err := s.connect(ctx); err != nil {
			return nil, err
		}
	}
	s.stale.Store(false)
	listed := tools.Set{}
	// Some servers have tools and do not say so.
	for tool, err := range s.session.Tools(ctx, nil) {
		if err == nil && len(listed) == maxTools {
			err = fmt.Errorf("there are more than %d", maxTools)
		}
		if answered(err) && s.session.toolCapabilities() == nil {
			break
		}
		if err != nil {
			return nil, fmt.Errorf("list the tools of the MCP server %s: %w", s.name, s.disconnect(err))
		}
		listed = append(listed, s.toTool(tool))
	}
	return listed, nil
}

func (s *Server) toTool(remote *sdk.Tool) tools.Tool {
	schema, _ := json.Marshal(remote.InputSchema) // it came as JSON
	hints := cmp.Or(remote.Annotations, &sdk.ToolAnnotations{})
	tool := tools.Tool{
		Tool:   model.Tool{Name: tools.RemoteName(s.name, remote.Name), Description: remote.Description, Schema: tools.Portable(schema)},
		Effect: tools.Reaches, Idempotent: hints.ReadOnlyHint || hints.IdempotentHint, Changes: !hints.ReadOnlyHint, Concurrent: hints.ReadOnlyHint,
		Instructions: s.instructions(),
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

func (s *Server) instructions() string {
	given := strings.TrimSpace(s.session.InitializeResult().Instructions)
	if given == "" {
		return ""
	}
	return fmt.Sprintf("The MCP server %s says of its tools:\n\n%s", s.name, text.Clip(given, maxInstructions))
}

func (s *Server) call(ctx context.Context, scope tools.Scope, params *sdk.CallToolParams) (tools.Result, error) {
	session, err := s.beginCall(ctx)
	if err != nil {
		return tools.Failf("Not run: %s.", scope.Bound(err.Error())), ctx.Err()
	}
	token := text.NewID()
	params.SetProgressToken(token)
	s.progress.Store(token, scope.Progress)
	defer s.progress.Delete(token)

	timeout := cmp.Or(s.spec.Timeout, tools.DefaultTimeout)
	limited, cancel := context.WithTimeoutCause(ctx, timeout, fmt.Errorf("it timed out after %s", timeout))
	defer cancel()
	limited, received := withRecording(limited)
	answer, err := session.CallTool(limited, params)
	if err != nil && strings.Contains(err.Error(), "unrecognized content type") {
		answer, err = received.textOnly(), nil
	}
	if errors.Is(err, sdk.ErrConnectionClosed) { // as the SDK also calls an error that has one of its own codes
		err = cmp.Or(received.refusal(), err)
	}
	if err == nil || answered(err) {
		_ = s.endCall(session, nil)
	}
	switch {
	case err == nil:
		return resultOf(ctx, answer, received, scope), nil
	case answered(err):
		refusal, _ := errors.AsType[*jsonrpc.Error](err)
		return tools.Failf("The server answered with the error %d: %s", refusal.Code, scope.Bound(strings.TrimSpace(refusal.Message+" "+string(refusal.Data)))), nil
	}
	err = s.endCall(session, cmp.Or(context.Cause(limited), err))
	if errors.Is(err, tools.ErrLogin) {
		return tools.Failf("Not run: the MCP server %s refused it, as %v.", s.name, err), nil
	}
	return tools.Failf("The call to the MCP server %s broke off: %s. Whether it had any effect is unknown: check before you repeat it.", s.name, scope.Bound(err.Error())), ctx.Err()
}

func (s *Server) beginCall(ctx context.Context) (*session, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if err := s.connect(ctx); err != nil {
		return nil, err
	}
	s.session.calls++
	return s.session, nil
}

// endCall gives up the session if the call has broken off with an error, which it explains. The session ends with its last call.
func (s *Server) endCall(used *session, broke error) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	used.calls--
	// Word of a change may come after the answer, or on a stream that is not open.
	if offers := used.toolCapabilities(); offers != nil && offers.ListChanged {
		s.stale.Store(true)
	}
	if broke != nil && s.session == used {
		s.session = nil
	}
	if s.session != used && used.calls == 0 {
		return used.end(broke)
	}
	return used.explain(broke)
}

// connect makes sure that there is a live session. It pings an existing one, because a call
// that fails might have had an effect, and cannot be sent again.
func (s *Server) connect(ctx context.Context) (err error) {
	if s.session != nil && s.session.alive(ctx) {
		return nil
	}
	s.Close()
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
	client.AddReceivingMiddleware(s.noticeChanges)
	client.AddSendingMiddleware(withoutCache)
	s.session, err = dial(ctx, client, s)
	if err != nil {
		return fmt.Errorf("connect to the MCP server %s: %w", s.name, err)
	}
	return nil
}

// noticeChanges stands in for the SDK's handler of changed tools, with which it would hold a request open all night.
func (s *Server) noticeChanges(next sdk.MethodHandler) sdk.MethodHandler {
	return func(ctx context.Context, method string, req sdk.Request) (sdk.Result, error) {
		if method == "notifications/tools/list_changed" {
			s.stale.Store(true)
		}
		return next(ctx, method, req)
	}
}

// withoutCache keeps the SDK from answering with an earlier list of tools.
func withoutCache(next sdk.MethodHandler) sdk.MethodHandler {
	return func(ctx context.Context, method string, req sdk.Request) (sdk.Result, error) {
		result, err := next(ctx, method, req)
		if list, ok := result.(*sdk.ListToolsResult); ok {
			list.TTLMs = 0
		}
		return result, err
	}
}

// answered reports whether an error is the server's own answer to a request.
func answered(err error) bool {
	ofSDK := []string{"client is closing", "server is closing", "rejected by transport"} // whose codes are open to servers too
	refusal, ok := errors.AsType[*jsonrpc.Error](err)
	return ok && !slices.Contains(ofSDK, refusal.Message)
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
