package cli

import (
	"context"
	"errors"

	"github.com/spf13/cobra"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/base/text"
	"github.com/belay/belay/internal/cli/view"
	"github.com/belay/belay/internal/config"
	"github.com/belay/belay/starter"
)

func runCommand(a *app) *cobra.Command {
	var task belay.Task
	var detach bool
	cmd := &cobra.Command{
		Use:   "run [PROMPT]",
		Short: "Start a task on a copy of a directory, and follow it",
		Long: `Start a task on a copy of a directory, and follow it to its end.

A PROMPT of - is read from standard input. One like /review WORDS names a command
of the profile or the repository. Ctrl-C detaches, and the run goes on.`,
		Args: func(cmd *cobra.Command, args []string) error { return onePrompt(0)(cmd, joinCommand(args)) },
		RunE: a.withClient(func(ctx context.Context, args []string) error {
			if err := completeTask(&task, args); err != nil {
				return err
			}
			run, err := startTask(ctx, a, task)
			if errors.Is(err, starter.ErrBatch) {
				return a.runBatch(ctx, task, detach)
			}
			if err != nil {
				return err
			}
			return a.follower.attach(ctx, run, detach)
		}),
	}
	flags := cmd.Flags()
	taskFlags(flags, a, &task)
	flags.StringVar(&task.Issue, "issue", "", "work on the issue at `URL`, in a clone of its repository")
	startFlags(flags, &task.ID, &detach)
	return cmd
}

// startTask starts a task. Where the sandbox cannot run, it asks a person at a
// terminal whether to do without, and remembers a yes.
func startTask(ctx context.Context, a *app, task belay.Task) (belay.Run, error) {
	run, err := a.client.Start(ctx, task)
	if !errors.Is(err, starter.ErrNoSandbox) || task.Profile.Environment != "" || task.Profile.Image != "" || !a.prompter.canAsk() {
		return run, err
	}
	a.log.Printf(view.Yellow, "%v.", err)
	if line, _ := prompt(ctx, "Run commands with no confinement, as you, now and from now on? [y/N]"); !isYes(line) {
		return run, exitUsage
	}
	if err := config.RememberEnvironment(a.home.Config(), "local"); err != nil {
		return run, err
	}
	a.note("saved `environment: local` in " + a.home.Config())
	return a.client.Start(ctx, task)
}

func profilesCommand(a *app) *cobra.Command {
	return &cobra.Command{
		Use:   "profiles",
		Short: "List the profiles that --profile can name",
		Args:  cobra.NoArgs,
		RunE: a.withClient(func(context.Context, []string) error {
			profiles, err := a.client.Profiles()
			type entry struct {
				Name        string `json:"name"`
				Description string `json:"description"`
			}
			var entries []entry
			var rows [][2]string
			for _, p := range profiles {
				entries, rows = append(entries, entry{p.Name, p.Description}), append(rows, [2]string{p.Name, text.Line(p.Description, 100)})
			}
			return printResult(a.output, entries, err, func() {
				a.out.Suggest(rows...)
				a.log.Printf(view.Dim, "add your own as NAME.yaml in %s", a.home.Profiles())
			})
		}),
	}
}
