package cli

import (
	"errors"
	"os"
	"path/filepath"
	"strings"

	"github.com/spf13/pflag"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/base/yamlfile"
	"github.com/belay/belay/internal/config/profile"
	"github.com/belay/belay/internal/files/project"
)

// taskFlags adds the flags that describe a task. [completeTask] must follow.
func taskFlags(flags *pflag.FlagSet, a *app, task *belay.Task) {
	flags.StringVarP(&task.File, "file", "f", "", "read the task from a YAML `FILE`; flags override it")
	profileFlags(flags, &a.trust, &task.Profile.Name, "use")
	verifyFlag(flags, &task.Profile.Verify)
	flags.StringArrayVar(&task.Profile.Protect, "protect", nil, "have that command see `PATH` as it was at the start; may be repeated")
	labelFlag(flags, &task.Labels, "give the run the label")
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
	flags.StringArrayVar(&task.Dirs, "dir", nil, "the `DIR` to work on (default: the current one); several make a batch")
	flags.StringVar(&task.Profile.Model, "model", "", "the model, as `PROVIDER/NAME` (default: BELAY_MODEL, the config file, or by the key that is set)")
	flags.StringVar(&task.Profile.Environment, "environment", "", "`NAME` of where commands run: sandbox (the default), local, or another that belay env ls lists")
	networkFlags(flags, &task.Profile.Network, &task.Profile.Allow, "sandboxed commands")
	resourceFlags(flags, &task.Profile.Resources)
	flags.StringVar((*string)(&task.Profile.OnInterrupt), "on-interrupt", "",
		"`POLICY` for a call that a crash cut short: rerun or report (default: rerun if its effects are confined)")
	flags.StringArrayVar(&task.Repos, "repo", nil, "work on a clone of the git repository at `URL`; several make a batch")
	flags.Func("repos", "make a batch of the repositories in `FILE`, one to a line", func(path string) error {
		repos, err := readRepos(path)
		task.Repos = append(task.Repos, repos...)
		return err
	})
	flags.IntVar(&task.Parallel, "parallel", 0, "keep `N` runs of a batch open at once (default: 4)")
	flags.Float64Var(&task.Budget, "budget", 0, "let all the runs of a batch cost `USD` dollars together")
	flags.BoolVar(&task.PullRequest, "pr", false, "push the work, open a draft pull request, and follow that")
	flags.StringVar(&task.Ref, "ref", "", "the branch, tag or commit `REF` of the repository")
	flags.StringVar(&task.Profile.Image, "image", "", "the environment's root: the OCI image `REF`, in a registry, a tarball or a Dockerfile")
	flags.StringArrayVar(&task.Profile.Setup, "setup", nil, "run `COMMAND` once, with every public address, before turn 1; may be repeated")
	fallbackFlag(flags, &task.Profile.Fallback)
	effortFlag(flags, &task.Profile.Effort)
	attachFlag(flags, &task.Images)
	limitFlags(flags, &task.Limits)
}

// completeTask gives a task the prompt in its arguments. One that has only one source is no batch.
func completeTask(task *belay.Task, args []string) (err error) {
	if len(task.Repos)+len(task.Dirs) == 1 {
		task.Repo, task.Dir, task.Repos, task.Dirs = strings.Join(task.Repos, ""), strings.Join(task.Dirs, ""), nil, nil
	}
	args = joinCommand(args)
	if err = checkNotAFile(strings.Join(args, "")); err == nil {
		task.Prompt, err = readPrompt(args)
	}
	return err
}

// readRepos returns the lines of a file, but for those that are blank or comments.
func readRepos(path string) (repos []string, _ error) {
	content, err := yamlfile.Source(path)
	for line := range strings.Lines(content) {
		line, _, _ = strings.Cut(" "+line, " #")
		if line = strings.TrimSpace(line); line != "" {
			repos = append(repos, line)
		}
	}
	if err == nil && len(repos) == 0 {
		err = errors.New("it names no repository")
	}
	return repos, err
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
