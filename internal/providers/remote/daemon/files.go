package daemon

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"syscall"
	"time"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/base/cas"
	"github.com/belay/belay/internal/base/digest"
	"github.com/belay/belay/internal/base/lockfile"
	"github.com/belay/belay/internal/files/snapshot"
	"github.com/belay/belay/internal/files/transfer"
	"github.com/belay/belay/internal/providers/remote/protocol"
)

// maxUnasked is generous, since what a turn has written is nearly always new to the worker.
const maxUnasked = 768 << 10

// restore receives a snapshot, and brings a part to it.
func (c *call) restore(ctx context.Context, w *workspace) error {
	err := c.receive(ctx, w)
	if err != nil {
		return err
	}
	tree, owned := c.Tree.String(), snapshot.Options{Owned: true, Owner: w.owner}
	switch inContainer := w.spec.Sandbox == belay.SandboxContainer; {
	case c.Op == protocol.Patch:
		err = w.files.Patch(ctx, c.Base.String(), tree)
	case c.Part == protocol.Files:
		err = w.Restore(ctx, tree)
	case c.Part == protocol.Agent:
		err = snapshot.Open(w.storeOf(c.Part), w.agentDir(), owned).Restore(ctx, tree)
	case c.Part == protocol.Skills && inContainer:
		err = snapshot.Open(w.objects, w.paths.Skills, owned).Restore(ctx, tree)
	case c.Part == protocol.Root && inContainer:
		err = w.applyLayer(ctx, c.Tree)
	case c.Part == protocol.Root && w.spec.WritableRoot:
		err = w.ownRoot().Restore(ctx, tree)
	default:
		_, err = snapshot.Unpack(ctx, w.objects, tree, w.dir.shared("images"))
	}
	if errors.Is(err, cas.ErrDamaged) {
		return fmt.Errorf("%w: %w", protocol.ErrCache, err)
	}
	return err
}

func (w *workspace) ownRoot() *snapshot.Dir {
	return snapshot.Open(w.objects, w.dir.workspace("root"), snapshot.Options{Owned: true, MaxBytes: snapshot.MaxImageBytes, Index: w.dir.workspace("root-index")})
}

func (c *call) receive(ctx context.Context, w *workspace) error {
	// Attempts start together, and all but one of them then need nothing.
	if err := os.MkdirAll(w.dir.shared("locks"), 0o700); err != nil {
		return err
	}
	lock, err := lockfile.Wait(ctx, w.dir.shared("locks", c.Tree.String()[:2]), lockfile.Exclusive)
	if err != nil {
		return err
	}
	defer lock.Close()
	var r protocol.Reply
	if !c.Reread {
		r.Bases = w.recent(c.Part).list()
	}
	if err := c.reply(r); err != nil {
		return err
	}
	if err := transfer.Receive(ctx, c.stream, w.storeOf(c.Part), c.Reread); err != nil {
		return err
	}
	return w.recent(c.Part).add(c.Tree)
}

// snapshot takes one of a part, and sends it.
func (c *call) snapshot(ctx context.Context, w *workspace) {
	var taken string
	var err error
	switch {
	case c.Part == protocol.Files:
		taken, err = w.Snapshot(ctx)
	case c.Part == protocol.Agent:
		taken, err = snapshot.Open(w.storeOf(c.Part), w.agentDir(), snapshot.Options{Owned: true, Ignore: c.Ignore, Index: w.dir.workspace("agent-index")}).Snapshot(ctx)
	case w.spec.Sandbox == belay.SandboxContainer:
		taken, err = w.saveLayer(ctx)
	default:
		taken, err = w.ownRoot().Snapshot(ctx)
	}
	if errors.Is(err, syscall.ENOSPC) && c.Part == protocol.Files { // so that the call is rolled back
		err = fmt.Errorf("snapshot files: %w", fmt.Errorf("%w: the machine's disk has no room to store it", snapshot.ErrTooLarge))
	}
	var r protocol.Reply
	if err == nil {
		r.Tree, err = digest.Parse(taken)
	}
	if err == nil {
		err = w.recent(c.Part).add(r.Tree)
	}
	w.left.moveTo(&r)
	if c.finish(r, err) {
		_ = transfer.Send(ctx, c.stream, w.storeOf(c.Part), r.Tree, []digest.Hash{c.Base}, maxUnasked) // the worker sees that it broke off
	}
}

// maxRecent is how many snapshots of one source are remembered.
const maxRecent = 8

// recent is a directory with an empty file for each of the latest snapshots that a cache has whole.
// A worker sends only what differs from them.
type recent string

func (w *workspace) recent(part protocol.Part) recent {
	return recent(filepath.Join(string(w.storeOf(part)), "recent", fmt.Sprintf("%d-%.20s", part, digest.Of([]byte(w.spec.Path)))))
}

// list returns them with the latest first.
func (r recent) list() (trees []digest.Hash) {
	entries, _ := os.ReadDir(string(r)) // there may be none yet
	added := map[digest.Hash]time.Time{}
	for _, entry := range entries {
		tree, parseErr := digest.Parse(entry.Name())
		if info, err := entry.Info(); cmp.Or(parseErr, err) == nil {
			trees, added[tree] = append(trees, tree), info.ModTime()
		}
	}
	slices.SortFunc(trees, func(a, b digest.Hash) int { return added[b].Compare(added[a]) })
	return trees
}

func (r recent) add(tree digest.Hash) error {
	if err := cmp.Or(os.MkdirAll(string(r), 0o700), os.WriteFile(filepath.Join(string(r), tree.String()), nil, 0o600)); err != nil {
		return err
	}
	all := r.list()
	for _, old := range all[min(len(all), maxRecent):] {
		_ = os.Remove(filepath.Join(string(r), old.String())) // another daemon may have
	}
	return nil
}
