package forge_test

import (
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/forge"
	"github.com/belay/belay/internal/testkit"
	"github.com/belay/belay/internal/testkit/forges"
)

var files = testkit.Tree{"a": "one\n"}

func open(site forges.Repo) forge.Repo {
	return new(forge.Client).Repo(forge.Endpoint{GitHub: site.Kind == "github", URL: site.URL, Repo: site.Name, Token: site.Token})
}

func must[T any](value T, err error) func(testing.TB) T {
	return func(tb testing.TB) T {
		tb.Helper()
		testkit.Check(tb, err)
		return value
	}
}

func said(posts []forge.Post) (lines []string) {
	for _, p := range posts {
		lines = append(lines, map[bool]string{false: p.Author, true: "a bot"}[p.Bot]+": "+p.Text)
	}
	return lines
}

func TestForges(t *testing.T) {
	t.Parallel()
	forges.Each(t, func(t *testing.T, newRepo forges.Maker) { useAll(t, newRepo(t, files)) })
}

func TestStandInKeepsToGitHubsDescription(t *testing.T) {
	t.Parallel()
	github := forges.StartGitHub(t, files)
	github.API.KeepToDescription()
	useAll(t, github.Repo)
}

// useAll calls every method.
func useAll(t *testing.T, site forges.Repo) {
	t.Helper()
	ctx, repo := t.Context(), open(site)
	testkit.Equal(t, "file", string(must(repo.File(ctx, "a"))(t)), "one\n")
	_, err := repo.File(ctx, "b")
	testkit.Equal(t, "a file that is not there", errors.Is(err, forge.ErrNotFound), true)
	for login, want := range map[string]bool{forges.Maintainer: true, forges.Stranger: false, "nobody": false} {
		testkit.Equal(t, login+" may write", must(repo.CanWrite(ctx, login))(t), want)
	}

	issue := site.OpenIssue(forges.Stranger, "Title", "Text")
	site.Label(forges.Maintainer, issue)
	site.Comment(forges.Bot, issue, "Beep")
	testkit.Check(t, repo.AddComment(ctx, issue, "Hello"))
	found := must(repo.Issue(ctx, issue))(t)
	testkit.Equal(t, "issue", fmt.Sprint(found.Title, found.Labels, found.Comments, said([]forge.Post{found.Post})), "Title[belay] 2 [stranger: Text]")
	testkit.Equal(t, "labelings", said(must(repo.Labelings(ctx, issue, "Belay"))(t)), []string{"maintainer: "})
	testkit.Equal(t, "comments", said(must(repo.Comments(ctx, issue))(t)), []string{"a bot: Beep", "belay: Hello"})

	site.In("main", "git push -q origin HEAD:refs/heads/topic/x")
	head := site.Push("topic/x", "echo two > a")
	_, err = repo.FindPull(ctx, "topic/x")
	testkit.Equal(t, "before it is opened", errors.Is(err, forge.ErrNotFound), true)
	pull := must(repo.OpenDraft(ctx, forge.Draft{Title: "Change", Body: "Why", Branch: "topic/x", Base: "main"}))(t)
	testkit.Equal(t, "opened", site.Pulls(), []forges.Pull{{Number: 2, Title: "Change", Body: "Why", Branch: "topic/x", Base: "main", Draft: true}})
	testkit.Equal(t, "found", must(repo.FindPull(ctx, "topic/x"))(t), forge.Pull{Number: 2, URL: pull.URL, State: belay.PullOpen, Head: head, Base: "main"})
	testkit.Equal(t, "open issues", must(repo.OpenIssues(ctx, time.Now().Add(-time.Hour)))(t), []forge.Issue{found})
	site.Review(forges.Maintainer, 2, "Nearly", "a", "Not two")
	testkit.Equal(t, "reviews", said(must(repo.Reviews(ctx, 2))(t)), []string{"maintainer: Nearly\n\nOn a, line 1:\nNot two"})

	for _, set := range [][2]string{{"test", "pending"}, {"test", "failure"}, {"ci/lint", "failure"}, {"ci/lint", "success"}, {"slow", "pending"}} {
		site.SetCheck(head, set[0], set[1], "want one")
	}
	states := map[string]string{}
	for _, check := range must(repo.Checks(ctx, "topic/x"))(t) {
		states[check.Name] = fmt.Sprint(check.Pending, check.Failed)
		if log := repo.Log(ctx, check); check.Failed && (!strings.Contains(log, "want one") || len(log) > 8<<10) {
			t.Errorf("the log has %d bytes, and ends %q", len(log), log[max(0, len(log)-100):])
		}
	}
	testkit.Equal(t, "pending and failed", states, map[string]string{"test": "false true", "ci/lint": "false false", "slow": "true false"})
	site.Merge(2)
	testkit.Equal(t, "state", must(repo.Pull(ctx, 2))(t).State, belay.PullMerged)
}

func TestListsAreWhole(t *testing.T) {
	t.Parallel()
	forges.Each(t, func(t *testing.T, newRepo forges.Maker) {
		site := newRepo(t, files)
		repo, issue, page := open(site), site.OpenIssue(forges.Maintainer, "Long", ""), map[string]int{"github": 100, "gitea": 50}[site.Kind]
		count := func() []int {
			return []int{len(must(repo.Comments(t.Context(), issue))(t)), len(must(repo.OpenIssues(t.Context(), time.Now().Add(-time.Hour)))(t))}
		}
		for i := range page + 2 {
			if i >= page-1 { // a page that is full stays the same when the next begins
				testkit.Equal(t, "comments and issues", count(), []int{i, i + 1})
				testkit.Equal(t, "asked again", count(), []int{i, i + 1})
			}
			site.Comment(forges.Maintainer, issue, fmt.Sprint(i))
			site.OpenIssue(forges.Maintainer, fmt.Sprint(i), "")
		}
	})
}

func TestRateLimits(t *testing.T) {
	t.Parallel()
	for _, secondary := range []bool{false, true} {
		github := forges.StartGitHub(t, files)
		repo, issue, reset := open(github.Repo), github.OpenIssue(forges.Maintainer, "Title", ""), time.Now().Add(time.Hour)
		for range 3 {
			must(repo.Issue(t.Context(), issue))(t)
		}
		testkit.Equal(t, "requests that count", github.API.Counted(), 1)
		github.API.Limit(0, reset, secondary)
		for range 2 { // the stand-in minds a second request
			limit, ok := errors.AsType[*forge.RateLimit](repo.AddComment(t.Context(), issue, "Hello"))
			if !ok || limit.Until.Sub(reset).Abs() > 5*time.Second {
				t.Fatalf("got %v, want a limit until %s", limit, reset)
			}
		}
	}
}
