package providers_test

import (
	"errors"
	"flag"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/base/disk"
	"github.com/belay/belay/internal/base/hostenv"
	"github.com/belay/belay/internal/files/snapshot"
	"github.com/belay/belay/internal/files/workdir"
	"github.com/belay/belay/internal/providers/sandbox"
	"github.com/belay/belay/internal/store/objects"
	"github.com/belay/belay/internal/testkit"
)

// A sharing is a store, and the bases that its sandboxes share.
type sharing struct {
	t     *testing.T
	store *objects.Store
	bases string
}

func newSharing(t *testing.T) sharing {
	t.Helper()
	testkit.NeedOverlay(t)
	return sharing{t, testkit.Objects(t), testkit.TempDir(t)}
}

// made returns the snapshot of what a script makes.
func (s sharing) made(script string) string {
	s.t.Helper()
	dir := testkit.TempDir(s.t)
	testkit.Shell(s.t, dir, script)
	return s.scan(dir)
}

// scan reads every file of a directory.
func (s sharing) scan(dir string) string {
	s.t.Helper()
	taken, err := snapshot.Open(s.store, dir, snapshot.Options{Owned: true}).Snapshot(s.t.Context())
	testkit.Check(s.t, err)
	return taken
}

// A shared is a sandbox with a [workdir.Dir].
type shared struct {
	*bench
	files *workdir.Dir
}

func (s sharing) open(dir string, mode workdir.Mode, tree string, hidden ...string) shared {
	s.t.Helper()
	place := workdir.Place{Files: filepath.Join(dir, "files"), Bases: s.bases, Mode: mode}
	files := workdir.New(s.store, place, snapshot.Options{Owned: true, MaxBytes: 10 << 20, Ignore: "/built\n"})
	spec := belay.WorkspaceSpec{Files: files, Scratch: filepath.Join(dir, "scratch"), Cache: filepath.Join(dir, "cache"), Path: "/project", Env: hostenv.Capture(), Hidden: hidden}
	w, err := sandbox.Environment{}.Open(s.t.Context(), spec)
	testkit.Check(s.t, err)
	opened := shared{&bench{w, s.t, spec, tree}, files}
	s.t.Cleanup(opened.close)
	testkit.Check(s.t, w.Restore(s.t.Context(), tree))
	testkit.Equal(s.t, "it is an overlay", files.Dir() != place.Files, mode == workdir.Always)
	return opened
}

func (s shared) close() {
	_ = s.Close() // it may have been closed
	s.files.Close()
}

func (s shared) snapshot() string {
	s.t.Helper()
	taken, err := s.Snapshot(s.t.Context())
	testkit.Check(s.t, err)
	return taken
}

// randomEdits returns a script that prints how each of its commands has ended.
func randomEdits(r *rand.Rand, n int) (script string) {
	path := func() string {
		names := make([]string, 1+r.IntN(3))
		for i := range names {
			names[i] = string(rune('a' + r.IntN(3)))
		}
		return strings.Join(names, "/")
	}
	commands := []string{
		"mkdir -p A", "mkdir -p A; echo N > A/file", "echo N >> A/file", "echo N >> A", "rm -r A", "rm -r A; mkdir A", "rm A/file",
		"ln A/file B/file", "ln -s N A", "chmod 555 A", "chmod -R u+w A", "touch -d @N A",
		`perl -e 'rename "A", "B" or exit $!'`, `perl -e 'rename "A", "B" or exit $!'`, `perl -e 'rename "/project/A/", "B" or exit $!'`, "mv A B",
	}
	for range n {
		fill := strings.NewReplacer("A", path(), "B", path(), "N", fmt.Sprint(r.IntN(9)))
		script += "{ " + fill.Replace(commands[r.IntN(len(commands))]) + "; } 2>/dev/null; echo $?\n"
	}
	return script
}

// describeFiles prints all but times.
const describeFiles = `find . -mindepth 1 \( -type f -printf '%p %m %n\n' -o -printf '%p %m %y %l\n' \) | sort; grep -r '' . | sort`

