package run

import (
	"cmp"
	"slices"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/base/git"
)

// Git is what the user's git said of the directory when the run started.
type Git struct {
	// Branch is the one that was checked out, if any.
	Branch   string       `json:"branch,omitempty"`
	Identity git.Identity `json:"identity,omitzero"`
	// Dirty says that it had uncommitted work.
	Dirty bool `json:"dirty,omitempty"`
	// Programs holds the files outside the directory that filters and merge drivers run.
	Programs []string `json:"programs,omitempty"`
	// Repos holds the repositories in the directory, each before those inside it.
	Repos []Repo `json:"repos,omitempty"`
}

// A Repo is a git checkout, as it was when the run started.
type Repo struct {
	// Path is "" for the top.
	Path string `json:"path"`
	// Head is "" if there was no commit yet.
	Head string `json:"head,omitempty"`
	// Followed says that it is the top or a submodule, whose new commits are kept.
	Followed bool `json:"followed,omitempty"`
	// Tips holds the commits of its most recent branches and tags, which the user has already.
	Tips []string `json:"tips,omitempty"`
}

// Follows reports whether the new commits of the checkout at a path are kept.
func (g Git) Follows(path string) bool {
	return slices.ContainsFunc(g.Repos, func(r Repo) bool { return r.Path == path && r.Followed })
}

// Known returns commits of the checkout at a path that are not the run's.
func (g Git) Known(path string) []string {
	if i := slices.IndexFunc(g.Repos, func(r Repo) bool { return r.Path == path }); i >= 0 {
		return append(slices.Clip(g.Repos[i].Tips), g.Repos[i].Head)
	}
	return nil
}

// History is what a run has committed.
type History struct {
	// Heads holds the commit that is checked out, for each followed path where that has changed.
	Heads map[string]string `json:"heads,omitempty"`
	// Packs is a snapshot of git packs, with the objects that those commits added.
	Packs string `json:"packs,omitempty"`
	// Commits lists the latest of the top's new commits, oldest first.
	Commits []belay.Commit `json:"commits,omitempty"`
	// OtherRefs names the top's other branches that have new commits, and its new tags and stash.
	OtherRefs []string `json:"other_refs,omitempty"`
	// Failure says why the latest commits could not be read, if they could not.
	Failure string `json:"failure,omitempty"`
}

// Heads returns the commit that each known checkout has after some history, by path.
func (s Spec) Heads(h History) map[string]string {
	heads := map[string]string{"": s.Commit}
	for _, repo := range s.Git.Repos {
		heads[repo.Path] = cmp.Or(h.Heads[repo.Path], repo.Head)
	}
	return heads
}

// StartFrom makes a state the spec's start, for a child that begins there.
func (s *Spec) StartFrom(state State) {
	heads := s.Heads(state.History)
	s.Base, s.Commit, s.Git.Repos = state.Workspace, heads[""], slices.Clone(s.Git.Repos)
	for i, repo := range s.Git.Repos {
		s.Git.Repos[i].Head = heads[repo.Path]
	}
}
