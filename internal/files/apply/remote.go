package apply

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/base/crash"
	"github.com/belay/belay/internal/base/digest"
	"github.com/belay/belay/internal/base/git"
	"github.com/belay/belay/internal/files/snapshot"
	"github.com/belay/belay/internal/run"
)

// A Remote is a repository that a run's work goes to, or that has new commits for it.
type Remote struct {
	// URL may be a path. Env holds what git needs to be let in.
	URL string
	Env []string
	// Branch is the run's own, if it has one. Base is the one that it is for, and by default, or if that is gone, the repository's HEAD.
	Branch, Base string
	// Subject is the message of a commit with what the run has left uncommitted.
	Subject string
}

// A Clone is a temporary copy of a remote, with a commit that has all of a run's work.
type Clone struct {
	Remote
	Commit Commit
	w      branchWriter
	// base is the commit of the branch Base.
	base string
}

// CloneRemote clones into the request's temporary directory.
func CloneRemote(ctx context.Context, req Request, remote Remote) (*Clone, error) {
	if req.Spec.Commit == "" {
		return nil, belay.Invalid("run %s did not start from a git commit", req.Run)
	}
	dir := git.Dir{Path: req.Temp, Env: remote.Env}.With("GIT_LFS_SKIP_SMUDGE=1").With(req.Spec.Git.Identity.Variables()...).WithSettings("core.hooksPath=/dev/null")
	if _, err := dir.Run(ctx, "clone", "--quiet", "--no-checkout", "--origin=origin", "--", remote.URL, "clone"); err != nil {
		return nil, fmt.Errorf("clone %s: %w", remote.URL, err)
	}
	repo, err := dir.Open(ctx, "clone")
	if err != nil {
		return nil, err
	}
	c := &Clone{Remote: remote, w: branchWriter{Branch: Branch{Repo: repo.Path, Name: remote.Branch, Subject: remote.Subject}, req: req, repo: repo, start: req.Spec.Commit}}
	if c.tipOf(ctx, c.Base) == "" {
		c.Base = repo.Branch(ctx)
	}
	c.w.tip, c.base = c.tipOf(ctx, c.Branch), c.tipOf(ctx, c.Base)
	if repo.Commit(ctx, c.w.start) == "" {
		return nil, belay.Invalid("%s lacks commit %.12s, which the run started from; push that first", remote.URL, c.w.start)
	}
	if _, err := repo.Run(ctx, "checkout", "--quiet", "--detach", c.w.start, "--"); err != nil { // for its attributes
		return nil, err
	}
	head, err := c.w.fetch(ctx)
	if err != nil {
		return nil, err
	}
	var tree string
	if c.Commit, tree, err = writeTree(ctx, req, repo, c.w.start, head); err == nil {
		c.Commit.ID, err = c.w.commitOnTip(ctx, head, tree)
	}
	return c, err
}

func (c *Clone) tipOf(ctx context.Context, branch string) string {
	if branch == "" {
		return ""
	}
	return c.w.repo.Commit(ctx, "refs/remotes/origin/"+branch)
}

// Empty reports whether the run has nothing that the base lacks.
func (c *Clone) Empty(ctx context.Context) bool {
	return c.Commit.ID == c.w.start || c.w.leadsTo(ctx, c.Commit.ID, c.base)
}

// Behind reports whether the branch has commits that the run lacks.
func (c *Clone) Behind(ctx context.Context) bool { return !c.w.leadsTo(ctx, c.w.tip, c.Commit.ID) }

// Dropped reports whether someone has rewritten the branch, so that it no longer has a commit that it had.
func (c *Clone) Dropped(ctx context.Context, commit string) bool {
	return !c.w.leadsTo(ctx, commit, c.w.tip)
}

// workflowPath matches the files that a forge would run, with the repository's secrets, as soon as they are pushed.
var workflowPath = regexp.MustCompile(`(?i)^\.(github|gitea|forgejo)/(workflows|actions)/`)

// changed returns the paths that the run itself has changed: not what it has merged in, nor what has been pushed before.
func (c *Clone) changed(ctx context.Context, options ...string) ([]string, error) {
	args := slices.Concat([]string{"diff", "--name-only", "-z", "--no-renames"}, options)
	own, ownErr := c.w.repo.List(ctx, append(args, cmp.Or(c.base, c.w.start)+"..."+c.Commit.ID)...)
	unpushed, err := c.w.repo.List(ctx, append(args, cmp.Or(c.w.tip, c.w.start), c.Commit.ID)...)
	isUnpushed := map[string]bool{}
	for _, name := range unpushed {
		isUnpushed[name] = true
	}
	return slices.DeleteFunc(own, func(name string) bool { return !isUnpushed[name] }), cmp.Or(ownErr, err)
}

