package starter

import (
	"cmp"
	"context"
	"encoding/json"
	"path/filepath"
	"slices"
	"strings"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/access"
	"github.com/belay/belay/internal/base/git"
	"github.com/belay/belay/internal/base/hosts"
	"github.com/belay/belay/internal/config"
	"github.com/belay/belay/internal/config/profile"
	"github.com/belay/belay/internal/files/source"
	"github.com/belay/belay/internal/run"
	"github.com/belay/belay/internal/run/step"
	"github.com/belay/belay/internal/runtime/supervisor"
	"github.com/belay/belay/internal/store/state"
	"github.com/belay/belay/internal/temporal/job"
	"github.com/belay/belay/internal/tools"
)

// This file applies the rules of package access. Any caller may read.

// hostRules returns what those rules need to know of this server.
func (c *Client) hostRules(ctx context.Context) (access.Host, error) {
	settings, err := config.Load(c.home.Config())
	offer, offerErr := c.offer(ctx, settings, step.Queue)
	h := access.Host{Members: settings.Members, Notify: settings.Notify, Resources: supervisor.DefaultResources()}
	for name, env := range offer.Environments {
		if env.Isolated && env.Proxy {
			h.Confining = append(h.Confining, name)
		}
		if env.Creates {
			h.Creating = append(h.Creating, name)
		}
	}
	for _, allowed := range settings.Members.Sources {
		if dir, err := source.Resolve(allowed); err == nil && filepath.IsAbs(allowed) {
			h.Sources = append(slices.Clip(h.Sources), dir)
		}
	}
	return h, cmp.Or(err, offerErr)
}

// checkMember makes a check that an admin would pass, and refuses a viewer without it.
func (c *Client) checkMember(ctx context.Context, check func(access.Host) error) error {
	if err := c.caller.Need(access.Member, "start or change a run"); err != nil || c.caller.Role == access.Admin {
		return err
	}
	h, err := c.hostRules(ctx)
	if err != nil {
		return err
	}
	return check(h)
}

// authorizeTask checks a task as it was given, before anything that it names is read.
func (c *Client) authorizeTask(ctx context.Context, task belay.Task) error {
	return c.checkMember(ctx, func(h access.Host) error {
		err := cmp.Or(c.caller.NeedPaths(task, profile.IsPath), c.authorizeQueue(task.Queue))
		for _, label := range []string{job.BatchLabel, job.ScheduleLabel, job.IssueLabel} {
			if _, set := task.Labels[label]; set {
				err = cmp.Or(err, c.caller.Need(access.Admin, "set the label "+label))
			}
		}
		for _, repo := range slices.Concat(task.Repos, []string{task.Repo, task.Issue}) {
			if repo != "" {
				err = cmp.Or(err, c.needSource(h, repo))
			}
		}
		dirs := task.Dirs
		if task.Dir != "" || task.Repo+task.Issue+task.Upload == "" && len(task.Repos)+len(dirs) == 0 {
			dirs = append(slices.Clip(dirs), cmp.Or(task.Dir, "."))
		}
		for _, dir := range dirs {
			err = cmp.Or(err, c.needSource(h, dir))
		}
		return err
	})
}

func (c *Client) authorizeQueue(queue string) error {
	if cmp.Or(queue, step.Queue) == step.Queue {
		return c.caller.Need(access.Member, "start a run")
	}
	return c.caller.Need(access.Admin, "name a queue")
}

// needSource checks a URL, or all of the checkout that a path leads into.
func (c *Client) needSource(h access.Host, name string) error {
	switch dir, err := source.Resolve(name); {
	case err == nil:
		return c.caller.NeedSource(h, git.Top(dir))
	case filepath.IsAbs(name): // git would follow a file there, or add .git to the name
		return cmp.Or(c.caller.NeedSource(h, name), err)
	}
	return c.caller.NeedSource(h, name)
}

// authorizeImage checks one that a project has named.
func (c *Client) authorizeImage(ctx context.Context, environment, image string) error {
	return c.checkMember(ctx, func(h access.Host) error {
		return c.caller.NeedProfile(h, belay.Profile{Environment: environment, Image: image}, nil)
	})
}

// authorizeApply keeps a member from writing files on the server, where git or an admin's run may execute them.
func (c *Client) authorizeApply(opts ApplyOptions) error {
	if opts.Branch != "" && opts.Worktree == "" {
		return nil
	}
	return c.caller.Need(access.Admin, "change files on the server; commit to a branch, or use `belay apply` on your own machine")
}

