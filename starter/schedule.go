package starter

import (
	"cmp"
	"context"
	"errors"
	"os"
	"slices"
	"strings"
	"time"

	"go.temporal.io/api/common/v1"
	"go.temporal.io/api/enums/v1"
	"go.temporal.io/api/serviceerror"
	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/converter"
	"go.temporal.io/sdk/temporal"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/access"
	"github.com/belay/belay/internal/run/step"
	"github.com/belay/belay/internal/temporal/dispatch"
	"github.com/belay/belay/internal/temporal/job"
)

const (
	// schedulePrefix tells Belay's schedules from others in the namespace.
	schedulePrefix = "belay-"
	// catchUpWindow is how late a firing may be. Of several that were missed, Temporal starts one and skips the rest.
	catchUpWindow = 7 * 24 * time.Hour
	// cronMemo holds the times as they were written, which Temporal does not keep.
	cronMemo = "cron"
)

// A Schedule starts a task at set times, as a batch. Its runs have its name in the label schedule.
type Schedule struct {
	Name string `json:"name"`
	// Cron has five fields, or is like @daily or "@every 2h".
	Cron string `json:"cron"`
	// TimeZone is a name like Europe/Paris. The default is this machine's.
	TimeZone string     `json:"time_zone"`
	Task     belay.Task `json:"task"`

	// The rest is only reported.
	Paused bool `json:"paused"`
	// Running says that a firing has yet to end. No other starts meanwhile.
	Running bool      `json:"running"`
	Next    time.Time `json:"next,omitzero"`
	Last    time.Time `json:"last,omitzero"`
	// Fired counts the firings, and Skipped those that were left out as another was running.
	Fired   int `json:"fired"`
	Skipped int `json:"skipped"`
}

// AddSchedule stores a schedule, with its task's file and profile as they are now.
func (c *Client) AddSchedule(ctx context.Context, s Schedule) (Schedule, error) {
	s.TimeZone = cmp.Or(s.TimeZone, localZone())
	if _, err := time.LoadLocation(s.TimeZone); err != nil {
		return s, belay.Invalid("%.60q is not a time zone like Europe/Paris", s.TimeZone)
	}
	if err := cmp.Or(c.caller.Need(access.Admin, "add a schedule"), validateBatchName(s.Name)); err != nil {
		return s, err
	}
	batch, err := c.prepareBatch(ctx, s.Task)
	if err != nil {
		return s, err
	}
	t, err := c.connect(ctx)
	if err != nil {
		return s, err
	}
	batch.Schedule, batch.Task.ID = s.Name, ""
	_, err = t.ScheduleClient().Create(ctx, client.ScheduleOptions{
		ID:   schedulePrefix + s.Name,
		Spec: client.ScheduleSpec{CronExpressions: []string{s.Cron}, TimeZoneName: s.TimeZone},
		Action: &client.ScheduleWorkflowAction{
			ID: job.WorkflowID(job.BatchWorkflow, s.Name), Workflow: job.BatchWorkflow, Args: []any{batch}, TaskQueue: batch.Task.Queue, WorkflowTaskTimeout: step.TaskTimeout,
		},
		Overlap: enums.SCHEDULE_OVERLAP_POLICY_SKIP, CatchupWindow: catchUpWindow, Memo: map[string]any{cronMemo: s.Cron},
	})
	if _, bad := errors.AsType[*serviceerror.InvalidArgument](err); bad {
		return s, belay.Invalid(`%.100q will not do for --cron, which takes five fields like "0 2 * * 1-5": %w`, s.Cron, err)
	}
	if errors.Is(err, temporal.ErrScheduleAlreadyRunning) {
		return s, belay.Invalid("there is a schedule %s already; `belay schedule rm %[1]s` removes it", s.Name)
	}
	if err != nil {
		return s, err
	}
	return c.Schedule(ctx, s.Name)
}

// localZone returns the name of this machine's time zone, which Go does not tell.
func localZone() string {
	link, _ := os.Readlink("/etc/localtime") // without it, the machine is on UTC
	_, name, _ := strings.Cut(link, "zoneinfo/")
	return cmp.Or(strings.TrimPrefix(os.Getenv("TZ"), ":"), name, "UTC")
}

