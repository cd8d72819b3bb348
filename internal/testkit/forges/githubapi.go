package forges

import (
	"bytes"
	"cmp"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/cgi" //nolint:gosec // for git's own server, in tests
	"net/http/httptest"
	"os/exec"
	"strconv"
	"strings"
	"time"

	"github.com/belay/belay/internal/testkit"
)

// An API serves the stand-in's REST API and git, with GitHub's rules for headers, pages and rates.
type API struct {
	*http.ServeMux
	state *githubState
	// logs is the other host, to which a request for a log is redirected.
	logs string

	// left requests may be made before reset, unless that has passed.
	left  int
	reset time.Time
	// refused says that the client has been told to wait until reset.
	refused   bool
	secondary bool
	counted   int
	described *description
}

// A route answers with a status, and what goes into the JSON.
type route func(r *request) (status int, answer any)

type request struct {
	*http.Request
	// content is its JSON, and header that of the answer.
	content []byte
	header  http.Header
}

func newAPI(s *githubState, root string) *API {
	a := &API{ServeMux: http.NewServeMux(), state: s}
	for pattern, serve := range a.routes() {
		method, path, _ := strings.Cut(pattern, " ")
		a.HandleFunc(method+" /api/v3/repos/{owner}/{repo}"+path, func(w http.ResponseWriter, r *http.Request) { a.serve(w, r, "/repos/{owner}/{repo}"+path, serve) })
	}
	a.HandleFunc("/api/", func(w http.ResponseWriter, r *http.Request) {
		s.tb.Errorf("the stand-in for GitHub has no %s %s", r.Method, r.URL)
		http.NotFound(w, r)
	})
	git, err := exec.LookPath("git")
	testkit.Check(s.tb, err)
	backend := &cgi.Handler{Path: git, Args: []string{"http-backend"}, Env: append([]string{"GIT_PROJECT_ROOT=" + root, "GIT_HTTP_EXPORT_ALL=1", "REMOTE_USER=" + Belay}, testkit.GitEnv...)}
	a.HandleFunc("/", func(w http.ResponseWriter, r *http.Request) {
		if _, password, _ := r.BasicAuth(); password != githubToken {
			w.Header().Set("WWW-Authenticate", `Basic realm="GitHub"`)
			w.WriteHeader(http.StatusUnauthorized)
			return
		}
		backend.ServeHTTP(w, r)
	})
	logs := httptest.NewServer(http.HandlerFunc(a.serveLog))
	s.tb.Cleanup(logs.Close)
	a.logs = strings.Replace(logs.URL, "127.0.0.1", "localhost", 1)
	return a
}

// Limit allows only some more requests until a time. A secondary limit says so in Retry-After.
func (a *API) Limit(requests int, until time.Time, secondary bool) {
	a.state.mu.Lock()
	defer a.state.mu.Unlock()
	a.left, a.reset, a.secondary, a.refused = requests, until.Truncate(time.Second), secondary, false
}

// Counted returns how many requests have counted against the rate limit.
func (a *API) Counted() int {
	a.state.mu.Lock()
	defer a.state.mu.Unlock()
	return a.counted
}

func (a *API) serve(w http.ResponseWriter, r *http.Request, path string, do route) {
	content, _ := io.ReadAll(r.Body)
	a.state.mu.Lock()
	defer a.state.mu.Unlock()
	req := &request{r, content, w.Header()}
	status, answer := a.refusal(req)
	if status == 0 {
		status, answer = do(req)
	}
	encoded, _ := json.Marshal(answer)
	if a.described != nil && status < http.StatusBadRequest {
		a.described.check(req, path, status, encoded)
	}
	tag := fmt.Sprintf(`W/"%x"`, sha256.Sum256(encoded))
	if r.Method == http.MethodGet && status == http.StatusOK {
		w.Header().Set("ETag", tag)
	}
	if r.Header.Get("If-None-Match") == tag {
		w.Header().Del("Link")
		w.WriteHeader(http.StatusNotModified)
		return
	}
	a.counted, a.left = a.counted+1, a.left-1
	w.Header().Set("Content-Type", "application/json; charset=utf-8")
	w.WriteHeader(status)
	_, _ = io.Copy(w, bytes.NewReader(encoded))
}

// refusal returns a status of 0 for a request that may go on.
func (a *API) refusal(r *request) (int, any) {
	limited := a.left <= 0 && time.Now().Before(a.reset)
	if limited && a.refused {
		a.state.tb.Errorf("%s %s came although GitHub had said to wait", r.Method, r.URL)
	}
	a.refused = limited
	switch {
	case r.UserAgent() == "" || strings.HasPrefix(r.UserAgent(), "Go-http-client"):
		return failure(http.StatusForbidden, "Please make sure your request has a User-Agent header")
	case cmp.Or(r.Header.Get("X-GitHub-Api-Version"), "2022-11-28") != "2022-11-28":
		return failure(http.StatusBadRequest, "Bad Request")
	case r.Header.Get("Authorization") != "Bearer "+githubToken:
		return failure(http.StatusUnauthorized, "Bad credentials")
	case limited && a.secondary:
		r.header.Set("Retry-After", strconv.Itoa(int(time.Until(a.reset).Seconds())+1))
		return failure(http.StatusForbidden, "You have exceeded a secondary rate limit.")
	case limited:
		r.header.Set("X-RateLimit-Remaining", "0")
		r.header.Set("X-RateLimit-Reset", strconv.FormatInt(a.reset.Unix(), 10))
		return failure(http.StatusForbidden, "API rate limit exceeded")
	case r.PathValue("owner")+"/"+r.PathValue("repo") != githubRepo:
		return notFound()
	}
	return 0, nil
}

func failure(status int, message string) (int, any) { return status, body{"message": message} }

func notFound() (int, any) { return failure(http.StatusNotFound, "Not Found") }

// page returns the items that a request asks for, and links to the next.
func page[T any](r *request, items []T, show func(T) body) []body {
	query := r.URL.Query()
	size, _ := strconv.Atoi(cmp.Or(query.Get("per_page"), "30"))
	number, _ := strconv.Atoi(cmp.Or(query.Get("page"), "1"))
	size = min(size, 100)
	if number*size < len(items) {
		query.Set("page", strconv.Itoa(number+1))
		r.header.Set("Link", fmt.Sprintf(`<http://%s%s?%s>; rel="next"`, r.Host, r.URL.Path, query.Encode()))
	}
	shown := []body{}
	for _, item := range items[min((number-1)*size, len(items)):min(number*size, len(items))] {
		shown = append(shown, show(item))
	}
	return shown
}

func (a *API) serveLog(w http.ResponseWriter, r *http.Request) {
	a.state.mu.Lock()
	defer a.state.mu.Unlock()
	if r.Header.Get("Authorization") != "" {
		a.state.tb.Error("the token was sent to the host of the logs")
	}
	for _, c := range a.state.checks {
		if r.URL.Path == fmt.Sprint("/", c.id) {
			fmt.Fprintf(w, "%s%s\n##[error]Process completed with exit code 1.\n%s", strings.Repeat("building\n", 5000), c.text, strings.Repeat("cleaning up\n", 5000))
		}
	}
}
