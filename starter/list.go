package starter

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/base/text"
	"github.com/belay/belay/internal/run"
	"github.com/belay/belay/internal/store"
)

// A Query selects runs. Its zero value selects all.
type Query struct {
	// Statuses holds those that are wanted.
	Statuses []belay.Status
	// Parent selects the forks and children of the run with exactly this id.
	Parent string
	// Words is a part of the id or of the task in brief, in any case.
	Words string
	// Since selects the runs that are open, or have changed since then.
	Since time.Time
	// Labels holds those that a run must all have.
	Labels map[string]string
	// Limit is the length of a page, and After the Next of the page before.
	Limit int
	After string
}

// A Page is some of the runs that a query selects, newest first.
type Page struct {
	Runs []belay.Run `json:"runs"`
	// Next is empty for the last page.
	Next string `json:"next,omitempty"`
}

// List returns a page of runs. Runs that start meanwhile do not shift later pages.
func (c *Client) List(ctx context.Context, q Query) (Page, error) {
	query := store.Query{Statuses: q.Statuses, Parent: q.Parent, Words: text.Line(q.Words, run.MaxSummary)}
	if q.Limit > 0 {
		query.Limit = q.Limit + 1
	}
	if q.After != "" {
		var created int64
		if _, err := fmt.Sscanf(q.After, "%d.%s", &created, &query.ID); err != nil {
			return Page{}, belay.Invalid("%.120q is not the `next` of a page", q.After)
		}
		query.Created = time.Unix(0, created)
	}
	if err := validateID(cmp.Or(query.ID, q.Parent)); err != nil {
		return Page{}, err
	}
	stored, err := c.selectRuns(ctx, query, q.matches)
	page := Page{Runs: []belay.Run{}}
	if q.Limit > 0 && len(stored) > q.Limit {
		last := stored[q.Limit-1]
		stored, page.Next = stored[:q.Limit], fmt.Sprintf("%d.%s", last.Created.UnixNano(), last.ID)
	}
	for _, rec := range stored {
		page.Runs = append(page.Runs, c.describe(rec))
	}
	return page, err
}

func (q Query) matches(rec run.Record) bool {
	for key, wanted := range q.Labels {
		if value, has := rec.Labels[key]; !has || value != wanted {
			return false
		}
	}
	return !rec.Status.Ended() || !rec.Updated.Before(q.Since)
}

// selectRuns is [store.Store.Runs] with a further condition.
func (c *Client) selectRuns(ctx context.Context, query store.Query, matches func(run.Record) bool) (found []run.Record, _ error) {
	for wanted := query.Limit; ; query.Limit = max(query.Limit, scanPage) {
		page, err := c.store.Runs(ctx, query)
		for _, rec := range page {
			query.Created, query.ID = rec.Created, rec.ID
			if matches(rec) && (wanted == 0 || len(found) < wanted) {
				found = append(found, rec)
			}
		}
		if err != nil || wanted == 0 || len(found) == wanted || len(page) < query.Limit {
			return found, err
		}
	}
}

// scanPage is how many runs are read at a time, in a search for the few that match.
const scanPage = 500
