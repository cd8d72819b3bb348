package starter

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/access"
	"github.com/belay/belay/internal/base/crash"
	"github.com/belay/belay/internal/base/text"
	"github.com/belay/belay/internal/config"
	"github.com/belay/belay/internal/files/apply"
	"github.com/belay/belay/internal/files/source"
	"github.com/belay/belay/internal/forge"
	"github.com/belay/belay/internal/run"
	"github.com/belay/belay/internal/run/step"
)

// Publish pushes the work of a run that has ended to a branch of Belay's own, opens a draft
// pull request unless it has one, and has the run follow that. It can be repeated.
//
// Repo is the URL of the repository at a forge. The default is the one that the run has
// published to or was cloned from, or else the origin of its directory.
func (c *Client) Publish(ctx context.Context, id, repo string) (belay.Run, error) {
	rec, err := c.findEnded(ctx, id)
	if err != nil {
		return rec.Run, err
	}
	p, err := c.newPublisher(ctx, rec, repo)
	if err != nil {
		return rec.Run, err
	}
	if _, err := c.connect(ctx); err != nil {
		return rec.Run, err
	}
	if err := p.refresh(ctx); err != nil {
		return rec.Run, err
	}
	if run.HasEnded(p.pull.PullRequest) {
		return rec.Run, run.WrongState("%s is %s; fork the run to open another", p.pull.URL, p.pull.State)
	}
	c.noteUnverified(ctx, p.at)
	err = p.withClone(ctx, func(ctx context.Context, clone *apply.Clone) error {
		if clone.Behind(ctx) {
			return run.WrongState("the branch %s has commits that the run lacks; `belay sync %s` brings them in", clone.Branch, rec.ID)
		}
		objection, err := clone.Objection(ctx)
		if objection != "" {
			c.opts.Note(objection)
		}
		if len(clone.Commit.Uncommitted) > 0 {
			c.opts.Note("the branch also holds what you had not committed of " + text.List(clone.Commit.Uncommitted, maxNamed))
		}
		workflow, workflowErr := clone.Workflow(ctx)
		if workflow != "" {
			workflowErr = c.caller.Need(access.Admin, "publish a change to "+workflow+", which the forge would run")
		}
		if err := cmp.Or(err, workflowErr); err != nil {
			return err
		}
		return p.publish(ctx, clone)
	})
	if err != nil {
		return rec.Run, err
	}
	p.pull.Following, p.pull.Reason, p.pull.Rounds, p.pull.Progress.Epoch = true, "", 0, rec.Epoch
	rec.PullRequest = &p.pull.PullRequest
	if err := cmp.Or(c.wakeFollower(ctx, rec), p.save(ctx), c.wakeFollower(ctx, rec)); err != nil {
		return rec.Run, err
	}
	return p.at.run.Run, nil
}

func (c *Client) findEnded(ctx context.Context, id string) (run.Record, error) {
	rec, err := c.findToDrive(ctx, id)
	if err == nil && !rec.Status.Ended() {
		err = run.WrongState("run %s is still %s; wait for it, or cancel it", rec.ID, rec.Status)
	}
	return rec, err
}

