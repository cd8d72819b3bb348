package cli

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/base/text"
	"github.com/belay/belay/internal/cli/view"
	"github.com/belay/belay/internal/config"
	"github.com/belay/belay/starter"
)

// defaultSince is how far back a report looks, unless it is for some labels.
const defaultSince = 24 * time.Hour

func reportCommand(a *app) *cobra.Command {
	var query starter.Query
	cmd := &cobra.Command{
		Use:   "report",
		Short: "Sum up the last day's runs: what needs you, what failed and what passed",
		Args:  cobra.NoArgs,
		RunE: a.reading(func(ctx context.Context, _ []string) error {
			if query.Since.IsZero() && query.Labels == nil {
				query.Since = time.Now().Add(-defaultSince)
			}
			return a.reporter.printReport(ctx, query)
		}),
	}
	queryFlags(cmd.Flags(), &query)
	return cmd
}

var statuses = []belay.Status{belay.Pending, belay.Running, belay.Waiting, belay.Completed, belay.Stopped, belay.Failed, belay.Cancelled}

func queryFlags(flags *pflag.FlagSet, query *starter.Query) {
	flags.Func("since", "only the runs that are open, or were active in the last `DURATION`, like 12h or 7d", func(written string) error {
		var age config.Age
		err := age.UnmarshalText([]byte(written))
		query.Since = time.Now().Add(-time.Duration(age))
		return err
	})
	flags.Func("status", "only the runs with this `STATUS`; may be repeated", func(written string) error {
		for status := range strings.SplitSeq(strings.ToLower(written), ",") {
			if !slices.Contains(statuses, belay.Status(status)) {
				return fmt.Errorf("the statuses are %v", statuses)
			}
			query.Statuses = append(query.Statuses, belay.Status(status))
		}
		return nil
	})
	labelFlag(flags, &query.Labels, "only the runs with the label")
	flags.StringVar(&query.Words, "search", "", "only the runs with all these `WORDS` in their id, source, messages or answers")
	flags.StringVar(&query.Owner, "owner", "", "only the runs of the user with this `NAME`")
}

func (r reporter) printReport(ctx context.Context, query starter.Query) error {
	report, err := r.client.Report(ctx, query)
	return printResult(r.output, report, err, func() {
		count := 0
		for _, group := range []struct {
			title string
			runs  []belay.Run
		}{
			{"Needs you", report.NeedsYou},
			{"Failed", report.Failed},
			{"Passed", report.Passed},
			{"Completed, with no check", report.Unchecked},
			{"Running", report.Running},
			{"Cancelled", report.Cancelled},
		} {
			if len(group.runs) > 0 {
				r.out.Printf(view.Bold, "%s (%d)", group.title, len(group.runs))
				r.out.Runs(group.runs)
				r.out.Printf(view.Plain, "")
			}
			count += len(group.runs)
		}
		r.out.Printf(view.Bold, "%s, %s", text.Count(count, "run"), report.Total)
		if report.Unpriced > 0 {
			r.note("the cost leaves out " + text.Count(report.Unpriced, "run") + " whose model has no known price")
		}
	})
}
