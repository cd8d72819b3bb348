package cli

import (
	"context"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/belay/belay/internal/cli/view"
	"github.com/belay/belay/starter"
)

func forkCommand(a *app) *cobra.Command {
	var turn, id string
	var changes starter.Changes
	var detach bool
	cmd := &cobra.Command{
		Use:   "fork ID [PROMPT]",
		Short: "Start a new run from any turn of another, and follow it",
		Args:  onePrompt(1),
		RunE: a.withClient(func(ctx context.Context, args []string) (err error) {
			if changes.Prompt, err = readPrompt(args[1:]); err != nil {
				return err
			}
			run, err := a.client.Fork(ctx, starter.Point{Run: args[0], Turn: turn}, id, changes)
			if err != nil {
				return err
			}
			return a.follower.attach(ctx, run, detach)
		}),
	}
	turnFlag(cmd.Flags(), &turn, "to start from (default: the latest)")
	onlyFlag(cmd.Flags(), &changes.Only)
	changeFlags(cmd.Flags(), &a.trust, &changes)
	startFlags(cmd.Flags(), &id, &detach)
	return cmd
}

func rewindCommand(a *app) *cobra.Command {
	var turn string
	var opts starter.RewindOptions
	cmd := &cobra.Command{
		Use:   "rewind ID [PROMPT] --turn TURN",
		Short: "Take a run back to a turn, and have it go on from there",
		Long: `Take a run back to a turn, conversation and files, and have it go on from there.

What is undone stays in the log, and can still be shown, exported and forked.`,
		Args: onePrompt(1),
		RunE: a.withClient(func(ctx context.Context, args []string) (err error) {
			if opts.Prompt, err = readPrompt(args[1:]); err != nil {
				return err
			}
			run, err := a.client.Rewind(ctx, starter.Point{Run: args[0], Turn: turn}, opts)
			if err == nil && opts.Stop {
				run, err = a.follower.awaitEnd(ctx, run.ID)
			}
			if opts.Only != "" {
				return a.printSteered(run, err, fmt.Sprintf("has the %s of turn %s", opts.Only, turn))
			}
			return a.printSteered(run, err, "is back at turn "+turn)
		}),
	}
	turnFlag(cmd.Flags(), &turn, "to go back to")
	onlyFlag(cmd.Flags(), &opts.Only)
	changeFlags(cmd.Flags(), &a.trust, &opts.Changes)
	cmd.Flags().BoolVar(&opts.Stop, "stop", false, "stop there, instead of going on")
	cobra.CheckErr(cmd.MarkFlagRequired("turn"))
	return cmd
}

func checkpointCommand(a *app) *cobra.Command {
	return &cobra.Command{
		Use:   "checkpoint ID NAME",
		Short: "Name the state that a run is in now, for --turn",
		Long: `Name the state that a run is in now. --turn accepts the name.

A call that is running is not part of it: a fork from the checkpoint runs that
call from its start.`,
		Args: cobra.ExactArgs(2),
		RunE: a.withClient(func(ctx context.Context, args []string) error {
			checkpoint, err := a.client.Checkpoint(ctx, args[0], args[1])
			return printResult(a.output, checkpoint, err, func() {
				a.out.Printf(view.Plain, "run %s has the checkpoint %s, in turn %d", checkpoint.Run, checkpoint.Name, checkpoint.Turn)
			})
		}),
	}
}
