package apply_test

import (
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/belay/belay/internal/testkit"
)

func TestGitInsideAgreesWithGitOutside(t *testing.T) {
	const (
		files    = "mkdir a b; seq 9 | tee f a/f b/f;"
		again    = "rm -rf *; git restore .;"
		worktree = "git worktree add -q ../linked -b side; cd ../linked;"
	)
	for name, c := range map[string]struct{ setup, commands string }{
		"LFS":            {lfs + committed, again + "cksum model.bin"},
		"another filter": {rot13 + "echo plain > a.rot;" + committed, again + "cat a.rot"},
		"autocrlf":       {"git config --global core.autocrlf true;" + committed + again, "git checkout -- .;" + again + "od -c f"},
		"included settings": {
			`printf '[core]\neol = crlf\n' > ~/more; echo '* text' > .gitattributes;` + committed + "git config include.path ~/more;" + again, again + "od -c f",
		},
		"the user's own rules": {
			"mkdir -p ~/.config/git; echo '*.tmp' > ~/.config/git/ignore; echo 'f eol=crlf' > ~/.config/git/attributes; touch x.tmp;" + committed + submodule + "touch lib/y.tmp",
			"git clean -nd; git check-attr eol f; git -C lib status -s; cd a; git check-ignore z.tmp",
		},
		"merge driver": {
			"git config --global merge.keep.driver true; echo 'f merge=keep' > .gitattributes;" + committed + "git checkout -qb x; echo x > f; git commit -qam x; git checkout -q main; echo y > f; git commit -qam y",
			"git merge -q x; cat f",
		},
		"shared clone": {committed + "git clone -q --shared . ../one; git clone -q --shared ../one ../two; cd ../two", "git log --oneline; git fsck;" + again},
		"reference":    {committed + "git gc -q; git clone -q --reference . file://$PWD ../clone; cd ../clone", "git log --oneline;" + again},
		"sparse worktree": {
			committed + worktree + "git sparse-checkout set a", "git sparse-checkout list; git read-tree -mu HEAD; ls",
		},
		"worktree of a sparse checkout": {committed + worktree + "git -C ../work sparse-checkout set a", "git read-tree -mu HEAD; ls"},
		"worktree with a stash":         {committed + worktree + "echo 10 >> f; git stash -q; echo x > f; git stash -q", "git stash list; git stash pop -q 1; git reflog | wc -l"},
		"worktree in a rebase": {
			committed + "echo main > f; git commit -qam main;" + worktree + "git reset -q --hard HEAD~; echo side > f; git commit -qam side; git rebase main || true",
			"echo both > f; git add f; git rebase --continue; git log --format=%s; git branch --show-current",
		},
		"worktree of a bare repository": {committed + "git clone -q --bare . ../bare; cd ../bare;" + worktree, "git log --oneline"},
		"git directory elsewhere":       {committed + "echo 10 >> f; git stash -q; git init -q --separate-git-dir ../elsewhere", "git stash pop -q"},
		"plumbing":                      {"chmod 600 f;" + committed + "git config --global core.autocrlf true", "git diff-index --name-only HEAD; git reset -q --hard; stat -c '%a %s' f"},
		"identity":                      {committed, "git commit -q --allow-empty -m x; git log -1 --format='%an %ae %cn'"},
	} {
		t.Run(name, func(t *testing.T) {
			sampleIfShort(t)
			if strings.Contains(c.setup, "lfs") {
				testkit.Need(t, "git-lfs")
			}
			s := begin(t, files+c.setup)
			script := "git status -s\n" + c.commands + "\ngit status -sb"
			testkit.Equal(t, "what git says", s.agent(script), s.do(script))
		})
	}
}

