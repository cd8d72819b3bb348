package cli

import (
	"context"
	"os"
	"path/filepath"

	"github.com/spf13/cobra"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/base/disk"
	"github.com/belay/belay/internal/base/git"
	"github.com/belay/belay/internal/cli/view"
	"github.com/belay/belay/internal/files/source"
	"github.com/belay/belay/starter"
)

func diffCommand(a *app) *cobra.Command {
	var from, to starter.Point
	var stat bool
	var paths []string
	cmd := &cobra.Command{
		Use:   "diff ID [OTHER] [-- PATH...]",
		Short: "Show changes, as a patch that git apply accepts",
		Example: `  belay diff ID                      all that the run changed
  belay diff ID --turn 3             what it had changed by the end of turn 3
  belay diff ID --from 3 --turn 5    what turns 4 and 5 changed
  belay diff ID OTHER                from the files of one run to those of another
  belay diff ID -- src README.md     only some files and directories`,
		Args: func(cmd *cobra.Command, args []string) error {
			if dash := cmd.ArgsLenAtDash(); dash > 0 {
				args, paths = args[:dash], args[dash:]
			}
			return cobra.RangeArgs(1, 2)(cmd, args)
		},
		RunE: a.reading(func(ctx context.Context, args []string) error {
			args = args[:len(args)-len(paths)]
			to.Run = args[len(args)-1]
			if len(args) == 2 || from.Turn != "" {
				from.Run = args[0]
			}
			diff, err := a.client.Diff(ctx, from, to)
			if err != nil {
				return err
			}
			if len(paths) > 0 {
				run, err := a.client.Get(ctx, to.Run)
				if err != nil {
					return err
				}
				diff = diff.Only(fromTop(run, paths)...)
			}
			defer a.noteLeftOut("they are ignored", diff.LeftOut())
			switch {
			case stat || a.json:
				files, err := diff.Files(ctx)
				return printResult(a.output, files, err, func() { a.out.Changes(files, 0) })
			case a.out.IsTerminal(): // a person gets text that is safe to show, and a program the exact bytes
				return diff.WriteText(ctx, a.out.Patch())
			}
			return diff.WritePatch(ctx, os.Stdout)
		}),
	}
	cmd.Flags().StringVar(&from.Turn, "from", "", "the `TURN` of ID to compare from (default: the start, or with OTHER the latest)")
	turnFlag(cmd.Flags(), &to.Turn, "to compare to (default: the latest)")
	cmd.Flags().BoolVar(&stat, "stat", false, "list the files, with counts of lines")
	return cmd
}

// fromTop returns paths as they start at the top of a run's files. Inside the
// run's directory they are read as git reads them, from the current directory.
func fromTop(run belay.Run, paths []string) []string {
	top := git.Top(run.Dir)
	here, err := source.Resolve(".")
	if err != nil || !filepath.IsAbs(run.Dir) || !disk.Within(here, top) {
		here = top
	}
	converted := make([]string, len(paths))
	for i, path := range paths {
		if !filepath.IsAbs(path) {
			path = filepath.Join(here, path)
		}
		if converted[i], err = filepath.Rel(top, path); err != nil {
			converted[i] = paths[i]
		}
	}
	return converted
}

func exportCommand(a *app) *cobra.Command {
	var turn string
	cmd := &cobra.Command{
		Use:   "export ID DIR",
		Short: "Write a run's files into a new or empty directory",
		Args:  cobra.ExactArgs(2),
		RunE: a.reading(func(ctx context.Context, args []string) error {
			checkpoint, err := a.client.Resolve(ctx, starter.Point{Run: args[0], Turn: turn})
			if err == nil {
				err = a.client.Export(ctx, checkpoint.Point(), args[1])
			}
			return printResult(a.output, checkpoint, err, func() {
				a.log.Printf(view.Plain, "exported turn %d of run %s to %s", checkpoint.Turn, checkpoint.Run, view.Path(args[1]))
			})
		}),
	}
	turnFlag(cmd.Flags(), &turn, "to export (default: the latest)")
	return cmd
}
