package mcp_test

import (
	"errors"
	"net/url"
	"os"
	"path/filepath"
	"sync"
	"testing"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/config/oauth"
	"github.com/belay/belay/internal/providers/mcp"
	"github.com/belay/belay/internal/testkit"
	"github.com/belay/belay/internal/testkit/authserver"
	"github.com/belay/belay/internal/tools"
)

// A guarded is a server behind OAuth, with a user who has not logged in.
type guarded struct {
	*authserver.Server
	url    string
	t      *testing.T
	logins oauth.Logins
}

func newGuarded(t *testing.T, lifetime int) guarded {
	t.Helper()
	server := authserver.New(t, lifetime, newPeer("2025-11-25").handler(sdk.StreamableHTTPOptions{}))
	return guarded{server, server.URL, t, oauth.Logins(t.TempDir() + "/logins")}
}

func (g guarded) open() tools.Server {
	server := mcp.Client{Logins: g.logins}.Open("s", belay.MCPServer{URL: g.url}, nil)
	g.t.Cleanup(server.Close)
	return server
}

func (g guarded) login() {
	refreshes, err := g.logins.Login(g.t.Context(), oauth.Request{URL: g.url, Open: func(link string) {
		parsed, _ := url.Parse(link)
		authserver.Browse(g.t, parsed.Query().Get("redirect_uri")+"?code=stray&state=other")
		authserver.Browse(g.t, link)
	}})
	testkit.Check(g.t, err)
	testkit.Equal(g.t, "it refreshes", refreshes, true)
}

func (g guarded) needsLogin() bool {
	_, err := g.open().Tools(g.t.Context())
	return errors.Is(err, tools.ErrLogin)
}

func TestLoginLastsUntilItIsRevoked(t *testing.T) {
	g := newGuarded(t, 3600)
	_, err := g.open().Tools(t.Context())
	testkit.Fails(t, err, "it needs a login; run `belay mcp login s`")

	g.login()
	server := g.open()
	for round := range 3 {
		testkit.Equal(t, "output", echo(t, server, `{"text": "a"}`), "a")
		testkit.Equal(t, "refreshes", g.Refreshes(), round)
		g.Expire()
	}
	g.SetDown(true)
	testkit.Equal(t, "an outage ends the login", g.needsLogin(), false)
	g.SetDown(false)
	testkit.Equal(t, "output", echo(t, server, `{"text": "a"}`), "a")

	g.Revoke()
	testkit.Contains(t, echo(t, server, `{}`), "Not run: ", "belay mcp login s")
	g.login()
	testkit.Equal(t, "output", echo(t, server, `{"text": "a"}`), "a")

	files, _ := filepath.Glob(string(g.logins) + "/*.json")
	info, err := os.Stat(files[0])
	testkit.Check(t, err)
	testkit.Equal(t, "mode", info.Mode(), 0o600)
	testkit.Check(t, g.logins.Remove(t.Context(), g.url))
	testkit.Equal(t, "it needs a login", g.needsLogin(), true)
}

func TestRunsShareOneRefresh(t *testing.T) {
	g := newGuarded(t, 3600)
	g.login()
	g.Expire()
	var runs sync.WaitGroup
	for range 10 {
		runs.Go(func() {
			_, err := g.open().Tools(t.Context())
			testkit.Equal(t, "error", err, nil)
		})
	}
	runs.Wait()
	testkit.Equal(t, "refreshes", g.Refreshes(), 1)
}

func TestTokenIsRefreshedBeforeItExpires(t *testing.T) {
	g := newGuarded(t, 1)
	g.url += "?project=x" // which is no part of the server's name for itself
	g.login()
	list(t, g.open())
	testkit.Equal(t, "it was refreshed", g.Refreshes() > 0, true)
}

func TestRefusedLoginSaysWhy(t *testing.T) {
	g := newGuarded(t, 1)
	_, err := g.logins.Login(t.Context(), oauth.Request{URL: g.url, Open: func(link string) {
		parsed, _ := url.Parse(link)
		authserver.Browse(t, parsed.Query().Get("redirect_uri")+"?error=access_denied&state="+parsed.Query().Get("state"))
	}})
	testkit.Fails(t, err, "refused: access_denied")
	_, err = g.logins.Login(t.Context(), oauth.Request{URL: serve(t, newPeer("2026-07-28").handler(sdk.StreamableHTTPOptions{Stateless: true}))})
	testkit.Fails(t, err, "may need no login")
}
