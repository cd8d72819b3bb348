package forges

import (
	"bytes"
	"crypto/hmac"
	"crypto/sha256"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os/exec"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/belay/belay/internal/testkit"
)

const (
	githubRepo  = "team/project"
	githubToken = "ghp_0123456789abcdefghijklmnopqrstuvwxyz"
)

// GitHub stands in for a GitHub Enterprise Server with one repository. This file has what people do there.
type GitHub struct {
	Repo
	API *API
}

// githubState is all that the stand-in holds.
type githubState struct {
	tb testing.TB
	// dir is the bare repository.
	dir, url string

	mu     sync.Mutex
	lastID int64
	issues []*issue
	checks []check
	hooks  []webhook
}

// An issue may be a pull request.
type issue struct {
	post
	Pull
	updated, merged           time.Time
	closed                    bool
	comments, labels, reviews []post
}

type post struct {
	id       int64
	by, text string
	at       time.Time
	// path and onLine are for a review.
	path, onLine string
}

type check struct {
	post
	commit, name, state string
}

type webhook struct{ url, secret string }

// StartGitHub starts one for the rest of a test. A request that GitHub would not take fails the test.
func StartGitHub(tb testing.TB, files testkit.Tree) GitHub {
	tb.Helper()
	root := tb.TempDir()
	s := &githubState{tb: tb, dir: root + "/" + githubRepo}
	testkit.Shell(tb, root, "git init -q --bare -b main "+githubRepo)
	api := newAPI(s, root)
	server := httptest.NewServer(api)
	tb.Cleanup(server.Close)
	s.url = server.URL
	return GitHub{Repo{Site: s, Kind: "github", URL: s.url, Token: githubToken, Name: githubRepo, tb: tb, remote: s.dir}.seed(files), api}
}

// git returns the output of a command in the repository, or "" if that fails.
func (s *githubState) git(args ...string) string {
	output, err := exec.Command("git", append([]string{"-C", s.dir}, args...)...).Output() //nolint:noctx // requests outlive the test's context
	if err != nil {
		return ""
	}
	return string(output)
}

func (s *githubState) commitOf(ref string) string {
	return strings.TrimSpace(s.git("rev-parse", "--verify", "--end-of-options", ref+"^{commit}"))
}

func (s *githubState) newPost(by, text string) post {
	s.lastID++
	return post{id: s.lastID, by: by, text: text, at: time.Now()}
}

func (s *githubState) addIssue(by string, p Pull) *issue {
	p.Number = len(s.issues) + 1
	s.issues = append(s.issues, &issue{post: s.newPost(by, p.Body), Pull: p, updated: time.Now()})
	return s.issues[p.Number-1]
}

// change does something with the lock held, and then tells the webhooks.
func (s *githubState) change(do func()) {
	s.mu.Lock()
	do()
	hooks := s.hooks
	s.mu.Unlock()
	event := []byte(`{"repository": {"full_name": "` + githubRepo + `"}}`)
	for _, hook := range hooks {
		mac := hmac.New(sha256.New, []byte(hook.secret))
		mac.Write(event)
		req, _ := http.NewRequestWithContext(s.tb.Context(), http.MethodPost, hook.url, bytes.NewReader(event))
		req.Header.Set("X-Hub-Signature-256", fmt.Sprintf("sha256=%x", mac.Sum(nil)))
		if resp, err := http.DefaultClient.Do(req); err == nil {
			_ = resp.Body.Close()
		}
	}
}

func (s *githubState) changeIssue(number int, do func(*issue)) {
	s.change(func() {
		do(s.issues[number-1])
		s.issues[number-1].updated = time.Now()
	})
}

func (s *githubState) OpenIssue(by, title, text string) (number int) {
	s.change(func() { number = s.addIssue(by, Pull{Title: title, Body: text}).Number })
	return number
}

func (s *githubState) EditIssue(number int, text string) {
	s.changeIssue(number, func(i *issue) { i.text = text })
}

func (s *githubState) Label(by string, number int) {
	s.changeIssue(number, func(i *issue) { i.labels = append(i.labels, s.newPost(by, "belay")) })
}

func (s *githubState) Comment(by string, number int, text string) {
	s.changeIssue(number, func(i *issue) { i.comments = append(i.comments, s.newPost(by, text)) })
}

func (s *githubState) Review(by string, number int, text, path, onLine string) {
	s.changeIssue(number, func(i *issue) {
		review := s.newPost(by, text)
		review.path, review.onLine = path, onLine
		i.reviews = append(i.reviews, review)
	})
}

// SetCheck makes a job of GitHub Actions, or a status if the name has a slash.
func (s *githubState) SetCheck(commit, name, state, log string) {
	s.change(func() { s.checks = append(s.checks, check{s.newPost(Bot, log), commit, name, state}) })
}

func (s *githubState) Merge(number int) {
	s.changeIssue(number, func(i *issue) {
		testkit.Shell(s.tb, s.tb.TempDir(), fmt.Sprintf("git clone -qb %s %s .; git merge -q --no-ff --no-edit origin/%s; git push -q", i.Base, s.dir, i.Branch))
		i.closed, i.merged = true, time.Now()
	})
}

func (s *githubState) Close(number int) { s.changeIssue(number, func(i *issue) { i.closed = true }) }

func (s *githubState) AddWebhook(url, secret string) {
	s.change(func() { s.hooks = append(s.hooks, webhook{url, secret}) })
}

func (s *githubState) Pulls() (pulls []Pull) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, i := range s.issues {
		if i.Branch != "" {
			pulls = append(pulls, i.Pull)
		}
	}
	return pulls
}

func (s *githubState) BelaysComments(number int) (texts []string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, c := range s.issues[number-1].comments {
		if c.by == Belay {
			texts = append(texts, c.text)
		}
	}
	return texts
}
