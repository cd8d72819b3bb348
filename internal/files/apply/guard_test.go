package apply_test

import (
	"strings"
	"testing"

	"github.com/belay/belay/internal/testkit"
)

func TestUncommittedWorkIsHeldBack(t *testing.T) {
	const setup = "seq 9 | tee f clean missing > run.sh; printf '\\0a' > bin; echo key > key; chmod 600 key;" + committed +
		"sed -i 's/8/timeout = 8/' f; printf 'Ask about the invoice\\nCall the bank\\n' > notes.md"
	for name, c := range map[string]struct{ user, agent, held, check, want string }{
		"stash":                {agent: "git stash -u", held: "f notes.md", check: "grep = f; head -n1 notes.md", want: "timeout = 8 Ask about the invoice"},
		"clean and restore":    {agent: "git clean -fd; git restore .; echo 10 >> clean", held: "f notes.md", check: "grep = f; tail -qn1 notes.md clean", want: "timeout = 8 Call the bank 10"},
		"reset, then an edit":  {agent: "git reset --hard; sed -i s/2/two/ f", held: "f", check: "grep '[a-z]' f", want: "two timeout = 8"},
		"reset, then its line": {agent: "git reset --hard; sed -i s/8/eight/ f", held: "f", check: "grep '[a-z]' f", want: "timeout = 8"},
		"overwritten":          {agent: "echo Summary of the work > notes.md", held: "notes.md", check: "wc -l notes.md", want: "2 notes.md"},
		"deleted with edits":   {agent: "git rm -f f", held: "f", check: "grep = f", want: "timeout = 8"},
		"committed elsewhere":  {agent: "git checkout -b wip; git add .; git commit -m wip; git checkout main", held: "f notes.md", check: "grep -c . notes.md", want: "2"},
		"a directory instead":  {agent: "rm notes.md; mkdir notes.md; touch notes.md/f", held: "notes.md notes.md/f", check: "grep -c . notes.md", want: "2"},
		"deletion":             {user: "rm missing", agent: "git restore missing", held: "missing", check: "ls m* || true"},
		"deleted lines":        {user: "sed -i 5d clean", agent: "git restore clean; echo 10 >> clean", held: "clean", check: "cat clean", want: "1 2 3 4 6 7 8 9 10"},
		"chmod":                {user: "chmod +x run.sh", agent: "git restore run.sh", held: "run.sh", check: "ls -l run.sh | cut -c1-10", want: "-rwxr-xr-x"},
		"binary":               {user: "printf b >> bin", agent: "printf '\\0c' > bin", held: "bin", check: "tr -d '\\0' < bin", want: "ab"},
		"hidden from status":   {user: "git update-index --assume-unchanged clean; echo mine > clean", agent: "git show HEAD:clean > clean", held: "clean", check: "cat clean", want: "mine"},
		"opened to others":     {agent: "chmod 666 key; echo more >> key", held: "key", check: "ls -l key | cut -c1-10; cat key", want: "-rw------- key more"},
		"a value put back":     {user: "sed -i 's/5/area = w * h/' clean; git commit -qm c clean; sed -i 's/[*]/+/' clean", agent: "git restore clean; sed -i 's/w . h/float(&)/' clean", held: "clean", check: "grep = clean", want: "area = w + h"},
		"an argument lost":     {user: "echo 'call(first)' > clean; git commit -qm c clean; echo 'call(first, 2)' > clean", agent: "echo 'x = call(first)' > clean", held: "clean", check: "cat clean", want: "call(first, 2)"},
		"lines put back":       {user: "sed -i 3,5d clean", agent: "git restore clean; sed -i s/6/six/ clean", held: "clean", check: "cat clean", want: "1 2 6 7 8 9"},
		"one hunk of two":      {user: "sed -i s/^2/two/ f", agent: "sed -i 's/two/2/; s/= 8/= 80/' f", held: "f", check: "grep '[a-z]' f", want: "two timeout = 80"},
		"a copy is no move":    {agent: "cp f f.orig; git restore f", held: "f", check: "grep = f", want: "timeout = 8"},

		"renamed and edited": {agent: "git mv f g; echo more >> g", check: "ls f g || true", want: "g"},
		"its line moved":     {agent: "sed -i '/=/d; 1i timeout = 8' f", check: "grep -n = f", want: "1:timeout = 8"},
		"a merge finished": {
			user:  "git checkout -qb x; echo x > clean; git commit -qm x clean; git checkout -q main; echo y > clean; git commit -qm y clean; git merge x || true",
			agent: "echo y > clean", check: "cat clean", want: "y",
		},
		"worked on":     {agent: "sed -i 's/timeout = 8/timeout = 30/' f; sed -i 's/^/- /' notes.md", check: "grep = f; tail -n1 notes.md", want: "timeout = 30 - Call the bank"},
		"stash and pop": {agent: "git stash -u; sed -i s/2/two/ f; git commit -am two; git stash pop", check: "grep '[a-z]' f", want: "two timeout = 8"},
		"moved":         {agent: "mkdir docs; mv notes.md docs", check: "ls docs *.md 2> /dev/null || true", want: "docs: notes.md"},
		"a clean file":  {agent: "rm clean; echo new > missing", check: "cat missing clean || true", want: "new"},
	} {
		t.Run(name, func(t *testing.T) {
			sampleIfShort(t)
			s := begin(t, setup+"\n"+c.user)
			s.agent(c.agent)
			for range 2 {
				var held []string
				for _, r := range s.apply().HeldBack {
					held = append(held, r.Path)
				}
				testkit.Equal(t, "held back", strings.Join(held, " "), c.held)
				s.sees(c.check, c.want)
			}
			s.discardMine()
			theirs := machine{t: t, dir: s.sandbox.Dir()}.checkout()
			testkit.Equal(t, "with --discard-mine", s.checkout(), theirs)
			testkit.Equal(t, "held back after that", s.apply().HeldBack, nil)
			testkit.Equal(t, "after a further apply", s.checkout(), theirs)
		})
	}
}

