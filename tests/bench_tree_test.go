package tests

import (
	"fmt"
	"os"
	"path/filepath"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/belay/belay/internal/base/disk"
	"github.com/belay/belay/internal/model/scripted"
	"github.com/belay/belay/internal/testkit"
)

// treeCosts are what one tree makes a run's operations take.
type treeCosts struct {
	// fork and start last until the first command has run. A turn adds a line to a file.
	fork, start, turn time.Duration
	storedPerTurn     int64
}

func costsOn(b *testing.B, dir, file string) (c treeCosts) {
	b.Helper()
	const edits = 40
	w := newWorld(b, testkit.Tree{}, func(r scripted.Request) scripted.Reply {
		if r.Prompt == "edit" && r.Turn <= edits {
			return scripted.Bash(fmt.Sprintf("echo // turn %d >> %s", r.Turn, file))
		}
		return obeys(r)
	})
	run := []string{"run", "--dir", dir, "--environment", "sandbox", "--json"}
	w.belay(append(run, "true", "--id", "parent")...)
	untilFirstCommand := func(args ...string) time.Duration {
		var times []time.Duration
		for range 5 {
			syscall.Sync()
			began, before := time.Now(), len(w.model.Requests())
			w.belay(args...)
			times = append(times, w.model.Requests()[before+1].At.Sub(began))
		}
		return median(times)
	}
	c.fork, c.start = untilFirstCommand("fork", "parent", "true", "--json"), untilFirstCommand(append(run, "true")...)

	s := testkit.StoreIn(b, w.home.Store().Dir)
	size, asked := stored(b, s, w.home.Store().Dir), len(w.model.Requests())
	w.belay(append(run, "edit")...)
	c.turn, c.storedPerTurn = median(gaps(w.model.Requests()[asked:])), (stored(b, s, w.home.Store().Dir)-size)/edits
	w.belay("server", "stop")
	return c
}

// diskOfAttempts returns what the files of some attempts take, once each has changed one.
func diskOfAttempts(b *testing.B, dir string, attempts int) int64 {
	b.Helper()
	var edited sync.WaitGroup
	edited.Add(attempts)
	measured := make(chan struct{})
	defer close(measured)
	w := newWorld(b, testkit.Tree{}, func(r scripted.Request) scripted.Reply {
		select {
		case <-measured:
		default:
			if r.Turn == 2 {
				edited.Done()
				<-measured
			}
		}
		return obeys(r)
	})
	w.belay("run", "echo // more >> "+editedFile, "--dir", dir, "--environment", "sandbox", "--attempts", fmt.Sprint(attempts), "--verify", "true", "--detach")
	edited.Wait()
	return disk.Size(w.home.Workspaces()) + disk.Size(w.home.Bases())
}

// BenchmarkLargeTree measures runs on 115,000 files, beside the same on ten, and beside cp and git.
func BenchmarkLargeTree(b *testing.B) {
	testkit.NeedSandbox(b)
	dir := goSource(b, 10)
	// Git needs no objects to find that nothing has changed.
	git := "export GIT_DIR=" + b.TempDir() + " GIT_WORK_TREE=.; "
	testkit.Shell(b, dir, git+`git init -q; find * -type f -print0 | git update-index --add --info-only -z --stdin
		git update-ref HEAD $(git -c user.name=a -c user.email=a@example.com commit-tree -m all $(git write-tree --missing-ok))`)
	middling, err := os.ReadFile(filepath.Join(dir, editedFile))
	testkit.Check(b, err)
	ten := tenFiles()
	ten["file0"] = string(middling)
	for b.Loop() {
		large, small := costsOn(b, dir, editedFile), costsOn(b, ten.Dir(b), "file0")
		compare(b, "fork", large.fork, "small-fork", small.fork)
		compare(b, "turn", large.turn, "small-turn", small.turn)
		compare(b, "start", large.start, "git-status", medianOf(5, func() {}, func() { testkit.Shell(b, dir, git+"git status --porcelain") }))
		compare(b, "fork", large.fork, "cp", medianOf(1, syscall.Sync, func() { testkit.Shell(b, dir, "cp -a . "+testkit.TempDir(b)) }))
		b.ReportMetric(float64(large.storedPerTurn), "B-stored/turn")
		b.ReportMetric(float64(diskOfAttempts(b, dir, 16))/float64(disk.Size(dir)), "copies/16-attempts")
	}
}
