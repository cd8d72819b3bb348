package rpc

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"sync/atomic"
	"time"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/base/clock"
	"github.com/belay/belay/internal/base/text"
	"github.com/belay/belay/internal/server/auth"
	"github.com/belay/belay/starter"
)

const (
	// outageWait is how long a call that is safe to repeat waits for a server that has answered before.
	outageWait = time.Minute
	retryEvery = 300 * time.Millisecond
)

// A Client has the methods of [starter.Client] and [users.Manager], for another machine's server.
type Client struct {
	*connection
	*files
}

// A connection calls a server.
type connection struct {
	url, token string
	note       func(string)
	// answered is set once the server has.
	answered atomic.Bool
}

// Open returns the client of the server at an address. Of the options it takes Home, Trust, Note and Progress.
func Open(address, token string, opts starter.Options) (*Client, error) {
	address = strings.TrimRight(strings.TrimSpace(address), "/")
	switch parsed, err := url.Parse(address); {
	case err != nil || parsed.Scheme != "http" && parsed.Scheme != "https" || parsed.Host == "" || parsed.User != nil:
		return nil, belay.Invalid("BELAY_URL must be like https://belay.example.com")
	case parsed.Scheme == "http" && !auth.IsLoopback(parsed.Hostname()):
		return nil, belay.Invalid("BELAY_URL=%s would send the token over the network in the clear; use https, or a tunnel to localhost", address)
	case strings.TrimSpace(token) == "":
		return nil, belay.Invalid("BELAY_URL is set, and BELAY_TOKEN is not; an admin of that server gets you one with `belay user add`")
	}
	c := &connection{url: address, token: strings.TrimSpace(token), note: opts.Note}
	return &Client{c, &files{connection: c, opts: opts}}, nil
}

// web follows no redirect, which would turn a call into a GET.
var web = &http.Client{CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }}

// once makes a call that may not be repeated.
func (m method[In, Out]) once(ctx context.Context, c *connection, in In) (result Out, _ error) {
	body, encodeErr := json.Marshal(in)
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, c.url+prefix+m.name, bytes.NewReader(body))
	if err := cmp.Or(encodeErr, err); err != nil {
		return result, err
	}
	req.Header.Set("Authorization", "Bearer "+c.token)
	resp, err := web.Do(req)
	if err != nil {
		return result, cmp.Or(ctx.Err(), fmt.Errorf("%w at %s: %w", errUnavailable, c.url, errors.Unwrap(err)))
	}
	defer resp.Body.Close()
	var out struct {
		reply[Out]
		Detail string
	}
	switch err := json.NewDecoder(resp.Body).Decode(&out); {
	case resp.StatusCode == http.StatusUnauthorized:
		return result, belay.Invalid("%s does not take BELAY_TOKEN; it may have been revoked", c.url)
	case resp.StatusCode >= http.StatusInternalServerError, resp.StatusCode == http.StatusOK && err != nil:
		return result, cmp.Or(ctx.Err(), fmt.Errorf("%w at %s: %s", errUnavailable, c.url, resp.Status))
	case resp.StatusCode != http.StatusOK:
		return result, fmt.Errorf("call %s: %s", c.url, cmp.Or(text.Line(out.Detail, 300), resp.Status))
	}
	c.answered.Store(true)
	for _, note := range out.Notes {
		c.note(note)
	}
	if out.Error != nil {
		return out.Result, out.Error
	}
	return out.Result, nil
}

// call makes a call that is safe to repeat, and so waits out a restart of the server.
func (m method[In, Out]) call(ctx context.Context, c *connection, in In) (Out, error) {
	for began := time.Now(); ; {
		result, err := m.once(ctx, c, in)
		if !errors.Is(err, errUnavailable) || !c.answered.Load() || time.Since(began) > outageWait || clock.Sleep(ctx, retryEvery) != nil {
			return result, err
		}
	}
}

// poll is call for whoever watches a run, which goes on however long the link is down.
func (m method[In, Out]) poll(ctx context.Context, c *connection, in In) (Out, error) {
	for said := false; ; said = true {
		result, err := m.once(ctx, c, in)
		if !errors.Is(err, errUnavailable) || !c.answered.Load() {
			return result, err
		}
		if !said && m.name != wait.name { // which is called beside the log's
			c.note("the server does not answer; trying again")
		}
		if err := clock.Sleep(ctx, retryEvery); err != nil {
			return result, err
		}
	}
}
