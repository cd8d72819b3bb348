package cli

import (
	"cmp"
	"context"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/text"
	"github.com/belay/belay/internal/view"
)

func (a *app) rmCommand() *cobra.Command {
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

func (a *app) gcCommand() *cobra.Command {
	var olderThan string
	cmd := &cobra.Command{
		Use:   "gc",
		Short: "Free the space that no run needs",
		Args:  cobra.NoArgs,
		RunE: a.withClient(func(ctx context.Context, _ []string) error {
			var before time.Time
			if olderThan != "" {
				age, err := parseAge(olderThan)
				if err != nil || age < 0 {
					return belay.Invalid("--older-than %q is not an age like 30d or 12h", olderThan)
				}
				before = time.Now().Add(-age)
			}
			c, err := a.client.Collect(ctx, before)
			switch {
			case err != nil:
				return err
			case a.json:
				return printJSON(c)
			}
			a.out.Printf(view.Plain, "freed %s: removed %s, %s and %s", humanize.IBytes(uint64(c.Bytes)),
				text.Count(c.Runs, "run"), text.Count(c.Objects, "object"), text.Count(c.Directories, "idle folder"))
			return nil
		}),
	}
	cmd.Flags().StringVar(&olderThan, "older-than", "", "first remove the runs that ended more than `AGE` ago, like 30d or 12h")
	return cmd
}

// parseAge is [time.ParseDuration], with days.
func parseAge(s string) (time.Duration, error) {
	if days, ok := strings.CutSuffix(s, "d"); ok {
		n, err := strconv.ParseUint(days, 10, 16)
		return time.Duration(n) * 24 * time.Hour, err
	}
	return time.ParseDuration(s)
}

func (a *app) checkCommand() *cobra.Command {
	var repair bool
	cmd := &cobra.Command{
		Use:   "check",
		Short: "Verify every stored object against its hash",
		Args:  cobra.NoArgs,
		RunE: a.withClient(func(ctx context.Context, _ []string) error {
			check := a.client.Check
			if repair {
				check = a.client.Repair
			}
			checked, err := check(ctx)
			if a.log.Settle(); err == nil && a.json {
				err = printJSON(checked)
			}
			if err != nil {
				return err
			}
			if !a.json {
				for _, d := range checked.Damage {
					a.out.Printf(view.Red, "run %s, from turn %d: %s: %s", d.Run, d.Turn, view.Path(d.Path), d.Problem)
				}
				a.out.Printf(view.Plain, "checked %s: %d damaged or missing", text.Count(checked.Objects, "object"), checked.Bad)
			}
			switch {
			case checked.Bad == 0 && len(checked.Damage) == 0:
				return nil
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
