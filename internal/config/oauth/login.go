package oauth

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/modelcontextprotocol/go-sdk/auth"
	"github.com/modelcontextprotocol/go-sdk/oauthex"
	"golang.org/x/oauth2"
)

// loginTimeout is how long a person has to log in.
const loginTimeout = 15 * time.Minute

// A Request asks for a login to one server.
type Request struct {
	URL string
	// ClientID and ClientSecret are for a server at which Belay cannot register by itself.
	ClientID, ClientSecret string
	// Port is where on this machine the browser comes back to. The default is any that is free.
	Port int
	// Open has the person's browser go to a link.
	Open func(link string)
}

// Login has a person log in with their browser, and stores the tokens. It reports whether they can be refreshed.
func (l Logins) Login(ctx context.Context, r Request) (refreshes bool, _ error) {
	ctx, cancel := context.WithTimeoutCause(ctx, loginTimeout, fmt.Errorf("nobody logged in within %s", loginTimeout))
	defer cancel()
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", fmt.Sprint("127.0.0.1:", r.Port))
	if err != nil {
		return false, err
	}
	defer listener.Close()

	var got login
	config := r.clientConfig(fmt.Sprintf("http://%s/callback", listener.Addr()))
	config.AuthorizationCodeFetcher = func(ctx context.Context, args *auth.AuthorizationArgs) (*auth.AuthorizationResult, error) {
		link, err := url.Parse(args.URL)
		if err != nil {
			return nil, err
		}
		got.Resource = link.Query().Get("resource")
		return awaitBrowser(ctx, listener, link.Query().Get("state"), func() { r.Open(args.URL) })
	}
	config.NewTokenSource = func(_ context.Context, c *oauth2.Config, token *oauth2.Token) (oauth2.TokenSource, error) {
		got.Token, got.TokenURL, got.AuthStyle, got.ClientID, got.ClientSecret = *token, c.Endpoint.TokenURL, c.Endpoint.AuthStyle, c.ClientID, c.ClientSecret
		return oauth2.StaticTokenSource(token), nil
	}
	if err := authorize(ctx, r.URL, config); err != nil {
		return false, err
	}
	return got.Token.RefreshToken != "", l.locked(ctx, r.URL, func() error { return l.save(r.URL, got) })
}

func (r Request) clientConfig(callback string) *auth.AuthorizationCodeHandlerConfig {
	config := &auth.AuthorizationCodeHandlerConfig{
		RedirectURL: callback, RequestRefreshToken: true, AcceptUnadvertisedIss: true,
		DynamicClientRegistrationConfig: &auth.DynamicClientRegistrationConfig{Metadata: &oauthex.ClientRegistrationMetadata{
			ClientName: "Belay", RedirectURIs: []string{callback}, TokenEndpointAuthMethod: "none",
			GrantTypes: []string{"authorization_code", "refresh_token"}, ResponseTypes: []string{"code"},
		}},
	}
	if r.ClientID != "" {
		config.PreregisteredClient = &oauthex.ClientCredentials{ClientID: r.ClientID}
	}
	if r.ClientID != "" && r.ClientSecret != "" {
		config.PreregisteredClient.ClientSecretAuth = &oauthex.ClientSecretAuth{ClientSecret: r.ClientSecret}
	}
	return config
}

// authorize starts from the server's refusal of a request, which says where to log in.
func authorize(ctx context.Context, server string, config *auth.AuthorizationCodeHandlerConfig) error {
	handler, err := auth.NewAuthorizationCodeHandler(config)
	req, reqErr := http.NewRequestWithContext(ctx, http.MethodPost, server, strings.NewReader(`{"jsonrpc": "2.0", "id": 1, "method": "tools/list"}`))
	if err := cmp.Or(err, reqErr); err != nil {
		return err
	}
	req.Header.Set("Content-Type", "application/json")
	req.Header.Set("Accept", "application/json, text/event-stream")
	resp, err := http.DefaultClient.Do(req)
	if err != nil {
		return err
	}
	defer resp.Body.Close()
	req.URL = resourceOf(ctx, req.URL, resp)
	asked := resp.StatusCode == http.StatusUnauthorized
	resp.StatusCode = http.StatusUnauthorized // some servers ask only when a tool is called
	switch err := handler.Authorize(ctx, req, resp); {
	case err == nil:
		return nil
	case !asked:
		return fmt.Errorf("the server answers %s, and so may need no login: %w", resp.Status, err)
	case strings.Contains(err.Error(), "client registration") || strings.Contains(err.Error(), "register client"):
		return fmt.Errorf("%w; register a client with the service yourself, and pass --client-id and --port", err)
	default:
		return err
	}
}

// resourceOf returns the name that a server's metadata gives it, if that is on the same host, or else its URL.
// The two often differ in a slash or a query, and the SDK would then leave the metadata aside.
func resourceOf(ctx context.Context, server *url.URL, refusal *http.Response) *url.URL {
	challenges, _ := oauthex.ParseWWWAuthenticate(refusal.Header.Values("WWW-Authenticate"))
	for _, challenge := range challenges {
		req, err := http.NewRequestWithContext(ctx, http.MethodGet, challenge.Params["resource_metadata"], nil)
		if err != nil || req.URL.Host != server.Host {
			continue
		}
		resp, err := http.DefaultClient.Do(req)
		if err != nil {
			continue
		}
		var metadata struct{ Resource string }
		_ = errors.Join(json.NewDecoder(io.LimitReader(resp.Body, 1<<20)).Decode(&metadata), resp.Body.Close()) // then it names none
		resource, err := url.Parse(metadata.Resource)
		if err == nil && resource.Scheme == server.Scheme && resource.Host == server.Host && strings.HasPrefix(server.Path+"/", strings.TrimSuffix(resource.Path, "/")+"/") {
			return resource
		}
	}
	return server
}

// awaitBrowser returns what the browser brings back with a state. Any other request is turned away.
func awaitBrowser(ctx context.Context, listener net.Listener, state string, open func()) (*auth.AuthorizationResult, error) {
	answers := make(chan url.Values, 1)
	server := &http.Server{ReadHeaderTimeout: time.Minute, Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Query().Get("state") != state {
			http.Error(w, "This is not the login that Belay is waiting for.", http.StatusBadRequest)
			return
		}
		fmt.Fprintln(w, "You can close this tab, and go back to the terminal.")
		_ = http.NewResponseController(w).Flush() // the listener is about to close
		select {
		case answers <- r.URL.Query():
		default:
		}
	})}
	go func() { _ = server.Serve(listener) }() // until the listener is closed
	open()
	select {
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	case answer := <-answers:
		if answer.Get("code") == "" {
			return nil, errors.New(strings.TrimSpace("the login was refused: " + answer.Get("error") + " " + answer.Get("error_description")))
		}
		return &auth.AuthorizationResult{Code: answer.Get("code"), State: state, Iss: answer.Get("iss")}, nil
	}
}
