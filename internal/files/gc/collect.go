package gc

import (
	"cmp"
	"context"
	"crypto/rand"
	"database/sql"
	"errors"
	"fmt"
	"io/fs"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/belay/belay/internal/base/clock"
	"github.com/belay/belay/internal/base/crash"
	"github.com/belay/belay/internal/base/digest"
	"github.com/belay/belay/internal/base/disk"
	"github.com/belay/belay/internal/base/lockfile"
	"github.com/belay/belay/internal/config/home"
	"github.com/belay/belay/internal/files/workdir"
	"github.com/belay/belay/internal/run"
	"github.com/belay/belay/internal/store"
)

// Freed counts what a collection removed.
type Freed struct {
	Objects, Directories int
	Bytes                int64
}

// Collect removes the objects that no run refers to, and the directories that
// no open run is using. It is safe beside live runs, and to interrupt.
func Collect(ctx context.Context, s *store.Store, dir home.Dir) (freed Freed, _ error) {
	t, live := newMarker(s)
	// Most of the tracing is done before runs are made to wait.
	_, err := t.all(ctx)
	crash.Point(ctx, "traced")
	if err == nil {
		err = sweep(ctx, t, live, dir, &freed)
	}
	// Directories go whatever else fails: on a full disk, that makes the room for
	// the next collection to succeed.
	if err := errors.Join(err, EmptyTemp(dir, &freed)); err != nil {
		return freed, err
	}
	return freed, s.Shrink(ctx, freed.Objects > 0)
}

// newMarker returns a tracer that collects the objects that it reaches.
func newMarker(s *store.Store) (*tracer, map[digest.Hash]bool) {
	live := map[digest.Hash]bool{}
	return newTracer(s, func(hash digest.Hash) error {
		live[hash] = true
		return nil
	}), live
}

// Estimate returns what [Collect] would free once some runs had been removed. It changes nothing.
func Estimate(ctx context.Context, s *store.Store, dir home.Dir, without []string) (freed Freed, _ error) {
	t, live := newMarker(s)
	t.without = without
	specs, traceErr := t.all(ctx)
	all, listErr := s.Objects.All(ctx)
	idle, idleErr := idleDirs(ctx, s, dir, specs)
	bytes, err := s.Objects.SizeOf(ctx, func(hash digest.Hash) bool { return !live[hash] })
	dirs := slices.Concat(idle, unusedTemp(dir))
	freed = Freed{len(slices.DeleteFunc(all, func(hash digest.Hash) bool { return live[hash] })), len(dirs), bytes}
	for _, path := range dirs {
		freed.Bytes += disk.Size(path)
	}
	return freed, errors.Join(traceErr, listErr, idleErr, err)
}

func sweep(ctx context.Context, t *tracer, live map[digest.Hash]bool, dir home.Dir, freed *Freed) error {
	ctx, release, err := t.store.Objects.Exclude(ctx)
	if err != nil {
		return err
	}
	defer release()
	specs, err := t.all(ctx)
	if err != nil {
		return err
	}
	if err := discardIdleDirs(ctx, t.store, dir, specs); err != nil {
		return err
	}
	crash.Point(ctx, "retired")
	if len(t.damage) > 0 {
		// What lies below a damaged object is unknown, and may yet be wanted.
		return fmt.Errorf("run %s: %w; see `belay check`, or remove the run with `belay rm %[1]s`", t.damage[0].Run, t.damage[0].Err)
	}
	all, err := t.store.Objects.All(ctx)
	if err != nil {
		return err
	}
	dead := slices.DeleteFunc(all, func(hash digest.Hash) bool { return live[hash] })
	freed.Objects = len(dead)
	freed.Bytes, err = t.store.Objects.Delete(ctx, dead)
	return err
}

// discardIdleDirs moves idle directories out of the way, which is quick. No run can
// start or go on meanwhile, since that holds the store.
func discardIdleDirs(ctx context.Context, s *store.Store, dir home.Dir, specs map[string]run.Spec) error {
	idle, err := idleDirs(ctx, s, dir, specs)
	for _, path := range idle {
		err = cmp.Or(err, Discard(dir, path))
	}
	return err
}

// idleDirs returns the directories of the runs that are not open, and the caches that none of
// these specs uses.
func idleDirs(ctx context.Context, s *store.Store, dir home.Dir, specs map[string]run.Spec) (idle []string, _ error) {
	open, err := s.OpenRuns(ctx)
	if err != nil {
		return nil, err
	}
	needed := map[string]bool{}
	for _, run := range open {
		for _, path := range filesOf(dir, run.ID) {
			needed[path] = true
		}
	}
	for _, spec := range specs {
		for _, path := range cachesOf(dir, spec) {
			needed[path] = true
		}
	}
	for _, parent := range cacheParents(dir) {
		entries, _ := os.ReadDir(parent)
		for _, entry := range entries {
			if path := filepath.Join(parent, entry.Name()); !needed[path] && entry.IsDir() {
				idle = append(idle, path)
			}
		}
	}
	return idle, nil
}

// Discard moves a directory, if there is one, to where the next collection deletes it. Files that runs share just now stay.
func Discard(dir home.Dir, path string) error {
	if filepath.Dir(path) == dir.Bases() {
		return workdir.IfUnused(path, func() error { return moveToTemp(dir, path) })
	}
	return moveToTemp(dir, path)
}

func moveToTemp(dir home.Dir, path string) error {
	err := errors.Join(os.MkdirAll(dir.Temp(), 0o700), os.Rename(path, filepath.Join(dir.Temp(), rand.Text())))
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return err
}

// EmptyTemp deletes the temporary directories that no process is using.
func EmptyTemp(dir home.Dir, freed *Freed) (err error) {
	for _, path := range unusedTemp(dir) {
		freed.Directories++
		freed.Bytes += disk.Size(path)
		err = errors.Join(err, disk.RemoveAll(path), os.RemoveAll(path+".lock"))
	}
	return err
}

func unusedTemp(dir home.Dir) (paths []string) {
	entries, _ := os.ReadDir(dir.Temp())
	for _, entry := range entries {
		path := filepath.Join(dir.Temp(), entry.Name())
		if _, err := os.Stat(path + ".lock"); entry.IsDir() && (err != nil || !lockfile.Held(path+".lock")) {
			paths = append(paths, path)
		}
	}
	return paths
}

// ScrubEngine writes the embedded Temporal's database anew, without the bytes
// of what has been deleted from it. Only the server may call it: a command could
// be suspended while it has the database locked.
func ScrubEngine(ctx context.Context, dir home.Dir) error {
	dsn := url.URL{Scheme: "file", Path: filepath.Join(dir.Engine(), "temporal.db"), RawQuery: "mode=rw&_pragma=busy_timeout(10000)"}
	db, err := sql.Open("sqlite", dsn.String())
	if err != nil {
		return err
	}
	defer db.Close()
	// A workflow's events go last, after it has left the lists. Those of one that is starting may come first.
	const orphans = `SELECT count(*) FROM history_tree WHERE tree_id NOT IN (SELECT run_id FROM executions)`
	for left, tries := 1, 0; left > 0 && tries < 20 && err == nil; tries++ {
		err = errors.Join(clock.Sleep(ctx, 50*time.Millisecond), db.QueryRowContext(ctx, orphans).Scan(&left))
	}
	if err == nil {
		_, err = db.ExecContext(ctx, `VACUUM; PRAGMA wal_checkpoint(TRUNCATE)`)
	}
	return err
}
