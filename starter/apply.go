package starter

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/apply"
	"github.com/belay/belay/internal/crash"
	"github.com/belay/belay/internal/lockfile"
	"github.com/belay/belay/internal/source"
	"github.com/belay/belay/internal/store"
	"github.com/belay/belay/internal/text"
)

// ErrConflict means that applying changed nothing, because of the conflicts
// that its result names.
var ErrConflict = errors.New("the run's changes conflict with yours")

// ApplyOptions say where a run's changes go. All are optional.
type ApplyOptions struct {
	// Dir is the directory to change. The default is the one that the run
	// started from. Inside a git checkout it stands for the top.
	Dir string
	// Branch, if set, gets a commit of the changes, and the directory stays as it is.
	Branch string
	// Worktree, if set, is a path to check the branch out at. The default
	// branch is then belay/ID.
	Worktree string
}

// Applied says what applying did.
type Applied struct {
	Run  string `json:"run"`
	Turn int    `json:"turn"`
	Dir  string `json:"dir"`
	// Changes has no counts of lines. It is empty if there was nothing left to do.
	Changes []belay.FileChange `json:"changes"`
	// Merged names the files that now hold both the user's changes and the run's.
	Merged []string `json:"merged,omitempty"`
	// Ignored names the git-ignored paths that were left out, and Nested the
	// paths in submodules that were left out of a branch.
	Ignored   []string   `json:"ignored,omitempty"`
	Nested    []string   `json:"nested,omitempty"`
	Conflicts []Conflict `json:"conflicts,omitempty"`

	Branch   string `json:"branch,omitempty"`
	Commit   string `json:"commit,omitempty"`
	Worktree string `json:"worktree,omitempty"`
}

// A Conflict is a path where the user's changes and the run's cannot both stand.
type Conflict struct {
	Path   string `json:"path"`
	Reason string `json:"reason"`
}

// Apply brings the changes of a point to the user's directory, merged with the
// edits made there meanwhile. It can be repeated, after a crash or after further
// turns. It refuses a live run unless the point names a turn.
func (c *Client) Apply(ctx context.Context, point Point, opts ApplyOptions) (Applied, error) {
	at, err := c.resolve(ctx, point)
	if err != nil {
		return Applied{}, err
	}
	if !at.run.Status.Ended() && point.Turn == "" {
		return Applied{}, store.WrongState("run %s is still %s; wait for it, or pass --turn %d to take its work so far", at.run.ID, at.run.Status, at.Turn)
	}
	result := Applied{Run: at.run.ID, Turn: at.Turn, Changes: []belay.FileChange{}}
	if result.Dir, err = c.destination(at, opts.Dir); err != nil {
		return result, err
	}
	temp, remove, err := c.home.MakeTemp()
	if err != nil {
		return result, err
	}
	defer remove()
	lock, err := lockfile.Wait(ctx, c.home.ApplyLock(), lockfile.Exclusive)
	if err != nil {
		return result, err
	}
	defer lock.Close()

	req := apply.Request{Store: c.store, Temp: temp, Base: at.brief.Base, Target: at.state.Workspace, Excludes: at.brief.Excludes}
	if opts.Branch != "" || opts.Worktree != "" {
		err = c.applyToBranch(ctx, at, req, opts, &result)
	} else {
		err = c.applyToDir(ctx, at, req, &result)
	}
	if errors.Is(err, store.ErrDamaged) {
		err = blame(at.run.ID, err)
	}
	return result, err
}

func (c *Client) destination(at place, dir string) (string, error) {
	if dir == "" && at.brief.Repo != "" {
		return "", belay.Invalid("run %s worked on a copy of %s; pass --dir with your own checkout", at.run.ID, at.brief.Repo)
	}
	if dir == "" {
		return source.Resolve(at.brief.Path)
	}
	dir, err := source.Resolve(dir)
	if err != nil {
		return "", err
	}
	return source.Top(dir), nil
}

func (c *Client) applyToDir(ctx context.Context, at place, req apply.Request, result *Applied) error {
	root, err := os.OpenRoot(result.Dir)
	if err != nil {
		return err
	}
	defer root.Close()
	req.Earlier = c.appliedBefore(ctx, at.run, result.Dir)
	plan, err := apply.Prepare(ctx, root, req)
	if err != nil {
		return err
	}
	for _, conflict := range plan.Conflicts {
		result.Conflicts = append(result.Conflicts, Conflict(conflict))
	}
	if len(result.Conflicts) > 0 {
		return ErrConflict
	}
	// Recorded first, so that the next apply knows of what a crash leaves half done.
	record := store.Applied{Dir: result.Dir, Turn: at.Turn, Workspace: req.Target}
	if err := c.store.MarkApplied(ctx, at.run.ID, record); err != nil {
		return err
	}
	crash.Point(ctx, "planned")
	result.Changes, result.Merged, result.Ignored = plan.Changes(), plan.Merged, plan.Ignored
	if err := plan.Execute(ctx); err != nil {
		return err
	}
	crash.Point(ctx, "applied")
	record.Done = true
	return c.store.MarkApplied(context.WithoutCancel(ctx), at.run.ID, record)
}

// appliedBefore returns what dir has been given of the run, and
// of the turns that it shares with the runs that it was forked from.
func (c *Client) appliedBefore(ctx context.Context, run store.Run, dir string) (earlier []store.Applied) {
	for shared := run.Turns; ; {
		for _, applied := range slices.Backward(run.Applied) {
			if applied.Dir == dir && applied.Turn <= shared {
				earlier = append(earlier, applied)
			}
		}
		parent, err := c.store.Run(ctx, run.Parent)
		if err != nil || !parent.Created.Before(run.Created) { // it has none, or has been removed
			slices.Reverse(earlier)
			return earlier
		}
		shared, run = min(shared, run.ForkedAt), parent
	}
}

func (c *Client) applyToBranch(ctx context.Context, at place, req apply.Request, opts ApplyOptions, result *Applied) (err error) {
	result.Branch = cmp.Or(opts.Branch, "belay/"+at.run.ID)
	commit, err := apply.ToBranch(ctx, req, apply.Branch{
		Repo: result.Dir, Name: result.Branch, Parent: at.brief.Commit, Run: at.run.ID, Subject: text.Line(at.run.Task, 72),
	})
	if err != nil {
		return err
	}
	result.Commit, result.Changes, result.Ignored, result.Nested = commit.ID, append(result.Changes, commit.Changes...), commit.Ignored, commit.Nested
	if len(commit.Uncommitted) > 0 {
		c.opts.Note(fmt.Sprintf("the commit also holds what you had not committed of %.300q", commit.Uncommitted))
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
