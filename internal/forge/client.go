package forge

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/belay/belay/internal/base/text"
)

const (
	// maxAnswer is the size limit of one answer, and maxCached that of all those which are kept.
	maxAnswer = 64 << 20
	maxCached = 32 << 20
	// maxPages bounds one list.
	maxPages = 200
	// githubPage is the most items that GitHub puts on a page.
	githubPage = 100
)

// A RateLimit is a forge's word that it will answer nothing until a time.
type RateLimit struct{ Until time.Time }

func (l *RateLimit) Error() string {
	return "the forge's rate limit is reached until " + l.Until.Format(time.TimeOnly)
}

// A Client calls forges. It asks only whether an answer has changed, which GitHub does not count
// against its limit, and sends nothing while a limit holds. The zero value is ready, for many goroutines.
type Client struct {
	mu sync.Mutex
	// answers is by token and URL, and limits by token.
	answers map[string]answer
	cached  int
	limits  map[string]time.Time
}

type answer struct {
	body   []byte
	header http.Header
}

// Repo returns the repository of an endpoint, for one goroutine.
func (c *Client) Repo(e Endpoint) Repo {
	r := &repo{Endpoint: e, client: c, writers: map[string]bool{}}
	switch {
	case !e.GitHub:
		r.api = e.URL + "/api/v1"
		return gitea{r}
	case e.URL == GitHubURL:
		r.api = "https://api.github.com"
	default:
		r.api = e.URL + "/api/v3"
	}
	return github{r}
}

// web sends no token on to the other host that a log is redirected to.
var web = &http.Client{Timeout: 2 * time.Minute}

// call makes a request to a path below the repository's.
func (r *repo) call(ctx context.Context, method, path string, body []byte) (answer, error) {
	req, err := http.NewRequestWithContext(ctx, method, r.api+"/repos/"+r.Repo+path, bytes.NewReader(body))
	if err != nil {
		return answer{}, err
	}
	key := r.Token + req.URL.String()
	known, until := r.client.recall(r.Token, key)
	if time.Now().Before(until) {
		return answer{}, &RateLimit{until}
	}
	req.Header = http.Header{"Authorization": {"Bearer " + r.Token}, "User-Agent": {"belay"}, "Content-Type": {"application/json"}}
	if r.GitHub {
		req.Header.Set("Accept", "application/vnd.github+json")
		req.Header.Set("X-GitHub-Api-Version", "2022-11-28")
	}
	if tag := known.header.Get("ETag"); tag != "" && method == http.MethodGet {
		req.Header.Set("If-None-Match", tag)
	}
	resp, err := web.Do(req)
	if err != nil {
		return answer{}, err
	}
	defer resp.Body.Close()
	got := answer{header: resp.Header}
	got.body, err = io.ReadAll(io.LimitReader(resp.Body, maxAnswer))
	switch until := limitedUntil(resp, got.body); {
	case err != nil:
		return answer{}, err
	case !until.IsZero():
		r.client.hold(r.Token, until)
		return answer{}, &RateLimit{until}
	case resp.StatusCode == http.StatusNotModified:
		return known, nil
	case resp.StatusCode == http.StatusNotFound:
		return answer{}, fmt.Errorf("%s %s: %w", method, req.URL.Path, ErrNotFound)
	case resp.StatusCode >= http.StatusMultipleChoices:
		return answer{}, &refusal{resp.StatusCode, fmt.Sprintf("%s %s: %s: %s", method, req.URL.Path, resp.Status, text.Line(string(got.body), 300))}
	}
	if method == http.MethodGet && resp.Header.Get("ETag") != "" {
		r.client.remember(key, got)
	}
	return got, nil
}

type refusal struct {
	status  int
	message string
}

func (r *refusal) Error() string { return r.message }

// IsRefusal reports whether the same request would fail in the same way later.
func IsRefusal(err error) bool {
	refused, ok := errors.AsType[*refusal](err)
	return errors.Is(err, ErrNotFound) || ok && refused.status < http.StatusInternalServerError
}

// limitedUntil returns when a request that has met a rate limit may be made again, or else the zero time.
func limitedUntil(resp *http.Response, body []byte) time.Time {
	seconds, _ := strconv.Atoi(resp.Header.Get("Retry-After"))
	reset, _ := strconv.ParseInt(resp.Header.Get("X-RateLimit-Reset"), 10, 64)
	switch {
	case resp.StatusCode != http.StatusForbidden && resp.StatusCode != http.StatusTooManyRequests:
	case seconds > 0:
		return time.Now().Add(time.Duration(seconds) * time.Second)
	case resp.Header.Get("X-RateLimit-Remaining") == "0" && reset > 0:
		return time.Unix(reset+1, 0)
	case resp.StatusCode == http.StatusTooManyRequests || bytes.Contains(body, []byte("rate limit")):
		return time.Now().Add(time.Minute)
	}
	return time.Time{}
}

func (c *Client) recall(token, key string) (answer, time.Time) {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.answers[key], c.limits[token]
}

func (c *Client) remember(key string, a answer) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.answers == nil || c.cached > maxCached {
		c.answers, c.cached = map[string]answer{}, 0
	}
	c.cached += len(a.body) - len(c.answers[key].body)
	c.answers[key] = a
}

func (c *Client) hold(token string, until time.Time) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.limits == nil {
		c.limits = map[string]time.Time{}
	}
	c.limits[token] = until
}

func get[T any](ctx context.Context, r *repo, path string) (value T, _ error) {
	got, err := r.call(ctx, http.MethodGet, path, nil)
	if err != nil {
		return value, err
	}
	err = json.Unmarshal(got.body, &value)
	return value, err
}

func post[T, Body any](ctx context.Context, r *repo, path string, body Body) (value T, _ error) {
	encoded, encodeErr := json.Marshal(body)
	got, err := r.call(ctx, http.MethodPost, path, encoded)
	if err := cmp.Or(encodeErr, err); err != nil {
		return value, err
	}
	err = json.Unmarshal(got.body, &value)
	return value, err
}

// list returns the items of every page. Key, if set, is where a page that is an object has them.
func list[T any](ctx context.Context, r *repo, path, key string) (all []T, _ error) {
	separator, size := "?", "limit=50"
	if strings.Contains(path, "?") {
		separator = "&"
	}
	if r.GitHub {
		size = fmt.Sprint("per_page=", githubPage)
	}
	var before []byte
	for page := 1; page <= maxPages; page++ {
		got, err := r.call(ctx, http.MethodGet, fmt.Sprint(path, separator, size, "&page=", page), nil)
		var object map[string]json.RawMessage
		if key != "" && json.Unmarshal(got.body, &object) == nil {
			got.body = object[key]
		}
		var items []T
		if err == nil && len(got.body) > 0 {
			err = json.Unmarshal(got.body, &items)
		}
		// Gitea links to the next page of only some lists, and gives others whole whatever page is asked for.
		if err != nil || len(items) == 0 || bytes.Equal(got.body, before) {
			return all, err
		}
		all, before = append(all, items...), got.body
		// A full page that has not changed may have gained a next one.
		if r.GitHub && len(items) < githubPage && !strings.Contains(got.header.Get("Link"), `rel="next"`) {
			return all, nil
		}
	}
	return nil, fmt.Errorf("GET %s: there are more than %d pages", path, maxPages)
}
