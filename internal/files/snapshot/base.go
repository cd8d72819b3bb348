package snapshot

import (
	"context"
	"errors"
	"io/fs"
	"time"

	"github.com/belay/belay/internal/base/cas"
	"github.com/belay/belay/internal/base/digest"
)

// A Base is a directory that never changes, and lies below others in an overlay. With its stat cache they
// need not be restored, and a snapshot looks only into the directories that their upper layer has.
type Base struct {
	// Index is the base's stat cache, and Upper the overlay's upper layer.
	Index, Upper string
}

// BaseConditions names the conditions under which a base can be used, for snapshots that leave out some paths.
func BaseConditions(ignore string) string { return indexKey(0, ignore) }

// UnpackBase writes a snapshot's files to dir, and then their stat cache to a file.
func UnpackBase(ctx context.Context, s cas.Store, tree digest.Hash, dir, indexFile, ignore string) error {
	d := Open(s, dir, Options{Ignore: ignore, Owned: true})
	if err := d.Restore(ctx, tree.String()); err != nil {
		return err
	}
	time.Sleep(clockTick) // so that any later change gives another stamp
	d.index.key, d.index.validAt = BaseConditions(ignore), time.Now()
	d.index.root.forgetLinked()
	return d.index.save(indexFile)
}

// forgetLinked has every restore write the files with several names anew, in the upper layer. A write
// to one in the lower layer would part it from its other names. It reports whether n is or has such a file.
func (n *node) forgetLinked() bool {
	linked := n.Link != 0
	for _, child := range n.children {
		linked = child.forgetLinked() || linked
	}
	if linked {
		n.stamp = stamp{}
	}
	return linked
}

// startFromBase gives a restore the base's stat cache, if it has no other. A snapshot cannot
// use that one, which may name objects that have since been deleted.
func (w *walk) startFromBase() {
	if w.opts.Base != nil && w.index.root.Hash.IsZero() {
		base := loadIndex(w.opts.Base.Index, BaseConditions(w.opts.Ignore))
		w.index.root, w.index.validAt = base.root, base.validAt
	}
}

// isUntouched reports whether n still describes the whole of a directory that has this stamp.
// The kernel gives the upper layer a directory before anything below that can change.
func (w *walk) isUntouched(n *node, now stamp, path string) bool {
	if w.opts.Base == nil || !w.index.unchanged(n, now) {
		return false
	}
	_, err := cwd.lstat(w.opts.Base.Upper + "/" + path)
	return errors.Is(err, fs.ErrNotExist)
}

// Distance counts the entries that a restore would write or remove, on the way from one snapshot
// to another. Either may be zero. It stops soon after a limit.
func Distance(ctx context.Context, s cas.Reader, from, to digest.Hash, limit int) (count int, err error) {
	var listings [2][]Entry
	for i, tree := range []digest.Hash{from, to} {
		if !tree.IsZero() && from != to && err == nil {
			listings[i], err = List(ctx, s, tree)
		}
	}
	add := func(was, is Entry) {
		if was == is || count > limit || err != nil {
			return
		}
		var below int
		below, err = Distance(ctx, s, was.listing(), is.listing(), limit-count)
		count += 1 + below
	}
	for _, is := range listings[1] {
		add(Find(listings[0], is.Name), is)
	}
	for _, was := range listings[0] {
		if Find(listings[1], was.Name).Kind == 0 {
			add(was, Entry{})
		}
	}
	return count, err
}

// listing returns that of a directory, and zero for any other entry.
func (e Entry) listing() digest.Hash {
	if e.Kind != Directory {
		return digest.Hash{}
	}
	return e.Hash
}
