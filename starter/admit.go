package starter

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"math"
	"regexp"
	"slices"
	"strings"
	"unicode/utf8"

	"go.temporal.io/sdk/client"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/config"
	"github.com/belay/belay/internal/home"
	"github.com/belay/belay/internal/model"
	"github.com/belay/belay/internal/step"
	"github.com/belay/belay/internal/store"
)

// ErrNoSandbox matches the error for a task that needs the sandbox, where that
// cannot run. The caller may ask a person whether "local" will do.
var ErrNoSandbox = errors.New("the sandbox is not available")

// MaxPrompt is the size limit of a prompt, in bytes.
const MaxPrompt = 16 << 20

const maxImages = 20

// An id names a directory, and is typed on command lines.
var validID = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9._-]{0,99}$`)

// validate checks what can be checked of a task on its own.
func validate(task belay.Task) error {
	if err := cmp.Or(validateID(task.ID), Changes{Prompt: task.Prompt, Limits: task.Limits}.validate()); err != nil {
		return err
	}
	switch {
	case strings.TrimSpace(task.Prompt) == "":
		return belay.Invalid(`the prompt is empty; say what to do, as in: belay run "make the tests pass"`)
	case task.Repo != "" && task.Dir != "":
		return belay.Invalid("a task has a directory or a repository, not both")
	case task.Ref != "" && task.Repo == "":
		return belay.Invalid("a ref needs a repository; pass --repo too")
	case slices.ContainsFunc(task.Profile.Setup, func(command string) bool { return strings.TrimSpace(command) == "" }):
		return belay.Invalid("a setup command is empty")
	case !slices.Contains([]belay.InterruptPolicy{"", belay.Rerun, belay.Report}, task.Profile.OnInterrupt):
		return belay.Invalid("on-interrupt is %q; it must be %s or %s", task.Profile.OnInterrupt, belay.Rerun, belay.Report)
	}
	return nil
}

func validateID(id string) error {
	if id != "" && !validID.MatchString(id) {
		return belay.Invalid("the id %.120q will not do: use up to 100 letters, digits, dots, dashes and underscores, starting with a letter or digit", id)
	}
	return nil
}

func (ch Changes) validate() error {
	switch {
	case len(ch.Prompt) > MaxPrompt:
		return belay.Invalid("the prompt is longer than %d MiB; put the bulk in a file for the agent to read", MaxPrompt>>20)
	case !utf8.ValidString(ch.Prompt):
		return belay.Invalid("the prompt is not UTF-8 text")
	case ch.Limits.Turns < 0 || ch.Limits.Tokens < 0 || ch.Limits.Time < 0 || !(ch.Limits.CostUSD >= 0) || math.IsInf(ch.Limits.CostUSD, 1):
		return belay.Invalid("a limit must be a number, and cannot be negative")
	case len(ch.Images) > 0 && strings.TrimSpace(ch.Prompt) == "":
		return belay.Invalid("an image needs a prompt to go with it")
	}
	return nil
}

func promptOf(words string, images [][]byte) (model.Message, error) {
	prompt := model.Say(words)
	if len(images) > maxImages {
		return prompt, belay.Invalid("a prompt can have %d images at most", maxImages)
	}
	for i, data := range images {
		image, err := model.NewImage(data)
		if err != nil {
			return prompt, belay.Invalid("attachment %d: %w", i+1, err)
		}
		prompt.Parts = append(prompt.Parts, model.Part{Image: &image})
	}
	return prompt, nil
}

// admit fills in a profile's defaults, and checks that the server can run it.
func (c *Client) admit(ctx context.Context, settings config.Config, profile belay.Profile, limits belay.Limits) (client.Client, belay.Profile, error) {
	profile, err := settings.Complete(profile)
	if err != nil {
		return nil, profile, err
	}
	models, err := settings.Chain(profile)
	if err != nil {
		return nil, profile, err
	}
	_, serverState := c.home.Server()
	for _, m := range models {
		if limits.CostUSD > 0 && m.Price == nil {
			return nil, profile, belay.Invalid("the price of %s is unknown, so --max-cost cannot hold; give it under `models` in %s, or use --max-tokens", m.ID, c.home.Config())
		}
		// A server that we start has our variables, so do not start one in vain.
		if _, err := m.Endpoint(); err != nil && serverState == home.Stopped {
			return nil, profile, err
		}
	}
	if full := c.home.Full(); full != "" {
		return nil, profile, errors.New(full)
	}

	t, err := c.connect(ctx)
	if err != nil {
		return nil, profile, err
	}
	offer, err := c.store.Offer(ctx, step.Queue)
	for _, m := range models {
		err = cmp.Or(err, m.Agrees(offer.Variables))
	}
	return t, profile, cmp.Or(err, checkEnvironment(profile, offer))
}

func checkEnvironment(profile belay.Profile, offer store.Offer) error {
	name := profile.Environment
	env, known := offer.Environments[name]
	switch {
	case !known:
		return belay.Invalid("unknown environment %q; the known ones are %s", name, strings.Join(slices.Sorted(maps.Keys(offer.Environments)), ", "))
	case env.Problem != "" && name == "sandbox":
		return belay.Invalid("%w: %s and run `belay server stop`, or pass --environment local to run commands with no confinement", ErrNoSandbox, env.Problem)
	case env.Problem != "":
		return belay.Invalid("the environment %q is not available: %s; then %s", name, env.Problem, config.Restart)
	case (profile.Network || len(profile.Setup) > 0) && !env.Network:
		return belay.Invalid("the environment %q cannot give commands the network, which --network and --setup need; choose another", name)
	case profile.Image != "" && !env.Images:
		return belay.Invalid("the environment %q cannot run an image; leave out --image, or pass --environment sandbox", name)
	}
	return nil
}
