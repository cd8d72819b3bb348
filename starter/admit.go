package starter

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/agent"
	"github.com/belay/belay/internal/base/digest"
	"github.com/belay/belay/internal/base/disk"
	"github.com/belay/belay/internal/base/secret"
	"github.com/belay/belay/internal/base/text"
	"github.com/belay/belay/internal/config"
	"github.com/belay/belay/internal/config/home"
	"github.com/belay/belay/internal/config/permit"
	"github.com/belay/belay/internal/files/protect"
	"github.com/belay/belay/internal/files/snapshot"
	"github.com/belay/belay/internal/files/source"
	"github.com/belay/belay/internal/model"
	"github.com/belay/belay/internal/run"
	"github.com/belay/belay/internal/run/step"
	"github.com/belay/belay/internal/store"
)

// ErrNoSandbox matches the error for a task that needs the sandbox, where that
// cannot run. The caller may ask a person whether "local" will do.
var ErrNoSandbox = errors.New("the sandbox is not available")

// admit checks that the worker of a queue can run a profile that has no defaults left.
func (c *Client) admit(ctx context.Context, settings config.Config, queue string, profile belay.Profile) error {
	models, err := settings.Chain(profile)
	if err != nil {
		return err
	}
	if err := cmp.Or(config.CheckAgent(c.home, profile, models), c.checkBudget(models)); err != nil {
		return err
	}
	_, serverState := c.home.Server()
	local := !c.home.InCluster()
	starts := local && serverState == home.Stopped
	for _, m := range models {
		if profile.Limits.CostUSD > 0 && !m.HasCost() {
			return belay.Invalid("the price of %s is unknown, so --max-cost cannot hold; give it under `models` in %s, or use --max-tokens", m.ID, c.home.Config())
		}
		// A server that we start has our variables, so do not start one in vain.
		if _, err := m.Endpoint(); err != nil && starts {
			return err
		}
	}
	if starts && queue == step.Queue {
		err = checkSecrets(c.home, profile, settings.Fingerprints())
	}
	if local {
		err = cmp.Or(err, c.home.CheckMounts(profile.Mounts))
	}
	if err != nil {
		return err
	}
	if full := c.home.Full(); full != "" {
		return errors.New(full)
	}

	if _, err := c.connect(ctx); err != nil {
		return err
	}
	for _, m := range models {
		if err := c.shareKey(ctx, settings, queue, m); err != nil {
			return err
		}
	}
	c.noteModels(profile, models)
	offer, err := c.offer(ctx, settings, queue)
	if rules, _ := permit.New(profile.Permissions); err == nil && len(rules.Unreadable("/", false)) > 0 && !offer.Environments[profile.Environment].Hides {
		c.opts.Note("the environment " + profile.Environment + " cannot hide files, so the rules on reading bind only the tool read")
	}
	// The names of MCP servers are checked once the repository's are known.
	return cmp.Or(err, checkEnvironment(c.home, profile, offer), checkSecrets(c.home, profile, offer.Variables), checkTools(profile, offer.Tools, true))
}

// noteModels says where a run gets less of its models than its profile asks for.
func (c *Client) noteModels(profile belay.Profile, models []config.Model) {
	if len(models) == 0 {
		return
	}
	switch m, nearest := models[0], models[0].NearestEffort(profile.Effort); nearest {
	case profile.Effort:
	case "":
		c.opts.Note(m.ID + " has no setting for effort")
	default:
		c.opts.Note(fmt.Sprintf("%s has no effort %s, so it gets %s", m.ID, profile.Effort, nearest))
	}
	if profile.Agent != "" && profile.Fallback != "" && len(models) == 1 && !strings.EqualFold(profile.Fallback, profile.Model) {
		c.opts.Note(fmt.Sprintf("the agent %s cannot speak to %s, so the run has no fallback", profile.Agent, profile.Fallback))
	}
}

func checkEnvironment(dir home.Dir, profile belay.Profile, offer store.Offer) error {
	name := profile.Environment
	env, err := config.FindEnvironment(offer.Environments, name)
	switch {
	case err != nil:
		return err
	case env.Problem != "" && name == "sandbox":
		return belay.Invalid("%w: %s; then %s, or pass --environment local to run commands with no confinement", ErrNoSandbox, env.Problem, dir.HowToRestart())
	case env.Problem != "":
		return belay.Invalid("the environment %q is not available: %s; then %s", name, env.Problem, config.Restart(dir))
	}
	return config.CheckCapabilities(profile, env.Capabilities)
}

// checkSecrets is given the variables that the worker has.
func checkSecrets(dir home.Dir, profile belay.Profile, worker map[string]string) error {
	needed := secret.Names(profile)
	wanted := slices.Clone(needed)
	for _, server := range profile.MCPServers {
		wanted = append(wanted, server.InheritEnv...)
	}
	for _, name := range wanted {
		switch {
		case worker[name] != "":
		case secret.Value(name) != "":
			return belay.Invalid("the server was started before %s was set; %s", name, config.Restart(dir))
		case slices.Contains(needed, name):
			return belay.Invalid("the profile needs the secret %s, which is not set; export it", name)
		}
	}
	return nil
}

