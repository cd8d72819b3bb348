package cli

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"golang.org/x/term"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/config"
	"github.com/belay/belay/internal/text"
	"github.com/belay/belay/internal/view"
	"github.com/belay/belay/starter"
)

func (a *app) runCommand() *cobra.Command {
	var task belay.Task
	var detach bool
	cmd := &cobra.Command{
		Use:   "run PROMPT",
		Short: "Start a task on a copy of a directory, and follow it",
		Long: `Start a task on a copy of a directory, and follow it to its end.

A PROMPT of - is read from standard input. Ctrl-C detaches, and the run goes on.`,
		Args: onePrompt(0),
		RunE: a.withClient(func(ctx context.Context, args []string) (err error) {
			if task.Prompt, err = readPrompt(args); err != nil {
				return err
			}
			run, err := a.start(ctx, task)
			if err != nil {
				return err
			}
			return a.attach(ctx, run, detach)
		}),
	}
	flags := cmd.Flags()
	flags.StringVar(&task.Dir, "dir", "", "the `DIR` to work on (default: the current one)")
	flags.StringVar(&task.Profile.Model, "model", "", "the model, as `PROVIDER/NAME` (default: BELAY_MODEL, the config file, or by the key that is set)")
	flags.StringVar(&task.Profile.Environment, "environment", "", "`NAME` of where commands run: sandbox (the default) or local")
	flags.BoolVar(&task.Profile.Network, "network", false, "let sandboxed commands use the network")
	flags.StringVar((*string)(&task.Profile.OnInterrupt), "on-interrupt", "",
		"`POLICY` for a call that a crash cut short: rerun or report (default: rerun if its effects are confined)")
	flags.StringVar(&task.Repo, "repo", "", "work on a clone of the git repository at `URL`")
	flags.StringVar(&task.Ref, "ref", "", "the branch, tag or commit `REF` of the repository")
	flags.StringVar(&task.Profile.Image, "image", "", "the sandbox's root: the OCI image `REF`, in a registry or a tarball")
	flags.StringArrayVar(&task.Profile.Setup, "setup", nil, "run `COMMAND` once, with the network, before turn 1; may be repeated")
	limitFlags(flags, &task.Limits)
	startFlags(flags, &task.ID, &detach)
	return cmd
}

func limitFlags(flags *pflag.FlagSet, limits *belay.Limits) {
	flags.IntVar(&limits.Turns, "max-turns", 0, "stop once the run has taken `N` turns")
}

func startFlags(flags *pflag.FlagSet, id *string, detach *bool) {
	flags.StringVar(id, "id", "", "name the run; the same command with the same `ID` again is the same run")
	flags.BoolVar(detach, "detach", false, "print the run's id, and return")
}

// onePrompt accepts n arguments, and a prompt after them.
func onePrompt(n int) cobra.PositionalArgs {
	return func(cmd *cobra.Command, args []string) error {
		if len(args) > n+1 {
			return errors.New("the prompt must be one argument; put quotes around it")
		}
		return cobra.MinimumNArgs(n)(cmd, args)
	}
}

// readPrompt returns the prompt in args, which has one element or none.
func readPrompt(args []string) (string, error) {
	if prompt := strings.Join(args, ""); prompt != "-" {
		return prompt, nil
	}
	prompt, err := text.Read(os.Stdin, starter.MaxPrompt)
	if err != nil {
		return "", belay.Invalid("read the prompt: %w", err)
	}
	return prompt, nil
}

// start starts a task. Where the sandbox cannot run, it asks a person at a
// terminal whether to do without, and remembers a yes.
func (a *app) start(ctx context.Context, task belay.Task) (belay.Run, error) {
	run, err := a.client.Start(ctx, task)
	if !errors.Is(err, starter.ErrNoSandbox) || task.Profile.Environment != "" || task.Profile.Image != "" || !term.IsTerminal(int(os.Stdin.Fd())) || !a.log.IsTerminal() {
		return run, err
	}
	a.log.Printf(view.Yellow, "%v.", err)
	if !confirm(ctx, "Run commands with no confinement, as you, now and from now on?") {
		return run, exitUsage
	}
	if err := config.RememberEnvironment(a.home.Config(), "local"); err != nil {
		return run, err
	}
	a.note("saved `environment: local` in " + a.home.Config())
	return a.client.Start(ctx, task)
}

func confirm(ctx context.Context, question string) bool {
	fmt.Fprint(os.Stderr, question, " [y/N] ")
	answers := make(chan string, 1)
	go func() {
		line, _ := bufio.NewReader(os.Stdin).ReadString('\n')
		answers <- strings.ToLower(strings.TrimSpace(line))
	}()
	select {
	case answer := <-answers:
		return answer == "y" || answer == "yes"
	case <-ctx.Done():
		return false
	}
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
