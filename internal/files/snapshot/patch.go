package snapshot

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"

	"golang.org/x/sys/unix"

	"github.com/belay/belay/internal/base/digest"
)

// Patch makes in the directory the changes that lead from one snapshot to another. It leaves
// alone whatever the two agree on, so processes may be at work there, and a file that one has open stays open.
func (d *Dir) Patch(ctx context.Context, from, to string) error {
	before, fromErr := digest.Parse(from)
	after, err := digest.Parse(to)
	if err = cmp.Or(fromErr, err); err == nil {
		_, err = d.indexed(ctx, func(w *walk) error {
			w.first.names = map[Entry]firstName{}
			return w.inRoot(func(fd dirFD, _ info) error { return w.patchListing(fd, before, after, "") })
		})
	}
	if err != nil {
		return fmt.Errorf("change files: %w", err)
	}
	return nil
}

// patchListing leaves the stat cache as it is. The next snapshot sees the changes by their stamps.
func (w *walk) patchListing(fd dirFD, from, to digest.Hash, path string) error {
	before, fromErr := List(w.ctx, w.store, from)
	after, err := List(w.ctx, w.store, to)
	if err := cmp.Or(fromErr, err); err != nil {
		return err
	}
	for _, was := range before {
		if Find(after, was.Name).Kind == 0 {
			w.check(Join(path, was.Name), fd.removeIfAny(was.Name))
		}
	}
	for _, want := range after {
		if was := Find(before, want.Name); was != want {
			w.check(Join(path, want.Name), w.patchEntry(fd, was, want, Join(path, want.Name)))
		}
	}
	return w.err()
}

func (w *walk) patchEntry(parent dirFD, was, want Entry, path string) error {
	found, _ := parent.lstat(want.Name) // what is missing is made
	if was.Kind == Directory && want.Kind == Directory && found.kind == Directory {
		fd, err := parent.openDir(want.Name)
		if err != nil {
			return err
		}
		defer fd.close()
		return cmp.Or(w.patchListing(fd, was.Hash, want.Hash, path), unix.Fchmod(int(fd), want.Mode), parent.setModTime(want.Name, want.ModTime))
	}
	if want.Kind == File && found.kind == File && !found.linked {
		// A program that is running cannot be written to, and is replaced.
		if fd, err := parent.open(want.Name, unix.O_WRONLY|unix.O_TRUNC|unix.O_NONBLOCK); err == nil {
			return w.fill(parent, fd, new(node), want)
		}
	}
	if err := parent.removeIfAny(want.Name); err != nil {
		return err
	}
	if want.Kind == Directory {
		return w.restoreDir(parent, new(node), info{}, want, path)
	}
	return w.restoreLeaf(parent, new(node), want)
}

func (d dirFD) removeIfAny(name string) error {
	if err := d.remove(name); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}
