package forge

import (
	"cmp"
	"context"
	"fmt"
	"net/url"
	"slices"
	"strings"
	"time"
)

type github struct{ *repo }

func (g github) Labelings(ctx context.Context, number int, label string) ([]Post, error) {
	return g.posts(ctx, "label", fmt.Sprintf("/issues/%d/events", number), func(e entry) bool { return e.Event == "labeled" && strings.EqualFold(e.Label.Name, label) })
}

func (g github) FindPull(ctx context.Context, branch string) (Pull, error) {
	owner, _, _ := strings.Cut(g.Repo, "/")
	return g.findPull(ctx, "state=all&head="+url.QueryEscape(owner+":"+branch), branch)
}

func (g github) OpenDraft(ctx context.Context, d Draft) (Pull, error) {
	return g.openPull(ctx, d, true)
}

func (g github) Reviews(ctx context.Context, number int) ([]Post, error) {
	return g.reviews(ctx, number, func(review int64) ([]entry, error) {
		// These come after the reviews, so that none lacks its comments. To ask again for the same costs nothing.
		comments, err := list[entry](ctx, g.repo, fmt.Sprintf("/pulls/%d/comments", number), "")
		return slices.DeleteFunc(comments, func(c entry) bool { return c.Review != review }), err
	})
}

func (g github) Checks(ctx context.Context, ref string) ([]Check, error) {
	checks, statusErr := g.statuses(ctx, ref)
	runs, err := list[struct {
		ID                       int64
		Name, Status, Conclusion string
		Completed                time.Time `json:"completed_at"`
		App                      struct{ Slug string }
		Output                   struct{ Title, Summary, Text string }
	}](ctx, g.repo, "/commits/"+url.PathEscape(ref)+"/check-runs", "check_runs")
	if IsRefusal(err) { // a fine-grained token cannot read them in a private repository
		err = nil
	}
	for _, r := range runs {
		check := Check{
			Name: r.Name, Pending: r.Status != "completed", Failed: r.Conclusion == "failure" || r.Conclusion == "timed_out", Time: r.Completed,
			Summary: strings.TrimSpace(r.Output.Title + "\n" + r.Output.Summary + "\n" + r.Output.Text),
		}
		if r.App.Slug == "github-actions" {
			check.job = r.ID
		}
		checks = append(checks, check)
	}
	return checks, cmp.Or(statusErr, err)
}

func (g github) Log(ctx context.Context, c Check) string {
	if c.job == 0 {
		return c.Summary
	}
	return cmp.Or(g.jobLog(ctx, c.job), c.Summary)
}
