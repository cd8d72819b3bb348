package auth

import (
	"cmp"
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"
)

const (
	loginPath  = "/login"
	ticketLife = 10 * time.Minute
	cookieLife = 30 * 24 * time.Hour
	// oneUse begins a ticket that is good for one use.
	oneUse = "once"
)

// Link returns an address that signs a browser in, and takes it to a run's page
// or else to the list. It works for ten minutes, and does not reveal the token.
func (a *Authenticator) Link(run string) string { return a.link("any", run) }

// OneUseLink is an [Authenticator.Link] for a command line, which other users can read.
func (a *Authenticator) OneUseLink(run string) string { return a.link(oneUse+rand.Text()[:8], run) }

// browserHost returns the host and port under which a browser may have its cookie.
// A browser sends a cookie to every port of a host, an agent's dev server too. So
// on loopback that is a name which only this home's owner can know.
func (a *Authenticator) browserHost(host string) string {
	given := &url.URL{Host: host}
	if !strings.HasPrefix(a.URL, "http:") || !IsLoopback(strings.ToLower(given.Hostname())) {
		return host
	}
	return net.JoinHostPort("belay-"+a.sign("host")[:12]+".localhost", cmp.Or(given.Port(), "80"))
}

// PageURL returns the server's address for a browser.
func (a *Authenticator) PageURL() string {
	address, _ := url.Parse(a.URL)
	address.Host = a.browserHost(address.Host)
	return address.String()
}

func (a *Authenticator) link(kind, run string) string {
	query := url.Values{"ticket": {a.issue("ticket", kind, ticketLife)}}
	if run != "" {
		query.Set("run", run)
	}
	return a.PageURL() + loginPath + "?" + query.Encode()
}

func (a *Authenticator) login(w http.ResponseWriter, r *http.Request) {
	ticket := r.URL.Query().Get("ticket")
	good := a.verify("ticket", ticket)
	if host := a.browserHost(r.Host); good && host != r.Host && host != r.Host+":80" {
		http.Redirect(w, r, "http://"+host+r.URL.RequestURI(), http.StatusSeeOther)
		return
	}
	if good && strings.HasPrefix(ticket, oneUse) {
		_, used := a.used.LoadOrStore(ticket, true)
		good = !used
	}
	if !good {
		unauthorized(w, r, "This link has expired. Run `belay ui` for a new one.")
		return
	}
	http.SetCookie(w, &http.Cookie{
		Name: a.cookieName(), Value: a.issue(cookiePurpose(r), "browser", cookieLife), Path: "/", MaxAge: int(cookieLife.Seconds()),
		HttpOnly: true, SameSite: http.SameSiteLaxMode, Secure: strings.HasPrefix(a.URL, "https:"),
	})
	page := "/"
	if run := r.URL.Query().Get("run"); run != "" {
		page = "/runs/" + url.PathEscape(run)
	}
	http.Redirect(w, r, page, http.StatusSeeOther)
}

// cookiePurpose binds a cookie to the name of the host that it was given under.
func cookiePurpose(r *http.Request) string {
	return "cookie for " + (&url.URL{Host: r.Host}).Hostname()
}

// cookieName differs between homes, which share a host.
func (a *Authenticator) cookieName() string { return "belay_" + a.sign("name")[:8] }

// hasCookie lets another site link to a page, and do no more with the user's cookie.
func (a *Authenticator) hasCookie(r *http.Request) bool {
	cookie, err := r.Cookie(a.cookieName())
	site := r.Header.Get("Sec-Fetch-Site")
	follows := r.Method == http.MethodGet && r.Header.Get("Sec-Fetch-Dest") == "document"
	return err == nil && a.verify(cookiePurpose(r), cookie.Value) && (site == "" || site == "same-origin" || follows)
}

// issue returns a value with an expiry, signed with the token for one purpose.
func (a *Authenticator) issue(purpose, value string, life time.Duration) string {
	value = fmt.Sprint(value, ".", time.Now().Add(life).Unix())
	return value + "." + a.sign(purpose+" "+value)
}

func (a *Authenticator) verify(purpose, signed string) bool {
	parts := strings.SplitN(signed, ".", 3)
	if len(parts) < 3 {
		return false
	}
	expiry, _ := strconv.ParseInt(parts[1], 10, 64)
	return equalSecrets(parts[2], a.sign(purpose+" "+parts[0]+"."+parts[1])) && time.Now().Unix() < expiry
}

func (a *Authenticator) sign(words string) string {
	mac := hmac.New(sha256.New, []byte(a.token))
	mac.Write([]byte(words))
	return hex.EncodeToString(mac.Sum(nil)[:16])
}