var overlayCases = flag.Uint64("cases", 12, "how many random series of edits an overlay is compared on")

func TestOverlayIsLikeAPlainDirectory(t *testing.T) {
	s := newSharing(t)
	seeds := *overlayCases
	if testing.Short() {
		seeds = 1
	}
	for seed := range seeds {
		r := rand.New(rand.NewPCG(seed, 0))
		s.bases = testkit.TempDir(t)
		trees := []string{s.made("set +e; for d in {a,b,c}/{a,b}/{a,c}; do mkdir -p $d; echo $d > $d/file; done; ln a/a/a/file c/file\n" + strings.ReplaceAll(randomEdits(r, 5), "/project/", ""))}
		dir := testkit.TempDir(t)
		layered, plain := s.open(dir, workdir.Always, trees[0]), s.open(testkit.TempDir(t), workdir.Never, trees[0])
		for range 12 {
			script := randomEdits(r, r.IntN(6)) + describeFiles
			testkit.Equal(t, fmt.Sprint("seed ", seed, ": ", script), layered.sh(script), plain.sh(script))
			if r.IntN(4) > 0 {
				trees = append(trees, layered.snapshot())
				testkit.Equal(t, "the snapshot, beside a whole scan", trees[len(trees)-1], s.scan(layered.files.Dir()))
			}
			switch tree := trees[r.IntN(len(trees))]; r.IntN(4) {
			case 0: // as after a crash, or after gc too
				layered.close()
				if r.IntN(2) == 0 {
					testkit.Check(t, disk.RemoveAll(s.bases))
				}
				layered = s.open(dir, workdir.Always, tree)
				fallthrough
			case 1:
				testkit.Check(t, errors.Join(layered.Restore(t.Context(), tree), plain.Restore(t.Context(), tree)))
				testkit.Equal(t, "what was restored", s.scan(layered.files.Dir()), tree)
			}
		}
		layered.close()
		plain.close()
	}
}

func TestOverlayCostsWhatHasChanged(t *testing.T) {
	s := newSharing(t)
	first := s.made("mkdir -p src deps/{1..20}; for d in deps/*; do seq 9000 > $d/file; done; echo one > src/main")
	parent := s.open(testkit.TempDir(t), workdir.Always, first)
	parent.sh("echo two >> src/main")
	dir := testkit.TempDir(t)
	fork := s.open(dir, workdir.Always, parent.snapshot())
	fork.sh("echo three >> src/main; cat deps/*/file > /dev/null")
	testkit.Equal(t, "what the fork has of its own", testkit.Read(t, dir+"/overlay/upper"), testkit.Tree{"src/main": "one\ntwo\nthree\n"})
	testkit.Equal(t, "the parent's file", parent.sh("cat src/main"), "one\ntwo\n")

	// A change behind the overlay's back shows that a snapshot does not look there.
	before := fork.snapshot()
	testkit.Shell(t, dir, "echo more >> overlay/lower/deps/1/file")
	testkit.Equal(t, "the snapshot", fork.snapshot(), before)

	fork.sh("head -c 10000000 /dev/zero > large")
	_, err := fork.Snapshot(t.Context())
	testkit.Fails(t, err, `"deps" (857 KiB in 41 files)`)
}

func TestOverlayRenamesKeepFilesOpenAndWorkWithGit(t *testing.T) {
	s := newSharing(t)
	testkit.Need(t, "git")
	w := s.open(testkit.TempDir(t), workdir.Always, s.made("mkdir -p src/deep logs; echo 1 | tee src/deep/a logs/log; git init -q; git add -A; git commit -qm first; touch -d @7 src/deep"))
	testkit.Equal(t, "git's status", w.sh("git mv src lib; git status --short; stat -c %Y lib/deep"), "R  src/deep/a -> lib/deep/a\n7\n")
	testkit.Equal(t, "the log", w.sh(`exec 3>> logs/log; perl -e 'rename "logs", "old" or die $!'; echo 2 >&3; cat old/log; ls -A`), "1\n2\n.git\nlib\nold\n")
}

