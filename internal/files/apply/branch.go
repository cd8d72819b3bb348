package apply

import (
	"cmp"
	"context"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/base/git"
	"github.com/belay/belay/internal/files/commits"
	"github.com/belay/belay/internal/run"
)

// A Branch says where to commit a run's changes.
type Branch struct {
	// Repo is the top of the user's checkout.
	Repo string
	Name string
	// Squash asks for one commit in place of the run's own. Subject is its message.
	Squash  bool
	Subject string
}

// A Commit is what was committed.
type Commit struct {
	ID string
	// Changes is measured from the commit that the run started from.
	Changes []belay.FileChange
	// Ignored names the git-ignored paths that are left out, and Nested those
	// that are uncommitted in submodules.
	Ignored, Nested []string
	// Submodules names the submodules that the run has added, whose own commits stay with it.
	Submodules []string
	// Unmerged names the files that the run left in the middle of a merge.
	Unmerged []string
	// Uncommitted names the changed files that had uncommitted work at the start.
	Uncommitted []string
}

// ToBranch gives a branch the run's commits, and one more for what the run left
// uncommitted. It touches neither the checkout nor the index. The branch must
// be new, or have had an earlier apply of this run, and no commit since that the run lacks.
func ToBranch(ctx context.Context, req Request, b Branch) (Commit, error) {
	w, err := openBranch(ctx, req, b)
	if err != nil {
		return Commit{}, err
	}
	head, err := w.fetch(ctx)
	if err != nil {
		return Commit{}, err
	}
	c, tree, err := writeTree(ctx, req, w.repo, w.start, head)
	if err != nil {
		return c, err
	}
	if w.synced {
		c.ID, err = w.commitOnTip(ctx, head, tree)
	} else {
		c.ID, err = w.commit(ctx, head, tree)
	}
	switch {
	case err != nil || c.ID == w.tip:
		return c, err
	case w.synced && !w.leadsTo(ctx, w.tip, c.ID):
		return c, w.behindError()
	}
	return c, w.update(ctx, c.ID)
}

// A branchWriter makes one branch in the user's repository.
type branchWriter struct {
	Branch
	req  Request
	repo git.Repo
	// start is the commit that the run started from, and tip is where the branch is. Either may be "".
	start, tip string
	// synced says that the branch may have other people's commits, so that it is only ever added to.
	synced bool
}

func (w branchWriter) behindError() error {
	return belay.Invalid("the branch %s exists already, with commits that the run lacks; `belay sync %s` brings them in, or choose a new name", w.Name, w.req.Run)
}

func (w branchWriter) ref() string { return "refs/heads/" + w.Name }

// trailers tell a commit of ours from one that has been amended or rebased since.
func (w branchWriter) trailers(tree string) string {
	return "Belay-Run: " + w.req.Run + "\nBelay-Tree: " + tree
}

func openBranch(ctx context.Context, req Request, b Branch) (branchWriter, error) {
	w := branchWriter{Branch: b, req: req, start: req.Spec.Commit}
	if _, err := os.Lstat(filepath.Join(b.Repo, ".git")); err != nil {
		return w, belay.Invalid("%s is not the top of a git checkout, so it has no branches; apply without --branch", b.Repo)
	}
	var err error
	w.repo, err = git.Dir{Path: b.Repo}.Open(ctx, "")
	if err := cmp.Or(w.repo.OwnerErr, err); err != nil {
		return w, belay.Invalid("git will not work in %s: %w", b.Repo, err)
	}
	if _, err := w.repo.Run(ctx, "check-ref-format", w.ref()); err != nil || strings.HasPrefix(b.Name, "-") || b.Name == "HEAD" {
		return w, belay.Invalid("%q cannot be the name of a branch", b.Name)
	}
	if w.start == "" && !req.Spec.Git.Follows("") {
		w.start = w.repo.Commit(ctx, "HEAD") // git could not be asked at the start
	}
	w.tip = w.repo.Commit(ctx, w.ref())
	if w.tip == "" {
		return w, nil
	}
	rec, err := req.Store.Run(ctx, req.Run)
	recorded := slices.ContainsFunc(rec.Applies, func(a run.ApplyRecord) bool { return a.Branch == b.Name && a.Commit == w.tip })
	appliedBefore := slices.ContainsFunc(rec.Applies, func(a run.ApplyRecord) bool { return a.Branch == b.Name && a.Dir == b.Repo })
	w.synced = rec.Synced && appliedBefore
	switch commit, _ := w.repo.Run(ctx, "cat-file", "commit", w.tip); {
	case err != nil || w.synced || recorded || strings.HasSuffix(commit, "\n"+w.trailers(w.treeOf(ctx, w.tip))):
		return w, err
	case appliedBefore:
		return w, w.behindError()
	}
	return w, belay.Invalid("the branch %s exists already; choose a new name", b.Name)
}

func (w branchWriter) treeOf(ctx context.Context, commit string) string {
	tree, _ := w.repo.Run(ctx, "rev-parse", commit+"^{tree}") // the next command reports a commit that is not there
	return tree
}

