package cli

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/base/text"
	"github.com/belay/belay/internal/cli/view"
	"github.com/belay/belay/internal/config"
	"github.com/belay/belay/internal/config/profile"
	"github.com/belay/belay/internal/files/project"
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
		RunE: a.withClient(func(ctx context.Context, args []string) (err error) {
			args = joinCommand(args)
			if err := checkNotAFile(strings.Join(args, "")); err != nil {
				return err
			}
			if task.Prompt, err = readPrompt(args); err != nil {
				return err
			}
			run, err := startTask(ctx, a, task)
			if err != nil {
				return err
			}
			return a.follower.attach(ctx, run, detach)
		}),
	}
	flags := cmd.Flags()
	flags.StringVarP(&task.File, "file", "f", "", "read the task from a YAML `FILE`; flags override it")
	profileFlags(flags, &a.trust, &task.Profile.Name, "use")
	flags.StringVar(&task.Profile.Verify, "verify", "", "send the agent back until `COMMAND` succeeds")
	flags.IntVar(&task.Attempts, "attempts", 0, "make `N` tries at once, and keep the one that --verify picks")
	flags.StringSliceVar(&task.AttemptModels, "attempt-models", nil, "the `MODELS` that the attempts take in turn, with commas between")
	flags.StringSliceVar(&task.AttemptAgents, "attempt-agents", nil, "the `AGENTS` that the attempts take in turn, with commas between")
	flags.StringVar(&task.Profile.Agent, "agent", "", "have the outside agent `NAME` do the work: claude, codex, gemini, opencode, or one of the profile's")
	flags.BoolVar(&task.Profile.OwnLogin, "own-login", false, "have that agent reach its model by itself, with --network and --secret")
	flags.BoolVar(&task.Profile.RequireChange, "require-change", false, "send the agent back if it has changed no file")
	flags.Func("secret", "give commands the variable `NAME`, masked in output; as NAME@HOST, only requests to HOST get its value; may be repeated", func(written string) error {
		profile.AddSecret(&task.Profile, written)
		return nil
	})
	flags.StringVar(&task.Queue, "queue", "", "have the worker of `QUEUE` execute the run")
	flags.StringVar(&task.Dir, "dir", "", "the `DIR` to work on (default: the current one)")
	flags.StringVar(&task.Profile.Model, "model", "", "the model, as `PROVIDER/NAME` (default: BELAY_MODEL, the config file, or by the key that is set)")
	flags.StringVar(&task.Profile.Environment, "environment", "", "`NAME` of where commands run: sandbox (the default), local, or another that belay env ls lists")
	networkFlags(flags, &task.Profile.Network, &task.Profile.Allow, "sandboxed commands")
	resourceFlags(flags, &task.Profile.Resources)
	flags.StringVar((*string)(&task.Profile.OnInterrupt), "on-interrupt", "",
		"`POLICY` for a call that a crash cut short: rerun or report (default: rerun if its effects are confined)")
	flags.StringVar(&task.Repo, "repo", "", "work on a clone of the git repository at `URL`")
	flags.StringVar(&task.Ref, "ref", "", "the branch, tag or commit `REF` of the repository")
	flags.StringVar(&task.Profile.Image, "image", "", "the environment's root: the OCI image `REF`, in a registry, a tarball or a Dockerfile")
	flags.StringArrayVar(&task.Profile.Setup, "setup", nil, "run `COMMAND` once, with every public address, before turn 1; may be repeated")
	fallbackFlag(flags, &task.Profile.Fallback)
	effortFlag(flags, &task.Profile.Effort)
	attachFlag(flags, &task.Images)
	limitFlags(flags, &task.Limits)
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

// checkNotAFile refuses a prompt that is only the name of a file which the user meant to be read.
func checkNotAFile(prompt string) error {
	info, err := os.Stat(prompt)
	exists := err == nil && info.Mode().IsRegular()
	switch ext := strings.ToLower(filepath.Ext(prompt)); {
	case (ext == ".yaml" || ext == ".yml") && (exists || !strings.ContainsAny(prompt, " \n")), ext == ".json" && exists:
		return belay.Invalid("the prompt is only the name of a file; to start the task in it, use: belay run -f %s", prompt)
	case exists && (ext == ".md" || ext == ".txt"):
		return belay.Invalid("the prompt is only the name of a file; to send what is in it, write in its place: - < %s", prompt)
	}
	return nil
}

// joinCommand makes one prompt of a command's name and the words after it.
func joinCommand(args []string) []string {
	prompt := strings.Join(args, " ")
	if _, isCommand := project.ParseCall(prompt); isCommand {
		return []string{prompt}
	}
	return args
}
