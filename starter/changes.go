package starter

import (
	"cmp"
	"context"
	"maps"
	"path"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/base/digest"
	"github.com/belay/belay/internal/base/hosts"
	"github.com/belay/belay/internal/base/secret"
	"github.com/belay/belay/internal/config"
	"github.com/belay/belay/internal/config/profile"
	"github.com/belay/belay/internal/files/snapshot"
	"github.com/belay/belay/internal/model/catalog"
	"github.com/belay/belay/internal/run"
)

// Changes say what is to differ as a run goes on. The zero value changes nothing.
type Changes struct {
	// Prompt is a further message to the model.
	Prompt string `json:"prompt,omitempty"`
	// Images go with the prompt.
	Images   [][]byte `json:"images,omitempty"`
	Model    string   `json:"model,omitempty"`
	Fallback string   `json:"fallback,omitempty"`
	// Effort is as in [belay.Profile].
	Effort string `json:"effort,omitempty"`
	// Verify replaces the command that must succeed. A run that has completed is checked with it.
	Verify string `json:"verify,omitempty"`
	// Profile is the name or the path of a profile to take the place of the
	// run's. The run keeps its environment, image and files, and any model,
	// effort, agent, verify command and limits that the new one leaves unset.
	Profile string `json:"profile,omitempty"`
	// Environment moves the run, with its files as they are.
	Environment string `json:"environment,omitempty"`
	// Network gives commands every public address, and Allow adds to the hosts that they may reach.
	Network bool     `json:"network,omitempty"`
	Allow   []string `json:"allow,omitempty"`
	// Resources replaces each limit that it sets.
	Resources belay.Resources `json:"resources,omitzero"`
	// Limits replaces each limit that it sets.
	Limits belay.Limits `json:"limits,omitzero"`
	// Only has a fork or a rewind go back with that half, and keep the other as
	// it is now. It means nothing to a run that only goes on.
	Only belay.Half `json:"only,omitempty"`
}

func (ch Changes) validate() error {
	switch {
	case len(ch.Prompt) > MaxPrompt:
		return belay.Invalid("the prompt is longer than %d MiB; put the bulk in a file for the agent to read", MaxPrompt>>20)
	case !utf8.ValidString(ch.Prompt):
		return belay.Invalid("the prompt is not UTF-8 text")
	case len(ch.Images) > 0 && strings.TrimSpace(ch.Prompt) == "":
		return belay.Invalid("an image needs a prompt to go with it")
	}
	if err := catalog.CheckEffort(strings.ToLower(ch.Effort)); err != nil {
		return belay.Invalid("%w", err)
	}
	return profile.Validate(belay.Profile{Limits: ch.Limits, Allow: ch.Allow, Resources: ch.Resources})
}

func (ch Changes) changesSpec() bool {
	return ch.Model+ch.Fallback+ch.Effort+ch.Verify+ch.Profile+ch.Environment != "" || ch.Network || len(ch.Allow) > 0 || ch.Resources != belay.Resources{} || ch.Limits != belay.Limits{}
}

// amend returns the spec of a run in a state with the changes made, if the caller may have that
// and the run's worker can run it. The caller keeps gc from running.
func (c *Client) amend(ctx context.Context, rec run.Record, spec run.Spec, state run.State, changes Changes) (run.Spec, error) {
	settings, err := config.Load(c.home.Config())
	err = cmp.Or(c.caller.NeedPaths(belay.Task{Profile: belay.Profile{Name: changes.Profile}}, profile.IsPath), err)
	queue := rec.Queue
	from := spec.Profile.Environment
	spec.Profile.Environment = settings.EnvironmentNamed(cmp.Or(changes.Environment, from))
	if err == nil && changes.Profile != "" {
		spec, err = c.replaceProfile(ctx, settings, queue, spec, changes.Profile)
	}
	if err != nil {
		return spec, err
	}
	p := &spec.Profile
	if changes.Model != "" {
		m, err := settings.Lookup(changes.Model)
		if err != nil {
			return spec, err
		}
		p.Model = m.ID
	}
	p.Effort, p.Verify = cmp.Or(strings.ToLower(changes.Effort), p.Effort), cmp.Or(changes.Verify, p.Verify)
	p.Fallback, p.Network, p.Limits = cmp.Or(changes.Fallback, p.Fallback), p.Network || changes.Network, changes.Limits.Or(p.Limits)
	p.Allow, p.Resources = slices.Concat(p.Allow, hosts.Of(changes.Allow...).Beyond(hosts.Of(p.Allow...))), changes.Resources.Or(p.Resources)
	if err := c.authorizeProfiles(ctx, spec, c.grantsOf(ctx, rec)); err != nil {
		return spec, err
	}
	err = cmp.Or(checkMountPoints(spec), checkSecretFiles(spec), c.admit(ctx, settings, queue, *p))
	if err == nil && p.Environment != from {
		err = c.move(ctx, settings, queue, from, &spec, state)
	}
	return spec, err
}

