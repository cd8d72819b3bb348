package apply_test

import (
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/belay/belay/internal/files/apply"
	"github.com/belay/belay/internal/testkit"
)

var cases = flag.Int("cases", 36, "how many seeds TestApplyAgreesWithGitInPlace draws")

// A night is a set-up, what an agent does in it, and what the user does meanwhile.
type night struct {
	setup, meanwhile string
	turns            []string
}

// The user's uncommitted lines have "mine" in them, and no command is meant to edit those.
var (
	settings = []string{
		"git config --global core.autocrlf true", "git config --global core.autocrlf input", "echo '*.txt eol=crlf' >> .gitattributes", rot13, lfs,
		"git init -q --object-format=sha256", "git config --global core.splitIndex true", "git config --global index.version 4",
		"mkdir -p ~/.config/git; echo '*.tmp' > ~/.config/git/ignore",
	}
	layouts = []string{
		"", "", "git worktree add -q ../linked -b side; cd ../linked", "git clone -q --shared . ../clone; cd ../clone; git branch -q other origin/other; git remote remove origin",
	}
	extras = []string{
		"[ $(git rev-parse --show-object-format) = sha256 ] || { " + submodule + "}", "git config core.fileMode false", "echo stashed >> b.txt; git stash -q",
		"git sparse-checkout set --skip-checks src build lib", "git config core.splitIndex || git sparse-checkout set --sparse-index --skip-checks src build lib",
	}
	uncommitted = []string{
		"sed -i 's/^10/mine in a/' a.txt", "echo mine in notes > notes.md", "sed -i 's/^10/mine staged/' src/c; git add src/c", "rm -f docs/d", "chmod +x b.txt",
		"sed -i 's/^10/mine filtered/' s.rot", "mkdir -p new; echo mine in new > new/idea", "echo mine ignored > local.cfg", "echo mine temporary > x.tmp",
		"[ ! -d lib ] || sed -i 's/^5/mine in lib/' lib/code", "[ ! -e model.bin ] || echo mine large >> model.bin",
	}
	commands = []string{
		"sed -i 's/^2/two/' a.txt", "sed -i 's/^3/three/' b.txt src/c", "sed -i 's/^4/four/' s.rot", "echo changed >> build/tracked", "sed -i 1d model.bin",
		"echo new > src/new", "mkdir -p deep/er; seq 3 > deep/er/f", "rm b.txt", "rm -r src", "mv a.txt moved.txt", "git mv src/c src/renamed",
		"chmod +x src/c && touch -d 2001-01-01 src/c", // or under core.fileMode=false, git would see it only if a second had begun
		"ln -s a.txt link", "rm link0; mkdir link0; echo x > link0/f", "echo out > build/out", "echo theirs > local.cfg", "sed -i /local/d .gitignore", "echo summary > notes.md",
		"git add -A", "git commit -qam tracked", "git add -A; git commit -qm all", "git commit -q --amend -m amended", "git stash -q", "git stash -qu", "git stash pop -q",
		"git restore .", "git checkout -q -- .", "git reset -q --hard", "git clean -qfd", "git clean -qfdx", "git reset -q --hard HEAD~", "git checkout -q other",
		"git checkout -qb topic", "git merge -q other", "git cherry-pick other", "git rebase -q other", "git revert HEAD", "git rm -q --cached b.txt", "git gc -q",
		"git -C lib checkout -q main", "git -C lib commit -q --allow-empty -am inner", "git submodule -q update --force", "git sparse-checkout set src", "git sparse-checkout disable",
	}
	edits = []string{"sed -i 's/^19/later/' a.txt", "sed -i 's/^19/later/' src/c", "echo later > later.md", "sed -i 's/^19/later/' s.rot"}
)

func draw(seed uint64) night {
	r := rand.New(rand.NewPCG(seed, 0))
	some := func(choices []string, oneIn int) (script string) {
		for _, choice := range choices {
			if r.IntN(oneIn) == 0 {
				script += choice + "\n"
			}
		}
		return script
	}
	n := night{setup: some(settings, 4) + `mkdir src docs build; seq 20 | tee a.txt b.txt s.rot src/c docs/d build/tracked > /dev/null; ln -s b.txt link0
		printf 'build/\nlocal.cfg\n' > .gitignore; git init -q; git add -f .; git commit -qm first; sed -i s/^15/fifteen/ b.txt; git commit -qam second
		git checkout -qb other HEAD~; sed -i s/^6/six/ a.txt; echo other > src/other; git add .; git commit -qm other; git checkout -q main
		rm -r *; git restore .
		` + layouts[r.IntN(len(layouts))] + "\n" + some(extras, 4) + some(uncommitted, 3) + "git status"}
	for range 1 + r.IntN(2) {
		var turn strings.Builder
		for range 1 + r.IntN(5) {
			turn.WriteString("{ " + commands[r.IntN(len(commands))] + "; } > /dev/null && echo done || echo failed\n")
		}
		n.turns = append(n.turns, turn.String()+"git status --porcelain --branch; git log --format='%H %s'")
	}
	n.meanwhile = "set +e\n" + some(edits, 4) + "true"
	return n
}

