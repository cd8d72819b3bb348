package cli

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/belay/belay/internal/cli/view"
)

func publishCommand(a *app) *cobra.Command {
	var repo string
	cmd := &cobra.Command{
		Use:   "publish ID",
		Short: "Push a run's work, open a draft pull request, and follow it",
		Long: `Push the work of a run that has ended to the branch belay/ID, and open a draft.

The run then follows its pull request: a failed check or a review has it go on,
and what it does is pushed. It is safe to publish again.`,
		Args: cobra.ExactArgs(1),
		RunE: a.withClient(func(ctx context.Context, args []string) error {
			run, err := a.client.Publish(ctx, args[0], repo)
			return printResult(a.output, run, err, func() {
				a.out.Printf(view.Plain, "%s", run.PullRequest.URL)
				a.log.Suggest([2]string{"belay cancel " + run.ID, "stop following it"})
			})
		}),
	}
	cmd.Flags().StringVar(&repo, "repo", "", "the repository's `URL` at its forge (default: the run's origin)")
	return cmd
}

func syncCommand(a *app) *cobra.Command {
	return &cobra.Command{
		Use:   "sync ID",
		Short: "Bring new commits of its branch and its base into a run",
		Long: `Merge into a run the new commits of its branch, and of the one that it started on.

Its branch is that of its pull request, or the one that it was last applied to.
The run goes on, to resolve any conflict and to be checked again.`,
		Args: cobra.ExactArgs(1),
		RunE: a.withClient(func(ctx context.Context, args []string) error {
			run, synced, err := a.client.Sync(ctx, args[0])
			if !synced {
				return a.printSteered(run, err, "has every commit already")
			}
			return a.printSteered(run, err, "merges the new commits")
		}),
	}
}
