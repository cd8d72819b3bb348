// Package environmenttest is the conformance suite that every [belay.Environment] must pass.
//
//	func TestMine(t *testing.T) { environmenttest.Run(t, mine.Environment{}, environmenttest.Options{}) }
//
// The environment needs bash, and the programs of GNU's coreutils or BusyBox. What it
// is held to beyond the basics follows from its capabilities, and from the methods of its workspaces.
package environmenttest

import (
	"bytes"
	"context"
	"crypto/rand"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/base/cas"
	"github.com/belay/belay/internal/base/disk"
	"github.com/belay/belay/internal/base/hostenv"
	"github.com/belay/belay/internal/files/snapshot"
)

// Options adapt the suite to an environment.
type Options struct {
	// Image is what machines are made from, by an environment that makes them.
	Image string
	// Processes, if set, counts from outside the processes that have mark in their command
	// line. Without it, the suite sees only those that a command in the workspace can.
	Processes func(mark string) int
}

// Run runs the suite, as subtests of t. A remote environment gets a machine for each, which is destroyed afterwards.
func Run(t *testing.T, env belay.Environment, opts Options) {
	t.Helper()
	for _, title := range slices.Sorted(maps.Keys(cases)) {
		t.Run(title, func(t *testing.T) {
			w := newWorkspace(t, env, opts)
			cases[title](w)
		})
	}
}

// A workspace is one that a case works in, with the files top and sub/file. Commands start in sub.
type workspace struct {
	belay.Workspace
	*testing.T
	env  belay.Environment
	opts Options
	spec belay.WorkspaceSpec
	// first is the snapshot of those files.
	first string
}

func newWorkspace(t *testing.T, env belay.Environment, opts Options) *workspace {
	t.Helper()
	w := &workspace{T: t, env: env, opts: opts}
	dir, err := filepath.EvalSymlinks(t.TempDir())
	w.check(err)
	t.Cleanup(func() { w.check(disk.RemoveAll(dir)) })
	objects, source := cas.Dir(filepath.Join(dir, "objects")), filepath.Join(dir, "source")
	w.check(os.MkdirAll(filepath.Join(source, "sub"), 0o755))
	w.check(os.WriteFile(filepath.Join(source, "top"), []byte("1\n"), 0o644))
	w.check(os.WriteFile(filepath.Join(source, "sub", "file"), []byte("2\n"), 0o644))
	w.first, err = snapshot.Open(objects, source, snapshot.Options{}).Snapshot(t.Context())
	w.check(err)
	w.spec = belay.WorkspaceSpec{
		Files:   snapshot.Open(objects, filepath.Join(dir, "files"), snapshot.Options{Owned: true, Ignore: "/secret"}),
		Scratch: filepath.Join(dir, "scratch"), Cache: filepath.Join(dir, "cache"), Path: source, WorkDir: "sub", Env: hostenv.Capture(),
	}
	w.check(env.Check(t.Context()))
	if remote, ok := env.(belay.RemoteEnvironment); ok {
		m := &w.spec.Remote.Machine
		m.Key = "belay-" + strings.ToLower(rand.Text()[:12]) + "-1"
		t.Cleanup(func() { w.check(remote.Destroy(context.WithoutCancel(t.Context()), *m)) })
		m.ID, err = remote.Create(t.Context(), w.machineSpec())
		w.check(err)
	}
	w.open()
	return w
}

func (w *workspace) machineSpec() belay.MachineSpec {
	return belay.MachineSpec{Key: w.spec.Remote.Machine.Key, Host: w.env.(belay.RemoteEnvironment).Hosts()[0].Name, Image: w.opts.Image}
}

// open opens the workspace with the spec as it is now.
func (w *workspace) open() {
	w.Helper()
	if w.Workspace != nil {
		w.check(w.Close())
	}
	opened, err := w.env.Open(w.Context(), w.spec)
	w.check(err)
	w.Cleanup(func() { _ = opened.Close() })
	w.Workspace = opened
	w.check(w.Restore(w.Context(), w.first))
}

func (w *workspace) check(err error) {
	w.Helper()
	if err != nil {
		w.Fatal(err)
	}
}

func equal[V comparable](w *workspace, what string, got, want V) {
	w.Helper()
	if got != want {
		w.Fatalf("%s: got %#v, want %#v", what, got, want)
	}
}

// needs skips a case for what the environment does not promise.
func (w *workspace) needs(what string, has bool) {
	w.Helper()
	if !has {
		w.Skipf("the environment does not have %s", what)
	}
}

func (w *workspace) run(cmd belay.Command) (string, belay.Exit) {
	w.Helper()
	var output bytes.Buffer
	cmd.Output = &output
	exit, err := w.Workspace.Run(w.Context(), cmd)
	w.check(err)
	return output.String(), exit
}

func bash(script string) belay.Command { return belay.Command{Args: []string{"bash", "-c", script}} }

// sh returns the output of a script that must succeed.
func (w *workspace) sh(script string) string {
	w.Helper()
	output, exit := w.run(bash(script))
	if exit.Code != 0 {
		w.Fatalf("%s: exit status %d\n%s", script, exit.Code, output)
	}
	return output
}

// sleeper returns a command that sleeps for long, and what marks its process.
func sleeper() (command, mark string) {
	mark = strings.Map(func(r rune) rune { return '0' + r%10 }, rand.Text()[:12])
	return "sleep 600." + mark[:6] + "''" + mark[6:], mark
}

// background starts a process that outlives its command, and returns its mark.
func (w *workspace) background() string {
	w.Helper()
	sleep, mark := sleeper()
	output, exit := w.run(bash(sleep + " & echo done"))
	equal(w, "output", output, "done\n")
	equal(w, "exit", exit, belay.Exit{Background: true})
	w.await(mark, 1)
	return mark
}

func (w *workspace) processes(mark string) int {
	w.Helper()
	if w.opts.Processes != nil {
		return w.opts.Processes(mark)
	}
	return strings.Count(w.sh("cat /proc/[0-9]*/cmdline 2>/dev/null; true"), mark)
}

// await returns once n processes have a mark.
func (w *workspace) await(mark string, n int) {
	w.Helper()
	w.until(fmt.Sprint(n, " processes run"), func() bool { return w.processes(mark) == n })
}

// until waits for a condition in another process, which has no way to signal it.
func (w *workspace) until(what string, holds func() bool) {
	w.Helper()
	for deadline := time.Now().Add(time.Minute); !holds(); time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			w.Fatalf("gave up waiting until %s", what)
		}
	}
}