// TestApplyAgreesWithGitInPlace has a twin of the user's machine, on which the
// agent's commands run in the checkout itself.
func TestApplyAgreesWithGitInPlace(t *testing.T) {
	testkit.Need(t, "git", "git-lfs")
	seeds := uint64(*cases)
	if testing.Short() {
		seeds = min(seeds, 1)
	}
	for seed := range seeds {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			n := draw(seed)
			t.Logf("setup:\n%s\nturns:\n%s\nmeanwhile:\n%s", n.setup, strings.Join(n.turns, "\n--\n"), n.meanwhile)
			s, twin := begin(t, n.setup), newMachine(t, n.setup)
			dirty := twin.dirty()
			for _, turn := range n.turns {
				testkit.Equal(t, "what the agent sees", s.agent(turn), twin.do(turn))
			}
			checkBranch(s, twin, dirty)

			s.do(n.meanwhile)
			twin.do(n.meanwhile)
			checkApply(s, twin, n, dirty)
		})
	}
}

// dirty returns the paths that differ from HEAD, in the submodule too, and those that a sparse checkout lacks.
func (m machine) dirty() []string {
	return strings.Fields(m.do(`git -c core.fileMode=true status --porcelain -uall --ignored | cut -c4-; git ls-files -t | sed -n 's/^S //p'
		[ ! -d lib ] || git -C lib status --porcelain -uall | sed 's|^...|lib/|'`))
}

// checkBranch compares a branch with the twin's commits, and with what `git add -A` stages there.
func checkBranch(s *story, twin machine, dirty []string) {
	commit := s.branch("result", false)
	s.do("git merge-base --is-ancestor " + strings.TrimSpace(twin.do("git rev-parse HEAD")) + " result")
	got := strings.Split(s.do("git ls-tree -r result"), "\n")
	want := strings.Split(twin.do(`index=$(git rev-parse --git-path index); cp -p $index $index.all; export GIT_INDEX_FILE=$(realpath $index.all)
		git add -A --sparse; git ls-tree -r $(git write-tree)`), "\n")
	// The user's own work may stay out, and so may what the agent has taken out of git.
	excused := slices.Concat(dirty, commit.Ignored, strings.Fields(twin.do("git ls-files --others b.txt lib")))
	for _, line := range slices.Concat(got, want) {
		if _, name, _ := strings.Cut(line, "\t"); slices.Contains(got, line) != slices.Contains(want, line) && !covers(excused, name) {
			s.t.Fatalf("the branch differs at %s:\n%s\nwant:\n%s", name, strings.Join(got, "\n"), strings.Join(want, "\n"))
		}
	}
}

func checkApply(s *story, twin machine, n night, dirty []string) {
	const mine = "grep -rhao --exclude-dir=.git 'mine [a-z ]*' . | sort -u"
	const submodule = "[ ! -d lib ] || git -C lib rev-parse HEAD"
	before, work, at := s.checkout(), s.do(mine), s.do(submodule)
	result := s.apply()
	if s.conflicts(result, n) {
		return
	}
	testkit.Equal(s.t, "the user's uncommitted lines", s.do(mine), work)
	var held []string
	for _, r := range result.HeldBack {
		held = append(held, r.Path)
		if !covers(dirty, r.Path) && !strings.HasPrefix(r.Text, "git sees no change") {
			s.t.Fatalf("held back %s, which was clean: %s", r.Path, r.Text)
		}
	}
	s.agrees(twin, slices.Concat(held, result.Ignored, result.Sparse, result.Submodules))

	result = s.discardMine()
	if !s.conflicts(result, n) {
		s.agrees(twin, slices.Concat(result.Ignored, result.Sparse, result.Submodules))
		if result.Submodules == nil {
			testkit.Equal(s.t, "the submodule", s.do(submodule), twin.do(submodule))
		}
	}
	for range 2 {
		testkit.Equal(s.t, "conflicts in undoing", s.undo().Conflicts, nil)
	}
	testkit.Equal(s.t, "after undoing", s.checkout(), before)
	testkit.Equal(s.t, "the submodule after undoing", s.do(submodule), at)
}

// conflicts reports whether there are any. Only a file that the user has edited meanwhile can have one.
func (s *story) conflicts(result apply.Result, n night) bool {
	for _, c := range result.Conflicts {
		if !strings.Contains(n.meanwhile, " "+c.Path+"\n") {
			s.t.Fatalf("conflict in %s: %s", c.Path, c.Text)
		}
	}
	return len(result.Conflicts) > 0
}

// agrees checks that the user has the twin's files, but for the paths that apply has named.
func (s *story) agrees(twin machine, named []string) {
	s.t.Helper()
	got, want := s.checkout(), twin.checkout()
	for _, tree := range []testkit.Tree{got, want} {
		maps.DeleteFunc(tree, func(name, description string) bool { return description[0] == 'd' || covers(named, name) })
	}
	testkit.Equal(s.t, "the files", got, want)
}

func covers(paths []string, name string) bool {
	return slices.ContainsFunc(paths, func(p string) bool { return strings.HasPrefix(name+"/", strings.TrimSuffix(p, "/")+"/") })
}
