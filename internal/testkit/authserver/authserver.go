// Package authserver puts OAuth in front of a handler, as strictly as MCP's specification allows a server to.
package authserver

import (
	"crypto/rand"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/url"
	"slices"
	"sync"
	"testing"

	"golang.org/x/oauth2"
)

// A Server wants registration, PKCE and the resource. Each refresh token works once, and to use one again ends the login.
type Server struct {
	// URL is that of the handler.
	URL string

	mu              sync.Mutex
	callbacks       []string
	authorized      url.Values
	access, refresh string
	lifetime        int
	refreshes       int
	down            bool
}

// New starts a server whose tokens are said to last some seconds.
func New(tb testing.TB, lifetime int, handler http.Handler) *Server {
	tb.Helper()
	mux := http.NewServeMux()
	web := httptest.NewServer(mux)
	tb.Cleanup(web.Close)
	s := &Server{URL: web.URL + "/mcp", lifetime: lifetime}
	answer := func(pattern string, do func(http.ResponseWriter, *http.Request)) {
		mux.HandleFunc(pattern, func(w http.ResponseWriter, r *http.Request) {
			s.mu.Lock()
			defer s.mu.Unlock()
			w.Header().Set("Content-Type", "application/json")
			do(w, r)
		})
	}
	answer("GET /resource", func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprintf(w, `{"resource": %q, "authorization_servers": [%q]}`, s.URL, web.URL)
	})
	answer("GET /.well-known/oauth-authorization-server", func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprintf(w, `{"issuer": %q, "authorization_endpoint": "%[1]s/authorize", "token_endpoint": "%[1]s/token", "registration_endpoint": "%[1]s/register",
			"response_types_supported": ["code"], "code_challenge_methods_supported": ["S256"]}`, web.URL)
	})
	answer("POST /register", s.register)
	answer("GET /authorize", s.authorize)
	answer("POST /token", s.token)
	mux.HandleFunc("/mcp", func(w http.ResponseWriter, r *http.Request) {
		s.mu.Lock()
		known := s.access != "" && r.Header.Get("Authorization") == "Bearer "+s.access
		s.mu.Unlock()
		if known {
			handler.ServeHTTP(w, r)
			return
		}
		w.Header().Set("WWW-Authenticate", fmt.Sprintf(`Bearer resource_metadata="%s/resource"`, web.URL))
		w.WriteHeader(http.StatusUnauthorized)
	})
	return s
}

func (s *Server) register(w http.ResponseWriter, r *http.Request) {
	var client struct {
		Callbacks []string `json:"redirect_uris"`
	}
	_ = json.NewDecoder(r.Body).Decode(&client) // then no login succeeds
	s.callbacks = client.Callbacks
	w.WriteHeader(http.StatusCreated)
	fmt.Fprint(w, `{"client_id": "client", "token_endpoint_auth_method": "none"}`)
}

func (s *Server) authorize(w http.ResponseWriter, r *http.Request) {
	s.authorized = r.URL.Query()
	if !slices.Contains(s.callbacks, s.authorized.Get("redirect_uri")) {
		w.WriteHeader(http.StatusBadRequest)
		return
	}
	http.Redirect(w, r, s.authorized.Get("redirect_uri")+"?code=code&state="+s.authorized.Get("state"), http.StatusFound)
}

func (s *Server) token(w http.ResponseWriter, r *http.Request) {
	granted := r.FormValue("resource") == s.URL && r.FormValue("client_id") == "client"
	switch {
	case s.down:
		w.WriteHeader(http.StatusServiceUnavailable)
		return
	case r.FormValue("grant_type") == "refresh_token":
		granted = granted && s.refresh != "" && r.FormValue("refresh_token") == s.refresh
		s.refreshes++
	default:
		granted = granted && r.FormValue("code") == "code" && oauth2.S256ChallengeFromVerifier(r.FormValue("code_verifier")) == s.authorized.Get("code_challenge")
	}
	if !granted {
		s.access, s.refresh = "", ""
		w.WriteHeader(http.StatusBadRequest)
		fmt.Fprint(w, `{"error": "invalid_grant"}`)
		return
	}
	s.access, s.refresh = rand.Text(), rand.Text()
	fmt.Fprintf(w, `{"access_token": %q, "refresh_token": %q, "token_type": "Bearer", "expires_in": %d}`, s.access, s.refresh, s.lifetime)
}

// Expire ends the access token before its time.
func (s *Server) Expire() { s.change(func() { s.access = "" }) }

// Revoke ends the login.
func (s *Server) Revoke() { s.change(func() { s.access, s.refresh = "", "" }) }

// SetDown says whether requests for tokens fail.
func (s *Server) SetDown(down bool) { s.change(func() { s.down = down }) }

// Refreshes counts the requests to refresh a token.
func (s *Server) Refreshes() (n int) {
	s.change(func() { n = s.refreshes })
	return n
}

func (s *Server) change(do func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	do()
}

// Browse goes to a link as a browser would, for a person who agrees.
func Browse(tb testing.TB, link string) {
	tb.Helper()
	req, err := http.NewRequestWithContext(tb.Context(), http.MethodGet, link, nil)
	if err == nil {
		var resp *http.Response
		if resp, err = http.DefaultClient.Do(req); err == nil {
			err = resp.Body.Close()
		}
	}
	if err != nil {
		tb.Error(err)
	}
}
