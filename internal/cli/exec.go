package cli

import (
	"cmp"
	"context"
	"os"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/cli/throwaway"
	"github.com/belay/belay/internal/cli/view"
	"github.com/belay/belay/starter"
)

func execCommand(a *app) *cobra.Command {
	var turn string
	var live bool
	var more throwaway.Access
	cmd := &cobra.Command{
		Use:   "exec ID [-- COMMAND...]",
		Short: "Run a command, or a shell, in a copy of a run's files or in the run itself",
		Long: `Run a command, or a shell, in a throwaway copy of a run's files.

It runs in the run's environment, and its exit status is the command's. With
--live it runs beside the agent, with the same files, processes and network.
What it changes there becomes a step of the run, and the model is told.`,
		Args: cobra.MinimumNArgs(1),
		RunE: a.withLocalClient(func(ctx context.Context, args []string) error {
			if live && (turn != "" || more.Network || more.Allow != nil) {
				return belay.Invalid("--live uses the run as it is, so it takes no --turn, --network or --allow")
			}
			at, err := a.local.Resolve(ctx, starter.Point{Run: args[0], Turn: turn})
			if err != nil {
				return err
			}
			command := starter.LiveCommand{Command: belay.Command{Args: args[1:], Stdin: os.Stdin, Output: os.Stdout, Stderr: os.Stderr}}
			if len(command.Args) == 0 {
				command.Args, command.What = startShell(a, at, live), "used a shell"
			}
			restore, err := attachTerminal(a, &command.Command)
			if err != nil {
				return err
			}
			defer restore()
			var code int
			if live {
				code, err = a.local.Exec(ctx, at.Run, command)
			} else {
				code, err = throwaway.Run(ctx, a.home, at.Run, at.State, more, command.Command, a.note)
			}
			if err != nil {
				return err
			}
			return exitCode(code)
		}),
	}
	turnFlag(cmd.Flags(), &turn, "to copy (default: the latest)")
	cmd.Flags().BoolVar(&live, "live", false, "use the environment of a run that is open, and keep the changes")
	networkFlags(cmd.Flags(), &more.Network, &more.Allow, "the command")
	return cmd
}

// startShell says where a person is about to be, and returns the command line of their shell.
func startShell(a *app, at starter.Checkpoint, live bool) []string {
	prompt := "copy"
	switch {
	case live:
		prompt = "live"
		if hasTerminal(a) {
			a.log.Printf(view.Dim, "run %s goes on around you; what you change is recorded when you exit", at.Run)
		}
	case hasTerminal(a):
		a.log.Printf(view.Dim, "a copy of run %s after turn %d; nothing that you do here is kept", at.Run, at.Turn)
	}
	return []string{"sh", "-c", `export PS1='(` + prompt + `) $PWD $ '; command -v bash >/dev/null && exec bash --norc; exec sh`}
}

func hasTerminal(a *app) bool { return term.IsTerminal(int(os.Stdin.Fd())) && a.out.IsTerminal() }

// attachTerminal gives a command a terminal of its own, if we have one, so that it cannot type into ours.
func attachTerminal(a *app, command *belay.Command) (restore func(), _ error) {
	if !hasTerminal(a) {
		return func() {}, nil
	}
	in := int(os.Stdin.Fd())
	columns, rows, _ := term.GetSize(in)
	command.Terminal = &belay.Terminal{Type: cmp.Or(os.Getenv("TERM"), "xterm"), Columns: columns, Rows: rows}
	cooked, err := term.MakeRaw(in)
	return func() { _ = term.Restore(in, cooked) }, err // there is nothing else to try
}
