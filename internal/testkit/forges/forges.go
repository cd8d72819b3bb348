// Package forges gives tests a repository at a real Gitea, or at a stand-in for GitHub, and the people who work there.
package forges

import (
	"fmt"
	"strings"
	"testing"

	"github.com/belay/belay/internal/testkit"
)

// The accounts of each forge. All but the stranger may write, and Belay's is an administrator of the repository.
const (
	Maintainer = "maintainer"
	Stranger   = "stranger"
	Bot        = "ci-bot"
	Belay      = "belay"
)

// A Site is what people can do and see in one repository. A number is that of an issue or a pull request.
type Site interface {
	OpenIssue(by, title, body string) (number int)
	// EditIssue is done by the issue's author.
	EditIssue(number int, body string)
	// Label gives an issue the label belay.
	Label(by string, number int)
	Comment(by string, number int, body string)
	// Review has one comment, on the first line of a file.
	Review(by string, number int, body, path, onLine string)
	// SetCheck takes the state pending, success or failure.
	SetCheck(commit, name, state, log string)
	Merge(number int)
	Close(number int)
	// AddWebhook has what people do from now on sent to a URL.
	AddWebhook(url, secret string)

	// Pulls and BelaysComments return them all, oldest first.
	Pulls() []Pull
	BelaysComments(number int) []string
}

// A Pull is a pull request.
type Pull struct {
	Number                    int
	Title, Body, Branch, Base string
	Draft                     bool
}

// A Repo is a private repository, with its files on the branch main.
type Repo struct {
	Site
	// Kind, URL and Token are as the config file needs them, and Name is OWNER/NAME.
	Kind, URL, Token, Name string

	tb testing.TB
	// remote is the URL with which a maintainer's git gets in.
	remote string
}

// Address is the URL of its page.
func (r Repo) Address() string { return r.URL + "/" + r.Name }

func (r Repo) seed(files testkit.Tree) Repo {
	r.tb.Helper()
	testkit.Shell(r.tb, files.Dir(r.tb), "git init -qb main; git add -A; git commit -qm first; git push -q "+r.remote+" main")
	return r
}

// In runs a script in a fresh clone of a branch, and returns its output.
func (r Repo) In(branch, script string) string {
	r.tb.Helper()
	return strings.TrimSpace(testkit.Shell(r.tb, r.tb.TempDir(), fmt.Sprintf("git clone -qb %s %s .; %s", branch, r.remote, script)))
}

// Push has a maintainer commit to a branch what a script changes, and returns that commit.
func (r Repo) Push(branch, script string) string {
	r.tb.Helper()
	return r.In(branch, script+"; git add -A; git commit -qm 'By a maintainer'; git push -q 2>/dev/null; git rev-parse HEAD")
}

// Branches returns the commit of each branch.
func (r Repo) Branches() map[string]string {
	r.tb.Helper()
	commits := map[string]string{}
	for line := range strings.Lines(testkit.Shell(r.tb, "/", "git ls-remote --heads "+r.remote)) {
		commit, name, _ := strings.Cut(strings.TrimSpace(line), "\trefs/heads/")
		commits[name] = commit
	}
	return commits
}

// A Maker makes a repository that has some files.
type Maker func(testing.TB, testkit.Tree) Repo

// Each runs a test with each kind of forge, in parallel.
func Each(t *testing.T, test func(*testing.T, Maker)) {
	t.Helper()
	t.Run("gitea", func(t *testing.T) {
		t.Parallel()
		test(t, StartGitea(t))
	})
	t.Run("github", func(t *testing.T) {
		t.Parallel()
		test(t, func(tb testing.TB, files testkit.Tree) Repo { return StartGitHub(tb, files).Repo })
	})
}
