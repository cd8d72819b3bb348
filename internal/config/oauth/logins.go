// Package oauth logs a user in to MCP servers, and keeps their tokens fresh.
package oauth

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"golang.org/x/oauth2"
	"golang.org/x/oauth2/clientcredentials"

	"github.com/belay/belay/internal/base/digest"
	"github.com/belay/belay/internal/base/disk"
	"github.com/belay/belay/internal/base/lockfile"
)

// ErrNoLogin matches the error for a server that wants a login, where the user has none or theirs has ended.
var ErrNoLogin = errors.New("the server wants a login")

// refreshTimeout bounds a request for a new token.
const refreshTimeout = 30 * time.Second

// Logins is a directory with a file for each server, which only the user can read. Many processes may use it.
type Logins string

// A login is a token, with all that it takes to get the next. Its JSON is a stored format.
type login struct {
	Token        oauth2.Token     `json:"token"`
	TokenURL     string           `json:"token_url"`
	Resource     string           `json:"resource"`
	ClientID     string           `json:"client_id"`
	ClientSecret string           `json:"client_secret,omitempty"`
	AuthStyle    oauth2.AuthStyle `json:"auth_style"`
}

func (l Logins) path(server string) string {
	return filepath.Join(string(l), digest.Of([]byte(server)).String()[:20]+".json")
}

// load returns the zero value if there is no login.
func (l Logins) load(server string) (stored login, _ error) {
	data, err := os.ReadFile(l.path(server))
	if err == nil {
		err = json.Unmarshal(data, &stored)
	}
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return stored, fmt.Errorf("%w, and the one in %s cannot be read: %w", ErrNoLogin, l.path(server), err)
	}
	return stored, nil
}

func (l Logins) save(server string, stored login) error {
	data, _ := json.Marshal(stored) // strings and a time cannot fail
	return disk.WriteFile(l.path(server), data)
}

// locked calls do while no other process changes a login.
func (l Logins) locked(ctx context.Context, server string, do func() error) error {
	if err := os.MkdirAll(string(l), 0o700); err != nil {
		return err
	}
	lock, err := lockfile.Wait(ctx, l.path(server)+".lock", lockfile.Exclusive)
	if err != nil {
		return err
	}
	defer lock.Close()
	return do()
}

// Remove forgets the login to the server at a URL. It fails with [fs.ErrNotExist] if there is none.
func (l Logins) Remove(ctx context.Context, server string) error {
	return l.locked(ctx, server, func() error { return os.Remove(l.path(server)) })
}

// Send makes a request to the server at a URL, with the user's token if they have one. It may change the request.
func (l Logins) Send(server string, req *http.Request) (*http.Response, error) {
	ctx := req.Context()
	current, err := l.load(server)
	expired := current.Token.AccessToken != "" && !current.Token.Valid()
	if err == nil && expired {
		current, err = l.refresh(ctx, server, current)
	}
	if err != nil {
		return nil, err
	}
	resp, err := send(req, current.Token.AccessToken)
	if !errors.Is(err, ErrNoLogin) || expired || current.Token.AccessToken == "" {
		return resp, err
	}
	// A token can end before its time. The server has not acted on the request.
	if current, err = l.refresh(ctx, server, current); err == nil && req.GetBody != nil {
		req.Body, err = req.GetBody()
	}
	if err != nil {
		return nil, err
	}
	return send(req, current.Token.AccessToken)
}

func send(req *http.Request, token string) (*http.Response, error) {
	if token != "" {
		req = req.Clone(req.Context())
		req.Header.Set("Authorization", "Bearer "+token)
	}
	resp, err := http.DefaultTransport.RoundTrip(req)
	if err == nil && resp.StatusCode == http.StatusUnauthorized && (token != "" || strings.Contains(strings.ToLower(resp.Header.Get("WWW-Authenticate")), "bearer")) {
		return nil, errors.Join(ErrNoLogin, resp.Body.Close())
	}
	return resp, err
}

// refresh returns the login that follows an old one. A refresh token may work only once, so only one
// process asks, and what it gets is stored even if ctx ends.
func (l Logins) refresh(ctx context.Context, server string, old login) (current login, _ error) {
	err := l.locked(ctx, server, func() (err error) {
		current, err = l.load(server)
		switch {
		case err != nil || current.Token.AccessToken != old.Token.AccessToken:
			return err
		case current.Token.RefreshToken == "":
			return ErrNoLogin
		}
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), refreshTimeout)
		defer cancel()
		// Only this kind of config can send the resource, which MCP asks for.
		request := clientcredentials.Config{
			TokenURL: current.TokenURL, ClientID: current.ClientID, ClientSecret: current.ClientSecret, AuthStyle: current.AuthStyle,
			EndpointParams: url.Values{"grant_type": {"refresh_token"}, "refresh_token": {current.Token.RefreshToken}, "resource": {current.Resource}},
		}
		token, err := request.Token(ctx)
		if refusal, ok := errors.AsType[*oauth2.RetrieveError](err); ok && endsLogin(refusal) {
			return fmt.Errorf("%w: %w", ErrNoLogin, err)
		} else if err != nil {
			return fmt.Errorf("refresh the login: %w", err)
		}
		current.Token = *token
		return l.save(server, current)
	})
	return current, err
}

// endsLogin tells a refusal that will stand from an outage. Services differ on its status.
func endsLogin(refusal *oauth2.RetrieveError) bool {
	status := refusal.Response.StatusCode
	return status == http.StatusBadRequest || status == http.StatusUnauthorized || slices.Contains([]string{"invalid_grant", "invalid_client", "bad_refresh_token"}, refusal.ErrorCode)
}
