package cli

import (
	"context"
	"os"

	"github.com/spf13/cobra"

	"github.com/belay/belay/internal/view"
)

func (a *app) diffCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "diff ID",
		Short: "Show a run's changes, as a patch that git apply accepts",
		Args:  cobra.ExactArgs(1),
		RunE: a.reading(func(ctx context.Context, args []string) error {
			diff, err := a.client.Diff(ctx, args[0])
			switch {
			case err != nil:
				return err
			case a.json:
				files, err := diff.Files(ctx)
				if err != nil {
					return err
				}
				return printJSON(files)
			case a.out.IsTerminal():
				return diff.WriteText(ctx, a.out.Patch())
			}
			return diff.WritePatch(ctx, os.Stdout)
		}),
	}
}

func (a *app) exportCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "export ID DIR",
		Short: "Write a run's files into a new or empty directory",
		Args:  cobra.ExactArgs(2),
		RunE: a.reading(func(ctx context.Context, args []string) error {
			if err := a.client.Export(ctx, args[0], args[1]); err != nil {
				return err
			}
			a.log.Printf(view.Plain, "exported to %s", view.Path(args[1]))
			return nil
		}),
	}
}
