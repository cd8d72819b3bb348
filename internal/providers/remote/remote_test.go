package remote

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/belay/belay"
	"github.com/belay/belay/environmenttest"
	"github.com/belay/belay/internal/base/text"
	"github.com/belay/belay/internal/config"
	"github.com/belay/belay/internal/files/snapshot"
	"github.com/belay/belay/internal/store/objects"
	"github.com/belay/belay/internal/testkit"
)

// fromEntry returns the environment of an entry's keys, in YAML's flow style.
func fromEntry(t *testing.T, name, keys string) Environment {
	t.Helper()
	settings, err := config.Load(testkit.Tree{"config": "environments:\n  " + name + ": {" + keys + "}"}.Dir(t) + "/config")
	testkit.Check(t, err)
	return FromConfig(settings.Remotes()[name], os.Environ(), t.TempDir())
}

func TestConformance(t *testing.T) {
	t.Parallel()
	for name, environment := range map[string]func(*testing.T, *environmenttest.Options) Environment{
		"command": func(t *testing.T, _ *environmenttest.Options) Environment {
			testkit.NeedSandbox(t)
			return fromEntry(t, "box", "command: [env, 'A=b c'], dir: "+testkit.TempDir(t))
		},
		"unconfined": func(t *testing.T, _ *environmenttest.Options) Environment {
			return fromEntry(t, "box", "command: env, sandbox: none, dir: "+testkit.TempDir(t)+"/it's here")
		},
		"ssh": func(t *testing.T, _ *environmenttest.Options) Environment {
			testkit.NeedSandbox(t)
			server := testkit.StartSSH(t)
			return fromEntry(t, "box", server.Entry(server.Address))
		},
		"podman": func(t *testing.T, opts *environmenttest.Options) Environment {
			opts.Image = testkit.PodmanImage(t, "USER=dev")
			return fromEntry(t, "podman", "")
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			opts := environmenttest.Options{Processes: func(mark string) int { return len(testkit.Processes(t, mark)) }}
			env := environment(t, &opts)
			environmenttest.Run(t, env, opts)
		})
	}
}

// A box is a machine with no sandbox, and a worker's store.
type box struct {
	*testing.T
	env     Environment
	dir     string
	objects *objects.Store
	// crossed counts the bytes of all connections.
	crossed atomic.Int64
}

func newBox(t *testing.T) *box {
	t.Helper()
	b := &box{T: t, dir: testkit.TempDir(t), objects: testkit.Objects(t)}
	b.env = fromEntry(t, "box", "command: env, sandbox: none, dir: "+b.dir)
	dial := b.env.Dial
	b.env.Dial = func(ctx context.Context, m belay.Machine) (io.ReadWriteCloser, error) {
		conn, err := dial(ctx, m)
		return process{io.TeeReader(conn, b), io.MultiWriter(conn, b), conn.Close}, err
	}
	return b
}

func (b *box) Write(p []byte) (int, error) {
	b.crossed.Add(int64(len(p)))
	return len(p), nil
}

func (b *box) try() (belay.Workspace, error) {
	dir := testkit.TempDir(b)
	w, err := b.env.Open(b.Context(), belay.WorkspaceSpec{
		Files: snapshot.Open(b.objects, dir+"/files", snapshot.Options{MaxBytes: 8 << 20}), Scratch: dir, Path: "/project",
		Remote: belay.RemoteSpec{Machine: belay.Machine{ID: b.env.Places[0].Name, Key: "belay-" + text.NewID() + "-1"}},
	})
	if err == nil {
		b.Cleanup(func() { _ = w.Close() })
	}
	return w, err
}

func (b *box) open(tree string) belay.Workspace {
	b.Helper()
	w, err := b.try()
	testkit.Check(b, err)
	testkit.Check(b, w.Restore(b.Context(), tree))
	return w
}

func (b *box) sh(w belay.Workspace, script string) string {
	b.Helper()
	var output strings.Builder
	_, err := w.Run(b.Context(), belay.Command{Args: []string{"sh", "-c", script}, Output: &output})
	testkit.Check(b, err)
	return output.String()
}

func (b *box) snapshot(of belay.Snapshotter) string {
	b.Helper()
	taken, err := of.Snapshot(b.Context())
	testkit.Check(b, err)
	return taken
}

// project returns a snapshot of 2,000 files, which do not compress.
func (b *box) project() string {
	files, random := testkit.Tree{}, rand.NewChaCha8([32]byte{})
	for i := range 2000 {
		content := make([]byte, 500)
		_, _ = random.Read(content)
		files[fmt.Sprintf("dir%d/file%d", i%20, i)] = string(content)
	}
	return b.snapshot(snapshot.Open(b.objects, files.Dir(b), snapshot.Options{}))
}

func (b *box) sendsUnder(limit int64, what string, do func()) {
	b.Helper()
	b.crossed.Store(0)
	do()
	if n := b.crossed.Load(); n > limit {
		b.Fatalf("%s took %d bytes", what, n)
	}
}