// Sync brings into a run that has ended the new commits of its branch, and of the branch that it started
// on. The run goes on, to resolve any conflict and to be checked again. If there are none, it stays as it is.
//
// Its branch is that of its pull request, or else the one that it was last applied to.
func (c *Client) Sync(ctx context.Context, id string) (_ belay.Run, synced bool, _ error) {
	rec, err := c.findEnded(ctx, id)
	if err != nil {
		return rec.Run, false, err
	}
	at, headErr := c.head(ctx, rec)
	settings, err := config.Load(c.home.Config())
	if err := cmp.Or(headErr, err); err != nil {
		return rec.Run, false, err
	}
	if why := at.spec.Frozen(at.state); why != "" {
		return rec.Run, false, run.WrongState("run %s can take no commits, because %s", rec.ID, why)
	}
	remote := apply.Remote{URL: at.spec.Source(), Base: at.spec.Git.Branch, Subject: subjectOf(rec)}
	for _, applied := range rec.Applies {
		if applied.Branch != "" {
			remote.URL, remote.Branch = applied.Dir, applied.Branch
		}
	}
	if pull := rec.PullRequest; pull != nil {
		remote.URL, remote.Branch, remote.Base = pull.Repo, pull.Branch, pull.Base
	}
	if strings.HasPrefix(remote.URL, source.UploadPrefix) {
		return rec.Run, false, belay.Invalid("run %s works on files that were uploaded, so it has commits to take only once it is published", rec.ID)
	}
	if err := c.authorizeSource(ctx, remote.URL); err != nil {
		return rec.Run, false, err
	}
	remote.Env = settings.GitEnv(remote.URL)
	err = c.withClone(ctx, at, remote, func(ctx context.Context, clone *apply.Clone) error {
		edit, err := clone.Incoming(ctx, true)
		if err != nil || edit == nil {
			return err
		}
		edit.By, synced = c.caller.Name, true
		rec, err = c.reopen(ctx, at, Changes{}, run.Reopen{Edit: edit, Next: step.Continue(at.state.Turn)})
		return err
	})
	return rec.Run, synced, err
}

// subjectOf returns the message of a commit with a run's uncommitted work: its task at first, and then its answer.
func subjectOf(rec run.Record) string {
	answer, _, _ := strings.Cut(strings.TrimSpace(rec.Output), "\n")
	if answer != "" && slices.ContainsFunc(rec.Applies, func(a run.ApplyRecord) bool { return a.Branch != "" }) {
		return forge.Inert(answer)
	}
	return forge.Inert(cmp.Or(rec.Following.Title, rec.Task))
}

// withClone calls do with a temporary clone, while it holds the store.
func (c *Client) withClone(ctx context.Context, at loadedPoint, remote apply.Remote, do func(context.Context, *apply.Clone) error) error {
	ctx, release, err := c.store.Objects.Hold(ctx)
	if err != nil {
		return err
	}
	defer release()
	temp, remove, err := c.home.MakeTemp()
	if err != nil {
		return err
	}
	defer remove()
	clone, err := apply.CloneRemote(ctx, apply.Request{Store: c.store, Temp: temp, Spec: at.spec, State: at.state, Run: at.run.ID, Turn: at.Turn}, remote)
	if err != nil {
		return err
	}
	return do(ctx, clone)
}

// A publisher works on the pull request of a run as that was read.
type publisher struct {
	*Client
	at   loadedPoint
	repo forgeRepo
	// pull is what the record is to say, and found what the forge does.
	pull  run.Pull
	found forge.Pull
}

func (c *Client) newPublisher(ctx context.Context, rec run.Record, address string) (*publisher, error) {
	at, headErr := c.head(ctx, rec)
	settings, err := config.Load(c.home.Config())
	if err := cmp.Or(headErr, err); err != nil {
		return nil, err
	}
	if rec.PullRequest != nil {
		address = cmp.Or(address, rec.PullRequest.Repo)
	}
	if address+at.spec.Repo == "" {
		address = source.OriginOf(ctx, at.spec.Path)
	}
	repo, err := c.openForge(ctx, settings, cmp.Or(address, at.spec.Origin, at.spec.Repo))
	switch p := (&publisher{Client: c, at: at, repo: repo}); {
	case err != nil:
		return nil, err
	case rec.PullRequest == nil:
		p.pull.PullRequest = *newPullRequest(repo, rec.ID)
		p.pull.Base = at.spec.Git.Branch
		return p, nil
	case !strings.EqualFold(rec.PullRequest.Repo, repo.config.Address()):
		return nil, belay.Invalid("run %s is published at %s; fork it to publish elsewhere", rec.ID, rec.PullRequest.Repo)
	default:
		p.pull = rec.Pull()
		return p, nil
	}
}

func (p *publisher) withClone(ctx context.Context, do func(context.Context, *apply.Clone) error) error {
	remote := apply.Remote{URL: p.pull.Repo, Env: p.repo.gitEnv, Branch: p.pull.Branch, Base: p.pull.Base, Subject: subjectOf(p.at.run)}
	return p.Client.withClone(ctx, p.at, remote, do)
}

