package tests

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/base/disk"
	"github.com/belay/belay/internal/testkit"
	"github.com/belay/belay/starter"
)

func TestEndedRunsFreeTheirCopies(t *testing.T) {
	t.Parallel()
	w := newWorld(t, testkit.Tree{}, obeys)
	testkit.Shell(t, w.dir, "head -c 20M /dev/urandom | split -b 100k")
	for i := range 15 {
		w.belay("run", fmt.Sprint("echo ", i, " > note"), "--id", fmt.Sprint("r", i))
	}
	testkit.Until(t, "the home is under 100 MB", func() bool { return disk.Size(w.home.String()) < 100e6 })
	t.Log(w.belay("du"))
	usage := decode[starter.DiskUsage](t, w.belay("du", "--json"))
	testkit.Equal(t, "the store has the files once", usage.Store/(20<<20), 1)
	testkit.Equal(t, "the largest cache", usage.Caches[0].Kind, "workspace")

	w.belay("send", "r0", "cat note")
	w.belay("wait", "r0")
	testkit.Equal(t, "the first run goes on", w.results("r0")[1], "0\n")
}

func TestCachesKeepToTheirBudget(t *testing.T) {
	t.Parallel()
	testkit.NeedSandbox(t)
	w := newWorld(t, testkit.Tree{}, obeys)
	w.configure("cache_size: 3 MiB\n")
	older, newer := testkit.Tree{}.Dir(t), testkit.Tree{}.Dir(t)
	for _, dir := range []string{older, newer} {
		w.belay("run", "head -c 2M /dev/urandom > $XDG_CACHE_HOME/built", "--dir", dir, "--environment", "sandbox")
	}
	testkit.Until(t, "the older cache is gone", func() bool {
		_, err := os.Stat(w.home.BuildCache(older))
		return os.IsNotExist(err)
	})
	testkit.Equal(t, "MiB in the newer", disk.Size(w.home.BuildCache(newer))>>20, 2)
}

// withOldRuns has three that are worth keeping for no reason, for their work, and for a checkpoint.
func withOldRuns(t *testing.T) *world {
	t.Helper()
	w := newWorld(t, testkit.Tree{}, obeys)
	w.belay("run", "touch a", "--id", "applied")
	w.belay("apply", "applied")
	w.belay("run", "touch b", "--id", "unapplied")
	w.belay("run", "true", "--id", "named")
	w.belay("checkpoint", "named", "good")
	return w
}

func (w *world) ids() (ids string) {
	w.Helper()
	for _, run := range decode[[]belay.Run](w, w.belay("ls", "--json")) {
		ids += " " + run.ID
	}
	return strings.TrimSpace(ids)
}

func TestCollectKeepsWorkUnlessForced(t *testing.T) {
	t.Parallel()
	w := withOldRuns(t)
	testkit.Contains(t, w.belay("gc", "--older-than", "0s", "--force", "--dry-run"), "would remove run unapplied", "would remove 3 runs")
	testkit.Equal(t, "runs after a dry run", w.ids(), "named unapplied applied")
	testkit.Contains(t, w.belay("gc", "--older-than", "0s"),
		"removed run applied", "kept run unapplied: it has work that was never applied", "kept run named: it has the checkpoint good")
	testkit.Equal(t, "runs", w.ids(), "named unapplied")
	w.belay("gc", "--older-than", "0s", "--force")
	testkit.Equal(t, "runs after --force", w.ids(), "")
}

func TestKeepRemovesOldRuns(t *testing.T) {
	t.Parallel()
	w := withOldRuns(t)
	w.configure("keep: 1ms\n")
	w.belay("run", "touch c", "--id", "last")
	testkit.Until(t, "the applied run is gone", func() bool { return w.ids() == "last named unapplied" })
}

func TestCollectKeepsTheWorkOfAttemptsThatAllFailed(t *testing.T) {
	t.Parallel()
	w := newWorld(t, testkit.Tree{}, byModel(map[string]string{"test": "touch made"}))
	w.exits(1, "run", "work", "--id", "lost", "--attempts", "2", "--verify", "false")
	w.belay("run", "work", "--id", "won", "--attempts", "2", "--verify", "true")
	w.belay("apply", "won")
	testkit.Contains(t, w.belay("gc", "--older-than", "0s"), "kept run lost: its child", "has work that was never applied", "removed run won")
}
