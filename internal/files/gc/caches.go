package gc

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/belay/belay/internal/base/disk"
	"github.com/belay/belay/internal/config/home"
	"github.com/belay/belay/internal/files/workdir"
	"github.com/belay/belay/internal/run"
	"github.com/belay/belay/internal/store"
	"github.com/belay/belay/internal/store/state"
)

// A Cache is a directory that can be made again: a run's copy of its files, a
// source's build caches, an unpacked image, or the files that runs share.
type Cache struct {
	Path  string
	Bytes int64
	Used  time.Time
}

// Caches measures the caches in some of a home's directories, and returns them with the least
// recently used first.
func Caches(parents ...string) (all []Cache) {
	for _, parent := range parents {
		entries, _ := os.ReadDir(parent) // there may be none yet
		for _, entry := range entries {
			if info, err := entry.Info(); err == nil && info.IsDir() {
				path := filepath.Join(parent, entry.Name())
				all = append(all, Cache{path, disk.Size(path), info.ModTime()})
			}
		}
	}
	slices.SortFunc(all, func(a, b Cache) int { return a.Used.Compare(b.Used) })
	return all
}

func cacheParents(dir home.Dir) []string {
	return []string{dir.Workspaces(), dir.Sources(), dir.Images(), dir.Bases()}
}

// filesOf returns where an open run keeps its files, some of which may be in no snapshot.
func filesOf(dir home.Dir, id string) []string {
	own := string(dir.Workspace(id))
	return []string{own, workdir.BaseOf(own)}
}

// cachesOf returns the shared caches that a run uses.
func cachesOf(dir home.Dir, spec run.Spec) []string {
	paths := []string{dir.Source(spec.Source())}
	for _, unpacked := range append(spec.Libraries(), spec.Root) {
		paths = append(paths, filepath.Join(dir.Images(), unpacked))
	}
	return paths
}

// Trim discards the least recently used caches until the rest fit a budget. It keeps those of
// open runs, whatever their size.
func Trim(ctx context.Context, s *store.Store, dir home.Dir, budget int64) error {
	caches, total := Caches(cacheParents(dir)...), int64(0)
	for _, c := range caches {
		total += c.Bytes
	}
	if total <= budget {
		return nil
	}
	// No run can start or go on meanwhile. A busy store is tried again later.
	waiting, cancel := context.WithTimeout(ctx, 5*time.Second)
	defer cancel()
	_, release, err := s.Objects.Exclude(waiting)
	if err != nil {
		return err
	}
	defer release()
	open, err := s.OpenRuns(ctx)
	var needed []string
	for _, rec := range open {
		spec, specErr := state.Load[run.Spec](ctx, s.Objects, rec.Spec)
		head, stateErr := state.Named(ctx, s.Objects, rec.Head.State)
		needed = append(needed, cachesOf(dir, spec)...)
		needed = append(needed, filesOf(dir, rec.ID)...)
		needed = append(needed, filepath.Join(dir.Images(), head.Root))
		err = errors.Join(err, specErr, stateErr)
	}
	for _, c := range caches {
		if err == nil && total > budget && !slices.Contains(needed, c.Path) {
			total, err = total-c.Bytes, Discard(dir, c.Path)
		}
	}
	return err
}
