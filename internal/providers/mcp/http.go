package mcp

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync/atomic"

	"github.com/belay/belay/internal/base/secret"
	"github.com/belay/belay/internal/config/oauth"
)

const maxRedirects = 10

// stayOnHost keeps a server's headers and tokens from going to another.
func stayOnHost(req *http.Request, via []*http.Request) error {
	switch first := via[0].URL; {
	case !strings.EqualFold(req.URL.Host, first.Host):
		return fmt.Errorf("the server redirects to another host, %s; if you trust that one, give it as the url", req.URL.Host)
	case len(via) > maxRedirects:
		return fmt.Errorf("the server redirects more than %d times", maxRedirects)
	case first.Scheme == "https":
		req.URL.Scheme = "https" // a server behind a proxy may not know that it is reached so
	}
	return nil
}

// A transport gives requests their headers, with their secrets, or else the user's login.
type transport struct {
	url     string
	headers map[string]string
	logins  oauth.Logins
	// needsLogin says that the last request was refused for want of one.
	needsLogin atomic.Bool
}

func (t *transport) RoundTrip(req *http.Request) (resp *http.Response, err error) {
	req = req.Clone(req.Context())
	for name, value := range t.headers {
		req.Header.Set(name, secret.Expand(value))
	}
	if req.Header.Get("Authorization") == "" {
		resp, err = t.logins.Send(t.url, req)
		t.needsLogin.Store(errors.Is(err, oauth.ErrNoLogin))
	} else {
		resp, err = http.DefaultTransport.RoundTrip(req)
	}
	if err != nil {
		return nil, err
	}
	if resp.StatusCode == http.StatusMovedPermanently || resp.StatusCode == http.StatusFound {
		resp.StatusCode = http.StatusTemporaryRedirect // or the POST would become a GET
	}
	if r := recordingIn(req.Context()); r != nil {
		resp.Body = struct {
			io.Reader
			io.Closer
		}{io.TeeReader(resp.Body, r), resp.Body}
	}
	return resp, nil
}
