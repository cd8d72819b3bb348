package cli

import (
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/belay/belay/internal/text"
	"github.com/belay/belay/internal/view"
	"github.com/belay/belay/starter"
)

func (a *app) applyCommand() *cobra.Command {
	var turn string
	var opts starter.ApplyOptions
	cmd := &cobra.Command{
		Use:   "apply ID",
		Short: "Bring a run's changes to your directory, or to a branch",
		Long: `Bring a run's changes to the directory that it started from.

They are merged with your own edits. If any conflict, nothing is changed. Files
that git ignores are left out. It is safe to apply again.`,
		Args: cobra.ExactArgs(1),
		RunE: a.withClient(func(ctx context.Context, args []string) error {
			applied, err := a.client.Apply(ctx, starter.Point{Run: args[0], Turn: turn}, opts)
			conflict := errors.Is(err, starter.ErrConflict)
			switch {
			case err != nil && !conflict:
				return err
			case a.json:
				if err := printJSON(applied); err != nil {
					return err
				}
			case conflict:
				a.printConflicts(applied)
			default:
				a.printApplied(applied)
			}
			if conflict {
				return exitFailed
			}
			return nil
		}),
	}
	flags := cmd.Flags()
	turnFlag(flags, &turn, "to apply, which a live run needs")
	flags.StringVar(&opts.Dir, "dir", "", "apply to another `DIR` with the same files")
	flags.StringVar(&opts.Branch, "branch", "", "commit to a new branch with this `NAME`, and leave the checkout alone")
	flags.StringVar(&opts.Worktree, "worktree", "", "also check the branch out at `PATH` (default branch: belay/ID)")
	return cmd
}

func (a *app) printConflicts(applied starter.Applied) {
	for _, c := range applied.Conflicts {
		a.log.Printf(view.Red, "conflict in %s: %s", view.Path(c.Path), c.Reason)
	}
	a.log.Printf(view.Plain, "Nothing was changed. Undo or stash your edits there and apply again, or add --branch NAME to merge with git.")
}

func (a *app) printApplied(applied starter.Applied) {
	for _, c := range applied.Changes {
		how := string(c.Kind)
		if slices.Contains(applied.Merged, c.Path) {
			how = "merged"
		}
		a.out.Printf(view.Plain, "  %-8s  %s", how, view.Path(c.Path))
	}
	switch files := text.Count(len(applied.Changes), "file"); {
	case applied.Branch != "":
		a.out.Printf(view.Plain, "branch %s is at %.10s, with %s changed", applied.Branch, applied.Commit, files)
	case len(applied.Changes) == 0:
		a.out.Printf(view.Plain, "nothing to apply: %s has all of the run's changes", applied.Dir)
	default:
		a.out.Printf(view.Plain, "changed %s in %s", files, applied.Dir)
	}
	if applied.Worktree != "" {
		a.out.Printf(view.Plain, "it is checked out in %s", applied.Worktree)
	}
	a.noteLeftOut("they are git-ignored", applied.Ignored)
	a.noteLeftOut("they are in submodules", applied.Nested)
}

func (a *app) noteLeftOut(why string, paths []string) {
	const named = 8
	var list []string
	for _, path := range paths[:min(len(paths), named)] {
		list = append(list, view.Path(path))
	}
	if len(paths) > named {
		list = append(list, "and "+text.Count(len(paths)-named, "more path"))
	}
	if len(list) > 0 {
		a.note("left out, as " + why + ": " + strings.Join(list, ", "))
	}
}
