// Package auth finds out who makes each request to the server's HTTP port, and admits nobody else.
// What a caller may then do is for package starter to check.
package auth

import (
	"context"
	"crypto/x509"
	"encoding/json"
	"errors"
	"net"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/belay/belay/internal/access"
	"github.com/belay/belay/internal/config"
	"github.com/belay/belay/internal/server/users"
	"github.com/belay/belay/internal/store"
	"github.com/belay/belay/starter"
)

// recheckEvery is how soon a request that stays open ends, once its token has been revoked.
const recheckEvery = time.Second

// An Authenticator checks a request's token or cookie, and the host name that it asks for.
type Authenticator struct {
	Signer
	// Cert, if set, has more names of the server.
	Cert *x509.Certificate
	// Client is the one that each caller's is made from. Whoever has the home's own token goes by its caller's name.
	Client *starter.Client
	// Settings returns those of the OpenID provider, which are zero if there is none.
	Settings func() config.SignIn
	// ShowSignIn answers a browser that is not signed in.
	ShowSignIn func(http.ResponseWriter, SignInPage)
}

// A session is a request's credential, and who has that.
type session struct {
	account store.Account
	// cookie is zero for a token.
	cookie ticket
}

type sessionKey struct{}

// signedIn is what the context of a request has that has been admitted.
type signedIn struct {
	session
	client *starter.Client
}

// Client returns that of whoever makes a request, which [Authenticator.Guard] must have admitted.
func Client(ctx context.Context) *starter.Client { return ctx.Value(sessionKey{}).(signedIn).client }

// Account returns the account of whoever makes a request, as for [Client]. It is zero for the home's own token.
func Account(ctx context.Context) store.Account { return ctx.Value(sessionKey{}).(signedIn).account }

var errUnknown = errors.New("the request has no token or cookie that is valid")

// Guard returns a handler that passes on only the requests that are authenticated.
func (a *Authenticator) Guard(next http.Handler) http.Handler {
	routes := http.NewServeMux()
	routes.HandleFunc("GET "+loginPath, a.useLink)
	routes.HandleFunc("POST "+loginPath, a.useToken)
	routes.HandleFunc("GET "+providerPath, a.goToProvider)
	routes.HandleFunc("GET "+callbackPath, a.returnFromProvider)
	routes.HandleFunc("POST /logout", a.signOut)
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("X-Content-Type-Options", "nosniff")
		w.Header().Set("Referrer-Policy", "same-origin")
		_, own := routes.Handler(r)
		switch origin := r.Header.Get("Origin"); {
		case !a.knowsHost(r.Host):
			Refuse(w, http.StatusForbidden, "this server does not go by the name in the Host header")
		case origin != "" && origin != a.URL && origin != "http://"+r.Host && origin != "https://"+r.Host:
			Refuse(w, http.StatusForbidden, "this server takes no requests from the pages of another origin")
		case own != "":
			routes.ServeHTTP(w, r)
		default:
			a.admit(w, r, next)
		}
	})
}

func (a *Authenticator) admit(w http.ResponseWriter, r *http.Request, next http.Handler) {
	s, err := a.identify(r)
	if err != nil {
		a.turnAway(w, r, err, r.URL.RequestURI(), "")
		return
	}
	caller := access.Operator(a.Client.Caller().Name, wayOf(r, s))
	if s.account.ID != "" {
		caller.User = s.account.User
	}
	ctx, cancel := context.WithCancel(context.WithValue(r.Context(), sessionKey{}, signedIn{s, a.Client.For(caller, nil)}))
	defer cancel()
	asGiven := r.Clone(ctx)
	defer time.AfterFunc(recheckEvery, func() {
		defer cancel()
		for ctx.Err() == nil {
			if now, err := a.identify(asGiven); errors.Is(err, errUnknown) || err == nil && now.account.Role != s.account.Role {
				return
			}
			time.Sleep(recheckEvery)
		}
	}).Stop()
	next.ServeHTTP(w, r.WithContext(ctx))
}

// wayOf names the front end that a request is for.
func wayOf(r *http.Request, s session) string {
	switch path := r.URL.Path; {
	case s.cookie.id != "":
		return "page"
	case path == "/mcp":
		return "mcp"
	case path == "/v1/ag-ui":
		return "ag-ui"
	case strings.HasPrefix(path, "/rpc/"):
		return "cli"
	}
	return "api"
}

func (a *Authenticator) identify(r *http.Request) (session, error) {
	if scheme, token, _ := strings.Cut(r.Header.Get("Authorization"), " "); strings.EqualFold(scheme, "Bearer") && token != "" {
		if account, err := a.accountOfToken(r.Context(), token); !errors.Is(err, errUnknown) { // a proxy in front may send one of its own
			return session{account: account}, err
		}
	}
	return a.sessionOfCookie(r)
}

func (a *Authenticator) accountOfToken(ctx context.Context, token string) (store.Account, error) {
	token = strings.TrimSpace(token)
	if equalSecrets(token, a.token) {
		return store.Account{}, nil
	}
	account, err := a.Client.Store().Users.ByToken(ctx, users.HashOf(token))
	if err == nil && account.ID == "" {
		err = errUnknown
	}
	return account, err
}

// knowsHost guards against DNS rebinding: a page whose own name has been made to lead here.
func (a *Authenticator) knowsHost(host string) bool {
	name := strings.ToLower((&url.URL{Host: host}).Hostname())
	own, _ := url.Parse(a.URL)
	return IsLoopback(name) || name == own.Hostname() || a.Cert != nil && a.Cert.VerifyHostname(name) == nil
}

// IsLoopback reports whether a host's name can mean only this machine.
func IsLoopback(name string) bool {
	return name == "localhost" || strings.HasSuffix(name, ".localhost") || net.ParseIP(name).IsLoopback()
}

// Refuse answers with a problem, as RFC 9457 has it.
func Refuse(w http.ResponseWriter, status int, detail string) {
	w.Header().Set("Content-Type", "application/problem+json")
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(struct { // the caller may have hung up
		Title  string `json:"title"`
		Status int    `json:"status"`
		Detail string `json:"detail"`
	}{http.StatusText(status), status, detail})
}