// asOwner returns the client of whoever owns a run or a batch, with the role that they have by now.
func (c *Client) asOwner(ctx context.Context, owner job.Owner, via string) (*Client, error) {
	caller := access.Operator(owner.Name, via)
	if owner.ID == "" {
		return c.For(caller, nil), nil
	}
	account, err := c.store.Users.ByID(ctx, owner.ID)
	caller.User = account.User
	caller.ID, caller.Name, caller.Role = owner.ID, owner.Name, cmp.Or(account.Role, access.Viewer)
	return c.For(caller, nil), err
}

func (c *Client) authorizeSource(ctx context.Context, name string) error {
	return c.checkMember(ctx, func(h access.Host) error { return c.needSource(h, name) })
}

// authorizeProfiles checks what a run and its children would have. Granted holds the hosts that it has been given as it ran.
func (c *Client) authorizeProfiles(ctx context.Context, spec run.Spec, granted []belay.AccessGranted) error {
	return c.checkMember(ctx, func(h access.Host) error {
		var given []string
		for _, grant := range granted {
			given = append(given, grant.Hosts...)
		}
		err := c.caller.NeedProfile(h, spec.Profile, given)
		for _, delegate := range spec.Delegates {
			narrowed, _ := profile.Narrow(delegate.Profile, spec.Profile)
			err = cmp.Or(err, c.caller.NeedProfile(h, narrowed, given))
		}
		return err
	})
}

// authorizeFork lets a member go on from another's run only with what they could have started themselves.
func (c *Client) authorizeFork(ctx context.Context, at loadedPoint) error {
	if err := c.authorizeQueue(at.run.Queue); err != nil || strings.HasPrefix(at.spec.Repo, source.UploadPrefix) {
		return err
	}
	return c.authorizeSource(ctx, at.spec.Source())
}

// MayChange is for Belay's own front ends. It reports whether the caller owns a run, or is an admin.
func (c *Client) MayChange(ctx context.Context, id string) bool {
	_, err := c.findOwn(ctx, id)
	return err == nil
}

// findOwn returns a run that the caller may end, remove or take the result of.
func (c *Client) findOwn(ctx context.Context, id string) (run.Record, error) {
	rec, err := c.store.Find(ctx, id)
	return rec, cmp.Or(err, c.caller.NeedOwn(rec.OwnerID))
}

// findToDrive returns a run that the caller may give more work. That takes all that it would take to start it now.
func (c *Client) findToDrive(ctx context.Context, id string) (run.Record, error) {
	rec, err := c.findOwn(ctx, id)
	if err != nil || c.caller.Role == access.Admin {
		return rec, err
	}
	spec, err := state.Load[run.Spec](ctx, c.store.Objects, rec.Spec)
	return rec, cmp.Or(err, c.authorizeProfiles(ctx, spec, c.grantsOf(ctx, rec)))
}

// grantsOf returns the hosts that a run, or any that it works for, has been given.
func (c *Client) grantsOf(ctx context.Context, rec run.Record) []belay.AccessGranted {
	granted := rec.Hosts.Granted
	above, _ := c.store.Ancestors(ctx, rec) // without them, it has only fewer
	for _, ancestor := range above {
		granted = slices.Concat(granted, ancestor.Hosts.Granted)
	}
	return granted
}

// authorizeApproval keeps a member from getting by request_access what they could not have asked for.
func (c *Client) authorizeApproval(ctx context.Context, r belay.InputRequested) error {
	if r.Call.Name != tools.AccessName {
		return nil
	}
	return c.checkMember(ctx, func(h access.Host) error {
		var asked struct{ Hosts []string }
		decodeErr := json.Unmarshal(r.Call.Arguments, &asked)
		wanted, err := hosts.ParseList(asked.Hosts)
		if cmp.Or(decodeErr, err) != nil { // as when a secret in one has been masked
			return c.caller.Need(access.Admin, "allow a host that cannot be read")
		}
		return c.caller.NeedHosts(h, wanted, nil)
	})
}

// checkBudget refuses a run that its owner's budget would stop at once, or could not stop.
func (c *Client) checkBudget(models []config.Model) error {
	budget := c.caller.Budget
	if budget > 0 && c.caller.Spent >= budget {
		return belay.Invalid("%s has spent this month's budget of $%g; an admin can raise it", c.caller.Name, budget)
	}
	if i := slices.IndexFunc(models, func(m config.Model) bool { return !m.HasCost() }); budget > 0 && i >= 0 {
		return belay.Invalid("the price of %s is unknown, so the budget of %s cannot hold; choose another model", models[i].ID, c.caller.Name)
	}
	return nil
}
