package web

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"time"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/access"
	"github.com/belay/belay/internal/config"
	"github.com/belay/belay/internal/model/catalog"
	"github.com/belay/belay/internal/run"
	"github.com/belay/belay/internal/server/auth"
	"github.com/belay/belay/starter"
)

const (
	listed = 50
	// urgentFor is how long a run that has failed or stopped stays at the top.
	urgentFor = 7 * 24 * time.Hour
)

// A choice is one value of a filter.
type choice struct {
	Value, Title string
	Chosen       bool
}

// A section is a part of the report.
type section struct {
	choice
	Runs int
	Link string
}

var (
	sections = []choice{
		{Value: string(run.NeedsYou), Title: "Waiting or stopped"},
		{Value: string(run.Failed), Title: "Failed"},
		{Value: string(run.Passed), Title: "Passed"},
		{Value: string(run.Unchecked), Title: "No check"},
		{Value: string(run.Running), Title: "Running"},
		{Value: string(run.Cancelled), Title: "Cancelled"},
	}
	periods = []choice{{Title: "Any time"}, {Value: "12h", Title: "Last 12 hours"}, {Value: "24h", Title: "Last 24 hours"}, {Value: "7d", Title: "Last 7 days"}, {Value: "30d", Title: "Last 30 days"}}
)

type listPage struct {
	frame
	// Filter holds the parameters of the URL.
	Filter   url.Values
	Periods  []choice
	Sections []section
	Cost     float64
	// Urgent holds, on the first page of all sections, the runs that need a person.
	Urgent, Others []belay.Run
	// LessUrgent counts the older ones that have failed or stopped.
	LessUrgent int
	// Older is the address of the next page, if there is one.
	Older string
}

func listRuns(r *http.Request) (listPage, error) {
	ctx, c, filter := r.Context(), auth.Client(r.Context()), r.URL.Query()
	page := listPage{frame: frameOf(ctx, "Runs"), Filter: filter, Periods: slices.Clone(periods)}
	query := starter.Query{Words: filter.Get("q"), Owner: filter.Get("owner")}
	if name := filter.Get("schedule"); name != "" {
		query.Labels = map[string]string{"schedule": name}
	}
	var age config.Age
	if age.UnmarshalText([]byte(filter.Get("since"))) == nil {
		query.Since = time.Now().Add(-time.Duration(age))
	}
	for i, period := range periods {
		page.Periods[i].Chosen = period.Value == filter.Get("since")
	}
	totals, totalsErr := c.Totals(ctx, query)
	page.Cost, page.Sections = totals.CostUSD, countSections(totals, filter)

	var urgentErr error
	if filter.Get("section")+filter.Get("after") == "" {
		page.Urgent, urgentErr = urgentRuns(r, query, totals)
		page.LessUrgent = totals.Runs[string(run.NeedsYou)] + totals.Runs[string(run.Failed)] - len(page.Urgent)
	}
	for _, s := range sections {
		if cmp.Or(filter.Get("section"), s.Value) == s.Value {
			query.Sections = append(query.Sections, s.Value)
		}
	}
	query.After, query.Limit = filter.Get("after"), listed
	found, err := c.List(ctx, query)
	page.Others = slices.DeleteFunc(found.Runs, func(one belay.Run) bool {
		return slices.ContainsFunc(page.Urgent, func(other belay.Run) bool { return other.ID == one.ID })
	})
	if found.Next != "" {
		page.Older = listLink(filter, "after", found.Next)
	}
	if n := len(page.Urgent); n > 0 {
		page.Title = fmt.Sprintf("(%d) Needs you", n)
	}
	return page, cmp.Or(totalsErr, urgentErr, err)
}

func countSections(totals starter.Totals, filter url.Values) []section {
	counted := []section{{choice: choice{Title: "All"}}}
	for _, s := range sections {
		if n := totals.Runs[s.Value]; n > 0 || s.Value == filter.Get("section") {
			counted = append(counted, section{choice: s, Runs: n})
		}
	}
	for i, s := range counted {
		counted[0].Runs += s.Runs
		counted[i].Chosen, counted[i].Link = s.Value == filter.Get("section"), listLink(filter, "section", s.Value)
	}
	return counted
}

// listLink returns the address of the list's first page, with one parameter changed.
func listLink(filter url.Values, name, value string) string {
	filter = maps.Clone(filter)
	filter.Del("after")
	filter.Set(name, value)
	return "/?" + filter.Encode()
}

// urgentRuns returns every run that waits, the longest waiting first, and then the latest of those that have failed or stopped.
func urgentRuns(r *http.Request, query starter.Query, totals starter.Totals) ([]belay.Run, error) {
	if totals.Runs[string(run.NeedsYou)]+totals.Runs[string(run.Failed)] == 0 {
		return nil, nil
	}
	c := auth.Client(r.Context())
	query.Sections, query.Statuses = []string{string(run.NeedsYou), string(run.Failed)}, []belay.Status{belay.Waiting}
	waiting, waitingErr := c.List(r.Context(), query)
	slices.SortFunc(waiting.Runs, func(a, b belay.Run) int { return a.Updated.Compare(b.Updated) })
	query.Statuses, query.Limit = []belay.Status{belay.Failed, belay.Stopped, belay.Completed}, listed
	query.Since = slices.MaxFunc([]time.Time{query.Since, time.Now().Add(-urgentFor)}, time.Time.Compare)
	ended, err := c.List(r.Context(), query)
	return append(waiting.Runs, ended.Runs...), errors.Join(waitingErr, err)
}

type schedulesPart struct {
	Schedules []starter.Schedule
	MayChange bool
}

func listSchedules(r *http.Request) (schedulesPart, error) {
	c := auth.Client(r.Context())
	all, err := c.Schedules(r.Context())
	return schedulesPart{all, c.Caller().Role.Includes(access.Admin)}, err
}

type startPage struct {
	frame
	Profiles []belay.Profile
	// Sources holds those of the latest runs.
	Sources []string
}

func startForm(r *http.Request) (startPage, error) {
	c := auth.Client(r.Context())
	profiles, profilesErr := c.Profiles()
	latest, err := c.List(r.Context(), starter.Query{Limit: listed})
	page := startPage{frame: frameOf(r.Context(), "New task"), Profiles: profiles}
	for _, one := range latest.Runs {
		if !isUpload(one.Dir) && !slices.Contains(page.Sources, one.Dir) {
			page.Sources = append(page.Sources, one.Dir)
		}
	}
	return page, cmp.Or(profilesErr, err)
}

// Efforts returns the levels that a form offers.
func (frame) Efforts() []string { return catalog.Efforts() }
