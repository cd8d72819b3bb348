package attempt

import (
	"context"
	"path/filepath"
	"slices"
	"strings"

	"github.com/bmatcuk/doublestar/v4"

	"github.com/belay/belay/internal/base/git"
	"github.com/belay/belay/internal/files/commits"
)

// maxUnstored bounds the paths that a state names as left out by .belayignore.
const maxUnstored = 100

// Git returns the top of the workspace, for git to run in inside the environment.
// An agent that may only write files must not get it to run a hook or to fetch.
func (f *Files) Git() git.Dir {
	top, _ := filepath.Rel(filepath.Join("/", f.a.Spec.WorkDir), "/") // both are absolute
	return git.Dir{Path: top, Inside: f.a.Session.Workspace}.With("GIT_ALLOW_PROTOCOL=").WithSettings("core.fsmonitor=", "core.hooksPath=/dev/null")
}

// RefreshGit readies the repositories for commands, if the files have been
// restored since it last did. That runs their filters, as a command could.
func (f *Files) RefreshGit(ctx context.Context) {
	for _, repo := range f.a.Spec.Git.Repos {
		if repo.Followed && !f.a.Session.GitRefreshed {
			f.skipHidden(ctx, repo.Path)
			f.Git().Refresh(ctx, repo.Path)
		}
	}
	f.a.Session.GitRefreshed = true
}

// skipHidden has git take the tracked files that commands cannot read for unchanged, so that no commit deletes them.
func (f *Files) skipHidden(ctx context.Context, below string) {
	hidden, repo := f.a.Session.Access.Hidden, f.Git()
	if len(hidden) == 0 {
		return
	}
	repo.Path = filepath.Join(repo.Path, below)
	tracked, _ := repo.List(ctx, "ls-files", "-z") // the next git command reports what is wrong
	tracked = slices.DeleteFunc(tracked, func(name string) bool {
		name = filepath.Join(f.a.Spec.Path, below, name)
		return !slices.ContainsFunc(hidden, func(pattern string) bool {
			return doublestar.MatchUnvalidated(pattern, name) || doublestar.MatchUnvalidated(pattern+"/**", name)
		})
	})
	if len(tracked) > 0 {
		_, _ = repo.Pipe(ctx, strings.NewReader(strings.Join(tracked, "\x00")), "update-index", "--skip-worktree", "-z", "--stdin")
	}
}

// recordHistory adds to the attempt's state what it has committed with git since a snapshot,
// and what it has written that no snapshot holds.
func (f *Files) recordHistory(ctx context.Context, before string) error {
	a, state := f.a, &f.a.Out.State
	if ignored := a.Session.Skipped.TakeIgnored(); len(ignored) > 0 {
		all := slices.Compact(slices.Sorted(slices.Values(slices.Concat(state.Unstored, ignored))))
		state.Unstored = all[:min(len(all), maxUnstored)]
	}
	ctx, err := a.Hold(ctx)
	if err != nil {
		return err
	}
	recorder := commits.Recorder{Store: a.Deps.Objects, Top: f.Git(), Git: a.Spec.Git, Hide: a.Session.Mask.Hide}
	state.History, err = recorder.Record(ctx, state.History, before, state.Workspace)
	return err
}
