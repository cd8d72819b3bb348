package starter

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path/filepath"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/base/cas"
	"github.com/belay/belay/internal/base/git"
	"github.com/belay/belay/internal/base/text"
	"github.com/belay/belay/internal/files/apply"
	"github.com/belay/belay/internal/files/source"
	"github.com/belay/belay/internal/run"
	"github.com/belay/belay/internal/store/state"
)

// ErrConflict means that the result names conflicts. Its changes say what was done all the same.
var ErrConflict = errors.New("the run's changes conflict with yours")

// ApplyOptions say where a run's changes go. All are optional.
type ApplyOptions struct {
	// Dir is the directory to change. The default is the one that the run
	// started from. Inside a git checkout it stands for the top.
	Dir string
	// Branch, if set, gets the run's commits and one for what it left
	// uncommitted. The directory then stays as it is.
	Branch string
	// Worktree, if set, is a path to check the branch out at. The default
	// branch is then belay/ID.
	Worktree string
	// Squash gives the branch one commit in place of the run's.
	Squash bool
	// DiscardMine takes the changes that would otherwise be held back.
	DiscardMine bool
}

func (o ApplyOptions) toBranch() bool { return o.Branch != "" || o.Worktree != "" }

// Applied says what applying or undoing did.
type Applied struct {
	Run  string `json:"run"`
	Turn int    `json:"turn"`
	Dir  string `json:"dir"`
	// Changes has no counts of lines. It is empty if there was nothing left to do.
	Changes []belay.FileChange `json:"changes"`
	// Merged names the files that now hold both the user's changes and the run's.
	Merged    []string   `json:"merged,omitempty"`
	Conflicts []Conflict `json:"conflicts,omitempty"`
	// HeldBack holds the changes that would have thrown away uncommitted work,
	// or opened a file to other users.
	HeldBack []Conflict `json:"held_back,omitempty"`

	// Unverified says that the run has a verify command, which these files have not passed.
	Unverified bool `json:"unverified,omitempty"`

	// Ignored names the git-ignored paths that were left out, and Nested the
	// uncommitted paths in submodules that were left out of a branch.
	Ignored []string `json:"ignored,omitempty"`
	Nested  []string `json:"nested,omitempty"`
	// Unstored names what the run wrote at paths that .belayignore leaves out.
	Unstored []string `json:"unstored,omitempty"`
	// Sparse names the files that stay although the run's sparse checkout has dropped them.
	Sparse []string `json:"sparse,omitempty"`
	// Reverted names the files in which the user had undone part of an earlier apply, which stands.
	Reverted []string `json:"reverted,omitempty"`
	// Submodules names those that the run added, removed or renamed. A directory
	// gets none of that, and a branch gets it without a new submodule's own commits.
	Submodules []string `json:"submodules,omitempty"`
	// OtherRefs names the run's other branches, tags and stash, which stay with it.
	OtherRefs []string `json:"other_refs,omitempty"`

	// Commits holds those that the run had made, with the ids that they have in the run.
	Commits  []belay.Commit `json:"commits,omitempty"`
	Branch   string         `json:"branch,omitempty"`
	Commit   string         `json:"commit,omitempty"`
	Worktree string         `json:"worktree,omitempty"`
}

// A Conflict is a path where the user's changes and the run's cannot both stand.
type Conflict struct {
	Path   string `json:"path"`
	Reason string `json:"reason"`
}

// Apply brings the changes of a point to the user's directory, merged with the
// edits made there meanwhile. It can be repeated, after a crash or after further
// turns. It refuses a live run unless the point names a turn.
//
// With [ErrConflict] it has changed nothing, unless the conflict came of an edit
// that was saved while it was at work.
func (c *Client) Apply(ctx context.Context, point Point, opts ApplyOptions) (Applied, error) {
	switch err := c.authorizeApply(opts); {
	case err != nil:
		return Applied{}, err
	case opts.Squash && !opts.toBranch():
		return Applied{}, belay.Invalid("--squash needs a branch; add --branch NAME")
	case opts.DiscardMine && opts.toBranch():
		return Applied{}, belay.Invalid("a branch leaves your files alone, so there is nothing to discard; leave out --discard-mine")
	}
	return c.withApplyRequest(ctx, point, opts.Dir, func(ctx context.Context, at loadedPoint, req apply.Request, result *Applied) error {
		if !at.run.Status.Ended() && point.Turn == "" {
			return run.WrongState("run %s is still %s; wait for it, or pass --turn %d to take its work so far", at.run.ID, at.run.Status, at.Turn)
		}
		result.Commits, result.OtherRefs, result.Unstored = at.state.History.Commits, at.state.History.OtherRefs, at.state.Unstored
		result.Unverified = c.noteUnverified(ctx, at)
		if opts.toBranch() {
			return c.applyToBranch(ctx, req, opts, text.Line(at.run.Task, 72), result)
		}
		c.noteOtherBranch(ctx, at, result.Dir)
		req.DiscardMine = opts.DiscardMine
		done, err := apply.ToDir(ctx, req, result.Dir)
		return cmp.Or(err, result.add(done))
	})
}

// noteUnverified says so, and reports it, if the files of a point have not passed the run's verify command.
func (c *Client) noteUnverified(ctx context.Context, at loadedPoint) bool {
	if at.run.Verify == "" || c.hasPassed(ctx, at) {
		return false
	}
	c.opts.Note(fmt.Sprintf("the files of turn %d have not passed %q", at.Turn, text.Line(at.run.Verify, 100)))
	return true
}

