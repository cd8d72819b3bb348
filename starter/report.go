package starter

import (
	"cmp"
	"context"
	"slices"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/files/changeset"
	"github.com/belay/belay/internal/run"
)

// A Report sorts runs by what they ask of a person. A child is only a part of its parent.
type Report struct {
	// NeedsYou holds those that wait, have stopped at a limit, have given up, or have a pull request that is held up.
	NeedsYou []belay.Run `json:"needs_you"`
	Failed   []belay.Run `json:"failed"`
	// Passed holds those that completed with a verdict, and Unchecked those that completed without.
	Passed    []belay.Run `json:"passed"`
	Unchecked []belay.Run `json:"unchecked"`
	Running   []belay.Run `json:"running"`
	Cancelled []belay.Run `json:"cancelled"`
	// Total is all that the runs have spent. Its cost leaves out those whose price is unknown, which Unpriced counts.
	Total    belay.Usage `json:"total"`
	Unpriced int         `json:"unpriced,omitempty"`
}

// Report sums up the runs that a query selects.
func (c *Client) Report(ctx context.Context, q Query) (Report, error) {
	page, err := c.List(ctx, q)
	none, cost := []belay.Run{}, 0.0
	report := Report{NeedsYou: none, Failed: none, Passed: none, Unchecked: none, Running: none, Cancelled: none}
	for _, r := range slices.Backward(page.Runs) {
		if r.IsChild() {
			continue
		}
		if r.Changes == nil {
			r.Changes = c.sizeSoFar(ctx, r.ID)
		}
		group := report.groupOf(r)
		*group, report.Total = append(*group, r), report.Total.Plus(r.Usage)
		if r.Usage.CostUSD != nil {
			cost += *r.Usage.CostUSD
		} else if r.Usage != (belay.Usage{}) {
			report.Unpriced++
		}
	}
	report.Total.CostUSD = &cost
	return report, err
}

func (r *Report) groupOf(one belay.Run) *[]belay.Run {
	return map[run.Section]*[]belay.Run{
		run.NeedsYou: &r.NeedsYou, run.Failed: &r.Failed, run.Passed: &r.Passed, run.Unchecked: &r.Unchecked, run.Running: &r.Running, run.Cancelled: &r.Cancelled,
	}[run.SectionOf(one)]
}

// Totals is a [Report] in figures alone.
type Totals struct {
	// Runs counts those of each part, by its key in JSON.
	Runs    map[string]int `json:"runs"`
	CostUSD float64        `json:"cost_usd"`
}

// Totals sums up the runs that a query selects. It reads only those that are open.
func (c *Client) Totals(ctx context.Context, q Query) (Totals, error) {
	query := q.stored()
	query.NoChildren = true
	sections, sumErr := c.store.Totals(ctx, query)
	totals := Totals{Runs: map[string]int{}}
	for _, t := range sections {
		totals.Runs[string(t.Section)], totals.CostUSD = t.Runs, totals.CostUSD+t.Cost
	}
	query.Statuses = slices.DeleteFunc([]belay.Status{belay.Pending, belay.Running, belay.Waiting}, func(s belay.Status) bool { return q.Statuses != nil && !slices.Contains(q.Statuses, s) })
	if len(query.Statuses) == 0 {
		return totals, sumErr
	}
	open, err := c.store.Runs(ctx, query)
	for _, rec := range open {
		totals.CostUSD += *cmp.Or(rec.Usage.CostUSD, new(0.0))
	}
	return totals, cmp.Or(sumErr, err)
}

// sizeSoFar returns nil for a run that cannot be read, which is no reason to go without the report.
func (c *Client) sizeSoFar(ctx context.Context, id string) *belay.DiffSize {
	at, err := c.resolve(ctx, Point{Run: id})
	if err != nil {
		return nil
	}
	size, err := changeset.Size(ctx, c.store.Objects, at.spec.Base, at.state.Workspace, at.spec.Excludes)
	if err != nil {
		return nil
	}
	return &size
}