// Schedule returns the one with a name.
func (c *Client) Schedule(ctx context.Context, name string) (s Schedule, err error) {
	err = c.withSchedule(ctx, name, func(handle client.ScheduleHandle) error {
		described, err := handle.Describe(ctx)
		if err != nil {
			return err
		}
		info := described.Info
		s = Schedule{
			Name: name, TimeZone: described.Schedule.Spec.TimeZoneName, Paused: described.Schedule.State.Paused,
			Running: len(info.RunningWorkflows) > 0, Fired: info.NumActions, Skipped: info.NumActionsSkippedOverlap,
		}
		if len(info.NextActionTimes) > 0 && !s.Paused {
			s.Next = info.NextActionTimes[0]
		}
		if n := len(info.RecentActions); n > 0 {
			s.Last = info.RecentActions[n-1].ActualTime
		}
		var batch job.Batch
		data := converter.GetDefaultDataConverter()
		if action, ok := described.Schedule.Action.(*client.ScheduleWorkflowAction); ok && len(action.Args) == 1 {
			payload, _ := action.Args[0].(*common.Payload)
			err = data.FromPayload(payload, &batch)
		}
		s.Task = batch.Task
		if c.caller.Role != access.Admin { // it may have tokens in it
			s.Task.Profile = belay.Profile{Name: s.Task.Profile.Name}
		}
		return cmp.Or(err, data.FromPayload(described.Memo.GetFields()[cronMemo], &s.Cron))
	})
	return s, err
}

// Schedules returns them all, by name. One that has just been added may take a moment to appear.
func (c *Client) Schedules(ctx context.Context) ([]Schedule, error) {
	t, err := c.connect(ctx)
	if err != nil {
		return nil, err
	}
	entries, err := t.ScheduleClient().List(ctx, client.ScheduleListOptions{})
	all := []Schedule{}
	for err == nil && entries.HasNext() {
		var entry *client.ScheduleListEntry
		if entry, err = entries.Next(); err != nil || !strings.HasPrefix(entry.ID, schedulePrefix) {
			continue
		}
		if s, err := c.Schedule(ctx, strings.TrimPrefix(entry.ID, schedulePrefix)); err == nil {
			all = append(all, s)
		} else if !errors.Is(err, belay.ErrInvalid) { // or else it has just been removed
			return nil, err
		}
	}
	slices.SortFunc(all, func(a, b Schedule) int { return cmp.Compare(a.Name, b.Name) })
	return all, err
}

// FireSchedule has a schedule fire now, even if it is paused, unless a firing is running.
func (c *Client) FireSchedule(ctx context.Context, name string) error {
	return c.changeSchedule(ctx, name, func(handle client.ScheduleHandle) error { return handle.Trigger(ctx, client.ScheduleTriggerOptions{}) })
}

// PauseSchedule keeps a schedule from firing.
func (c *Client) PauseSchedule(ctx context.Context, name string) error {
	return c.changeSchedule(ctx, name, func(handle client.ScheduleHandle) error { return handle.Pause(ctx, client.SchedulePauseOptions{}) })
}

// ResumeSchedule has a schedule fire again, from its next time on.
func (c *Client) ResumeSchedule(ctx context.Context, name string) error {
	return c.changeSchedule(ctx, name, func(handle client.ScheduleHandle) error { return handle.Unpause(ctx, client.ScheduleUnpauseOptions{}) })
}

// RemoveSchedule deletes a schedule. Its runs stay, and a firing goes on.
func (c *Client) RemoveSchedule(ctx context.Context, name string) error {
	return c.changeSchedule(ctx, name, func(handle client.ScheduleHandle) error { return handle.Delete(ctx) })
}

func (c *Client) changeSchedule(ctx context.Context, name string, do func(client.ScheduleHandle) error) error {
	if err := c.caller.Need(access.Admin, "change a schedule"); err != nil {
		return err
	}
	return c.withSchedule(ctx, name, do)
}

func (c *Client) withSchedule(ctx context.Context, name string, do func(client.ScheduleHandle) error) error {
	t, err := c.connect(ctx)
	if err == nil {
		err = do(t.ScheduleClient().GetHandle(ctx, schedulePrefix+name))
	}
	if dispatch.IsNotFound(err) {
		return belay.Invalid("there is no schedule %.120q; `belay schedule ls` lists them", name)
	}
	return err
}
