package apply_test

import (
	"os"
	"strings"
	"testing"

	"github.com/belay/belay/internal/apply"
	"github.com/belay/belay/internal/snapshot"
	"github.com/belay/belay/internal/store"
	"github.com/belay/belay/internal/testkit"
)

// A story is a user's directory, and a run's copy of it.
type story struct {
	t         *testing.T
	user, run string
	req       apply.Request
}

func begin(t *testing.T, setup string) *story {
	t.Helper()
	testkit.Need(t, "git")
	s := &story{t, testkit.TempDir(t), testkit.TempDir(t), apply.Request{Store: testkit.Store(t), Temp: t.TempDir()}}
	testkit.Shell(t, s.user, setup+"\ncp -a . "+s.run)
	s.agent("")
	s.req.Base = s.req.Target
	return s
}

func (s *story) agent(script string) {
	s.t.Helper()
	testkit.Shell(s.t, s.run, script)
	var err error
	s.req.Target, err = snapshot.Open(s.req.Store, s.run, snapshot.Options{}).Snapshot(s.t.Context())
	testkit.Check(s.t, err)
}

// apply applies the run's changes, or returns the conflicts.
func (s *story) apply() (conflicts string) {
	s.t.Helper()
	root, err := os.OpenRoot(s.user)
	testkit.Check(s.t, err)
	defer root.Close()
	before := testkit.Exactly(s.t, s.user)
	plan, err := apply.Prepare(s.t.Context(), root, s.req)
	testkit.Check(s.t, err)
	testkit.Equal(s.t, "the directory after planning", testkit.Exactly(s.t, s.user), before)
	for _, c := range plan.Conflicts {
		conflicts += c.Path + ": " + c.Reason + "\n"
	}
	if conflicts == "" {
		testkit.Check(s.t, plan.Execute(s.t.Context()))
		s.req.Earlier = append(s.req.Earlier, store.Applied{Workspace: s.req.Target, Done: true})
	}
	return conflicts
}

func (s *story) want(script, output string) {
	s.t.Helper()
	testkit.Equal(s.t, "conflicts", s.apply(), "")
	testkit.Equal(s.t, script, strings.Join(strings.Fields(testkit.Shell(s.t, s.user, script)), " "), output)
}

func TestMergesAndConflicts(t *testing.T) {
	for name, c := range map[string]struct{ agent, user, check, want, conflict string }{
		"other lines":           {agent: "sed -i s/2/two/ f", user: "sed -i s/8/eight/ f", check: "cat f", want: "1 two 3 4 5 6 7 eight 9"},
		"the same change":       {agent: "echo 10 >> f; echo n > n", user: "echo 10 >> f; echo n > n", check: "tail -n2 f; cat n", want: "9 10 n"},
		"mode and content":      {agent: "chmod u+x f", user: "echo 10 >> f; chmod go-r f", check: "tail -n1 f; ls -l f | cut -c1-10", want: "10 -rwx------"},
		"setuid is dropped":     {agent: "echo > n; chmod 4755 n", check: "ls -l n | cut -c1-10", want: "-rwxr-xr-x"},
		"file to directory":     {agent: "rm f; mkdir f; echo in > f/g", check: "cat f/g", want: "in"},
		"directory to link":     {agent: "rm -r d; ln -s f d", check: "readlink d", want: "f"},
		"link to directory":     {agent: "rm l; mkdir l; echo in > l/g", check: "cat l/g d/g", want: "in g"},
		"emptied directory":     {agent: "rm -r d", check: "ls", want: "bin f l"},
		"user's file stays":     {agent: "rm -r d", user: "echo mine > d/mine", check: "ls d", want: "mine"},
		"git and ignored files": {agent: "mkdir .GIT d/.git; touch .git/hooks/x .GIT/x d/.git/x x.log", check: "ls -A . d .git/hooks", want: ".: .git .gitignore bin d f l .git/hooks: d: g"},

		"the same lines":   {agent: "sed -i s/2/two/ f; touch n", user: "sed -i s/2/deux/ f", conflict: "f: you and the run changed the same lines\n"},
		"both created":     {agent: "echo a > n", user: "echo b > n", conflict: "n: you and the run both created it\n"},
		"user deleted":     {agent: "echo 10 >> f", user: "rm f", conflict: "f: you deleted it, and the run changed it\n"},
		"run deleted":      {agent: "rm f", user: "echo 10 >> f", conflict: "f: you changed it, and the run deleted it\n"},
		"binary":           {agent: "echo a >> bin", user: "echo b >> bin", conflict: "bin: you and the run both changed it, and it is not text\n"},
		"directory in use": {agent: "rm -r d; echo > d", user: "touch d/x.log", conflict: "d: you have a directory there, with other files in it\n"},
		"link into git":    {agent: "mkdir n; echo x > n/pre-commit", user: "ln -s .git/hooks n", conflict: "n/pre-commit: your \"n\" is not a directory\n"},
		"link out":         {agent: "echo x > d/new", user: "rm -r d; ln -s /tmp d", conflict: "d/new: your \"d\" is not a directory\n"},
	} {
		t.Run(name, func(t *testing.T) {
			s := begin(t, `umask 022; seq 9 > f; printf '\0\n' > bin; mkdir -p d .git/hooks; echo g > d/g; ln -s d l; echo '*.log' > .gitignore`)
			s.agent(c.agent)
			testkit.Shell(t, s.user, c.user)
			if c.conflict != "" {
				testkit.Equal(t, "conflicts", s.apply(), c.conflict)
				return
			}
			s.want(c.check, c.want)
			applied := testkit.Exactly(t, s.user)
			s.want(c.check, c.want)
			testkit.Equal(t, "after applying again", testkit.Exactly(t, s.user), applied)
		})
	}
}

func TestApplyingAgain(t *testing.T) {
	s := begin(t, "seq 9 > f")
	s.agent("sed -i s/2/two/ f; echo temp > temp")
	s.want("cat *", "1 two 3 4 5 6 7 8 9 temp")

	testkit.Shell(t, s.user, "sed -i s/8/eight/ f")
	s.agent("sed -i s/two/TWO/ f; rm temp")
	s.want("cat *", "1 TWO 3 4 5 6 7 eight 9")

	// A file that is put back as it was gets the changes again.
	testkit.Shell(t, s.user, "seq 9 > f")
	s.want("cat *", "1 TWO 3 4 5 6 7 8 9")

	// What the user makes of the run's own lines stands.
	testkit.Shell(t, s.user, "sed -i 's/TWO/2/; s/5/TWO/' f")
	s.agent("echo 10 >> f")
	s.want("cat *", "1 2 3 4 TWO 6 7 8 9 10")

	testkit.Shell(t, s.user, "sed -i s/10/ten/ f")
	s.agent("seq 9 > f")
	testkit.Equal(t, "conflicts", s.apply(), "f: you and the run changed the same lines\n")
}

func TestApplyingAfterACrash(t *testing.T) {
	s := begin(t, "echo 0 | tee a b c")
	s.agent("echo 1 | tee a b c")
	s.req.Earlier = []store.Applied{{Workspace: s.req.Target}}
	testkit.Shell(t, s.user, "echo 1 > a; printf half > .belay-partial")
	s.agent("echo 2 | tee a b")
	testkit.Shell(t, s.user, "echo mine > c")
	testkit.Equal(t, "a file that the first apply never reached", s.apply(), "c: you and the run changed the same lines\n")
	testkit.Shell(t, s.user, "echo 0 > c")
	s.want("ls -A; cat a b c", "a b c 2 2 1")
}
