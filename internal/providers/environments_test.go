package providers_test

import (
	"bytes"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"go.uber.org/goleak"

	"github.com/belay/belay"
	"github.com/belay/belay/environmenttest"
	"github.com/belay/belay/internal/base/hostenv"
	"github.com/belay/belay/internal/files/snapshot"
	"github.com/belay/belay/internal/providers/local"
	"github.com/belay/belay/internal/providers/sandbox"
	"github.com/belay/belay/internal/testkit"
)

func TestMain(m *testing.M) {
	goleak.VerifyTestMain(m)
}

// A bench is an open workspace.
type bench struct {
	belay.Workspace
	t     *testing.T
	spec  belay.WorkspaceSpec
	first string // the snapshot that it was restored to
}

func open(t *testing.T, env belay.Environment, adjust func(*belay.WorkspaceSpec)) *bench {
	t.Helper()
	s, dir := testkit.Objects(t), testkit.TempDir(t)
	source := testkit.Tree{"top": "1\n", "sub/file": "2\n"}.Dir(t)
	first, err := snapshot.Open(s, source, snapshot.Options{}).Snapshot(t.Context())
	testkit.Check(t, err)
	spec := belay.WorkspaceSpec{
		Files:   snapshot.Open(s, filepath.Join(dir, "files"), snapshot.Options{Owned: true}),
		Scratch: filepath.Join(dir, "scratch"), Cache: filepath.Join(dir, "cache"),
		Path: source, WorkDir: "sub", Env: hostenv.Capture(),
	}
	if adjust != nil {
		adjust(&spec)
	}
	testkit.Check(t, env.Check(t.Context()))
	w, err := env.Open(t.Context(), spec)
	testkit.Check(t, err)
	t.Cleanup(func() { _ = w.Close() })
	testkit.Check(t, w.Restore(t.Context(), first))
	return &bench{w, t, spec, first}
}

func (b *bench) try(script string) (string, belay.Exit) {
	b.t.Helper()
	var output bytes.Buffer
	exit, err := b.Run(b.t.Context(), belay.Command{Args: []string{"bash", "-c", script}, Output: &output})
	testkit.Check(b.t, err)
	return output.String(), exit
}

func (b *bench) sh(script string) string {
	b.t.Helper()
	output, exit := b.try(script)
	if exit.Code != 0 {
		b.t.Fatalf("%s: exit status %d\n%s", script, exit.Code, output)
	}
	return output
}

// background starts a process that outlives its command, and returns its mark.
func (b *bench) background() string {
	b.t.Helper()
	sleep, mark := testkit.Sleeper()
	output, exit := b.try(sleep + " & echo done")
	testkit.Equal(b.t, "output", output, "done\n")
	testkit.Equal(b.t, "exit", exit, belay.Exit{Background: true})
	b.expect(mark, 1)
	return mark
}

func (b *bench) expect(mark string, n int) {
	b.t.Helper()
	testkit.Until(b.t, fmt.Sprint(n, " processes run"), func() bool { return len(testkit.Processes(b.t, mark)) == n })
}

func (b *bench) gone(mark string) {
	b.t.Helper()
	testkit.Equal(b.t, "processes left", testkit.Processes(b.t, mark), nil)
}

func TestEnvironments(t *testing.T) {
	opts := environmenttest.Options{Processes: func(mark string) int { return len(testkit.Processes(t, mark)) }}
	t.Run("local", func(t *testing.T) { environmenttest.Run(t, local.Environment{}, opts) })
	t.Run("sandbox", func(t *testing.T) {
		testkit.NeedSandbox(t)
		environmenttest.Run(t, sandbox.Environment{}, opts)
	})
}

func TestCommandsGetNoCredentialOfTheUsers(t *testing.T) {
	t.Setenv("ANTHROPIC_API_KEY", "s3cret")
	t.Setenv("GOPROXY", "https://user:s3cret@proxy.invalid")
	if env := open(t, local.Environment{}, nil).sh("env"); strings.Contains(env, "s3cret") {
		t.Fatalf("a secret got through:\n%s", env)
	}
}

func TestLocalFindsTheProcessesOfAKilledSupervisor(t *testing.T) {
	b := open(t, local.Environment{}, nil)
	mark := b.background()
	_, err := b.Run(t.Context(), belay.Command{Args: []string{"bash", "-c", "kill -9 $PPID"}})
	testkit.Fails(t, err, "the environment has ended")
	testkit.Check(t, b.Restore(t.Context(), b.first))
	b.gone(mark)
	testkit.Equal(t, "after the restore", b.sh("cat file"), "2\n")
}

func TestLocalPythonEnvironmentLeavesTheOriginalAlone(t *testing.T) {
	if testing.Short() {
		t.Skip("slow: it makes a Python environment")
	}
	testkit.Need(t, "python3")
	source := testkit.Tree{"sub/mine.py": "print('original')\n"}.Dir(t)
	if exec.CommandContext(t.Context(), "python3", "-m", "venv", source+"/.venv").Run() != nil {
		testkit.Missing(t, "Python's venv")
	}
	testkit.Shell(t, source, `echo "$PWD/sub" > "$(echo .venv/lib/*/site-packages)/mine.pth"
		mkdir -p w/pkg-1.dist-info; cd w; touch pkg.py pkg-1.dist-info/RECORD; printf 'Metadata-Version: 2.1\nName: pkg\nVersion: 1\n' > pkg-1.dist-info/METADATA
		printf 'Wheel-Version: 1.0\nRoot-Is-Purelib: true\n' > pkg-1.dist-info/WHEEL; python3 -m zipfile -c ../pkg-1-py3-none-any.whl *`)
	before := testkit.Exactly(t, source)
	s := testkit.Objects(t)
	taken, err := snapshot.Open(s, source, snapshot.Options{}).Snapshot(t.Context())
	testkit.Check(t, err)
	spec := belay.WorkspaceSpec{
		Files: snapshot.Open(s, filepath.Join(testkit.TempDir(t), "a run", "files"), snapshot.Options{Owned: true}), Scratch: t.TempDir(),
		Path: source, Env: []string{"PATH=" + source + "/.venv/bin:" + os.Getenv("PATH"), "VIRTUAL_ENV=" + source + "/.venv"},
	}
	w, err := local.Environment{}.Open(t.Context(), spec)
	testkit.Check(t, err)
	defer w.Close()
	testkit.Check(t, w.Restore(t.Context(), taken))
	again, err := w.Snapshot(t.Context())
	testkit.Check(t, err)
	testkit.Equal(t, "the snapshot with no change", again, taken)
	b := bench{Workspace: w, t: t}
	b.sh(`pip install -q --no-index *.whl; test "$VIRTUAL_ENV" = "$PWD/.venv"; echo "print('copy')" > sub/mine.py`)
	testkit.Equal(t, "what is imported", b.sh(". .venv/bin/activate; python -c 'import pkg, mine'"), "copy\n")
	testkit.Equal(t, "the original", testkit.Exactly(t, source), before)
}
