package cli

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/view"
	"github.com/belay/belay/starter"
)

func (a *app) resumeCommand() *cobra.Command {
	var changes starter.Changes
	cmd := &cobra.Command{
		Use:   "resume ID [PROMPT]",
		Short: "Have a run that has ended go on from its last state",
		Long: `Have a run that has ended go on from its last state, under the same id.

Limits count all that the run has spent, so one that was reached must be raised.`,
		Args: onePrompt(1),
		RunE: a.withClient(func(ctx context.Context, args []string) (err error) {
			if changes.Prompt, err = readPrompt(args[1:]); err != nil {
				return err
			}
			run, err := a.client.Resume(ctx, args[0], changes)
			if err != nil {
				return err
			}
			return a.accepted(run, "goes on")
		}),
	}
	changeFlags(cmd.Flags(), &changes)
	return cmd
}

func (a *app) cancelCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "cancel ID",
		Short: "End a run, and the processes that it started",
		Args:  cobra.ExactArgs(1),
		RunE: a.withClient(func(ctx context.Context, args []string) error {
			a.anyBuild = true
			if err := a.client.Cancel(ctx, args[0]); err != nil {
				return err
			}
			run, err := a.awaitEnd(ctx, args[0])
			if err != nil {
				return err
			}
			return a.accepted(run, "is "+string(run.Status))
		}),
	}
}

// accepted reports a command that steered a run.
func (a *app) accepted(run belay.Run, what string) error {
	if a.json {
		return printJSON(run)
	}
	a.out.Printf(view.Plain, "run %s %s", run.ID, what)
	if !run.Status.Ended() {
		a.log.Suggest([2]string{"belay logs " + run.ID + " --follow", "watch it go on"})
	}
	return nil
}
