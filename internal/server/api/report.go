package api

import (
	"context"
	"strings"
	"time"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/access"
	"github.com/belay/belay/internal/server/auth"
	"github.com/belay/belay/starter"
)

// A Filter selects runs.
type Filter struct {
	Status  []string  `query:"status,explode" enum:"pending,running,waiting,completed,stopped,failed,cancelled"`
	Section []string  `query:"section,explode" enum:"needs_you,failed,passed,unchecked,running,cancelled" doc:"Parts of the report, which has no children"`
	Parent  string    `query:"parent" doc:"Only the forks and children of this run"`
	Owner   string    `query:"owner"`
	Words   string    `query:"q" doc:"The starts of words in the id, source, messages or answers"`
	Labels  []string  `query:"label,explode" doc:"Each as KEY=VALUE"`
	Since   time.Time `query:"since" doc:"Only the runs that are open, or have been active since then"`
}

func (f Filter) query() starter.Query {
	query := starter.Query{Sections: f.Section, Parent: f.Parent, Owner: f.Owner, Words: f.Words, Since: f.Since, Labels: map[string]string{}}
	for _, status := range f.Status {
		query.Statuses = append(query.Statuses, belay.Status(status))
	}
	for _, label := range f.Labels {
		key, value, _ := strings.Cut(label, "=")
		query.Labels[key] = value
	}
	return query
}

// A ScheduleList has them all, by name.
type ScheduleList struct {
	Schedules []Schedule `json:"schedules"`
}

// A Schedule is a [starter.Schedule], with only the prompt of its task.
type Schedule struct {
	Name     string    `json:"name"`
	Cron     string    `json:"cron"`
	TimeZone string    `json:"time_zone"`
	Prompt   string    `json:"prompt"`
	Paused   bool      `json:"paused"`
	Running  bool      `json:"running"`
	Next     time.Time `json:"next,omitzero"`
}

func scheduleOf(s starter.Schedule) Schedule {
	return Schedule{s.Name, s.Cron, s.TimeZone, s.Task.Prompt, s.Paused, s.Running, s.Next}
}

type scheduleInput struct {
	Name string `path:"name"`
}

// A ProfileList has the names of the stored profiles.
type ProfileList struct {
	Profiles []string `json:"profiles"`
}

func (s *server) reportRoutes() {
	handle(s, operation("get-totals", "GET /v1/totals", "Count runs by the parts of the report, and add up their cost"), func(ctx context.Context, in *Filter) (starter.Totals, error) {
		return auth.Client(ctx).Totals(ctx, in.query())
	})
	handle(s, operation("get-caller", "GET /v1/me", "Say whose token this is"), func(ctx context.Context, _ *struct{}) (access.User, error) {
		return auth.Client(ctx).Caller().User, nil
	})
	handle(s, operation("list-profiles", "GET /v1/profiles", "List the stored profiles"), func(ctx context.Context, _ *struct{}) (list ProfileList, _ error) {
		profiles, err := auth.Client(ctx).Profiles()
		for _, p := range profiles {
			list.Profiles = append(list.Profiles, p.Name)
		}
		return list, err
	})
	handle(s, operation("list-schedules", "GET /v1/schedules", "List the schedules"), func(ctx context.Context, _ *struct{}) (ScheduleList, error) {
		all, err := auth.Client(ctx).Schedules(ctx)
		list := ScheduleList{[]Schedule{}}
		for _, one := range all {
			list.Schedules = append(list.Schedules, scheduleOf(one))
		}
		return list, err
	})
	change := func(verb, summary string, do func(*starter.Client, context.Context, string) error) {
		handle(s, operation(verb+"-schedule", "POST /v1/schedules/{name}/"+verb, summary), func(ctx context.Context, in *scheduleInput) (Schedule, error) {
			if err := do(auth.Client(ctx), ctx, in.Name); err != nil {
				return Schedule{}, err
			}
			changed, err := auth.Client(ctx).Schedule(ctx, in.Name)
			return scheduleOf(changed), err
		})
	}
	change("run", "Have a schedule fire now", (*starter.Client).FireSchedule)
	change("pause", "Keep a schedule from firing", (*starter.Client).PauseSchedule)
	change("resume", "Have a schedule fire again", (*starter.Client).ResumeSchedule)
}