// checkTools finds a mistyped name, which in a rule would let calls through. AnyServer lets that of any MCP tool pass.
func checkTools(profile belay.Profile, known []string, anyServer bool) error {
	policy, err := permit.New(profile.Permissions)
	named := append(policy.Tools(), profile.Tools...)
	for _, hook := range slices.Concat(profile.Hooks.BeforeTool, profile.Hooks.AfterTool) {
		named = append(named, hook.Tools...)
	}
	known = slices.Clone(known)
	if profile.Agent != "" {
		known = append(known, "fetch", agent.Subagent, "other")
	}
	for _, server := range slices.Sorted(maps.Keys(profile.MCPServers)) {
		known = append(known, server+"__*")
	}
	for _, name := range named {
		// Either may be a pattern.
		fits := func(tool string) bool {
			return text.MatchAny([]string{name}, tool) || text.MatchAny([]string{tool}, name)
		}
		ofServer := strings.HasPrefix(name, "*") && len(profile.MCPServers) > 0 || anyServer && strings.Contains(name, "__")
		if !ofServer && !slices.ContainsFunc(known, fits) {
			return belay.Invalid("the profile names the tool %q, and the tools are %s", name, strings.Join(known, ", "))
		}
	}
	return err
}

// checkMountPoints refuses a mount that would take the place of the run's files.
func checkMountPoints(spec run.Spec) error {
	for _, m := range spec.Profile.Mounts {
		if to := filepath.Clean(m.To); disk.Within(to, spec.Path) || disk.Within(spec.Path, to) {
			return belay.Invalid("the mount at %s overlaps the workspace, %s; give it another place with `to`, or add it under `files`", to, spec.Path)
		}
	}
	return nil
}

// checkSecretFiles refuses a secret file that the worker could not read where the run started.
func checkSecretFiles(spec run.Spec) error {
	for _, name := range spec.Profile.SecretFiles {
		if spec.Repo != "" {
			return belay.Invalid("secret_files needs a directory to take %s from, and the run is on a copy of %s; use `secrets`", name, spec.Repo)
		}
		if _, err := secret.ReadFile(filepath.Join(spec.Path, name)); err != nil {
			return belay.Invalid("secret_files: %w", err)
		}
	}
	return nil
}

// checkProtected refuses a path that is not there, since a typing error would leave the real one open.
func (c *Client) checkProtected(ctx context.Context, spec run.Spec) error {
	tree, err := digest.Parse(spec.Base)
	for _, written := range spec.Profile.Protect {
		name := protect.FromTop(spec, written)
		if err != nil || name == "." || strings.ContainsAny(written, "!*?[{") || len(spec.Profile.Setup) > 0 {
			continue
		}
		var entry snapshot.Entry
		if entry, err = snapshot.Lookup(ctx, c.store.Objects, tree, name); err == nil && entry.Kind == 0 {
			return belay.Invalid("there is no %.200q to protect; a path starts where commands do", written)
		}
	}
	return err
}

// MaxPrompt is the size limit of a prompt, in bytes.
const MaxPrompt = 16 << 20

const (
	maxImages   = 20
	maxAttempts = 32
	maxLabels   = 32
	maxLabel    = 500
)

// validate checks what can be checked of a task on its own.
func validate(task belay.Task) error {
	if err := cmp.Or(validateID(task.ID), Changes{Prompt: task.Prompt}.validate()); err != nil {
		return err
	}
	switch varied := max(len(task.AttemptModels), len(task.AttemptAgents)); {
	case strings.TrimSpace(task.Prompt+task.Issue) == "":
		return belay.Invalid(`the prompt is empty; say what to do, as in: belay run "make the tests pass"`)
	case task.Repo != "" && task.Dir != "":
		return belay.Invalid("a task has a directory or a repository, not both")
	case task.Upload != "" && task.Repo+task.Dir != "":
		return belay.Invalid("a task with an upload has no directory or repository")
	case task.Attempts < 0 || max(task.Attempts, varied) > maxAttempts:
		return belay.Invalid("there can be 1 to %d attempts", maxAttempts)
	case task.Attempts > 0 && task.Attempts < varied:
		return belay.Invalid("there are more models or agents than attempts")
	case (task.Attempts > 1 || varied > 0) && task.Profile.Verify == "":
		return belay.Invalid("attempts need --verify, to pick the winner")
	case len(task.Labels) > maxLabels || slices.ContainsFunc(slices.Collect(maps.Keys(task.Labels)), func(key string) bool { return !step.ValidName(key) || len(task.Labels[key]) > maxLabel }):
		return belay.Invalid("a task can have %d labels, each with a value of up to %d bytes; for a key, %s", maxLabels, maxLabel, step.NameRule)
	case task.Parallel < 0 || !(task.Budget >= 0):
		return belay.Invalid("neither the budget nor the number of runs at once can be negative")
	case task.PullRequest && (task.Upload != "" && !strings.HasPrefix(task.Upload, source.CheckoutPrefix) || task.Profile.ReadOnly):
		return belay.Invalid("a pull request needs a git repository, and a run that may change it")
	case task.Ref != "" && task.Repo+task.Issue == "" && len(task.Repos) == 0:
		return belay.Invalid("a ref needs a repository; pass --repo too")
	}
	return nil
}

func validateID(id string) error {
	if id != "" && !step.ValidName(id) {
		return belay.Invalid("the id %.120q will not do: %s", id, step.NameRule)
	}
	return nil
}

func promptOf(words string, images [][]byte) (model.Message, error) {
	prompt := model.Say(words)
	if len(images) > maxImages {
		return prompt, belay.Invalid("a prompt can have %d images at most", maxImages)
	}
	for i, data := range images {
		image, _, err := model.NewImage(data)
		if err != nil {
			return prompt, belay.Invalid("attachment %d: %w", i+1, err)
		}
		prompt.Parts = append(prompt.Parts, model.Part{Image: &image})
	}
	return prompt, nil
}
