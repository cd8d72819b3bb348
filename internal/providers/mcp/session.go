package mcp

import (
	"context"
	"errors"
	"time"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/base/hostenv"
	"github.com/belay/belay/internal/base/secret"
	"github.com/belay/belay/internal/tools"
)

const (
	pingTimeout = 10 * time.Second
	// closeTimeout is how long a server has to acknowledge the end of its session.
	closeTimeout = time.Second
)

// A session is one connection.
type session struct {
	*sdk.ClientSession
	program  *tools.Program // nil over HTTP
	received recording
}

func dial(ctx context.Context, client *sdk.Client, spec belay.MCPServer, place tools.Place) (_ *session, err error) {
	s := &session{}
	var transport sdk.Transport = &sdk.StreamableClientTransport{
		Endpoint: secret.Expand(spec.URL), DisableStandaloneSSE: true, HTTPClient: httpClient(spec.Headers, &s.received),
	}
	if spec.Command != "" {
		where, err := place(ctx)
		if err != nil {
			return nil, err
		}
		s.program = tools.Spawn(ctx, where, append([]string{spec.Command}, spec.Args...), append(hostenv.Named(spec.InheritEnv), hostenv.Of(spec.Env)...))
		transport = &sdk.IOTransport{Reader: tee(s.program.Output, &s.received), Writer: s.program.Input}
	}
	// Connect can outlast its context while it waits for a program that is stuck.
	defer context.AfterFunc(ctx, func() { _ = s.program.Stop(nil) })()
	if s.ClientSession, err = client.Connect(ctx, transport, nil); err != nil {
		return nil, s.end(err)
	}
	return s, nil
}

// withoutPing is the first revision of the protocol that has no ping, and no state that a server could forget.
const withoutPing = "2026-07-28"

// alive reports whether the server is there, and still knows the session.
func (s *session) alive(ctx context.Context) bool {
	ctx, cancel := context.WithTimeout(ctx, pingTimeout)
	defer cancel()
	err := s.Ping(ctx, nil)
	if s.InitializeResult().ProtocolVersion >= withoutPing {
		return err == nil || answered(err)
	}
	refusal, refused := errors.AsType[*jsonrpc.Error](err)
	return err == nil || refused && refusal.Code == jsonrpc.CodeMethodNotFound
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
