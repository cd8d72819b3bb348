package starter

import (
	"context"
	"slices"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/files/changeset"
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

func (r *Report) groupOf(run belay.Run) *[]belay.Run {
	switch pull := run.PullRequest; {
	case run.Status == belay.Failed:
		return &r.Failed
	case run.Status == belay.Cancelled:
		return &r.Cancelled
	case run.Status == belay.Pending || run.Status == belay.Running:
		return &r.Running
	case run.Status != belay.Completed, run.Outcome == belay.Partial, run.Outcome == belay.Blocked, pull != nil && pull.Reason != "" && run.Changes != nil && run.Changes.Files > 0:
		return &r.NeedsYou
	case run.Verdict != nil && run.Verdict.Passed:
		return &r.Passed
	}
	return &r.Unchecked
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
