package apply_test

import (
	"context"
	"hash/crc32"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/base/cas"
	"github.com/belay/belay/internal/base/git"
	"github.com/belay/belay/internal/config/home"
	"github.com/belay/belay/internal/files/apply"
	"github.com/belay/belay/internal/files/commits"
	"github.com/belay/belay/internal/files/snapshot"
	"github.com/belay/belay/internal/files/source"
	"github.com/belay/belay/internal/files/workdir"
	"github.com/belay/belay/internal/run"
	"github.com/belay/belay/internal/runtime/supervisor"
	"github.com/belay/belay/internal/testkit"
)

func skipIfShort(t *testing.T) {
	t.Helper()
	if testing.Short() {
		t.Skip("slow: it runs git many times")
	}
}

// sampleIfShort skips most cases of a table under -short, since each runs git dozens of times.
// The sample depends only on the names, so it is the same in every run.
func sampleIfShort(t *testing.T) {
	t.Helper()
	if testing.Short() && crc32.ChecksumIEEE([]byte(t.Name()))%12 != 0 {
		t.Skip("not in the sample for -short")
	}
}

// A machine has a user's home, with their git settings, and a directory to work in.
type machine struct {
	t         *testing.T
	root, dir string
}

// newMachine runs setup in the directory. A setup that ends in another one leaves the user there.
func newMachine(t *testing.T, setup string) machine {
	t.Helper()
	testkit.Need(t, "git")
	m := machine{t: t, root: testkit.Tree{"home/.gitconfig": "[user]\nname = User\nemail = user@localhost\n[init]\ndefaultBranch = main\n", "work/": ""}.Dir(t)}
	m.dir = filepath.Join(m.root, "work")
	m.dir = strings.TrimSpace(m.do("{\n" + setup + "\n} >&2; pwd -P"))
	return m
}

// variables give git a home and a fixed time, so that the same commands make the same commits.
func variables(home string) []string {
	return []string{
		"PATH=" + os.Getenv("PATH"), "HOME=" + home, "XDG_CONFIG_HOME=" + filepath.Join(home, ".config"), "GIT_CONFIG_GLOBAL=" + filepath.Join(home, ".gitconfig"),
		"GIT_CONFIG_NOSYSTEM=1", "GIT_EDITOR=true", "GIT_ALLOW_PROTOCOL=file", "GIT_AUTHOR_DATE=2026-01-01T00:00:00Z", "GIT_COMMITTER_DATE=2026-01-01T00:00:00Z",
	}
}

func (m machine) env() []string { return variables(filepath.Join(m.root, "home")) }

// do runs a script as the user, and returns its standard output.
func (m machine) do(script string) string {
	m.t.Helper()
	return shell(m.t, m.dir, m.env(), script)
}

func shell(t *testing.T, dir string, env []string, script string) string {
	t.Helper()
	var stderr strings.Builder
	cmd := exec.CommandContext(t.Context(), "bash", "-ec", "umask 022\n"+script)
	cmd.Dir, cmd.Env, cmd.Stderr = dir, env, &stderr
	output, err := cmd.Output()
	if err != nil {
		t.Fatalf("%s: %v\n%s%s", script, err, output, &stderr)
	}
	return string(output)
}

// A story is a user's directory, and a run's copy of it.
type story struct {
	machine
	sandbox sandbox
	req     apply.Request
}

// A sandbox runs commands in the run's copy, with an empty home.
type sandbox struct {
	*supervisor.Workspace
	env []string
}

