package workdir

import (
	"cmp"
	"context"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/belay/belay/internal/base/cas"
	"github.com/belay/belay/internal/base/digest"
	"github.com/belay/belay/internal/base/disk"
	"github.com/belay/belay/internal/base/lockfile"
	"github.com/belay/belay/internal/base/overlay"
	"github.com/belay/belay/internal/files/snapshot"
)

// A tree shares a base if it differs in no more entries than this.
const maxDistance = 2000

// A base is a directory with the files of one snapshot. It is whole once it has its stat cache.
type base struct {
	dir string
	// lock is shared by all who use it. It is nil if there is no base.
	lock *os.File
}

func (b base) files() string { return filepath.Join(b.dir, "files") }
func (b base) index() string { return filepath.Join(b.dir, "index") }
func (b base) close()        { _ = b.lock.Close() } // it may be nil

// isGone reports whether the base has been deleted, or was never whole.
func (b base) isGone() bool {
	held, heldErr := b.lock.Stat()
	named, namedErr := os.Stat(b.lock.Name())
	_, err := os.Stat(b.index())
	return cmp.Or(heldErr, namedErr, err) != nil || !os.SameFile(held, named)
}

func lockOf(dir string) string { return filepath.Join(dir, "lock") }

// IfUnused calls discard, which must move or delete the base in a directory, unless that is in use.
func IfUnused(dir string, discard func() error) error {
	lock, err := lockfile.Try(lockOf(dir), lockfile.Exclusive)
	if errors.Is(err, lockfile.ErrHeld) {
		return nil
	}
	defer lock.Close()
	return discard()
}

// bases are those of one source. Each is named by the source, the conditions under which it holds, and its snapshot.
type bases struct {
	store  cas.Store
	ignore string
	// ofSource starts the path of each, and usable that of each whose conditions hold.
	ofSource, usable string
	// runs holds the directories that may stand on them.
	runs string
	// large is the number of entries that a tree must pass to get one.
	large int
}

func short(words string) string { return digest.Of([]byte(words)).String()[:12] + "-" }

// BasesOf returns the directories of a source's bases.
func BasesOf(p Place) []string { return basesOf(nil, p, "").list() }

func basesOf(s cas.Store, p Place, ignore string) bases {
	b := bases{store: s, ignore: ignore, ofSource: filepath.Join(p.Bases, short(p.Source)), runs: filepath.Dir(filepath.Dir(p.Files)), large: LargeTree}
	b.usable = b.ofSource + short(snapshot.BaseConditions(ignore))
	if p.Mode == Always {
		b.large = -1
	}
	return b
}

// list returns the directories of all of them, with the most recently used first.
func (b bases) list() (dirs []string) {
	entries, _ := os.ReadDir(filepath.Dir(b.ofSource)) // there may be none yet
	used := map[string]time.Time{}
	for _, entry := range entries {
		dir := filepath.Join(filepath.Dir(b.ofSource), entry.Name())
		if info, err := entry.Info(); err == nil && info.IsDir() && strings.HasPrefix(dir, b.ofSource) {
			dirs, used[dir] = append(dirs, dir), info.ModTime()
		}
	}
	slices.SortFunc(dirs, func(x, y string) int { return used[y].Compare(used[x]) })
	return dirs
}

// use returns the base in a directory, or the zero one if that will not do.
func (b bases) use(dir string) base {
	if !strings.HasPrefix(dir, b.usable) {
		return base{}
	}
	lock, err := lockfile.Try(lockOf(dir), lockfile.Shared)
	if found := (base{dir, lock}); err == nil && !found.isGone() {
		_ = os.Chtimes(dir, time.Time{}, time.Now()) // it is only freed sooner without that
		return found
	}
	_ = lock.Close() // it may be nil
	return base{}
}