func (c *Client) replaceProfile(ctx context.Context, settings config.Config, queue string, spec run.Spec, name string) (run.Spec, error) {
	old := spec.Profile
	p, err := c.library(spec.Path).Resolve(belay.Profile{Name: name})
	if err != nil {
		return spec, err
	}
	if p.Environment != "" && p.Environment != old.Environment || p.Image != "" && !strings.HasPrefix(old.Image, p.Image) {
		return spec, belay.Invalid("the profile %s has another environment or image than the run; pass --environment too, or start a new run with it", p.Name)
	}
	for _, name := range p.SecretFiles {
		base, _ := digest.Parse(spec.Base)
		if stored, _ := snapshot.Lookup(ctx, c.store.Objects, base, path.Clean(name)); stored.Kind != 0 {
			return spec, belay.Invalid("the run has %s among its files, so that is no secret from it; start a new run with the profile", name)
		}
	}
	spec.Revision++
	spec.Former.Secrets = slices.Concat(spec.Former.Secrets, secret.Names(old))
	spec.Former.SecretFiles = slices.Concat(spec.Former.SecretFiles, old.SecretFiles)
	p.Environment, p.Image, p.Files, p.Setup, p.Hooks.Start = old.Environment, old.Image, old.Files, old.Setup, old.Hooks.Start
	p.Model, p.Fallback, p.Limits = cmp.Or(p.Model, old.Model), cmp.Or(p.Fallback, old.Fallback), p.Limits.Or(old.Limits)
	p.Effort, p.Verify, p.Resources = cmp.Or(p.Effort, old.Effort), cmp.Or(p.Verify, old.Verify), p.Resources.Or(old.Resources)
	if p.Protect == nil {
		p.Protect = old.Protect
	}
	if p.Agent == "" {
		p.Agent, p.Agents, p.OwnLogin = old.Agent, old.Agents, old.OwnLogin
	}
	p.Notify, p.CheckFinish, p.Confidential = cmp.Or(p.Notify, old.Notify), cmp.Or(p.CheckFinish, old.CheckFinish), p.Confidential || old.Confidential
	if len(old.Metadata) > 0 {
		maps.Copy(old.Metadata, p.Metadata)
		p.Metadata = old.Metadata
	}
	if spec.Profile, err = settings.Complete(p); err == nil {
		_, err = c.addServers(ctx, settings, queue, &spec)
	}
	if err == nil {
		err = c.storeSkillsAndDelegates(ctx, queue, &spec)
	}
	return spec, err
}

func (c *Client) library(sources ...string) profile.Library {
	return profile.Library{Dir: c.home.Profiles(), Sources: sources, Trust: c.opts.Trust}
}

// Profile returns the profile with a name or a path.
func (c *Client) Profile(name string) (belay.Profile, error) {
	if err := c.caller.NeedPaths(belay.Task{Profile: belay.Profile{Name: name}}, profile.IsPath); err != nil {
		return belay.Profile{}, err
	}
	return c.library().Resolve(belay.Profile{Name: name})
}

// Profiles returns the stored profiles, in order of their names.
func (c *Client) Profiles() (profiles []belay.Profile, _ error) {
	for _, name := range c.library().Names() {
		p, err := c.Profile(name)
		if err != nil {
			return nil, err
		}
		p.Name = name
		profiles = append(profiles, p)
	}
	return profiles, nil
}
