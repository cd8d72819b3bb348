package apply

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"path/filepath"
	"slices"
	"strings"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/changeset"
	"github.com/belay/belay/internal/git"
	"github.com/belay/belay/internal/snapshot"
)

// A Branch says where to commit a run's changes.
type Branch struct {
	// Repo is the top of the user's checkout.
	Repo string
	Name string
	// Parent is the commit that the run started from, or "" if there was none.
	Parent string
	// Run and Subject go into the commit's message.
	Run, Subject string
}

// A Commit is what was committed.
type Commit struct {
	ID      string
	Changes []belay.FileChange
	// Ignored names the git-ignored paths that are left out, and Nested those in submodules.
	Ignored, Nested []string
	// Uncommitted names the changed files that differed from the parent at the start.
	Uncommitted []string
}

// ToBranch commits the run's version of each file that it changed, on top of
// the commit that it started from. It touches neither the checkout nor the
// index. A branch that it made for this run before gets a further commit.
func ToBranch(ctx context.Context, req Request, b Branch) (Commit, error) {
	repo := git.Dir{Path: b.Repo, Env: []string{"GIT_INDEX_FILE=" + filepath.Join(req.Temp, "index")}}
	ref := "refs/heads/" + b.Name
	if prefix, err := repo.Run(ctx, "rev-parse", "--show-prefix"); err != nil || prefix != "" {
		return Commit{}, belay.Invalid("%s is not the top of a git checkout, so it has no branches; apply without --branch", b.Repo)
	}
	if _, err := repo.Run(ctx, "check-ref-format", ref); err != nil || strings.HasPrefix(b.Name, "-") || b.Name == "HEAD" {
		return Commit{}, belay.Invalid("%q cannot be the name of a branch", b.Name)
	}
	if b.Parent != "" && repo.Commit(ctx, b.Parent) == "" {
		return Commit{}, belay.Invalid("%s lacks commit %.12s, which the run started from; fetch it first", b.Repo, b.Parent)
	}
	// The trailers tell a commit of ours from one that has been amended or rebased since.
	trailers := func(tree string) string { return "Belay-Run: " + b.Run + "\nBelay-Tree: " + tree }
	tip, had := repo.Commit(ctx, ref), ""
	if tip != "" {
		had, _ = repo.Run(ctx, "rev-parse", tip+"^{tree}")
		if commit, _ := repo.Run(ctx, "cat-file", "commit", tip); !strings.HasSuffix(commit, "\n"+trailers(had)) {
			return Commit{}, belay.Invalid("the branch %s exists already; choose a new name", b.Name)
		}
	}

	c, tree, err := writeTree(ctx, req, repo, b.Parent)
	if err != nil {
		return c, err
	}
	args := []string{"commit-tree", tree, "-m", b.Subject, "-m", trailers(tree)}
	switch {
	case tip != "":
		if had == tree {
			c.ID = tip
			return c, nil
		}
		if at := checkouts(ctx, repo, b.Name); len(at) > 0 {
			return c, belay.Invalid("the branch %s is checked out in %s; apply there with --dir, or choose a new name", b.Name, at[0])
		}
		args = append(args, "-p", tip)
	case b.Parent != "":
		args = append(args, "-p", b.Parent)
	}
	if _, err := repo.Run(ctx, "var", "GIT_COMMITTER_IDENT"); err != nil {
		repo.Env = append(repo.Env, git.Identity...)
	}
	if c.ID, err = repo.Run(ctx, args...); err == nil {
		_, err = repo.Run(ctx, "update-ref", "-m", "belay apply", ref, c.ID, tip)
	}
	return c, err
}

func writeTree(ctx context.Context, req Request, repo git.Dir, parent string) (c Commit, tree string, _ error) {
	set, err := changeset.Between(ctx, req.Store, req.Base, req.Target, req.Excludes)
	if err == nil && parent != "" {
		_, err = repo.Run(ctx, "read-tree", parent)
	}
	if err != nil {
		return c, "", err
	}
	staged, err := repo.Run(ctx, "ls-files", "--stage", "-z")
	if err != nil {
		return c, "", err
	}
	var submodules []string
	committed := map[string]string{} // mode, blob and stage, by path
	for line := range strings.SplitSeq(staged, "\x00") {
		entry, name, _ := strings.Cut(line, "\t")
		if committed[name] = entry; strings.HasPrefix(entry, "160000 ") {
			submodules = append(submodules, name+"/")
		}
	}

	c.Ignored = set.Ignored
	var removals, additions bytes.Buffer
	for _, change := range set.Changes {
		if slices.ContainsFunc(submodules, func(dir string) bool { return strings.HasPrefix(change.Path, dir) }) {
			c.Nested = append(c.Nested, change.Path)
			continue
		}
		c.Changes = append(c.Changes, change.Summary())
		if change.New.Kind == 0 {
			removals.WriteString(change.Path + "\x00")
			continue
		}
		if change.Old.Kind != 0 {
			if was, err := hashBlob(ctx, req, repo, change.Path, change.Old); err == nil && !strings.Contains(committed[change.Path], was) {
				c.Uncommitted = append(c.Uncommitted, change.Path)
			}
		}
		blob, err := hashBlob(ctx, req, repo, change.Path, change.New, "-w")
		if err != nil {
			return c, "", fmt.Errorf("%q: %w", change.Path, err)
		}
		fmt.Fprintf(&additions, "%s %s\t%s\x00", changeset.GitMode(change.New), blob, change.Path)
	}
	if _, err := repo.Pipe(ctx, &removals, "update-index", "--force-remove", "-z", "--stdin"); err != nil {
		return c, "", err
	}
	if _, err := repo.Pipe(ctx, &additions, "update-index", "-z", "--index-info"); err != nil {
		return c, "", err
	}
	tree, err = repo.Run(ctx, "write-tree")
	return c, tree, err
}

func hashBlob(ctx context.Context, req Request, repo git.Dir, path string, e snapshot.Entry, flags ...string) (string, error) {
	content, w := io.Pipe()
	defer content.Close()
	go func() { w.CloseWithError(snapshot.Copy(ctx, req.Store, w, e)) }()
	// With its path, a file gets the line ends and filters that git add would give it.
	filters := "--path=" + path
	if e.Kind == snapshot.Symlink {
		filters = "--no-filters"
	}
	blob, err := repo.Pipe(ctx, content, append([]string{"hash-object", "--stdin", filters}, flags...)...)
	return string(bytes.TrimSpace(blob)), err
}