func TestWorktreeWithAReftable(t *testing.T) {
	skipIfShort(t)
	testkit.Need(t, "git")
	if dir := os.Getenv("RECENT_GIT"); dir != "" {
		t.Setenv("PATH", dir+string(os.PathListSeparator)+os.Getenv("PATH"))
	}
	if exec.CommandContext(t.Context(), "git", "init", "--ref-format=reftable", t.TempDir()).Run() != nil {
		testkit.Missing(t, "git 2.45 or later, on PATH or in the directory RECENT_GIT")
	}
	s := begin(t, "git init -q --ref-format=reftable; git commit -q --allow-empty -m first; git worktree add -q ../linked -b side; cd ../linked; git commit -q --allow-empty -m side")
	testkit.Equal(t, "inside", words(s.agent("git commit -q --allow-empty -m agent; git status -sb; git log --format=%s")), "## side agent side first")
	s.branch("fix", false)
	s.sees("git log --format=%s fix", "agent side first")
}

func TestNoCredentialIsCarried(t *testing.T) {
	s := begin(t, "echo > f;"+committed+`git config --global core.autocrlf input; git config commit.gpgSign true
		git config --global credential.helper '!echo password=SECRET'; git config --global http.extraHeader 'Authorization: SECRET'
		git config --global url.https://SECRET@example.com/.insteadOf x:; git config --global lfs.url https://SECRET@example.com; git config --global alias.up '!TOKEN=SECRET up'`)
	testkit.Equal(t, "inside", words(s.agent("git commit -q --allow-empty -m unsigned; git config core.autocrlf; grep -rl SECRET . || true")), "input")
}

func TestTrackedFileInBelayignoreIsNotDeleted(t *testing.T) {
	s := begin(t, "mkdir data; echo big > data/set; echo data > .belayignore; echo 1 > f;"+committed)
	testkit.Equal(t, "status inside", s.agent("git status -s; echo 2 > f; git add -A; git commit -qm two"), "")
	s.branch("fix", false)
	s.sees("git diff --name-status main fix", "M f")
}

func TestGitInsideHasNoCredentials(t *testing.T) {
	const clone = `git init -q origin; cd origin; touch f .env; git add -f .; git commit -qm first; cd ..; git clone -q origin clone; cd clone
		`
	for name, setup := range map[string]string{
		"remote":    "git remote set-url origin https://user:SECRET@example.com/r; git config remote.origin.pushurl https://SECRET@example.com/r",
		"header":    "git config http.https://example.com/.extraheader 'AUTHORIZATION: basic SECRET'; git config http.proxy http://me:SECRET@proxy",
		"rewrite":   "git config url.https://x:SECRET@example.com/.insteadOf git@example.com:",
		"helper":    "git config credential.helper '!echo password=SECRET'; echo https://x:SECRET@example.com > .git/credentials",
		"include":   `printf '[http]\n\tExtraHeader = a \\\r\n SECRET\r\n' > .git/ci.config; git config include.path ci.config`,
		"logs":      "git update-ref -m 'pull https://x:SECRET@example.com/r' refs/heads/new HEAD; echo 'of https://x:SECRET@example.com' > .git/FETCH_HEAD",
		"submodule": "git submodule -q add ../origin lib; git commit -qm lib; git -C lib remote set-url origin https://x:SECRET@example.com/r",
		"worktree":  "git remote set-url origin https://x:SECRET@example.com/r; git worktree add -q ../linked; cd ../linked",
		"nested":    "git init -q inner; git -C inner remote add origin https://x:SECRET@example.com/r; echo inner > .git/info/exclude",
		"bare":      "git init -q --bare m.git; git -C m.git remote add origin https://x:SECRET@example.com/r; echo m.git > .git/info/exclude",
		"linked":    "mkdir cfg; echo KEY=SECRET > cfg/local; ln -s cfg/local .env.local; echo .env.local > .git/info/exclude",
		"untracked": "mkdir api; echo KEY=SECRET | tee api/.env .env.local .npmrc",
	} {
		t.Run(name, func(t *testing.T) {
			sampleIfShort(t)
			s := begin(t, clone+setup)
			inside := s.sandbox.shell(t, "grep -rl SECRET . || true; git status --porcelain; git remote; ls .env")
			testkit.Equal(t, "secrets, changes, remotes and a tracked .env", inside, "origin\n.env\n")
		})
	}
}
