package mcp

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"time"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/hostenv"
	"github.com/belay/belay/internal/secret"
	"github.com/belay/belay/internal/tools"
)

// farewell is how long a server gets to hear that its session is over.
const farewell = time.Second

// A session is one connection.
type session struct {
	*sdk.ClientSession
	// stop ends the server's program, if it has one, and says how that ended.
	stop func() string
}

func dial(ctx context.Context, client *sdk.Client, spec belay.MCPServer, place tools.Place) (_ *session, err error) {
	s := &session{stop: func() string { return "" }}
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
		transport, s.stop = start(ctx, where, spec)
	}
	// Connect can outlast its context while it waits for a program that is stuck.
	defer context.AfterFunc(ctx, func() { s.stop() })()
	if s.ClientSession, err = client.Connect(ctx, transport, nil); err != nil {
		return nil, s.end(err)
	}
	return s, nil
}

// end closes the session, and returns err with what the program had to say.
func (s *session) end(err error) error {
	words := s.stop()
	if s.ClientSession != nil {
		closed := make(chan struct{})
		go func() {
			defer close(closed)
			_ = s.Close() // the server may be gone
		}()
		select {
		case <-closed:
		case <-time.After(farewell):
		}
	}
	if err == nil || words == "" {
		return err
	}
	return fmt.Errorf("%w (%s)", err, words)
}

// start runs a server's program until stop is called.
func start(ctx context.Context, where belay.Access, spec belay.MCPServer) (_ sdk.Transport, stop func() string) {
	ctx, cancel := context.WithCancel(context.WithoutCancel(ctx))
	stdin, requests := io.Pipe()
	answers, stdout := io.Pipe()
	var words string
	exited := make(chan struct{})
	go func() {
		defer close(exited)
		var stderr tools.Capture
		exit, err := where.Run(ctx, belay.Command{
			Args: append([]string{spec.Command}, spec.Args...), Env: append(hostenv.Named(spec.InheritEnv), hostenv.Of(spec.Env)...),
			Stdin: stdin, Output: stdout, Stderr: &stderr,
		})
		if words = stderr.End(); err == nil {
			words = strings.TrimSuffix(fmt.Sprintf("exit status %d: %s", exit.Code, words), ": ")
		} else if ctx.Err() == nil {
			words = err.Error()
		}
		_ = errors.Join(stdin.Close(), stdout.Close())
	}()
	return &sdk.IOTransport{Reader: answers, Writer: requests}, func() string {
		cancel()
		_ = answers.Close() // or output that nobody reads would hold up the workspace
		<-exited
		return words
	}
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
