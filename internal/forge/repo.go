package forge

import (
	"cmp"
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/belay/belay"
)

// maxLog is how much of the end of a log is passed on.
const maxLog = 8 << 10

// A repo does all that GitHub and Gitea do alike.
type repo struct {
	Endpoint
	client *Client
	// api is the address of the forge's API.
	api     string
	writers map[string]bool
}

// An entry has the fields that issues, comments, events and reviews have in either API.
type entry struct {
	ID          int64
	User, Actor struct {
		ID          int64
		Login, Type string
	}
	Body      string
	Created   time.Time `json:"created_at"`
	Submitted time.Time `json:"submitted_at"`
	// Event at GitHub, and Type at Gitea, say what kind of event it is.
	Event, Type string
	Label       struct{ Name string }
	State       string
	Dismissed   bool
	// These are for a comment on a line. Gitea has the line in Position, and GitHub a place in the diff.
	Review         int64 `json:"pull_request_review_id"`
	Path           string
	Line, Position int
}

var botName = regexp.MustCompile(`(?i)(\[bot]|[-_]bot)$`)

func (r *repo) post(kind string, e entry) Post {
	by := cmp.Or(e.User, e.Actor)
	isNamed := func(bot string) bool { return strings.EqualFold(bot, by.Login) }
	isApp := by.Type == "Bot" || by.ID < 0 // Gitea's own have negative ids
	return Post{
		Key: fmt.Sprint(kind, "-", e.ID), Author: by.Login, Text: e.Body, Time: cmp.Or(e.Submitted, e.Created),
		App: isApp, Bot: isApp || by.ID == 0 || botName.MatchString(by.Login) || slices.ContainsFunc(r.Bots, isNamed),
	}
}

// posts lists the entries at a path that are wanted.
func (r *repo) posts(ctx context.Context, kind, path string, wanted func(entry) bool) (posts []Post, _ error) {
	entries, err := list[entry](ctx, r, path, "")
	for _, e := range entries {
		if wanted(e) {
			posts = append(posts, r.post(kind, e))
		}
	}
	return posts, err
}

func (r *repo) File(ctx context.Context, name string) ([]byte, error) {
	file, err := get[struct{ Content string }](ctx, r, "/contents/"+url.PathEscape(name))
	if err != nil {
		return nil, err
	}
	return base64.StdEncoding.DecodeString(file.Content)
}

func (r *repo) CanWrite(ctx context.Context, login string) (bool, error) {
	if can, known := r.writers[login]; known {
		return can, nil
	}
	access, err := get[struct{ Permission string }](ctx, r, "/collaborators/"+url.PathEscape(login)+"/permission")
	if refused, ok := errors.AsType[*refusal](err); ok && refused.status == http.StatusForbidden && !r.GitHub {
		return false, fmt.Errorf("the token's account must be an administrator of %s, to see who may write there: %w", r.Repo, err)
	}
	if err != nil && !errors.Is(err, ErrNotFound) {
		return false, err
	}
	r.writers[login] = slices.Contains([]string{"write", "admin", "owner"}, access.Permission)
	return r.writers[login], nil
}

type issue struct {
	entry
	Number      int
	URL         string `json:"html_url"`
	Title       string
	Labels      []struct{ Name string }
	Comments    int
	Updated     time.Time `json:"updated_at"`
	PullRequest *struct{} `json:"pull_request"`
}

func (r *repo) issue(i issue) Issue {
	found := Issue{Post: r.post("issue", i.entry), Number: i.Number, URL: i.URL, Title: i.Title, Comments: i.Comments, Updated: i.Updated}
	for _, label := range i.Labels {
		found.Labels = append(found.Labels, label.Name)
	}
	return found
}

func (r *repo) Issue(ctx context.Context, number int) (Issue, error) {
	found, err := get[issue](ctx, r, fmt.Sprint("/issues/", number))
	return r.issue(found), err
}

func (r *repo) OpenIssues(ctx context.Context, since time.Time) (issues []Issue, _ error) {
	found, err := list[issue](ctx, r, "/issues?state=open&since="+since.UTC().Format(time.RFC3339), "")
	for _, each := range slices.Backward(found) {
		if each.PullRequest == nil {
			issues = append(issues, r.issue(each))
		}
	}
	return issues, err
}

func (r *repo) Comments(ctx context.Context, number int) ([]Post, error) {
	return r.posts(ctx, "comment", fmt.Sprintf("/issues/%d/comments", number), func(entry) bool { return true })
}