// openSandbox restores a snapshot, to an overlay if the tests' flag says so. It confines nothing.
func openSandbox(t *testing.T, s cas.Store, tree, ignore string) sandbox {
	t.Helper()
	dir := testkit.TempDir(t)
	place := workdir.Place{Files: dir + "/files", Bases: dir + "/bases", Mode: workdir.ModeOf(*testkit.Overlay)}
	files := workdir.New(s, place, snapshot.Options{Ignore: ignore, Owned: true})
	w, err := supervisor.Open(t.Context(), belay.WorkspaceSpec{Files: files, Scratch: dir + "/scratch"}, func() (l supervisor.Launch, _ error) {
		l.Env = []string{"PATH=" + os.Getenv("PATH")}
		l.Wrapper, l.Dir = files.Enter()
		if l.Wrapper != nil {
			l.Overlay = l.Dir
		}
		return l, nil
	})
	testkit.Check(t, err)
	t.Cleanup(func() {
		testkit.Check(t, w.Close())
		files.Close()
	})
	testkit.Check(t, w.Restore(t.Context(), tree))
	testkit.Equal(t, "it is an overlay", files.Dir() != place.Files, place.Mode == workdir.Always)
	return sandbox{w, variables(t.TempDir())}
}

func (s sandbox) Run(ctx context.Context, c belay.Command) (belay.Exit, error) {
	c.Env = slices.Concat(s.env, c.Env)
	return s.Workspace.Run(ctx, c)
}

// shell returns the standard output of a script that succeeds.
func (s sandbox) shell(t *testing.T, script string) string {
	t.Helper()
	var stdout, stderr strings.Builder
	exit, err := s.Run(t.Context(), belay.Command{Args: []string{"bash", "-ec", "umask 022\n" + script}, Output: &stdout, Stderr: &stderr})
	if err != nil || exit.Code != 0 {
		t.Fatalf("%s: exit status %d, %v\n%s%s", script, exit.Code, err, &stdout, &stderr)
	}
	return stdout.String()
}

func begin(t *testing.T, setup string) *story {
	t.Helper()
	s := &story{machine: newMachine(t, setup), req: apply.Request{Store: testkit.Store(t), Temp: t.TempDir(), Run: "r"}}
	for _, variable := range s.env() {
		name, value, _ := strings.Cut(variable, "=")
		t.Setenv(name, value)
	}
	src, err := source.Open(s.dir, home.At(t.TempDir()))
	testkit.Check(t, err)
	before := testkit.Exactly(t, s.root)
	spec := run.Spec{Ignore: src.Ignore, Excludes: src.Excludes(t.Context())}
	taken, err := src.Snapshot(t.Context(), s.req.Store.Objects, 0, nil, source.Reporter{Note: func(string) {}})
	testkit.Check(t, err)
	spec.Base, spec.Git = taken.Snapshot, taken.Git
	testkit.Equal(t, "the user's files after the start", contents(testkit.Exactly(t, s.root)), contents(before))
	spec.Commit = spec.Heads(run.History{})[""]
	s.req.Spec, s.req.State.Workspace = spec, spec.Base

	_, err = s.req.Store.Create(t.Context(), run.Record{Run: belay.Run{ID: "r"}}, nil, nil)
	testkit.Check(t, err)
	s.sandbox = openSandbox(t, s.req.Store.Objects, spec.Base, src.Ignore)
	s.sandbox.env = append(s.sandbox.env, spec.Git.Identity.Variables()...)
	s.away(func() {
		for _, repo := range spec.Git.Repos {
			git.Dir{Inside: s.sandbox}.Refresh(t.Context(), repo.Path)
		}
	})
	return s
}

// contents drops the times from what [testkit.Exactly] returns.
func contents(exactly testkit.Tree) testkit.Tree {
	tree := testkit.Tree{}
	for name, description := range exactly {
		mode, rest, _ := strings.Cut(description, " ")
		_, content, _ := strings.Cut(rest, " UTC ")
		tree[name] = mode + " " + content
	}
	return tree
}

// checkout describes the directory without .git: its files, its directories and their modes.
func (m machine) checkout() testkit.Tree {
	m.t.Helper()
	tree := contents(testkit.Exactly(m.t, m.dir))
	for name := range tree {
		if strings.Contains("/"+name+"/", "/.git/") {
			delete(tree, name)
		}
	}
	return tree
}

// away calls do with nothing of the user's machine within reach.
func (s *story) away(do func()) {
	s.t.Helper()
	testkit.Check(s.t, os.Rename(s.root, s.root+"-away"))
	defer func() { testkit.Check(s.t, os.Rename(s.root+"-away", s.root)) }()
	do()
}

