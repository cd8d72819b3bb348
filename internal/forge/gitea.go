package forge

import (
	"cmp"
	"context"
	"fmt"
	"regexp"
	"strings"
)

// gitea is for Forgejo too.
type gitea struct{ *repo }

func (g gitea) Labelings(ctx context.Context, number int, label string) ([]Post, error) {
	const added = "1" // the body of such an event, which is empty for a label that is taken off
	posts, err := g.posts(ctx, "label", fmt.Sprintf("/issues/%d/timeline", number), func(e entry) bool {
		return e.Type == "label" && e.Body == added && strings.EqualFold(e.Label.Name, label)
	})
	for i := range posts {
		posts[i].Text = ""
	}
	return posts, err
}

// FindPull looks only among those that are open, since Gitea cannot search by branch.
func (g gitea) FindPull(ctx context.Context, branch string) (Pull, error) {
	return g.findPull(ctx, "state=open", branch)
}

func (g gitea) OpenDraft(ctx context.Context, d Draft) (Pull, error) {
	d.Title = "WIP: " + d.Title
	return g.openPull(ctx, d, false)
}

func (g gitea) Reviews(ctx context.Context, number int) ([]Post, error) {
	return g.reviews(ctx, number, func(review int64) ([]entry, error) {
		comments, err := get[[]entry](ctx, g.repo, fmt.Sprintf("/pulls/%d/reviews/%d/comments", number, review))
		for i, c := range comments {
			comments[i].Line = c.Position
		}
		return comments, err
	})
}

// actionsEvent matches the end of the name of a status of Gitea Actions, which is like "WORKFLOW / JOB (EVENT)".
var actionsEvent = regexp.MustCompile(` \((push|pull_request\w*)\)$`)

// Checks gives a job the same name on a pull request as on its base.
func (g gitea) Checks(ctx context.Context, ref string) ([]Check, error) {
	checks, err := g.statuses(ctx, ref)
	for i, c := range checks {
		checks[i].Name = actionsEvent.ReplaceAllString(c.Name, "")
	}
	return checks, err
}

// Log finds a job of Gitea Actions by the name of its status.
func (g gitea) Log(ctx context.Context, c Check) string {
	failed, _ := list[struct {
		ID     int64
		Name   string
		Commit string `json:"head_sha"`
	}](ctx, g.repo, "/actions/jobs?status=failure", "jobs") // an older one, and Forgejo, have no such list
	for _, job := range failed {
		if job.Commit == c.commit && strings.HasSuffix(c.Name, " / "+job.Name) {
			return cmp.Or(g.jobLog(ctx, job.ID), c.Summary)
		}
	}
	return c.Summary
}