func (r *repo) AddComment(ctx context.Context, number int, body string) error {
	_, err := post[entry](ctx, r, fmt.Sprintf("/issues/%d/comments", number), struct {
		Body string `json:"body"`
	}{body})
	return err
}

type pull struct {
	Number     int
	URL        string `json:"html_url"`
	State      belay.PullState
	Merged     *time.Time `json:"merged_at"`
	Head, Base struct {
		Ref, SHA string
		Repo     struct{ ID int64 }
	}
}

func (p pull) pull() Pull {
	if p.Merged != nil {
		p.State = belay.PullMerged
	}
	return Pull{Number: p.Number, URL: p.URL, State: p.State, Head: p.Head.SHA, Base: p.Base.Ref}
}

func (r *repo) Pull(ctx context.Context, number int) (Pull, error) {
	found, err := get[pull](ctx, r, fmt.Sprint("/pulls/", number))
	return found.pull(), err
}

// findPull takes a query whose results come newest first.
func (r *repo) findPull(ctx context.Context, query, branch string) (Pull, error) {
	pulls, err := list[pull](ctx, r, "/pulls?"+query, "")
	if i := slices.IndexFunc(pulls, func(p pull) bool { return p.Head.Ref == branch && p.Head.Repo == p.Base.Repo }); i >= 0 {
		return pulls[i].pull(), nil
	}
	return Pull{}, cmp.Or(err, ErrNotFound)
}

func (r *repo) openPull(ctx context.Context, d Draft, draft bool) (Pull, error) {
	opened, err := post[pull](ctx, r, "/pulls", struct {
		Title string `json:"title"`
		Body  string `json:"body"`
		Head  string `json:"head"`
		Base  string `json:"base"`
		Draft bool   `json:"draft,omitempty"`
	}{d.Title, d.Body, d.Branch, d.Base, draft})
	return opened.pull(), err
}

// reviews adds to each the comments that onLines returns for it. An approval asks for something only in those.
func (r *repo) reviews(ctx context.Context, number int, onLines func(review int64) ([]entry, error)) (posts []Post, _ error) {
	reviews, err := list[entry](ctx, r, fmt.Sprintf("/pulls/%d/reviews", number), "")
	for _, review := range reviews {
		if review.Dismissed || !slices.Contains([]string{"APPROVED", "COMMENT", "COMMENTED", "REQUEST_CHANGES", "CHANGES_REQUESTED"}, review.State) {
			continue
		}
		comments, err := onLines(review.ID)
		if err != nil {
			return nil, err
		}
		for _, c := range comments {
			review.Body += fmt.Sprintf("\n\nOn %s, line %d:\n%s", c.Path, c.Line, c.Body)
		}
		review.Body = strings.TrimSpace(strings.ReplaceAll(review.Body, ", line 0:", ":"))
		if review.Body != "" && (review.State != "APPROVED" || len(comments) > 0) {
			posts = append(posts, r.post("review", review))
		}
	}
	return posts, err
}

func (r *repo) statuses(ctx context.Context, ref string) (checks []Check, _ error) {
	statuses, err := list[struct {
		Context, Description string
		// State is GitHub's word, and Status Gitea's.
		State, Status string
		URL           string    `json:"target_url"`
		Updated       time.Time `json:"updated_at"`
	}](ctx, r, "/commits/"+url.PathEscape(ref)+"/status", "statuses")
	for _, s := range statuses {
		state := s.State + s.Status
		checks = append(checks, Check{
			Name: s.Context, Pending: state == "pending", Failed: state == "failure" || state == "error", Time: s.Updated, Summary: strings.TrimSpace(s.Description + "\n" + s.URL), commit: ref,
		})
	}
	return checks, err
}

// jobLog returns the end of the log of a job of the forge's own CI, or "" if that cannot be had.
func (r *repo) jobLog(ctx context.Context, job int64) string {
	got, _ := r.call(ctx, http.MethodGet, fmt.Sprintf("/actions/jobs/%d/logs", job), nil)
	log := string(got.body)
	// What follows the last error is only the runner's cleaning up.
	if at := strings.LastIndex(log, "##[error]"); at >= 0 {
		line, _, _ := strings.Cut(log[at:], "\n")
		log = log[:at] + line
	}
	return log[max(0, len(log)-maxLog):]
}
