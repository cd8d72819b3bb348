package egress

import (
	"bytes"
	"compress/gzip"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"

	"github.com/belay/belay/internal/base/hosts"
	"github.com/belay/belay/internal/base/secret"
)

// A Secret is one that commands know only by its [Placeholder].
type Secret struct {
	Name, Value string
	Hosts       hosts.List
}

// Placeholder returns what commands get for a secret. It never changes, so a file may keep it across a fork.
func Placeholder(name string) string { return "belay-placeholder-" + name + "-value" }

// A swap puts secrets into one request, and takes them out of its response.
type swap struct {
	secrets []Secret
	// sent holds each form in which a server may have a secret.
	sent []string
}

func newSwap(secrets []Secret) *swap {
	s := &swap{secrets: secrets}
	for _, bound := range secrets {
		s.sent = append(s.sent, bound.Value, url.QueryEscape(bound.Value))
	}
	return s
}

// prepare asks for a response that can be searched, and may reveal the secrets.
//
// They go only where credentials do: into headers, and the query of a GET. A server may store what
// is in a body, or in the query of another method, and hand it back in a form that nothing finds.
func (s *swap) prepare(r *http.Request, reveal bool) {
	if len(s.secrets) == 0 {
		return
	}
	r.Header.Del("Sec-WebSocket-Extensions")
	r.Header.Del("Grpc-Accept-Encoding")
	r.Header.Set("Accept-Encoding", "identity")
	if !reveal {
		return
	}
	for name, values := range r.Header {
		for i, value := range values {
			values[i] = s.revealInHeader(name, value)
		}
	}
	if r.Method == http.MethodGet {
		r.URL.RawQuery = s.reveal(r.URL.RawQuery, url.QueryEscape)
	}
}

func (s *swap) revealInHeader(name, value string) string {
	asIs := func(secret string) string { return secret }
	scheme, encoded, _ := strings.Cut(value, " ")
	login, err := base64.StdEncoding.DecodeString(encoded)
	if name != "Authorization" || !strings.EqualFold(scheme, "Basic") || err != nil {
		return s.reveal(value, asIs)
	}
	if revealed := s.reveal(string(login), asIs); revealed != string(login) {
		encoded = base64.StdEncoding.EncodeToString([]byte(revealed))
		s.sent = append(s.sent, strings.TrimRight(encoded, "="))
	}
	return scheme + " " + encoded
}

func (s *swap) reveal(text string, encode func(string) string) string {
	for _, bound := range s.secrets {
		text = strings.ReplaceAll(text, Placeholder(bound.Name), encode(bound.Value))
	}
	return text
}

// conceal takes the secrets out of a response. A header gets the placeholder, so that a link in it works.
// The body gets as many stars, which keeps the lengths in any format right.
func (s *swap) conceal(response *http.Response) error {
	if len(s.secrets) == 0 {
		return nil
	}
	mask := secret.Stars(s.sent)
	s.concealHeader(response.Header, mask)
	body := &concealedBody{from: response.Body, Closer: response.Body, atEnd: func() { s.concealHeader(response.Trailer, mask) }}
	body.masked = mask.Writer(&body.ready)
	switch encoding := strings.ToLower(response.Header.Get("Content-Encoding")); {
	case encoding == "" || encoding == "identity" || response.Body == http.NoBody:
	case encoding == "gzip":
		plain, err := gzip.NewReader(response.Body)
		if err != nil {
			return err
		}
		body.from, response.ContentLength = plain, -1
		response.Header.Del("Content-Encoding")
		response.Header.Del("Content-Length")
	default:
		return fmt.Errorf("its answer is compressed with %.20q, so it cannot be searched for the secret", encoding)
	}
	if upgraded, ok := response.Body.(io.Writer); ok {
		response.Body = struct {
			io.ReadCloser
			io.Writer
		}{body, upgraded}
	} else {
		response.Body = body
	}
	return nil
}

func (s *swap) concealHeader(header http.Header, mask secret.Mask) {
	for _, values := range header {
		for i, value := range values {
			for _, bound := range s.secrets {
				value = strings.NewReplacer(bound.Value, Placeholder(bound.Name), url.QueryEscape(bound.Value), Placeholder(bound.Name)).Replace(value)
			}
			values[i] = mask.Hide(value)
		}
	}
}

func (s *swap) concealError(err error) error {
	if hidden := secret.Stars(s.sent).Hide(err.Error()); hidden != err.Error() {
		return errors.New(hidden)
	}
	return err
}

// A concealedBody reads a body through a mask.
type concealedBody struct {
	io.Closer
	from io.Reader
	// masked leads to ready.
	masked io.WriteCloser
	ready  bytes.Buffer
	atEnd  func()
	err    error
}

func (b *concealedBody) Read(p []byte) (int, error) {
	for b.ready.Len() == 0 && b.err == nil && len(p) > 0 {
		var n int
		n, b.err = b.from.Read(p)
		_, _ = b.masked.Write(p[:n]) // a buffer takes all
		if errors.Is(b.err, io.EOF) {
			_ = b.masked.Close()
			b.atEnd()
		}
	}
	if b.ready.Len() == 0 {
		return 0, b.err
	}
	return b.ready.Read(p)
}