func TestWorkIsHeldBackFromALaterApply(t *testing.T) {
	s := begin(t, "seq 9 > f;"+committed+"echo my own notes > notes")
	s.agent("echo more >> notes")
	s.want("cat notes", "my own notes more")
	s.agent("git clean -f; echo 10 >> f")
	s.do("git add .; git commit -qm meanwhile")
	s.want("cat notes; tail -n1 f", "my own notes more 10")
}

func TestUnfilteredCheckoutIsHeldBack(t *testing.T) {
	s := begin(t, rot13+"echo plain > a.rot;"+committed)
	s.agent("rm a.rot; git -c filter.rot.smudge=cat restore .; grep -q cynva a.rot")
	testkit.Contains(t, lines(s.apply().HeldBack), "a.rot: git sees no change")
	s.sees("cat a.rot", "plain")
}

func TestSparseCheckoutDeletesNothing(t *testing.T) {
	s := begin(t, "mkdir a b; touch a/f b/f;"+committed)
	s.agent("git sparse-checkout set a; touch a/new")
	testkit.Equal(t, "left out", s.apply().Sparse, []string{"b/f"})
	s.branch("fix", false)
	s.sees("ls b; git diff --name-status main fix", "f A a/new")
}

func TestSubmoduleMoves(t *testing.T) {
	skipIfShort(t)
	const where = "git -C lib status -sb; git -C lib log -1 --format=%s"
	s := begin(t, "echo > f;"+committed+submodule+"git -C lib checkout -qb mine")
	s.agent("cd lib; git checkout main; echo 11 >> code; git commit -am three; echo dirty >> new")
	s.want(where+"; tail -n1 lib/code", "## HEAD (no branch) M new three 11")
	s.undo()
	s.sees(where+"; git status -s", "## mine one")

	testkit.Equal(t, "uncommitted in it", s.branch("fix", true).Nested, []string{"lib/new"})
	s.sees("git diff --name-status main fix; git -C lib gc -q --prune=now; git -C lib log -1 --format=%s $(git rev-parse fix:lib)", "M lib three")

	s.do("git -C lib commit -q --allow-empty -m mine")
	testkit.Equal(t, "conflicts", lines(s.apply().Conflicts), "lib: you and the run both moved the submodule\n")
}

func TestUncommittedMoveOfASubmoduleIsHeldBack(t *testing.T) {
	skipIfShort(t)
	s := begin(t, "echo > f;"+committed+submodule+"git -C lib checkout -q main")
	s.agent("git submodule update")
	testkit.Contains(t, lines(s.apply().HeldBack), "lib: the run reverted your uncommitted move")
	s.sees("git -C lib status -sb", "## main...origin/main")
	s.discardMine()
	s.sees("git status -s", "")
}

func TestSubmodulesThatComeAndGoAreNamed(t *testing.T) {
	for agent, c := range map[string]struct{ directory, branch []string }{
		"git rm lib":      {directory: []string{"lib"}},
		"git mv lib else": {[]string{"lib", "else"}, []string{"else"}},
		"git init new; touch new/f; git -C new add f; git -C new commit -m x; git submodule add ./new new": {[]string{"new"}, []string{"new"}},
	} {
		t.Run(agent, func(t *testing.T) {
			sampleIfShort(t)
			s := begin(t, "echo > f;"+committed+submodule)
			s.agent(agent + "; git commit -am changed")
			commit := s.branch("fix", false)
			testkit.Equal(t, "of a branch", strings.Join(append(commit.Submodules, commit.Nested...), " ")+s.req.State.History.Failure, strings.Join(c.branch, " "))
			testkit.Equal(t, "of a directory", s.apply().Submodules, c.directory)
			s.sees("git status -s; git log -1 --format=%s fix", "M .gitmodules changed")
		})
	}
}
