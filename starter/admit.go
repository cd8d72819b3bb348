package starter

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"regexp"
	"slices"
	"strings"
	"unicode/utf8"

	"go.temporal.io/sdk/client"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/config"
	"github.com/belay/belay/internal/home"
	"github.com/belay/belay/internal/step"
	"github.com/belay/belay/internal/store"
)

// ErrNoSandbox matches the error for a task that needs the sandbox, where that
// cannot run. The caller may ask a person whether "local" will do.
var ErrNoSandbox = errors.New("the sandbox is not available")

// MaxPrompt is the size limit of a prompt, in bytes.
const MaxPrompt = 16 << 20

// restart is the fix for a server whose variables or machine have changed.
const restart = "run `belay server stop` and try again; open runs go on when it is back"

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
	case ch.Limits.Turns < 0:
		return belay.Invalid("the limit on turns cannot be negative")
	}
	return nil
}

func withDefaults(settings config.Config, profile belay.Profile) (_ belay.Profile, err error) {
	profile.Name = cmp.Or(profile.Name, "default")
	profile.Environment = cmp.Or(profile.Environment, settings.Environment, "sandbox")
	if profile.Model == "" {
		if profile.Model, err = settings.DefaultModel(); err != nil {
			return profile, err
		}
	}
	m, err := settings.Lookup(profile.Model)
	profile.Model = m.ID
	return profile, err
}

// admit fills in a profile's defaults, and checks that the server can run it.
func (c *Client) admit(ctx context.Context, settings config.Config, profile belay.Profile) (client.Client, belay.Profile, error) {
	profile, err := withDefaults(settings, profile)
	if err != nil {
		return nil, profile, err
	}
	m, err := settings.Lookup(profile.Model)
	if err != nil {
		return nil, profile, err
	}
	if full := c.home.Full(); full != "" {
		return nil, profile, errors.New(full)
	}
	// A server that we start has our variables, so do not start one in vain.
	_, unusable := m.Provider.Endpoint()
	if unusable != nil {
		unusable = belay.Invalid("%s cannot be used: %w; export it, or pass --model with another provider", m.ID, unusable)
		if _, state := c.home.Server(); state == home.Stopped {
			return nil, profile, unusable
		}
	}

	t, err := c.connect(ctx)
	if err != nil {
		return nil, profile, err
	}
	offer, err := c.store.Offer(ctx, step.Queue)
	if err == nil {
		err = checkVariables(m.Provider, settings.Fingerprints(), offer.Variables, unusable)
	}
	if err == nil {
		err = checkEnvironment(profile, offer)
	}
	return t, profile, err
}

// checkVariables makes sure that the server would call the service that the
// caller expects, with the caller's key. A caller with no key of its own relies
// on the server's.
func checkVariables(p config.Provider, ours, theirs map[string]string, unusable error) error {
	if unusable != nil && (ours[p.KeyVariable] != "" || theirs[p.KeyVariable] == "") {
		return unusable
	}
	for _, name := range p.Variables() {
		switch {
		case ours[name] == theirs[name], ours[name] == "" && unusable != nil:
		case theirs[name] == "":
			return belay.Invalid("the server was started before %s was set; %s", name, restart)
		default:
			return belay.Invalid("the server was started with another value of %s; %s", name, restart)
		}
	}
	return nil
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
		return belay.Invalid("the environment %q is not available: %s; then %s", name, env.Problem, restart)
	case (profile.Network || len(profile.Setup) > 0) && !env.Network:
		return belay.Invalid("the environment %q cannot give commands the network, which --network and --setup need; choose another", name)
	case profile.Image != "" && !env.Images:
		return belay.Invalid("the environment %q cannot run an image; leave out --image, or pass --environment sandbox", name)
	}
	return nil
}