// agent runs a turn, and returns its standard output.
func (s *story) agent(script string) (output string) {
	s.t.Helper()
	s.away(func() { output = s.sandbox.shell(s.t, script) })
	after, err := s.sandbox.Snapshot(s.t.Context())
	testkit.Check(s.t, err)
	recorder := commits.Recorder{Store: s.req.Store.Objects, Top: git.Dir{Inside: s.sandbox}, Git: s.req.Spec.Git, Hide: strings.Clone}
	s.req.State.History, err = recorder.Record(s.t.Context(), s.req.State.History, s.req.State.Workspace, after)
	testkit.Check(s.t, err)
	s.req.State.Workspace = after
	return output
}

func (s *story) apply() apply.Result {
	s.t.Helper()
	before := s.checkout()
	result, err := apply.ToDir(s.t.Context(), s.req, s.dir)
	testkit.Check(s.t, err)
	if len(result.Conflicts) > 0 {
		testkit.Equal(s.t, "the directory after a conflict", s.checkout(), before)
	}
	return result
}

func (s *story) discardMine() apply.Result {
	s.t.Helper()
	s.req.DiscardMine = true
	defer func() { s.req.DiscardMine = false }()
	return s.apply()
}

func (s *story) undo() apply.Result {
	s.t.Helper()
	result, err := apply.Undo(s.t.Context(), s.req, s.dir)
	testkit.Check(s.t, err)
	return result
}

func (s *story) branch(name string, squash bool) apply.Commit {
	s.t.Helper()
	commit, err := apply.ToBranch(s.t.Context(), s.req, apply.Branch{Repo: s.dir, Name: name, Squash: squash, Subject: "The task"})
	testkit.Check(s.t, err)
	return commit
}

// plan plans the first apply, and does not carry it out.
func (s *story) plan() *apply.Plan {
	s.t.Helper()
	root, err := os.OpenRoot(s.dir)
	testkit.Check(s.t, err)
	s.t.Cleanup(func() { _ = root.Close() })
	plan, err := apply.Prepare(s.t.Context(), s.req, apply.Destination{Root: root, Git: git.Dir{Path: s.dir}})
	testkit.Check(s.t, err)
	return plan
}

// sees checks the words that a script of the user's prints.
func (m machine) sees(script, want string) {
	m.t.Helper()
	testkit.Equal(m.t, script, words(m.do(script)), want)
}

// want applies, which must go without conflict, and checks what the user then sees.
func (s *story) want(script, output string) {
	s.t.Helper()
	testkit.Equal(s.t, "conflicts", s.apply().Conflicts, nil)
	s.sees(script, output)
}

func words(text string) string { return strings.Join(strings.Fields(text), " ") }

func lines(reasons []apply.Reason) (all string) {
	for _, r := range reasons {
		all += r.Path + ": " + r.Text + "\n"
	}
	return all
}

// These are parts of setups.
const (
	committed = "git init -q; git add .; git commit -qm first\n"
	lfs       = "git lfs install --skip-repo; echo '*.bin filter=lfs -text' >> .gitattributes; seq 50000 > model.bin\n"
	rot13     = "git config --global filter.rot.clean 'tr a-zA-Z n-za-mN-ZA-M'; git config --global filter.rot.smudge 'tr a-zA-Z n-za-mN-ZA-M'; echo '*.rot filter=rot' >> .gitattributes\n"
	// The library's main is one commit ahead of the submodule.
	submodule = `git init -q ../lib; (cd ../lib; seq 9 > code; git add .; git commit -qm one; git tag one; echo 10 >> code; echo new > new; git add .; git commit -qm two)
		git submodule -q add ../lib lib; git -C lib checkout -q one; git commit -qam lib` + "\n"
)

// save gives the run the record of an earlier apply.
func (s *story) save(record run.SaveApply) {
	_, err := s.req.Store.Apply(s.t.Context(), "r", record, nil)
	testkit.Check(s.t, err)
}