func TestOnlyWhatIsLackingCrosses(t *testing.T) {
	t.Parallel()
	b := newBox(t)
	first := b.project()
	w, changed := b.open(first), ""
	b.sendsUnder(20_000, "a turn", func() {
		b.sh(w, "echo line >>dir3/file3")
		changed = b.snapshot(w)
	})
	b.sendsUnder(20_000, "a second run", func() { b.open(first) })
	b.sendsUnder(20_000, "a fork", func() { testkit.Equal(t, "its file", b.sh(b.open(changed), "tail -c5 dir3/file3"), "line\n") })
	b.sendsUnder(250_000, "a copy of every file", func() {
		b.sh(w, "mkdir copy; cp -r dir* copy")
		b.snapshot(w)
	})
}

func TestDamagedCacheIsFilledAgain(t *testing.T) {
	t.Parallel()
	b := newBox(t)
	tree := b.project()
	want := b.sh(b.open(tree), "cat */* | cksum")
	testkit.Shell(t, b.dir, "for f in objects/a?/*; do : >$f; done; rm -r objects/b?")
	testkit.Equal(t, "the files", b.sh(b.open(tree), "cat */* | cksum"), want)
}

func TestSnapshotIsWholeAfterTheStoreWasSwept(t *testing.T) {
	t.Parallel()
	b := newBox(t)
	w := b.open(b.snapshot(snapshot.Open(b.objects, t.TempDir(), snapshot.Options{})))
	b.sh(w, "mkdir dir; echo kept >dir/file")
	b.snapshot(w)
	all, err := b.objects.All(t.Context())
	testkit.Check(t, err)
	_, err = b.objects.Delete(t.Context(), all)
	testkit.Check(t, err)
	b.sh(w, "touch more")
	dir := t.TempDir()
	testkit.Check(t, snapshot.Open(b.objects, dir, snapshot.Options{}).Restore(t.Context(), b.snapshot(w)))
	testkit.Equal(t, "the files", testkit.Read(t, dir), testkit.Tree{"dir/file": "kept\n", "more": ""})
}

func TestWipedDiskNeverBecomesASnapshot(t *testing.T) {
	t.Parallel()
	b := newBox(t)
	tree := b.project()
	w := b.open(tree)
	testkit.Shell(t, b.dir, "rm -r objects workspaces/*/files/* workspaces/*/daemon.lock")
	_, err := w.Snapshot(t.Context())
	testkit.Equal(t, "it is unreachable", errors.Is(err, belay.ErrUnreachable), true)
	testkit.Check(t, w.Restore(t.Context(), tree))
	testkit.Equal(t, "the snapshot after a restore", b.snapshot(w), tree)

	b.sh(w, "head -c 9000000 /dev/zero >large")
	_, err = w.Snapshot(t.Context())
	testkit.Equal(t, "it is too large", errors.Is(err, snapshot.ErrTooLarge), true)
	testkit.Contains(t, errors.Unwrap(err).Error(), `"large" (8.6 MiB)`)
}

func TestMachineThatWillNotDoSaysWhy(t *testing.T) {
	t.Parallel()
	tools := testkit.Tree{"uname": "#!/bin/sh\necho Darwin arm64", "file": ""}.Dir(t)
	testkit.Shell(t, tools, "chmod +x uname; mkdir few; ln -s $(type -P sh uname mkdir head chmod) few")
	for keys, want := range map[string]string{
		"command: 'echo Permission denied >&2; false'":       "the machine cannot be reached: Permission denied",
		"command: env PATH=" + tools + ":$PATH":              `the machine is "Darwin arm64"`,
		"command: env, dir: " + tools + "/file/below":        "give the environment another `dir`",
		"command: env PATH=" + tools + "/few, dir: " + tools: "bubblewrap is not installed; install it (apt install bubblewrap, dnf install bubblewrap); or set `sandbox: none`",
		`command: 'printf "belay-system \r\n"; env'`:         "leave out its -t",
	} {
		b := newBox(t)
		b.env = fromEntry(t, "box", keys)
		_, err := b.try()
		testkit.Fails(t, err, want)
	}
}

func TestProviderThatIsAskedTwiceMakesOneMachine(t *testing.T) {
	t.Parallel()
	machines := testkit.NewMachines(t)
	env, spec := fromEntry(t, "box", machines.Entry()), belay.MachineSpec{Key: "belay-a", Run: "r"}
	testkit.Tree{"slow-create": ""}.In(t, string(machines))
	ctx, cancel := context.WithCancel(t.Context())
	go func() {
		for _, err := os.Stat(string(machines) + "/busy"); err != nil; _, err = os.Stat(string(machines) + "/busy") {
			time.Sleep(time.Millisecond)
		}
		cancel()
	}()
	_, err := env.Create(ctx, spec)
	testkit.Equal(t, "the first was cancelled", errors.Is(err, context.Canceled), true)
	id, err := env.Create(t.Context(), spec)
	testkit.Check(t, err)
	testkit.Equal(t, "the machine", machines.Live(), []string{string(machines) + "/all/" + id})
	testkit.Equal(t, "what was made", machines.Made(), []string{"r"})
	testkit.Check(t, env.Destroy(t.Context(), belay.Machine{Key: "belay-other"}))
	testkit.Equal(t, "machines", len(machines.Live()), 1)
	testkit.Check(t, env.Destroy(t.Context(), belay.Machine{Key: spec.Key}))
	testkit.Equal(t, "machines", machines.Live(), nil)
}
