package daemon

import (
	"cmp"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/belay/belay/internal/base/disk"
	"github.com/belay/belay/internal/base/lockfile"
)

// A layout names the files of one workspace, in the directory that Belay has on the machine. All of that is a cache.
type layout struct{ top, key string }

// run is what all the keys of a run start with. So its files have one path, also after it has been placed anew.
func (l layout) run() string { return l.key[:max(strings.LastIndex(l.key, "-"), 1)] }

func (l layout) shared(parts ...string) string { return filepath.Join(l.top, filepath.Join(parts...)) }

func (l layout) workspace(parts ...string) string {
	return l.shared("workspaces", l.run(), filepath.Join(parts...))
}

// socket is relative, since the path of a socket must be short.
func (l layout) socket(token string) string {
	return filepath.Join("workspaces", l.run(), token+".sock")
}

// secrets is in memory.
func (l layout) secrets() string { return filepath.Join("/dev/shm", l.run()) }

// cacheLock is shared by every daemon, and keeps the caches from being trimmed.
func (l layout) cacheLock() string { return l.shared("cache.lock") }

const (
	// maxObjectBytes is the size above which the cache of objects is emptied.
	maxObjectBytes = 10 << 30
	// keepUnused is how long images, shared files, build caches, programs and forgotten workspaces stay.
	keepUnused = 14 * 24 * time.Hour
	trimEvery  = time.Hour
)

// remove ends a workspace's processes, and deletes its files.
func remove(dir layout) error {
	if key, _ := os.ReadFile(dir.workspace("key")); string(key) != dir.key { // it is gone, or the run is back with another
		return nil
	}
	lock, err := takeOver(dir)
	if err != nil {
		return err
	}
	defer lock.Close()
	if err := endLeftovers(dir); err != nil {
		return err
	}
	return cmp.Or(disk.RemoveAll(dir.secrets()), disk.RemoveAll(dir.workspace()), trim(dir))
}

// trim frees what has not been used for long, unless a daemon is running. Far over its size, the cache
// of objects goes even then, and a step that is using it just now is tried again.
func trim(dir layout) (err error) {
	if last, err := os.Stat(dir.shared("trimmed")); err == nil && time.Since(last.ModTime()) < trimEvery {
		return nil
	}
	discard := func(name string) { // under another name, half of it cannot pass for the whole
		err = cmp.Or(err, disk.RemoveAll(dir.shared("trash")), os.Rename(dir.shared(name), dir.shared("trash")))
	}
	limit := int64(3 * maxObjectBytes)
	if lock, busy := lockfile.Try(dir.cacheLock(), lockfile.Exclusive); busy == nil {
		defer lock.Close()
		limit = maxObjectBytes
		for _, name := range unused(dir) {
			discard(name)
		}
	}
	if disk.Size(dir.shared("objects")) > limit {
		discard("objects")
	}
	return cmp.Or(err, disk.RemoveAll(dir.shared("trash")), os.WriteFile(dir.shared("trimmed"), nil, 0o600))
}

func unused(dir layout) (found []string) {
	self, _ := os.Executable()
	for _, pattern := range []string{"images/*", "bases/*", "caches/*", "workspaces/*", "supervisor-*"} {
		names, _ := fs.Glob(os.DirFS(dir.top), pattern) // the pattern is valid
		for _, name := range names {
			if info, err := os.Stat(dir.shared(name)); err == nil && time.Since(info.ModTime()) > keepUnused && dir.shared(name) != self {
				found = append(found, name)
			}
		}
	}
	return found
}

// markUsed keeps a directory from being trimmed.
func markUsed(path string) string {
	_ = os.Chtimes(path, time.Time{}, time.Now()) // one that does not exist yet will be new
	return path
}
