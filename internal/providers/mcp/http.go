package mcp

import (
	"fmt"
	"io"
	"net/http"
	"strings"

	"github.com/belay/belay/internal/base/secret"
)

const maxRedirects = 10

// httpClient sends headers, with their secrets, to one host, and copies its answers to received.
func httpClient(headers map[string]string, received io.Writer) *http.Client {
	return &http.Client{Transport: transport{headers, received}, CheckRedirect: stayOnHost}
}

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

type transport struct {
	headers  map[string]string
	received io.Writer
}

func (t transport) RoundTrip(req *http.Request) (*http.Response, error) {
	req = req.Clone(req.Context())
	for name, value := range t.headers {
		req.Header.Set(name, secret.Expand(value))
	}
	resp, err := http.DefaultTransport.RoundTrip(req)
	if err != nil {
		return nil, err
	}
	if resp.StatusCode == http.StatusMovedPermanently || resp.StatusCode == http.StatusFound {
		resp.StatusCode = http.StatusTemporaryRedirect // or the POST would become a GET
	}
	resp.Body = tee(resp.Body, t.received)
	return resp, nil
}