// nearest returns one that differs little from a tree, or the zero one.
func (b bases) nearest(ctx context.Context, tree digest.Hash) base {
	best, least := "", maxDistance+1
	for _, dir := range b.list() {
		other, err := digest.Parse(strings.TrimPrefix(dir, b.usable))
		if _, missing := os.Stat(base{dir: dir}.index()); err != nil || missing != nil {
			continue
		}
		// One whose snapshot has been deleted from the store cannot be compared.
		if distance, err := snapshot.Distance(ctx, b.store, other, tree, least); err == nil && distance < least {
			best, least = dir, distance
		}
	}
	return b.use(best)
}

// find returns a base for a tree, which it makes if need be. It is zero if the tree is small, or overlays do not work here.
func (b bases) find(ctx context.Context, tree digest.Hash) (base, error) {
	if found := b.nearest(ctx, tree); found.lock != nil {
		return found, nil
	}
	size, err := snapshot.Distance(ctx, b.store, digest.Hash{}, tree, b.large)
	if err != nil || size <= b.large || Check(ctx, filepath.Dir(b.ofSource)) != nil {
		return base{}, cmp.Or(err, ctx.Err())
	}
	// Attempts start together, and all but one of them then need nothing.
	making, err := b.lock(ctx)
	if err != nil {
		return base{}, err
	}
	defer making.Close()
	if found := b.nearest(ctx, tree); found.lock != nil {
		return found, nil
	}
	return b.unpack(ctx, tree)
}

// remake returns one with the files of a base that is gone, or whose conditions no longer hold.
func (b bases) remake(ctx context.Context, dir string) (base, error) {
	tree, err := digest.Parse(dir[strings.LastIndex(dir, "-")+1:])
	if err != nil {
		return base{}, err
	}
	making, err := b.lock(ctx)
	if err != nil {
		return base{}, err
	}
	defer making.Close()
	return b.unpack(ctx, tree)
}

// lock waits until nobody else is making one.
func (b bases) lock(ctx context.Context) (*os.File, error) {
	if err := os.MkdirAll(filepath.Dir(b.ofSource), 0o700); err != nil {
		return nil, err
	}
	return lockfile.Wait(ctx, b.ofSource+"lock", lockfile.Exclusive)
}

// needed returns the directories of those that a run's files stand on.
func (b bases) needed() map[string]bool {
	dirs := map[string]bool{}
	entries, _ := os.ReadDir(b.runs) // there may be none yet
	for _, entry := range entries {
		dirs[BaseOf(filepath.Join(b.runs, entry.Name()))] = true
	}
	return dirs
}

// unpack makes a base, and meanwhile deletes those that no run needs, but for the latest.
func (b bases) unpack(ctx context.Context, tree digest.Hash) (_ base, err error) {
	made, older, needed := base{dir: b.usable + tree.String()}, b.list(), b.needed()
	var deleting sync.WaitGroup
	defer deleting.Wait()
	for i, dir := range older {
		if dir != made.dir && !needed[dir] && (i > 0 || !strings.HasPrefix(dir, b.usable)) {
			deleting.Go(func() { _ = IfUnused(dir, base{dir: dir}.remove) }) // or gc does
		}
	}
	if err := os.MkdirAll(made.dir, 0o700); err != nil {
		return base{}, err
	}
	if made.lock, err = lockfile.Wait(ctx, lockOf(made.dir), lockfile.Shared); err != nil {
		return base{}, err
	}
	if !made.isGone() { // it has been in use, and could not be compared
		return made, nil
	}
	if err := snapshot.UnpackBase(ctx, b.store, tree, made.files(), made.index(), b.ignore); err != nil {
		made.close()
		return base{}, err
	}
	return made, nil
}

// remove deletes the stat cache first, so that a part cannot pass for the whole.
func (b base) remove() error {
	return cmp.Or(os.RemoveAll(b.index()), disk.RemoveAll(b.dir))
}

// Check returns an error that says why overlays do not work on a directory of bases.
func Check(ctx context.Context, dir string) error {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return err
	}
	return overlay.Check(ctx, dir)
}
