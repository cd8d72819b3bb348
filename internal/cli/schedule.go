package cli

import (
	"context"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/base/text"
	"github.com/belay/belay/internal/cli/view"
	"github.com/belay/belay/internal/temporal/job"
	"github.com/belay/belay/starter"
)

func scheduleCommand(a *app) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "schedule",
		Short: "Run a task at set times",
		Long: `Run a task at set times, on its repositories as they then are.

A firing is skipped while the one before is running. Of those that were missed
while the server was down or asleep, one is made up for.`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error { return cmd.Help() },
	}
	change := func(use, short, done string, do func(scheduler, context.Context, string) error) *cobra.Command {
		return &cobra.Command{Use: use + " NAME", Short: short, Args: cobra.ExactArgs(1), RunE: a.withClient(func(ctx context.Context, args []string) error {
			s, err := a.client.Schedule(ctx, args[0])
			if err == nil && use == "run" && s.Running {
				return belay.Invalid("the last firing of %s is still running; `belay ls --label schedule=%[1]s` shows its runs", s.Name)
			}
			if err == nil {
				err = do(a.client, ctx, s.Name)
			}
			s.Paused = use == "pause" || s.Paused && use != "resume"
			return printResult(a.output, s, err, func() { a.out.Printf(view.Plain, "the schedule %s %s", s.Name, done) })
		})}
	}
	cmd.AddCommand(addScheduleCommand(a),
		&cobra.Command{Use: "ls", Short: "List the schedules", Args: cobra.NoArgs, RunE: a.withClient(func(ctx context.Context, _ []string) error {
			all, err := a.client.Schedules(ctx)
			return printResult(a.output, all, err, func() { a.printSchedules(all...) })
		})},
		&cobra.Command{Use: "show NAME", Short: "Show a schedule, and its latest runs", Args: cobra.ExactArgs(1), RunE: a.withClient(a.showSchedule)},
		change("run", "Have a schedule fire now", "has fired", scheduler.FireSchedule),
		change("pause", "Keep a schedule from firing", "is paused", scheduler.PauseSchedule),
		change("resume", "Have a schedule fire again", "goes on", scheduler.ResumeSchedule),
		change("rm", "Remove a schedule; its runs stay", "is removed", scheduler.RemoveSchedule),
	)
	return cmd
}

func addScheduleCommand(a *app) *cobra.Command {
	var s starter.Schedule
	cmd := &cobra.Command{
		Use:   "add NAME [PROMPT] --cron SPEC",
		Short: "Add a schedule, with its task and profile as they are now",
		Args: func(cmd *cobra.Command, args []string) error {
			return onePrompt(1)(cmd, slices.Concat(args[:min(1, len(args))], joinCommand(args[min(1, len(args)):])))
		},
		RunE: a.withClient(func(ctx context.Context, args []string) error {
			s.Name = args[0]
			if err := completeTask(&s.Task, args[1:]); err != nil {
				return err
			}
			added, err := a.client.AddSchedule(ctx, s)
			return printResult(a.output, added, err, func() {
				a.printSchedules(added)
				a.server.mentionService()
			})
		}),
	}
	cmd.Flags().StringVar(&s.Cron, "cron", "", "when to fire: a `SPEC` like \"0 2 * * 1-5\", @daily or \"@every 6h\"")
	cmd.Flags().StringVar(&s.TimeZone, "time-zone", "", "the `ZONE` of those times, like Europe/Paris (default: this machine's)")
	taskFlags(cmd.Flags(), a, &s.Task)
	cobra.CheckErr(cmd.MarkFlagRequired("cron"))
	return cmd
}

// scheduleRuns is how many of a schedule's runs are shown with it.
const scheduleRuns = 20

func (a *app) showSchedule(ctx context.Context, args []string) error {
	s, err := a.client.Schedule(ctx, args[0])
	if err != nil {
		return err
	}
	page, err := a.client.List(ctx, starter.Query{Labels: map[string]string{job.ScheduleLabel: s.Name}, Limit: scheduleRuns})
	return printResult(a.output, s, err, func() {
		a.printSchedules(s)
		a.out.Printf(view.Plain, "\nit works on:\n  %s", strings.Join(slices.Concat(s.Task.Repos, s.Task.Dirs), "\n  "))
		if s.Task.Budget > 0 {
			a.out.Printf(view.Plain, "each firing has a budget of $%g", s.Task.Budget)
		}
		if len(page.Runs) > 0 {
			a.out.Printf(view.Plain, "")
			a.out.Runs(page.Runs)
		}
	})
}

func (o output) printSchedules(all ...starter.Schedule) {
	var rows [][]string
	for _, s := range all {
		next := s.Next.Local().Format(time.DateTime)
		switch {
		case s.Paused:
			next = "paused"
		case s.Next.IsZero():
			next = "never"
		}
		if s.Running {
			next += " (running)"
		}
		rows = append(rows, []string{s.Name, s.Cron, s.TimeZone, next, strconv.Itoa(s.Fired), strconv.Itoa(s.Skipped), text.Line(s.Task.Prompt, 60)})
	}
	o.out.Table([]string{"NAME", "CRON", "ZONE", "NEXT", "FIRED", "SKIPPED", "TASK"}, rows)
	if len(all) == 0 {
		o.log.Printf(view.Plain, `no schedules yet; add one with: belay schedule add nightly --cron "0 2 * * *" -f task.yaml`)
	}
}
