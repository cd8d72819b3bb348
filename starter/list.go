package starter

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/run"
	"github.com/belay/belay/internal/store"
)

// A Query selects runs. Its zero value selects all.
type Query struct {
	// Statuses holds those that are wanted.
	Statuses []belay.Status
	// Parent selects the forks and children of the run with exactly this id.
	Parent string
	// Sections names parts of a [Report] by their keys in JSON. It leaves out children.
	Sections []string
	Owner    string
	// Words holds the starts of words, in any order and case, that a run's id, source, messages and answers must have between them.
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
	query := q.stored()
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
	stored, err := c.store.Runs(ctx, query)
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

func (q Query) stored() store.Query {
	query := store.Query{Statuses: q.Statuses, Parent: q.Parent, Owner: q.Owner, Words: q.Words, Labels: q.Labels, Since: q.Since, NoChildren: q.Sections != nil}
	for _, section := range q.Sections {
		query.Sections = append(query.Sections, run.Section(section))
	}
	return query
}