// hasPassed reports whether the files of a point are those on which the run has a verdict, and that is a pass.
func (c *Client) hasPassed(ctx context.Context, at loadedPoint) bool {
	if at.run.Verdict == nil || !at.run.Verdict.Passed {
		return false
	}
	judged, stateErr := state.Named(ctx, c.store.Objects, at.run.Head.State)
	since, err := c.diff(ctx, at, judged.Workspace, at.state.Workspace)
	return cmp.Or(stateErr, err) == nil && len(since.set.Changes) == 0
}

// UndoApply takes back a run's latest apply to a directory, and keeps the edits
// made since. Dir is as in [ApplyOptions]. With [ErrConflict] it has left the
// conflicting paths as they are, and has undone the rest.
func (c *Client) UndoApply(ctx context.Context, id, dir string) (Applied, error) {
	if err := c.authorizeApply(ApplyOptions{}); err != nil {
		return Applied{}, err
	}
	return c.withApplyRequest(ctx, Point{Run: id}, dir, func(ctx context.Context, _ loadedPoint, req apply.Request, result *Applied) error {
		done, err := apply.Undo(ctx, req, result.Dir)
		if errors.Is(err, apply.ErrNoCopy) {
			return run.WrongState("%v; `belay export %s DIR --turn 0` has your files as they were when the run started", err, req.Run)
		}
		return cmp.Or(err, result.add(done))
	})
}

// withApplyRequest calls do with what it needs to change a destination.
func (c *Client) withApplyRequest(ctx context.Context, point Point, dir string, do func(context.Context, loadedPoint, apply.Request, *Applied) error) (Applied, error) {
	ctx, release, err := c.store.Objects.Hold(ctx)
	if err != nil {
		return Applied{}, err
	}
	defer release()
	at, err := c.resolve(ctx, point)
	if err := cmp.Or(err, c.caller.NeedOwn(at.run.OwnerID)); err != nil {
		return Applied{}, err
	}
	result := Applied{Run: at.run.ID, Turn: at.Turn, Changes: []belay.FileChange{}}
	result.Dir, err = destination(at, dir)
	if err := cmp.Or(c.authorizeSource(ctx, cmp.Or(result.Dir, dir, at.spec.Source())), err); err != nil {
		return result, err
	}
	temp, remove, err := c.home.MakeTemp()
	if err != nil {
		return result, err
	}
	defer remove()
	err = do(ctx, at, apply.Request{Store: c.store, Temp: temp, Spec: at.spec, State: at.state, Run: at.run.ID, Turn: at.Turn}, &result)
	if errors.Is(err, cas.ErrDamaged) {
		err = wrapRun(at.run.ID, err)
	}
	return result, err
}

func destination(at loadedPoint, dir string) (string, error) {
	if dir == "" && at.spec.Repo != "" {
		return "", belay.Invalid("run %s worked on a copy of %s; pass --dir with your own checkout", at.run.ID, at.spec.Repo)
	}
	if dir == "" {
		return source.Resolve(at.spec.Path)
	}
	dir, err := source.Resolve(dir)
	if err != nil {
		return "", err
	}
	return git.Top(dir), nil
}

// add records what was done to a directory, and returns [ErrConflict] if it has conflicts.
func (a *Applied) add(done apply.Result) error {
	conflicts := func(reasons []apply.Reason) (all []Conflict) {
		for _, r := range reasons {
			all = append(all, Conflict{r.Path, r.Text})
		}
		return all
	}
	a.Changes, a.Merged, a.Conflicts, a.HeldBack = append(a.Changes, done.Changes...), done.Merged, conflicts(done.Conflicts), conflicts(done.HeldBack)
	a.Ignored, a.Sparse, a.Reverted, a.Submodules = done.Ignored, done.Sparse, done.Reverted, done.Submodules
	if len(a.Conflicts) > 0 {
		return ErrConflict
	}
	return nil
}

func (c *Client) noteOtherBranch(ctx context.Context, at loadedPoint, dir string) {
	repo, err := git.Dir{Path: dir}.Open(ctx, "")
	if err != nil || !at.spec.Git.Follows("") {
		return
	}
	describe := func(branch string) string {
		if branch == "" {
			return "no branch"
		}
		return "the branch " + branch
	}
	if was, is := at.spec.Git.Branch, repo.Branch(ctx); was != is {
		c.opts.Note(fmt.Sprintf("the run started on %s, and %s is now on %s", describe(was), dir, describe(is)))
	}
}

func (c *Client) applyToBranch(ctx context.Context, req apply.Request, opts ApplyOptions, subject string, result *Applied) (err error) {
	result.Branch = cmp.Or(opts.Branch, "belay/"+req.Run)
	commit, err := apply.ToBranch(ctx, req, apply.Branch{Repo: result.Dir, Name: result.Branch, Squash: opts.Squash, Subject: subject})
	if err != nil {
		return err
	}
	result.Commit, result.Changes, result.Ignored, result.Nested = commit.ID, append(result.Changes, commit.Changes...), commit.Ignored, commit.Nested
	result.Submodules = commit.Submodules
	if len(commit.Unmerged) > 0 {
		c.opts.Note(fmt.Sprintf("the run left a merge unfinished, so the branch may have conflict markers in %.300q", commit.Unmerged))
	}
	if len(commit.Uncommitted) > 0 {
		c.opts.Note(fmt.Sprintf("the branch also holds what you had not committed of %.300q", commit.Uncommitted))
	}
	if failure := req.State.History.Failure; failure != "" && !opts.Squash {
		c.opts.Note("git could not read the run's latest commits, so their changes count as uncommitted: " + failure)
	}
	if opts.Worktree == "" {
		return nil
	}
	if result.Worktree, err = filepath.Abs(opts.Worktree); err != nil {
		return err
	}
	warning, err := apply.Worktree(ctx, result.Dir, result.Branch, result.Worktree)
	if warning != "" {
		c.opts.Note(warning)
	}
	return err
}
