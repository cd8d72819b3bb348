// Package forge is Belay's view of a repository at GitHub, Gitea or Forgejo.
package forge

import (
	"context"
	"errors"
	"time"

	"github.com/belay/belay"
)

// GitHubURL is the address of the one GitHub whose API has a host of its own.
const GitHubURL = "https://github.com"

// ErrNotFound matches the error for what a forge does not have, or does not show to the token.
var ErrNotFound = errors.New("not found")

// An Endpoint says how to call a forge about one repository.
type Endpoint struct {
	// GitHub is false for Gitea and Forgejo.
	GitHub bool
	// URL is the address of the forge's pages, and Repo is OWNER/NAME.
	URL, Repo string
	Token     string
	// Bots names the accounts that count as bots although the forge does not say so.
	Bots []string
}

// A Repo is one repository. Lists are whole, and oldest first. Any call may fail with a [*RateLimit].
// No call is tried again, so whoever writes must first look whether they have done so before.
type Repo interface {
	// File returns a file of the default branch.
	File(ctx context.Context, name string) ([]byte, error)
	// CanWrite reports whether an account may push. Its answer holds for as long as the Repo is used.
	CanWrite(ctx context.Context, login string) (bool, error)

	Issue(ctx context.Context, number int) (Issue, error)
	// OpenIssues returns those that have changed since a time, and no pull requests.
	OpenIssues(ctx context.Context, since time.Time) ([]Issue, error)
	// Labelings returns a post, with no text, for each time that an issue was given a label.
	Labelings(ctx context.Context, number int, label string) ([]Post, error)
	// Comments and AddComment are for pull requests too.
	Comments(ctx context.Context, number int) ([]Post, error)
	AddComment(ctx context.Context, number int, body string) error

	Pull(ctx context.Context, number int) (Pull, error)
	// FindPull returns the latest pull request from a branch of the repository's own, or [ErrNotFound].
	FindPull(ctx context.Context, branch string) (Pull, error)
	// OpenDraft opens a pull request that is not ready to be merged.
	OpenDraft(ctx context.Context, d Draft) (Pull, error)
	// Reviews returns those that ask for something, each with its comments on lines.
	Reviews(ctx context.Context, number int) ([]Post, error)

	// Checks returns the latest result of each check on a commit or a branch.
	Checks(ctx context.Context, ref string) ([]Check, error)
	// Log returns the end of a check's log, or else what the check says of itself.
	Log(ctx context.Context, c Check) string
}

// A Post is something that an account has done. Its text is not to be trusted.
type Post struct {
	// Key identifies it in its repository.
	Key    string
	Author string
	// App says that the forge itself knows the author for a program. Bot may also be by its name.
	App, Bot bool
	Text     string
	Time     time.Time
}

// An Issue is its first post, and what has become of it.
type Issue struct {
	Post
	Number     int
	URL, Title string
	Labels     []string
	Comments   int
	Updated    time.Time
}

// A Pull is a pull request.
type Pull struct {
	Number int
	URL    string
	State  belay.PullState
	// Head is the commit that its branch has, and Base the name of the branch that it is for.
	Head, Base string
}

// A Draft is a pull request to open.
type Draft struct{ Title, Body, Branch, Base string }

// A Check is a status or a job of the forge's CI.
type Check struct {
	Name            string
	Pending, Failed bool
	Time            time.Time
	// Summary is what it says of itself.
	Summary string

	commit string
	// job is its number at GitHub Actions, if any.
	job int64
}
