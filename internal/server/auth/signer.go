package auth

import (
	"cmp"
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"crypto/subtle"
	"encoding/hex"
	"fmt"
	"net"
	"net/url"
	"strconv"
	"strings"
	"time"

	"github.com/belay/belay/internal/store"
)

const (
	// minToken is the length below which a token could be guessed.
	minToken = 16
	linkLife = 10 * time.Minute
)

// A Signer makes a server's links and cookies, with the home's token as its key.
type Signer struct {
	// URL is the address that callers know the server by.
	URL   string
	token string
}

// NewSigner returns that of the server at address.
func NewSigner(address, token string) (Signer, error) {
	if len(token) < minToken {
		return Signer{}, fmt.Errorf("the token must have %d characters or more", minToken)
	}
	return Signer{address, token}, nil
}

// Link returns an address that signs a browser in as a user, and takes it to a path.
// It works once, within ten minutes, and reveals no token.
func (s Signer) Link(as store.Account, path string) string {
	query := url.Values{"ticket": {s.issue("link", s.newTicket(as), linkLife)}}
	if path != "/" {
		query.Set("next", path)
	}
	return s.PageURL() + loginPath + "?" + query.Encode()
}

// HomeLink is [Signer.Link] for whoever has the home's token.
func (s Signer) HomeLink(path string) string { return s.Link(store.Account{}, path) }

// PageURL returns the server's address for a browser.
func (s Signer) PageURL() string {
	address, _ := url.Parse(s.URL)
	address.Host = s.browserHost(address.Host)
	return address.String()
}

// browserHost returns the host and port under which a browser may have its cookie.
// A browser sends a cookie to every port of a host, an agent's dev server too. So
// on loopback that is a name which only this home's users can know.
func (s Signer) browserHost(host string) string {
	given := &url.URL{Host: host}
	if !strings.HasPrefix(s.URL, "http:") || !IsLoopback(strings.ToLower(given.Hostname())) {
		return host
	}
	return net.JoinHostPort("belay-"+s.sign("host")[:12]+".localhost", cmp.Or(given.Port(), "80"))
}

// A ticket is what a link or a cookie says.
type ticket struct {
	id, user string
	// stamp changes with the user's token and identity, so that a new one of either ends their sessions.
	stamp   string
	expires time.Time
}

func (s Signer) newTicket(as store.Account) string {
	return rand.Text() + "~" + as.ID + "~" + s.stampOf(as)
}

func (s Signer) stampOf(as store.Account) string {
	return s.sign("stamp " + as.Token.String() + as.Identity)[:8]
}

func (s Signer) readTicket(purpose, signed string) (_ ticket, valid bool) {
	value, expires, valid := s.verify(purpose, signed)
	parts := strings.Split(value, "~")
	if !valid || len(parts) != 3 {
		return ticket{}, false
	}
	return ticket{parts[0], parts[1], parts[2], expires}, true
}

// issue returns a value that has no dot, with an expiry, signed for one purpose.
func (s Signer) issue(purpose, value string, life time.Duration) string {
	value = fmt.Sprint(value, ".", time.Now().Add(life).Unix())
	return value + "." + s.sign(purpose+" "+value)
}

func (s Signer) verify(purpose, signed string) (value string, expires time.Time, valid bool) {
	parts := strings.SplitN(signed, ".", 3)
	if len(parts) < 3 {
		return "", expires, false
	}
	seconds, _ := strconv.ParseInt(parts[1], 10, 64)
	expires = time.Unix(seconds, 0)
	return parts[0], expires, equalSecrets(parts[2], s.sign(purpose+" "+parts[0]+"."+parts[1])) && time.Now().Before(expires)
}

func (s Signer) sign(words string) string {
	mac := hmac.New(sha256.New, []byte(s.token))
	mac.Write([]byte(words))
	return hex.EncodeToString(mac.Sum(nil)[:16])
}

func equalSecrets(a, b string) bool { return subtle.ConstantTimeCompare([]byte(a), []byte(b)) == 1 }
