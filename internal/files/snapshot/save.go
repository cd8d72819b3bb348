package snapshot

import (
	"io"
	"os"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"

	"github.com/belay/belay/internal/base/cas"
)

func (w *walk) snapshot() error {
	scan := &scan{walk: w, began: time.Now()}
	if err := scan.run(); err != nil {
		return err
	}
	if root := w.index.root; root.dirty {
		save := &save{walk: w, batch: w.store.NewWriter(), total: scan.dirtyBytes.Load()}
		if err := w.inRoot(func(fd dirFD, _ info) error { return save.dir(fd, root, "") }); err != nil {
			return err
		}
		if err := save.batch.Flush(w.ctx); err != nil {
			return err
		}
	}
	w.index.validAt = scan.began
	return nil
}

// A save is the second half of a snapshot: it stores the dirty nodes.
type save struct {
	*walk
	batch cas.Writer
	total int64
	done  atomic.Int64
}

func (s *save) dir(fd dirFD, n *node, path string) (err error) {
	var wg sync.WaitGroup
	for _, child := range n.children {
		if child.dirty {
			path := Join(path, child.Name)
			s.spawn(&wg, path, func() error { return s.entry(fd, child, path) })
		}
	}
	wg.Wait()

	before := len(n.children)
	n.children = slices.DeleteFunc(n.children, func(child *node) bool { return child.gone })
	if len(n.children) < before {
		n.stamp = stamp{} // the directory has names that its node lacks
	}
	n.dirty = false
	n.Hash, err = putListing(s.ctx, s.batch, n.entries())
	return err
}

func (s *save) entry(parent dirFD, n *node, path string) error {
	switch n.Kind {
	case Directory:
		return s.inDir(parent, n, path, func(fd dirFD) error { return s.dir(fd, n, path) })
	case Symlink:
		return s.withReadAccess(n, path, 0, func() (err error) {
			n.dirty = false
			n.Target, err = parent.readlink(n.Name)
			return classify(err)
		})
	default:
		return s.withReadAccess(n, path, 0o400, func() error { return s.file(parent, n, path) })
	}
}

func (s *save) file(parent dirFD, n *node, path string) error {
	// The name may be a pipe's by now, and opening that would block.
	fd, err := parent.open(n.Name, unix.O_RDONLY|unix.O_NONBLOCK)
	if err != nil {
		return classify(err)
	}
	f := os.NewFile(uintptr(fd), n.Name)
	defer f.Close()
	if found, err := fstat(fd); err != nil || found.kind != File {
		return errVanished
	}
	// A file that has grown since the scan is cut, which keeps to the limit. Its
	// stamp no longer matches, so the next snapshot reads it again.
	content := io.LimitReader(f, n.stamp.size)
	if s.opts.Filter != nil {
		if content, err = s.opts.Filter(path, content); err != nil {
			return err
		}
	}
	n.dirty = false
	n.Hash, n.Size, err = putContent(s.ctx, s.batch, content, func(stored int64) {
		s.opts.Progress(s.done.Add(stored), s.total)
	})
	s.index.addUnsaved(n.Size)
	return err
}
