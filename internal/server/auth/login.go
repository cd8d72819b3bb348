package auth

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"net/url"
	"regexp"
	"strings"
	"time"

	"github.com/belay/belay/internal/store"
)

const (
	loginPath  = "/login"
	cookieLife = 30 * 24 * time.Hour
)

// A SignInPage is what a browser that is not signed in is shown.
type SignInPage struct {
	// Problem says why the last try has failed, if one has.
	Problem string
	// Next is the path to go to afterwards.
	Next string
	// Provider is the address that signs in by OpenID Connect, or "".
	Provider string
}

// turnAway answers a person with the page to sign in on, and a program in JSON.
func (a *Authenticator) turnAway(w http.ResponseWriter, r *http.Request, cause error, next, problem string) {
	switch {
	case !errors.Is(cause, errUnknown):
		Refuse(w, http.StatusServiceUnavailable, "the store does not answer")
	case strings.Contains(r.Header.Get("Accept"), "text/html"):
		page := SignInPage{Problem: problem, Next: localPath(next)}
		if a.Settings().Issuer != "" {
			page.Provider = a.URL + providerPath + "?" + url.Values{"next": {page.Next}}.Encode()
		}
		a.ShowSignIn(w, page)
	default:
		w.Header().Set("WWW-Authenticate", `Bearer realm="belay"`)
		Refuse(w, http.StatusUnauthorized, cmp.Or(problem, "Send a user's token, or the BELAY_TOKEN of `belay server env`, as a bearer token."))
	}
}

var ownPath = regexp.MustCompile(`^/\w[!-\[\]-~]*$`)

// localPath returns a path if that cannot lead to another site, and otherwise that of the list.
func localPath(path string) string {
	if !ownPath.MatchString(path) || strings.HasPrefix(path, "/log") {
		return "/"
	}
	return path
}

// useLink is the end of every way to sign in.
func (a *Authenticator) useLink(w http.ResponseWriter, r *http.Request) {
	ctx, next := r.Context(), localPath(r.FormValue("next"))
	link, valid := a.readTicket("link", r.FormValue("ticket"))
	if host := a.browserHost(r.Host); valid && host != r.Host && host != r.Host+":80" {
		http.Redirect(w, r, "http://"+host+r.URL.RequestURI(), http.StatusSeeOther)
		return
	}
	account, err := store.Account{}, errUnknown
	if valid {
		account, err = a.accountOf(ctx, link)
	}
	if err == nil {
		err = a.useOnce(ctx, link)
	}
	if err == nil {
		a.setCookie(w, a.cookieName(), a.issue(cookiePurpose(r), a.newTicket(account), cookieLife), cookieLife)
	} else if _, signedOut := a.sessionOfCookie(r); signedOut != nil {
		var problem string
		if r.FormValue("ticket") != "" {
			problem = "This link has been used, or has expired. Run `belay ui` for a new one."
		}
		a.turnAway(w, r, err, next, problem)
		return
	}
	http.Redirect(w, r, next, http.StatusSeeOther)
}

func (a *Authenticator) useOnce(ctx context.Context, t ticket) error {
	isFirst, err := a.Client.Store().Users.UseTicket(ctx, t.id, t.expires)
	if err == nil && !isFirst {
		return errUnknown
	}
	return err
}

func (a *Authenticator) useToken(w http.ResponseWriter, r *http.Request) {
	r.Body = http.MaxBytesReader(w, r.Body, 64<<10)
	account, err := a.accountOfToken(r.Context(), r.PostFormValue("token"))
	if err != nil {
		a.turnAway(w, r, err, r.PostFormValue("next"), "That is no token of this server's.")
		return
	}
	http.Redirect(w, r, a.Link(account, localPath(r.PostFormValue("next"))), http.StatusSeeOther)
}

// signOut ends a session for good, so that a copy of its cookie is of no use.
func (a *Authenticator) signOut(w http.ResponseWriter, r *http.Request) {
	s, err := a.sessionOfCookie(r)
	if err == nil {
		err = a.useOnce(r.Context(), s.cookie)
	}
	if err != nil && !errors.Is(err, errUnknown) {
		a.turnAway(w, r, err, "/", "")
		return
	}
	a.setCookie(w, a.cookieName(), "", -time.Second)
	http.Redirect(w, r, "/", http.StatusSeeOther)
}

func (a *Authenticator) setCookie(w http.ResponseWriter, name, value string, life time.Duration) {
	http.SetCookie(w, &http.Cookie{
		Name: name, Value: value, Path: "/", MaxAge: int(life.Seconds()), HttpOnly: true, SameSite: http.SameSiteLaxMode, Secure: strings.HasPrefix(a.URL, "https:"),
	})
}

// cookiePurpose binds a cookie to the name of the host that it was given under.
func cookiePurpose(r *http.Request) string {
	return "cookie for " + (&url.URL{Host: r.Host}).Hostname()
}

// cookieName differs between homes, which share a host.
func (a *Authenticator) cookieName() string { return "belay_" + a.sign("name")[:8] }

// sessionOfCookie lets another site link to a page, and do no more with the user's cookie.
func (a *Authenticator) sessionOfCookie(r *http.Request) (s session, _ error) {
	cookie, err := r.Cookie(a.cookieName())
	site := r.Header.Get("Sec-Fetch-Site")
	follows := r.Method == http.MethodGet && r.Header.Get("Sec-Fetch-Dest") == "document"
	if err != nil || site != "" && site != "same-origin" && !follows {
		return s, errUnknown
	}
	var valid bool
	s.cookie, valid = a.readTicket(cookiePurpose(r), cookie.Value)
	if !valid {
		return s, errUnknown
	}
	if signedOut, err := a.Client.Store().Users.IsUsed(r.Context(), s.cookie.id); signedOut || err != nil {
		return s, cmp.Or(err, errUnknown)
	}
	s.account, err = a.accountOf(r.Context(), s.cookie)
	return s, err
}

func (a *Authenticator) accountOf(ctx context.Context, t ticket) (account store.Account, err error) {
	if t.user != "" {
		account, err = a.Client.Store().Users.ByID(ctx, t.user)
	}
	if err == nil && (account.ID != t.user || a.stampOf(account) != t.stamp) {
		err = errUnknown
	}
	return account, err
}
