package mcp

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/belay/belay/internal/base/hostenv"
	"github.com/belay/belay/internal/base/secret"
	"github.com/belay/belay/internal/tools"
)

const (
	pingTimeout     = 10 * time.Second
	discoverTimeout = 15 * time.Second
	// closeTimeout is how long a server has to acknowledge the end of its session.
	closeTimeout = time.Second
)

// A session is one connection.
type session struct {
	*sdk.ClientSession
	server  *Server
	program *tools.Program // nil over HTTP
	web     *transport
	// calls counts those in flight.
	calls int
}

func dial(ctx context.Context, client *sdk.Client, server *Server) (_ *session, err error) {
	spec := server.spec
	s := &session{server: server, web: &transport{url: secret.Expand(spec.URL), headers: spec.Headers, logins: server.logins}}
	var through sdk.Transport = &sdk.StreamableClientTransport{
		Endpoint: s.web.url, DisableStandaloneSSE: true, HTTPClient: &http.Client{Transport: s.web, CheckRedirect: stayOnHost},
	}
	if spec.Command != "" {
		where, err := server.place(ctx)
		if err != nil {
			return nil, err
		}
		s.program = tools.Spawn(ctx, where, append([]string{spec.Command}, spec.Args...), append(hostenv.Named(spec.InheritEnv), hostenv.Of(spec.Env)...))
		through = newStdio(s.program)
		client.AddSendingMiddleware(limitDiscovery)
	}
	// Connect can outlast its context while it waits for a program that is stuck.
	defer context.AfterFunc(ctx, func() { _ = s.program.Stop(nil) })()
	if s.ClientSession, err = client.Connect(ctx, through, nil); err != nil {
		return nil, s.end(err)
	}
	return s, nil
}

// limitDiscovery has the SDK go on to the older handshake with a program that gives no answer to a method which it does not know.
func limitDiscovery(next sdk.MethodHandler) sdk.MethodHandler {
	return func(ctx context.Context, method string, req sdk.Request) (sdk.Result, error) {
		if method == "server/discover" {
			var cancel context.CancelFunc
			ctx, cancel = context.WithTimeout(ctx, discoverTimeout)
			defer cancel()
		}
		return next(ctx, method, req)
	}
}

// explain returns an error of the session's as a person can use it, and with no secret of the URL's.
func (s *session) explain(err error) error {
	switch address, _ := url.Parse(s.web.url); {
	case err == nil:
		return nil
	case s.web.needsLogin.Load():
		return fmt.Errorf("%w; run `belay mcp login %s`", tools.ErrLogin, s.server.name)
	case s.program == nil && address != nil:
		return errors.New(strings.ReplaceAll(err.Error(), address.String(), s.server.spec.URL))
	case errors.Is(err, io.EOF) || errors.Is(err, io.ErrClosedPipe) || errors.Is(err, sdk.ErrConnectionClosed):
		return errors.New("its program has ended")
	}
	return err
}

// toolCapabilities returns what the server has said of its tools, or nil.
func (s *session) toolCapabilities() *sdk.ToolCapabilities {
	return cmp.Or(s.InitializeResult().Capabilities, &sdk.ServerCapabilities{}).Tools
}

// withoutPing is the first revision of the protocol that has no ping, and no state that a server could forget.
const withoutPing = "2026-07-28"

// alive reports whether the server is there, and still knows the session.
func (s *session) alive(ctx context.Context) bool {
	if s.calls > 0 {
		return true // one that does a thing at a time would not answer now
	}
	ctx, cancel := context.WithTimeout(ctx, pingTimeout)
	defer cancel()
	err := s.Ping(ctx, nil)
	if s.program != nil || s.InitializeResult().ProtocolVersion >= withoutPing {
		return err == nil || answered(err)
	}
	refusal, refused := errors.AsType[*jsonrpc.Error](err)
	return err == nil || refused && refusal.Code == jsonrpc.CodeMethodNotFound
}

// end closes the session, and returns err with the program's error output.
func (s *session) end(err error) error {
	err = s.program.Stop(s.explain(err))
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
