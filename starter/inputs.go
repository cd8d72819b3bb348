package starter

import (
	"cmp"
	"context"
	"crypto/rand"
	"fmt"
	"strings"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/base/git"
	"github.com/belay/belay/internal/base/text"
	"github.com/belay/belay/internal/config"
	"github.com/belay/belay/internal/files/source"
	"github.com/belay/belay/internal/run"
)

// maxWithheld bounds the withheld credentials that are named to a run's model.
const maxWithheld = 10

// storeInputs stores a task's files and image, and describes them in the spec. Src is its directory, if it has one.
func (c *Client) storeInputs(ctx context.Context, settings config.Config, task belay.Task, src source.Source, spec *run.Spec) (err error) {
	temp, remove, err := c.home.MakeTemp()
	if err != nil {
		return err
	}
	defer remove()
	var files source.Checkout
	switch spec.Path = source.ClonePath; {
	case strings.HasPrefix(task.Upload, source.CheckoutPrefix):
		files, err = source.ReadCheckout(ctx, c.store.Objects, task.Upload)
		spec.Repo, spec.Origin = source.UploadPrefix+c.caller.Name+"@"+text.Line(files.Place, 1000), files.Origin
	case task.Upload != "":
		spec.Repo = fmt.Sprintf("%s%.12s", source.UploadPrefix, task.Upload)
		src, err = source.Upload(ctx, c.store.Objects, task.Upload, temp, c.home)
	case task.Repo != "":
		spec.Repo = source.Name(task.Repo)
		src, err = source.Clone(ctx, git.Dir{Path: temp, Env: settings.GitEnv(task.Repo)}, task.Repo, task.Ref, c.home, func(url string) error { return c.authorizeSource(ctx, url) })
	default:
		spec.Path = src.Top
	}
	if err = cmp.Or(err, checkSecretFiles(*spec)); err == nil && src.Top != "" {
		files, err = src.Read(ctx, c.store.Objects, spec.MaxBytes, spec.Profile.SecretFiles, source.Reporter{Note: c.opts.Note, Progress: c.opts.Progress})
	}
	if err != nil {
		return err
	}
	spec.WorkDir, spec.Ignore, spec.Excludes = files.WorkDir, files.Ignore, files.Excludes
	spec.Git, spec.Withheld = files.Git, text.List(files.Withheld, maxWithheld)
	spec.Commit = spec.Heads(run.History{})[""]
	if p := spec.Profile; (p.ReadOnly || p.PlanFirst) && len(p.Setup) > 0 {
		spec.OwnCache = rand.Text()
	}
	spec.Base, err = source.AddFiles(ctx, c.store.Objects, files.Snapshot, spec.Profile.Files, spec.MaxBytes)
	var servers []string
	if err == nil {
		servers, err = c.addServers(ctx, settings, task.Queue, spec)
	}
	if err == nil {
		err = c.storeSkillsAndDelegates(ctx, task.Queue, spec)
	}
	if err == nil {
		err = c.readProject(ctx, spec, files.Uncommitted, servers)
	}
	if err := cmp.Or(err, checkMountPoints(*spec), c.checkProtected(ctx, *spec)); err != nil {
		return err
	}
	return c.storeImage(ctx, settings, task.Queue, src.Top, spec)
}
