package starter

import (
	"cmp"
	"context"
	"maps"
	"runtime"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/config"
	"github.com/belay/belay/internal/files/image"
	"github.com/belay/belay/internal/run"
	"github.com/belay/belay/internal/store"
)

// offer returns what a queue's worker can do. On one machine, that reads the same config file as we do, whenever it needs it.
func (c *Client) offer(ctx context.Context, settings config.Config, queue string) (store.Offer, error) {
	offer, err := c.store.Queues.Offer(ctx, queue)
	if err != nil || c.home.InCluster() {
		return offer, err
	}
	maps.DeleteFunc(offer.Environments, func(_ string, env store.EnvironmentOffer) bool { return env.Configured })
	for name, entry := range settings.Remotes() {
		if _, replaced := offer.Environments[name]; !replaced {
			offer.Environments[name] = store.EnvironmentOffer{Capabilities: entry.Capabilities(), Configured: true}
		}
	}
	return offer, nil
}

// storeImage gives a spec its image in the form that its environment takes: a name to make a
// machine from, or files in the store. Project is where a devcontainer.json may be.
func (c *Client) storeImage(ctx context.Context, settings config.Config, queue, project string, spec *run.Spec) error {
	offer, err := c.offer(ctx, settings, queue)
	if err != nil {
		return err
	}
	p := &spec.Profile
	can, entry := offer.Environments[p.Environment].Capabilities, settings.Remotes()[p.Environment]
	opts := image.Options{Arch: can.Arch, Progress: c.opts.Progress, Note: c.opts.Note}
	spec.MachineImage = ""
	if !can.Creates {
		if p.Image == "" || spec.Root != "" {
			return nil
		}
		img, err := image.Import(ctx, c.store.Objects, c.home, p.Image, opts)
		p.Image, spec.Root, spec.User, spec.Env, spec.UsersEnv = img.Pinned, img.Root, img.User, img.Env, spec.Env
		return err
	}
	if spec.Root != "" {
		spec.Root, spec.User, spec.Env, spec.UsersEnv = "", "", spec.UsersEnv, nil
	}
	if ref := cmp.Or(p.Image, entry.Image); ref != "" {
		spec.MachineImage, err = image.ForMachine(ctx, ref, entry.Builder, opts)
	} else if project != "" && entry.UsesImage() {
		spec.MachineImage, err = image.OfProject(ctx, project, entry.Builder, c.opts.Trust, opts)
		err = cmp.Or(err, c.authorizeImage(ctx, p.Environment, spec.MachineImage))
	}
	if err == nil && spec.MachineImage == "" && entry.Sandbox == belay.SandboxContainer && entry.UsesImage() {
		return belay.Invalid("the environment %s needs an image, and the project has no devcontainer.json; pass --image, or give it an `image` in %s", p.Environment, c.home.Config())
	}
	return err
}

// move readies the spec of a run in a state for its new environment.
func (c *Client) move(ctx context.Context, settings config.Config, queue, from string, spec *run.Spec, state run.State) error {
	offer, err := c.offer(ctx, settings, queue)
	name := spec.Profile.Environment
	to := offer.Environments[name]
	switch was, is := cmp.Or(offer.Environments[from].Arch, runtime.GOARCH), cmp.Or(to.Arch, runtime.GOARCH); {
	case err != nil:
		return err
	case was != is && spec.RootIn(state) != "":
		return belay.Invalid("the run's image is built for %s, and %s is %s; start a new run there", was, name, is)
	case state.Root == "" && spec.Repo != "":
		return c.storeImage(ctx, settings, queue, "", spec)
	case state.Root == "":
		return c.storeImage(ctx, settings, queue, spec.Path, spec)
	// What setup has installed fits only the kind of root that it was installed into.
	case spec.Root != "" && to.Creates:
		return belay.Invalid("setup has installed into the run's image, from which %s cannot make a machine; start a new run there", name)
	case spec.Root == "" && settings.Remotes()[name].Sandbox != belay.SandboxContainer:
		return belay.Invalid("setup has installed into the run's container, and %s makes none; start a new run there", name)
	}
	return nil
}