// refresh asks the forge what has become of the pull request, if there is one.
func (p *publisher) refresh(ctx context.Context) (err error) {
	if p.pull.Number == 0 {
		return nil
	}
	if p.found, err = p.repo.Pull(ctx, p.pull.Number); err == nil {
		p.pull.State, p.pull.Base = p.found.State, p.found.Base
	}
	return err
}

// errNoChanges matches the error for a run with nothing to open a pull request for.
var errNoChanges = errors.New("has no changes to publish")

// publish pushes, opens the pull request, and replies to the reviews that the run was given. It leaves out what has been done.
func (p *publisher) publish(ctx context.Context, clone *apply.Clone) error {
	r, pull := p.at.run, &p.pull
	if pull.Number == 0 && clone.Empty(ctx) {
		return run.WrongState("run %s %w", r.ID, errNoChanges)
	}
	if err := clone.Push(ctx); err != nil {
		return err
	}
	did := fmt.Sprintf("Belay has pushed %s.", clone.Commit.ID)
	if pull.Commit == clone.Commit.ID {
		did = "Belay has changed nothing."
	}
	// The description has only the first verdict, so a later one that is doubtful gets a comment.
	var key string
	if owed := pull.Progress.Owed; len(owed) > 0 {
		key = owed[0]
	} else if pull.Number != 0 && pull.Commit != clone.Commit.ID && r.Verify != "" && (!p.hasPassed(ctx, p.at) || r.Verdict.Touched != nil) {
		key = clone.Commit.ID
	}
	if pull.Number == 0 {
		opened, err := p.repo.FindPull(ctx, pull.Branch)
		if errors.Is(err, forge.ErrNotFound) {
			body := p.describeWork(ctx, fmt.Sprintf("Belay's run `%s` made this draft, as of %s.", r.ID, clone.Commit.ID))
			if pull.Progress.Issue != 0 && (r.Outcome == "" || r.Outcome == belay.Done) {
				body += fmt.Sprintf("\n\nCloses #%d.", pull.Progress.Issue)
			}
			opened, err = p.repo.OpenDraft(ctx, forge.Draft{Title: forge.Inert(cmp.Or(pull.Progress.Title, r.Task)), Body: body, Branch: pull.Branch, Base: clone.Base})
			crash.Point(ctx, "opened")
		}
		if err != nil {
			return err
		}
		pull.URL, pull.Number, pull.State, pull.Base = opened.URL, opened.Number, opened.State, opened.Base
	}
	if key != "" {
		if err := p.repo.sayOnce(ctx, pull.Number, r.ID+"/"+key, p.describeWork(ctx, did)); err != nil {
			return err
		}
	}
	pull.Commit, pull.Progress.Owed = clone.Commit.ID, nil
	return nil
}

// describeWork returns Markdown with a first line, and then the run's answer, verdict and cost.
func (p *publisher) describeWork(ctx context.Context, first string) string {
	r := p.at.run
	facts := []string{"No command has checked this."}
	switch {
	case r.Verify != "" && !p.hasPassed(ctx, p.at):
		facts = []string{"These files have not passed: " + r.Verify}
	case r.Verify != "":
		facts = append([]string{r.Verify + ": " + r.Verdict.String()}, run.Caveats(*r.Verdict, maxListed)...)
	}
	if r.Verify != "" && p.at.spec.Git.Dirty {
		facts = append(facts, "The check ran on a checkout with uncommitted work, which this branch may lack.")
	}
	if r.Outcome == belay.Partial || r.Outcome == belay.Blocked {
		facts = append(facts, "The agent's own word: "+r.Reason)
	}
	return fmt.Sprintf("%s\n\n**Summary**\n\n%s\n\n**Verdict**\n\n%s\n\n**Cost** %s, with `%s`.",
		first, forge.Verbatim(r.Output), forge.Verbatim(strings.Join(facts, "\n")), r.Usage, cmp.Or(r.Model, r.Agent))
}

func (p *publisher) save(ctx context.Context) error {
	rec, err := p.store.Apply(ctx, p.at.run.ID, run.SavePull{AsRead: p.at.run, Pull: p.pull}, nil)
	if err == nil {
		p.at.run = rec
	}
	return err
}