func TestOverlayHidesWhatRulesDeny(t *testing.T) {
	s := newSharing(t)
	w := s.open(testkit.TempDir(t), workdir.Always, s.made("mkdir keys; echo 1 | tee keys/a real open; ln -s real link.key"), "/project/keys/**", "/project/**/*.key")
	output, _ := w.try("grep -r 1 . 2>/dev/null")
	testkit.Equal(t, "what can be read", output, "./open:1\n")
}

func TestBaseStaysWhileItIsUsed(t *testing.T) {
	s := newSharing(t)
	tree, dir := s.made("mkdir sub; echo 1 > sub/a"), testkit.TempDir(t)
	w := s.open(dir, workdir.Always, tree)
	base := strings.TrimSpace(testkit.Shell(t, dir, "dirname $(readlink overlay/lower)"))
	remove := func() error { return disk.RemoveAll(base) }
	testkit.Check(t, workdir.IfUnused(base, remove))
	edited := func() string { return w.sh("echo 2 >> sub/a; cat sub/a") }
	testkit.Equal(t, "the file", edited(), "1\n2\n")

	testkit.Check(t, remove())
	_, err := w.Snapshot(t.Context())
	testkit.Fails(t, err, "have been deleted")
	testkit.Check(t, w.Restore(t.Context(), tree))
	testkit.Equal(t, "the file on a new base", edited(), "1\n2\n")

	w.close()
	testkit.Check(t, workdir.IfUnused(base, remove))
	testkit.Equal(t, "bases left", testkit.Shell(t, s.bases, "find . -mindepth 1 -type d"), "")
}

func TestIgnoredFilesOutliveTheBase(t *testing.T) {
	s := newSharing(t)
	dir := testkit.TempDir(t)
	w := s.open(dir, workdir.Always, s.made("echo 1 | tee kept gone"))
	w.sh("rm gone; mkdir built; echo 2 > built/tool")
	tree := w.snapshot()
	w.close()
	testkit.Check(t, disk.RemoveAll(s.bases))
	testkit.Equal(t, "the files", s.open(dir, workdir.Always, tree).sh("grep -r '' . | sort"), "./built/tool:2\n./kept:1\n")
}

func TestNewBaseReplacesOnlyThoseThatNoRunNeeds(t *testing.T) {
	s, runs := newSharing(t), testkit.TempDir(t)
	run := func(name string) (base string) {
		dir := filepath.Join(runs, name)
		s.open(dir, workdir.Always, s.made("seq -f "+name+"%g 2001 | xargs touch")).close()
		return workdir.BaseOf(dir)
	}
	waiting, removed := run("waiting"), run("removed")
	testkit.Check(t, disk.RemoveAll(filepath.Join(runs, "removed")))
	want := []string{waiting, run("next"), run("last")}
	left := workdir.BasesOf(workdir.Place{Bases: s.bases})
	testkit.Equal(t, "the bases but "+removed, slices.Sorted(slices.Values(left)), slices.Sorted(slices.Values(want)))
}

func TestDirectoryWithAHiddenPartIsNotHalfRenamed(t *testing.T) {
	s := newSharing(t)
	tree := s.made("mkdir -p app/keys; echo 1 | tee app/a app/keys/a app/z")
	w := s.open(testkit.TempDir(t), workdir.Always, tree, "/project/app/keys/**")
	testkit.Equal(t, "what is left", w.sh(`perl -e 'rename "app", "new" or print "$!\n"'; find . | sort`), "Device or resource busy\n.\n./app\n./app/a\n./app/keys\n./app/z\n")
}

func TestRollbackAfterACrashBringsBackALinkedFile(t *testing.T) {
	s := newSharing(t)
	tree, dir := s.made("echo 1 > a; ln a b"), testkit.TempDir(t)
	w := s.open(dir, workdir.Always, tree)
	w.sh("rm a")
	w.close()
	testkit.Check(t, os.RemoveAll(dir+"/overlay/index"))
	testkit.Equal(t, "the files", s.open(dir, workdir.Always, tree).sh("stat -c %n:%h *"), "a:2\nb:2\n")
}
