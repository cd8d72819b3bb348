package tests

import (
	"path/filepath"
	"testing"

	"github.com/belay/belay/internal/testkit"
)

// newRepo returns a world whose directory is a git checkout.
func newRepo(t *testing.T) *world {
	t.Helper()
	testkit.Need(t, "git")
	w := newWorld(t, testkit.Tree{".gitignore": "build/\n", "gone": "x\n"}, obeys)
	testkit.Shell(t, w.dir, "seq 9 > f; git init -qb main; git add .; git commit -qm first")
	return w
}

const someWork = "sed -i s/2/two/ f; rm gone; mkdir build; touch build/out; ln -s f new; git add .; git -c user.name=a -c user.email=a@b commit -qm agent"

func TestApply(t *testing.T) {
	t.Parallel()
	w := newRepo(t)
	w.belay("run", someWork, "--id", "r")
	git := testkit.Exactly(t, filepath.Join(w.dir, ".git"))

	testkit.Shell(t, w.dir, "sed -i s/2/deux/ f")
	before := testkit.Exactly(t, w.dir)
	testkit.Contains(t, w.exits(1, "apply", "r").stderr, "conflict in f: you and the run changed the same lines", "Nothing was changed")
	testkit.Equal(t, "after a conflict", testkit.Exactly(t, w.dir), before)

	testkit.Shell(t, w.dir, "sed -i 's/deux/2/; s/8/eight/' f")
	o := w.exits(0, "apply", "r")
	testkit.Contains(t, o.stdout+o.stderr, "merged    f\n  deleted   gone\n  added     new\n", "git-ignored: build/")
	testkit.Contains(t, w.belay("apply", "r"), "nothing to apply")

	w.belay("fork", "r", "sed -i s/two/TWO/ f", "--id", "more")
	w.belay("apply", "more")
	testkit.Equal(t, "files", testkit.Read(t, w.dir), testkit.Tree{".gitignore": "build/\n", "f": "1\nTWO\n3\n4\n5\n6\n7\neight\n9\n", "new": "-> f"})
	testkit.Equal(t, ".git", testkit.Exactly(t, filepath.Join(w.dir, ".git")), git)
}

func TestApplyToBranch(t *testing.T) {
	t.Parallel()
	w := newRepo(t)
	w.belay("run", someWork+" ;; echo 10 >> f", "--id", "r")
	testkit.Shell(t, w.dir, "echo mine > mine; git add mine; echo dirty >> f")
	const checkout = "cat f; git status --porcelain --branch"
	before := testkit.Shell(t, w.dir, checkout)

	first := w.belay("apply", "r", "--turn", "1", "--branch", "fix")
	testkit.Equal(t, "a second time", w.belay("apply", "r", "--turn", "1", "--branch", "fix"), first)
	testkit.Equal(t, "commit", testkit.Shell(t, w.dir, "git diff --name-status main fix"), "M\tf\nD\tgone\nA\tnew\n")
	w.belay("apply", "r", "--branch", "fix")
	testkit.Equal(t, "after a further turn", testkit.Shell(t, w.dir, "git rev-list --count fix; git show fix:f | tail -n1"), "3\n10\n")
	w.refuses("exists already", "apply", "r", "--branch", "main")
	testkit.Shell(t, w.dir, "git branch amended $(git log -1 --format=%B fix | git commit-tree main^{tree})")
	w.refuses("exists already", "apply", "r", "--branch", "amended")
	w.refuses("cannot be the name", "apply", "r", "--branch=--force")

	tree := filepath.Join(testkit.TempDir(t), "tree")
	testkit.Shell(t, w.dir, `printf '#!/bin/sh\necho hook says no; exit 1' > .git/hooks/post-checkout; chmod +x .git/hooks/post-checkout`)
	testkit.Contains(t, w.exits(0, "apply", "r", "--worktree", tree).stderr, "hook says no")
	testkit.Equal(t, "worktree", testkit.Shell(t, tree, "git branch --show-current; tail -n1 new"), "belay/r\n10\n")
	w.belay("apply", "r", "--worktree", tree)
	// That path is registered with another branch, and that branch with another path.
	w.exits(1, "apply", "r", "--branch", "fix", "--worktree", tree)
	w.exits(1, "apply", "r", "--worktree", tree+"2")
	testkit.Equal(t, "the checkout", testkit.Shell(t, w.dir, checkout), before)
}