// fetch gives the user's repositories the run's commits, and returns the one to build on.
func (w branchWriter) fetch(ctx context.Context) (head string, _ error) {
	s, history := w.req.Store.Objects, w.req.State.History
	if w.start != "" && commits.Unpack(ctx, s, history.Packs, "", w.repo, w.start) != nil {
		return "", belay.Invalid("%s lacks commit %.12s, which the run started from; fetch it first", w.Repo, w.start)
	}
	for path, commit := range history.Heads {
		submodule, err := git.Dir{Path: w.Repo}.Open(ctx, path)
		if path == "" || err != nil || submodule.OwnerErr != nil {
			continue
		}
		if err := w.fetchInto(ctx, submodule, path, commit); err != nil {
			return "", err
		}
		// Nothing else there refers to the commit, and git would prune it.
		if _, err := submodule.Run(ctx, "update-ref", "refs/belay/"+commit, commit); err != nil {
			return "", err
		}
	}
	if w.Squash || history.Heads[""] == "" {
		return w.start, nil
	}
	if err := w.fetchInto(ctx, w.repo, "", history.Heads[""]); err != nil {
		return "", err
	}
	return commits.Attribute(ctx, w.repo, history.Heads[""], w.req.Spec.Git.Known(""), w.repo.Identity(ctx))
}

func (w branchWriter) fetchInto(ctx context.Context, repo git.Repo, path, commit string) error {
	if err := commits.Unpack(ctx, w.req.Store.Objects, w.req.State.History.Packs, path, repo, commit); err != nil {
		return err
	}
	return commits.CopyLargeFiles(ctx, w.req.Store.Objects, w.req.Spec.Base, w.req.State.Workspace, path, repo)
}

// commit returns a commit that has the tree, and descends from head.
func (w branchWriter) commit(ctx context.Context, head, tree string) (string, error) {
	parent, subject := head, w.Subject
	if w.tipBuildsOn(ctx, head) {
		parent = w.tip
	}
	if parent != w.start && w.treeOf(ctx, parent) == tree {
		return parent, nil
	}
	if head != w.start {
		subject = "Add what the run left uncommitted"
	}
	return w.commitTree(ctx, tree, subject, parent)
}

func (w branchWriter) commitTree(ctx context.Context, tree, subject string, parents ...string) (string, error) {
	args := []string{"commit-tree", tree, "-m", subject, "-m", w.trailers(tree)}
	for _, parent := range parents {
		if parent != "" {
			args = append(args, "-p", parent)
		}
	}
	if _, err := w.repo.Run(ctx, "var", "GIT_COMMITTER_IDENT"); err != nil {
		return w.repo.With(git.Anonymous.Variables()...).Run(ctx, args...)
	}
	return w.repo.Run(ctx, args...)
}

// tipBuildsOn reports whether the branch is head, with only commits on top that earlier applies made.
func (w branchWriter) tipBuildsOn(ctx context.Context, head string) bool {
	if w.tip == "" {
		return false
	}
	others, err := w.repo.Run(ctx, "rev-list", "--first-parent", "--max-count=1", "--invert-grep", "--fixed-strings", "--grep=Belay-Run: "+w.req.Run, w.tip)
	return err == nil && others == head
}

// update moves the branch. That is recorded first, so that after a crash the branch is known to be the run's.
func (w branchWriter) update(ctx context.Context, commit string) error {
	if at := checkouts(ctx, w.repo.Dir, w.Name); len(at) > 0 && w.tip != "" {
		return belay.Invalid("the branch %s is checked out in %s; apply there with --dir, or choose a new name", w.Name, at[0])
	}
	record := run.ApplyRecord{
		Apply:     belay.Apply{Dir: w.Repo, Branch: w.Name, Turn: w.req.Turn, Time: time.Now().UTC()},
		Workspace: w.req.State.Workspace, Commit: commit,
	}
	if err := w.req.record(ctx, run.SaveApply(record)); err != nil {
		return err
	}
	if _, err := w.repo.Run(ctx, "update-ref", "-m", "belay apply", w.ref(), commit, w.tip); err != nil {
		return cmp.Or(err, w.req.record(ctx, run.RemoveApply(record)))
	}
	record.Done = true
	return w.req.record(context.WithoutCancel(ctx), run.SaveApply(record))
}

// Worktree checks a branch out at an absolute path, unless it is there already.
//
// Git reports the failure of a post-checkout hook as its own, with the worktree made. So the
// worktree counts as made if that very path is registered with that branch, and git's error is
// then returned as a warning.
func Worktree(ctx context.Context, checkout, branch, path string) (warning string, _ error) {
	repo := git.Dir{Path: checkout}
	made := func() bool {
		wanted, err := os.Stat(path)
		return err == nil && slices.ContainsFunc(checkouts(ctx, repo, branch), func(at string) bool {
			found, err := os.Stat(at)
			return err == nil && os.SameFile(found, wanted)
		})
	}
	if made() {
		return "", nil
	}
	_, err := repo.Run(ctx, "worktree", "add", "--quiet", "--", path, branch)
	if err != nil && made() {
		return "the worktree is made, but a hook failed: " + err.Error(), nil
	}
	return "", err
}

// checkouts returns the paths at which a branch is checked out.
func checkouts(ctx context.Context, repo git.Dir, branch string) (paths []string) {
	list, _ := repo.Run(ctx, "worktree", "list", "--porcelain")
	for record := range strings.SplitSeq(list, "\n\n") {
		lines := strings.Split(record, "\n")
		if slices.Contains(lines, "branch refs/heads/"+branch) && !strings.Contains(record, "\nprunable") {
			paths = append(paths, strings.TrimPrefix(lines[0], "worktree "))
		}
	}
	return paths
}
