package snapshot

import (
	"cmp"
	"errors"
	"io/fs"
	"os"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/belay/belay/internal/base/crash"
	"github.com/belay/belay/internal/base/digest"
)

func (w *walk) restore(tree digest.Hash) error {
	if found, err := cwd.lstat(w.path); err == nil && found.kind != Directory && w.opts.Owned {
		_ = cwd.remove(w.path) // if this fails, so does the next line
	}
	if err := os.MkdirAll(w.path, 0o777); err != nil {
		return err
	}
	w.first.names = map[Entry]firstName{}
	err := w.inRoot(func(fd dirFD, found info) (err error) {
		if err := w.restoreListing(fd, w.index.root, found, tree, ""); err != nil {
			return err
		}
		found, err = fstat(int(fd))
		w.index.root.stamp = found.stamp
		return err
	})
	w.index.validAt = time.Now()
	return err
}

// restoreListing makes the open directory hold what tree lists.
func (w *walk) restoreListing(fd dirFD, n *node, found info, tree digest.Hash, path string) error {
	wanted, err := w.listing(n, tree)
	if err != nil {
		return err
	}
	empty := false
	if n.Hash != tree || !w.index.unchanged(n, found.stamp) {
		if empty, err = w.removeExtra(fd, wanted, path); err != nil {
			return err
		}
	}
	n.Hash = tree

	var wg sync.WaitGroup
	defer wg.Wait()
	for i, want := range wanted {
		child := n.children[i]
		var found info
		exists := false
		if !empty {
			found, err = fd.lstat(want.Name)
			exists = err == nil
			if !exists && !errors.Is(err, fs.ErrNotExist) {
				return err
			}
		}
		if want.Kind == File && want.Link != 0 {
			w.check(Join(path, want.Name), w.restoreLinked(fd, child, found, want, Join(path, want.Name)))
			continue
		}
		if want.Kind != Directory && child.Entry == want && w.index.unchanged(child, found.stamp) {
			continue
		}
		path := Join(path, want.Name)
		if want.Kind == Directory && child.Entry == want && w.isUntouched(child, found.stamp, path) {
			continue
		}
		crash.Point(w.ctx, "restoring")
		w.spawn(&wg, path, func() error {
			if exists && (want.Kind != Directory || found.kind != Directory) {
				if err := fd.remove(want.Name); err != nil {
					return err
				}
			}
			if want.Kind == Directory {
				return w.restoreDir(fd, child, found, want, path)
			}
			return w.restoreLeaf(fd, child, want)
		})
	}
	return nil
}

// listing returns the entries of tree, and gives n one child for each.
func (w *walk) listing(n *node, tree digest.Hash) ([]Entry, error) {
	if n.Hash == tree {
		return n.entries(), nil
	}
	entries, err := List(w.ctx, w.store, tree)
	names := make([]string, len(entries))
	for i, e := range entries {
		names[i] = e.Name
	}
	n.align(names)
	return entries, err
}

// removeExtra deletes what is neither wanted nor ignored, and reports whether
// the directory was empty.
func (w *walk) removeExtra(fd dirFD, wanted []Entry, path string) (empty bool, err error) {
	names, err := fd.names()
	if err != nil {
		return false, err
	}
	for _, name := range names {
		if Find(wanted, name).Kind != 0 {
			continue
		}
		found, err := fd.lstat(name)
		if err == nil && !w.rules.Match(Join(path, name), found.kind == Directory) {
			err = fd.remove(name)
		}
		if err != nil {
			return false, &fs.PathError{Op: "remove", Path: name, Err: err}
		}
	}
	return len(names) == 0, nil
}

func (w *walk) restoreDir(parent dirFD, n *node, found info, want Entry, path string) (err error) {
	if n.Kind != Directory {
		*n = node{}
	}
	switch {
	case found.kind != Directory:
		err = cmp.Or(unix.Mkdirat(int(parent), want.Name, 0o700), w.giveAway(parent, want.Name))
	case found.mode&0o700 != 0o700:
		err = unix.Fchmodat(int(parent), want.Name, found.mode|0o700, 0)
	}
	if err != nil {
		return err
	}
	fd, err := parent.openDir(want.Name)
	if err != nil {
		return err
	}
	defer fd.close()
	if err := w.restoreListing(fd, n, found, want.Hash, path); err != nil {
		return err
	}
	if found, err = fstat(int(fd)); err != nil {
		return err
	}
	if found.mode == want.Mode && found.stamp.mtime == want.ModTime {
		n.Entry, n.stamp = want, found.stamp
		return nil
	}
	if err := unix.Fchmod(int(fd), want.Mode); err != nil {
		return err
	}
	return finishEntry(parent, n, want)
}

// restoreLeaf creates a file or a link. It leaves no file whose content is wrong.
func (w *walk) restoreLeaf(parent dirFD, n *node, want Entry) error {
	*n = node{}
	w.index.addUnsaved(want.Size)
	if want.Kind == Symlink {
		if err := cmp.Or(unix.Symlinkat(want.Target, int(parent), want.Name), w.giveAway(parent, want.Name)); err != nil {
			return err
		}
		return finishEntry(parent, n, want)
	}
	fd, err := parent.open(want.Name, unix.O_WRONLY|unix.O_CREAT|unix.O_EXCL)
	if err != nil {
		return err
	}
	return w.fill(parent, fd, n, want)
}

// fill writes an empty file that is open, and closes it.
func (w *walk) fill(parent dirFD, fd int, n *node, want Entry) error {
	f := os.NewFile(uintptr(fd), want.Name)
	if err := errors.Join(Copy(w.ctx, w.store, f, want), w.giveAway(parent, want.Name), unix.Fchmod(fd, want.Mode), f.Close()); err != nil {
		_ = parent.remove(want.Name)
		return err
	}
	return finishEntry(parent, n, want)
}

func (w *walk) giveAway(parent dirFD, name string) error {
	if owner := w.opts.Owner; owner != nil {
		return unix.Fchownat(int(parent), name, int(owner.Uid), int(owner.Gid), unix.AT_SYMLINK_NOFOLLOW)
	}
	return nil
}

// finishEntry gives a restored entry its time, and records it in n.
func finishEntry(parent dirFD, n *node, want Entry) error {
	if err := parent.setModTime(want.Name, want.ModTime); err != nil {
		return err
	}
	found, err := parent.lstat(want.Name)
	n.Entry, n.stamp = want, found.stamp
	return err
}
