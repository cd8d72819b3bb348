package cli

import (
	"context"
	"errors"
	"strings"

	"github.com/spf13/cobra"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/cli/view"
	"github.com/belay/belay/starter"
)

func sendCommand(a *app) *cobra.Command {
	var m starter.Message
	cmd := &cobra.Command{
		Use:   "send ID TEXT",
		Short: "Give a run a message, whether it is live or has ended",
		Long: `Give a run a message for its next model call. A run that has ended goes on
with it, on the same files. A TEXT of - is read from standard input.`,
		Args: cobra.MatchAll(onePrompt(1), cobra.MinimumNArgs(2)),
		RunE: steering(a, "has the message", func(ctx context.Context, args []string) (_ belay.Run, err error) {
			if m.Text, err = readPrompt(args[1:]); err != nil {
				return belay.Run{}, err
			}
			return a.client.Send(ctx, args[0], m)
		}),
	}
	flags := cmd.Flags()
	flags.BoolVar(&m.Interrupt, "interrupt", false, "cut the step in flight short; a call is rolled back")
	flags.StringVar(&m.Key, "key", "", "the same message with the same `KEY` again does nothing")
	modelFlag(flags, &m.Model)
	verifyFlag(flags, &m.Verify)
	effortFlag(flags, &m.Effort)
	profileFlags(flags, &a.trust, &m.Profile, "go on with")
	attachFlag(flags, &m.Images)
	limitFlags(flags, &m.Limits)
	return cmd
}

func retryCommand(a *app) *cobra.Command {
	var model string
	cmd := &cobra.Command{
		Use:   "retry ID",
		Short: "Abandon a run's step in flight, and make it again",
		Args:  cobra.ExactArgs(1),
		RunE: steering(a, "tries again", func(ctx context.Context, args []string) (belay.Run, error) {
			return a.client.Retry(ctx, args[0], model)
		}),
	}
	modelFlag(cmd.Flags(), &model)
	return cmd
}

func pauseCommand(a *app) *cobra.Command {
	return &cobra.Command{
		Use:   "pause ID",
		Short: "Have a run wait, once its step in flight is done",
		Args:  cobra.ExactArgs(1),
		RunE: a.withClient(func(ctx context.Context, args []string) error {
			a.anyBuild = true
			run, err := a.client.Pause(ctx, args[0])
			return printResult(a.output, run, err, func() {
				a.out.Printf(view.Plain, "run %s pauses once no step is in flight", run.ID)
				a.log.Suggest([2]string{"belay resume " + run.ID, "have it go on"})
			})
		}),
	}
}

func resumeCommand(a *app) *cobra.Command {
	var changes starter.Changes
	cmd := &cobra.Command{
		Use:   "resume ID [PROMPT]",
		Short: "Have a run go on that is paused or has ended",
		Long: `Have a run go on that is paused or has ended, under the same id.

Limits count all that the run has spent, so one that was reached must be raised.`,
		Args: onePrompt(1),
		RunE: steering(a, "goes on", func(ctx context.Context, args []string) (_ belay.Run, err error) {
			if changes.Prompt, err = readPrompt(args[1:]); err != nil {
				return belay.Run{}, err
			}
			return a.client.Resume(ctx, args[0], changes)
		}),
	}
	changeFlags(cmd.Flags(), &a.trust, &changes)
	return cmd
}

func cancelCommand(a *app) *cobra.Command {
	return &cobra.Command{
		Use:   "cancel ID",
		Short: "End a run or a batch, and the processes that it started",
		Args:  cobra.ExactArgs(1),
		RunE: a.withClient(func(ctx context.Context, args []string) error {
			a.anyBuild = true
			if a.isBatch(ctx, args[0]) {
				if err := a.client.CancelBatch(ctx, args[0]); err != nil {
					return err
				}
				err := a.awaitBatch(ctx, args[0])
				if errors.Is(err, exitFailed) || errors.Is(err, exitHalted) { // as was asked for
					return nil
				}
				return err
			}
			if _, err := a.client.Cancel(ctx, args[0]); err != nil {
				return err
			}
			run, err := a.follower.awaitEnd(ctx, args[0])
			return a.printSteered(run, err, "is "+string(run.Status))
		}),
	}
}

func answerCommands(a *app) []*cobra.Command {
	var request string
	commands := []*cobra.Command{{
		Use: "approve ID", Short: "Let the call run, or accept the plan, that a run waits on", Args: cobra.ExactArgs(1),
		RunE: steering(a, "has your approval", func(ctx context.Context, args []string) (belay.Run, error) {
			return a.client.Approve(ctx, args[0], request)
		}),
	}, {
		Use: "deny ID [REASON]", Short: "Refuse what a run waits on; the model is told why", Args: onePrompt(1),
		RunE: steering(a, "has your refusal", func(ctx context.Context, args []string) (belay.Run, error) {
			return a.client.Deny(ctx, args[0], request, strings.Join(args[1:], ""))
		}),
	}, {
		Use: "answer ID TEXT", Short: "Answer the question that a run waits on", Args: cobra.MatchAll(onePrompt(1), cobra.MinimumNArgs(2)),
		RunE: steering(a, "has your answer", func(ctx context.Context, args []string) (belay.Run, error) {
			answer, err := readPrompt(args[1:])
			if err != nil {
				return belay.Run{}, err
			}
			return a.client.Answer(ctx, args[0], request, answer)
		}),
	}}
	for _, cmd := range commands {
		cmd.Flags().StringVar(&request, "request", "", "the `ID` of the request, so that no other is answered by mistake")
	}
	return commands
}

// steering returns a RunE that calls steer, and reports what became of the run.
func steering(a *app, what string, steer func(context.Context, []string) (belay.Run, error)) func(*cobra.Command, []string) error {
	return a.withClient(func(ctx context.Context, args []string) error {
		run, err := steer(ctx, args)
		return a.printSteered(run, err, what)
	})
}
