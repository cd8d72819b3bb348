package cli

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/base/text"
	"github.com/belay/belay/internal/cli/view"
	"github.com/belay/belay/internal/config"
	"github.com/belay/belay/starter"
)

func rmCommand(a *app) *cobra.Command {
	return &cobra.Command{
		Use:   "rm ID...",
		Short: "Remove runs that have ended; gc then frees their space",
		Args:  cobra.MinimumNArgs(1),
		RunE: a.withClient(func(ctx context.Context, ids []string) error {
			// One bad id must not leave the job half done.
			runs := make([]belay.Run, len(ids))
			for i, id := range ids {
				var err error
				if runs[i], err = a.client.Get(ctx, id); err != nil {
					return err
				}
				if run := runs[i]; !run.Status.Ended() {
					return belay.Invalid("run %s is %s; end it first with `belay cancel %[1]s`", run.ID, run.Status)
				}
			}
			// The youngest go first, or a child would be gone with its parent.
			slices.SortFunc(runs, func(a, b belay.Run) int { return cmp.Or(b.Created.Compare(a.Created), cmp.Compare(a.ID, b.ID)) })
			for _, run := range slices.CompactFunc(runs, func(a, b belay.Run) bool { return a.ID == b.ID }) {
				if err := a.client.Remove(ctx, run.ID); err != nil {
					return err
				}
				a.log.Printf(view.Plain, "removed run %s", run.ID)
			}
			return nil
		}),
	}
}

func gcCommand(a *app) *cobra.Command {
	var olderThan string
	var force, dryRun bool
	cmd := &cobra.Command{
		Use:   "gc",
		Short: "Free the space that no run needs",
		Args:  cobra.NoArgs,
		RunE: a.withLocalClient(func(ctx context.Context, _ []string) error {
			var before time.Time
			if olderThan != "" {
				var age config.Age
				if err := age.UnmarshalText([]byte(olderThan)); err != nil {
					return belay.Invalid("--older-than %w", err)
				}
				before = time.Now().Add(-time.Duration(age))
			}
			var opts []starter.CollectOption
			if force {
				opts = append(opts, starter.Force)
			}
			if dryRun {
				opts = append(opts, starter.DryRun)
			}
			a.anyBuild = true
			c, err := a.local.Collect(ctx, before, opts...)
			return printResult(a.output, c, err, func() { a.printCollected(c, dryRun) })
		}),
	}
	cmd.Flags().StringVar(&olderThan, "older-than", "", "first remove the runs that ended more than `AGE` ago, like 30d or 12h")
	cmd.Flags().BoolVar(&force, "force", false, "remove those too that have named checkpoints, or work that was never applied")
	cmd.Flags().BoolVar(&dryRun, "dry-run", false, "say what would be removed, and remove nothing")
	return cmd
}

func (o output) printCollected(c starter.Collected, dryRun bool) {
	freed, removed := "freed", "removed"
	if dryRun {
		freed, removed = "would free", "would remove"
	}
	for _, id := range c.Removed {
		o.out.Printf(view.Plain, "%s run %s", removed, id)
	}
	for _, kept := range c.Kept {
		o.out.Printf(view.Yellow, "kept run %s: %s", kept.Run, kept.Reason)
	}
	o.out.Printf(view.Plain, "%s %s: %s %s, %s and %s", freed, humanize.IBytes(uint64(c.Bytes)), removed,
		text.Count(c.Runs, "run"), text.Count(c.Objects, "object"), text.Count(c.Directories, "idle folder"))
	if len(c.Kept) > 0 {
		o.note("--force removes the runs that were kept")
	}
}

func duCommand(a *app) *cobra.Command {
	return &cobra.Command{
		Use:   "du",
		Short: "Show where the space in Belay's home is",
		Args:  cobra.NoArgs,
		RunE: a.withLocalClient(func(ctx context.Context, _ []string) error {
			u, err := a.local.DiskUsage(ctx)
			show := func(size int64, what string) {
				a.out.Printf(view.Plain, "%10s  %s", humanize.IBytes(uint64(size)), what)
			}
			return printResult(a.output, u, err, func() {
				show(u.Store, "the store, with every run's log and files")
				show(u.Engine, "Temporal's histories")
				for _, c := range u.Caches {
					show(c.Bytes, c.Kind+" of "+view.Path(c.Of))
				}
				show(u.Other, "the server's log, and the rest")
				show(u.Total, "in all, in "+a.home.String())
			})
		}),
	}
}

func checkCommand(a *app) *cobra.Command {
	var repair bool
	cmd := &cobra.Command{
		Use:   "check",
		Short: "Verify every stored object against its hash",
		Args:  cobra.NoArgs,
		RunE: a.withLocalClient(func(ctx context.Context, _ []string) error {
			check := a.local.Check
			if repair {
				check = a.local.Repair
			}
			checked, err := check(ctx)
			a.log.EndLine()
			err = printResult(a.output, checked, err, func() {
				for _, d := range checked.Damage {
					a.out.Printf(view.Red, "run %s, from turn %d: %s: %s", d.Run, d.Turn, view.Path(d.Path), d.Problem)
				}
				a.out.Printf(view.Plain, "checked %s: %d damaged or missing", text.Count(checked.Objects, "object"), checked.Bad)
			})
			switch {
			case err != nil, checked.Bad == 0 && len(checked.Damage) == 0:
				return err
			case repair:
				a.note("the damaged objects are dropped; a new run on files with the same content stores them again, for every run")
			default:
				a.note("`belay check --repair` drops the damaged objects, so that they can be stored again")
			}
			return exitFailed
		}),
	}
	cmd.Flags().BoolVar(&repair, "repair", false, "drop damaged objects, so that the next run on the same files stores them again")
	return cmd
}
