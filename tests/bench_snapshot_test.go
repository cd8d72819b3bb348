package tests

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/belay/belay/internal/files/snapshot"
	"github.com/belay/belay/internal/model/scripted"
	"github.com/belay/belay/internal/store"
	"github.com/belay/belay/internal/testkit"
)

// editedFile is a file of middling size in a large directory.
const editedFile = "0/net/http/cookie.go"

// goSource returns a directory with copies of Go's src tree. Each copy's files
// end differently, so that neither Belay nor git can share them.
func goSource(b *testing.B, copies int) string {
	b.Helper()
	testkit.Need(b, "git")
	src, dir := strings.TrimSpace(testkit.Shell(b, ".", "go env GOROOT"))+"/src", testkit.TempDir(b)
	testkit.Check(b, filepath.WalkDir(src, func(path string, d fs.DirEntry, err error) error {
		content, _ := os.ReadFile(path)
		for i := 0; i < copies && err == nil; i++ {
			to := filepath.Join(dir, fmt.Sprint(i), strings.TrimPrefix(path, src))
			if d.IsDir() {
				err = os.MkdirAll(to, 0o755)
			} else {
				err = os.WriteFile(to, fmt.Append(content, i), 0o644)
			}
		}
		return err
	}))
	return dir
}

// lstatWalk is the floor of any snapshot: it lists and stats everything, on all cores.
func lstatWalk(root string) {
	var wg sync.WaitGroup
	slots := make(chan struct{}, 2*runtime.GOMAXPROCS(0))
	var walk func(string)
	walk = func(dir string) {
		entries, _ := os.ReadDir(dir)
		for _, entry := range entries {
			var stat syscall.Stat_t
			path := dir + "/" + entry.Name()
			if syscall.Lstat(path, &stat) != nil || !entry.IsDir() {
				continue
			}
			select {
			case slots <- struct{}{}:
				wg.Go(func() {
					walk(path)
					<-slots
				})
			default:
				walk(path)
			}
		}
	}
	walk(root)
	wg.Wait()
}

// medianOf times do several times, each after prepare.
func medianOf(n int, prepare, do func()) time.Duration {
	times := make([]time.Duration, n)
	for i := range times {
		prepare()
		times[i] = timed(do)
	}
	return median(times)
}

// stored returns the size of a store, with its write-ahead log folded in.
func stored(tb testing.TB, s *store.Store, dir string) (size int64) {
	tb.Helper()
	testkit.Check(tb, s.Shrink(tb.Context(), false))
	testkit.Check(tb, filepath.Walk(dir, func(_ string, info fs.FileInfo, err error) error {
		if err == nil && !info.IsDir() {
			size += info.Size()
		}
		return err
	}))
	return size
}

func eachSize(b *testing.B, bench func(b *testing.B, dir string)) {
	b.Helper()
	for _, copies := range []int{1, 10} {
		b.Run(fmt.Sprint(copies, "x"), func(b *testing.B) {
			dir := goSource(b, copies)
			for b.Loop() {
				bench(b, dir)
			}
		})
	}
}

// BenchmarkSnapshot times snapshots and rollbacks, beside git and a bare walk.
func BenchmarkSnapshot(b *testing.B) {
	eachSize(b, func(b *testing.B, dir string) {
		s, ctx := testkit.Objects(b), b.Context()
		var read atomic.Int64
		opts := snapshot.Options{Index: filepath.Join(b.TempDir(), "index"), Owned: true, Progress: func(done, _ int64) { read.Store(done) }}
		d := snapshot.Open(s, dir, opts)
		var hash string
		take := func() {
			var err error
			hash, err = d.Snapshot(ctx)
			testkit.Check(b, err)
		}
		gitDir := b.TempDir()
		testkit.Shell(b, gitDir, "git init -q --bare")
		git := func() {
			testkit.Shell(b, dir, "export GIT_DIR="+gitDir+" GIT_WORK_TREE=.; git add -Af; git write-tree")
		}
		edit := func() { testkit.Shell(b, dir, "echo // one more line >> "+editedFile) }

		compare(b, "first", medianOf(1, syscall.Sync, take), "git-first", medianOf(1, syscall.Sync, git))
		objects, err := s.All(ctx)
		testkit.Check(b, err)
		read.Store(0)
		d = snapshot.Open(s, dir, opts)
		b.ReportMetric(timed(take).Seconds()*1000, "ms/second-run")
		again, err := s.All(ctx)
		testkit.Check(b, err)
		b.ReportMetric(float64(read.Load()), "B-read/second-run")
		b.ReportMetric(float64(len(again)-len(objects)), "objects/second-run")

		syscall.Sync()
		walk, next := medianOf(11, edit, func() { lstatWalk(dir) }), medianOf(11, edit, take)
		compare(b, "next", next, "walk", walk)
		compare(b, "next", next, "git-next", medianOf(11, edit, git))
		compare(b, "rollback", medianOf(11, edit, func() { testkit.Check(b, d.Restore(ctx, hash)) }), "walk", walk)
	})
}

// BenchmarkLargeFile measures the memory that storing a file of 2 GB takes, and
// what appending 1 MB to it adds to the store.
func BenchmarkLargeFile(b *testing.B) {
	for b.Loop() {
		w := newWorld(b, testkit.Tree{}, scripted.Turns(scripted.Say("Done.")))
		testkit.Shell(b, w.dir, "head -c 2000000000 /dev/urandom > large")
		first := w.command("run", "work")
		testkit.Equal(b, "exit code", first.start().finish().code, 0)
		b.ReportMetric(float64(first.ProcessState.SysUsage().(*syscall.Rusage).Maxrss)/1024, "MB-peak")

		s := testkit.StoreIn(b, w.home.Store().Dir)
		before := stored(b, s, w.home.Store().Dir)
		testkit.Shell(b, w.dir, "head -c 1000000 /dev/urandom >> large")
		w.belay("run", "work")
		b.ReportMetric(float64(stored(b, s, w.home.Store().Dir)-before)/1e6, "MB-stored/append")
	}
	b.ReportMetric(0, "ns/op")
}