// Workflow returns a file that the run has changed and the forge would run, or "".
func (c *Clone) Workflow(ctx context.Context) (string, error) {
	all, err := c.changed(ctx)
	if i := slices.IndexFunc(all, workflowPath.MatchString); i >= 0 {
		return all[i], nil
	}
	return "", err
}

// Objection says why a person should look before the commit is pushed, or returns "".
func (c *Clone) Objection(ctx context.Context) (string, error) {
	workflow, workflowErr := c.Workflow(ctx)
	marked, err := c.changed(ctx, "-G^<<<<<<< ")
	if workflow != "" {
		return fmt.Sprintf("the run has changed %q, which the forge would run", workflow), nil
	}
	if len(marked) > 0 {
		return fmt.Sprintf("%q has conflict markers", marked[0]), nil
	}
	if len(c.Commit.Unmerged) > 0 {
		return fmt.Sprintf("the run has left a conflict in %q", c.Commit.Unmerged[0]), nil
	}
	for path := range c.w.req.State.History.Heads {
		if path != "" {
			return fmt.Sprintf("the run's commits in the submodule %q must be pushed first", path), nil
		}
	}
	return "", cmp.Or(workflowErr, err)
}

// Push moves the branch forward to the commit, and records that with the run. It never forces.
func (c *Clone) Push(ctx context.Context) error {
	req := c.w.req
	if c.w.tip != c.Commit.ID {
		if large, _ := filepath.Glob(filepath.Join(c.w.Repo, ".git/lfs/objects/*")); large != nil {
			if _, err := c.w.repo.Run(ctx, "lfs", "push", "origin", c.Commit.ID); err != nil {
				return err
			}
		}
		crash.Point(ctx, "pushing")
		if _, err := c.w.repo.Run(ctx, "push", "--quiet", "origin", c.Commit.ID+":"+c.w.ref()); err != nil {
			return err
		}
		crash.Point(ctx, "pushed")
	}
	rec, err := req.Store.Run(ctx, req.Run)
	if err != nil || slices.ContainsFunc(rec.Applies, func(a run.ApplyRecord) bool { return a.Dir == c.URL && a.Commit == c.Commit.ID }) {
		return err
	}
	return req.record(ctx, run.SaveApply{
		Apply:     belay.Apply{Dir: c.URL, Branch: c.Branch, Turn: req.Turn, Time: time.Now().UTC(), Done: true},
		Workspace: req.State.Workspace, Commit: c.Commit.ID,
	})
}

// Incoming returns the edit that merges the branch's new commits into the run, and the base's if asked. It is nil if there are none.
func (c *Clone) Incoming(ctx context.Context, withBase bool) (*run.Edit, error) {
	merge := run.Merge{Onto: c.Commit.ID}
	revisions := []string{"^" + c.w.start, c.Commit.ID}
	var names []string
	for i, branch := range []run.Branch{{Name: c.Branch, Commit: c.w.tip}, {Name: c.Base, Commit: c.base}} {
		if (i == 0 || withBase) && !c.w.leadsTo(ctx, branch.Commit, c.Commit.ID) {
			merge.Branches, revisions, names = append(merge.Branches, branch), append(revisions, branch.Commit), append(names, branch.Name)
		}
	}
	if len(names) == 0 {
		return nil, nil
	}
	files, err := c.withPack(ctx, revisions)
	return &run.Edit{Edited: belay.Edited{What: "brought in the new commits of " + strings.Join(names, " and ")}, Snapshot: files, Merge: &merge}, err
}

// withPack returns a snapshot of the run's files, whose repository also has the objects of some revisions.
func (c *Clone) withPack(ctx context.Context, revisions []string) (string, error) {
	req := c.w.req
	tree, hashErr := digest.Parse(req.State.Workspace)
	b := snapshot.NewBuilder(req.Store.Objects, tree)
	objects, _, err := b.Get(ctx, ".git/objects")
	if err := cmp.Or(hashErr, err); err != nil {
		return "", err
	}
	if objects.Kind != snapshot.Directory {
		return "", belay.Invalid("run %s has no git repository to merge into", req.Run)
	}
	id, err := c.w.repo.Pipe(ctx, strings.NewReader(strings.Join(revisions, "\n")+"\n"), "pack-objects", "--quiet", "--revs", filepath.Join(req.Temp, "pack"))
	if err != nil {
		return "", err
	}
	for _, extension := range []string{".pack", ".idx"} {
		name := "pack-" + strings.TrimSpace(string(id)) + extension
		f, err := os.Open(filepath.Join(req.Temp, name))
		if err == nil {
			err = cmp.Or(b.SetFile(ctx, ".git/objects/pack/"+name, snapshot.Entry{Mode: 0o444}, f), f.Close())
		}
		if err != nil {
			return "", err
		}
	}
	tree, err = b.Finish(ctx)
	return tree.String(), err
}
