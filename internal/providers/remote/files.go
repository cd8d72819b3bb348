package remote

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path"
	"path/filepath"
	"strings"
	"sync"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/base/cas"
	"github.com/belay/belay/internal/base/digest"
	"github.com/belay/belay/internal/base/text"
	"github.com/belay/belay/internal/base/wire"
	"github.com/belay/belay/internal/files/snapshot"
	"github.com/belay/belay/internal/files/transfer"
	"github.com/belay/belay/internal/providers/remote/protocol"
)

const (
	// maxBases bounds the snapshots that a daemon may have compared with one that it is sent.
	maxBases = 16
	// maxUnasked is small, since a machine has often seen what is restored on it.
	maxUnasked = 32 << 10
)

// A tree is what the worker knows of one part of a workspace. It crosses in one direction at a time.
type tree struct {
	sync.Mutex
	store    cas.Store
	verifier *transfer.Verifier
	// last is the latest snapshot to have crossed, which the store had whole in a generation.
	last       digest.Hash
	generation int64
}

func agentObjects(scratch string) string { return filepath.Join(scratch, "agent-objects") }

func newTrees(mirror *snapshot.Dir, scratch string) map[protocol.Part]*tree {
	in := func(store cas.Store, maxBytes int64) *tree {
		return &tree{store: store, verifier: transfer.NewVerifier(store, maxBytes)}
	}
	store, maxBytes := mirror.Store(), mirror.Options().MaxBytes
	return map[protocol.Part]*tree{
		protocol.Files: in(store, maxBytes), protocol.Skills: in(store, 0), protocol.Root: in(store, snapshot.MaxImageBytes),
		protocol.Agent: in(cas.Dir(agentObjects(scratch)), maxBytes),
	}
}

// Restore implements [belay.Workspace].
func (w *workspace) Restore(ctx context.Context, name string) error {
	w.mu.Lock()
	closed := w.closed
	w.mu.Unlock()
	if closed {
		return os.ErrClosed
	}
	if w.Lost() {
		if err := w.connect(ctx); err != nil {
			return err
		}
	}
	end := w.activity.begin()
	err := w.send(ctx, protocol.Request{Op: protocol.Restore}, name)
	end(err != nil)
	return err
}

// Patch implements [belay.RemoteWorkspace].
func (w *workspace) Patch(ctx context.Context, from, to string) error {
	base, err := digest.Parse(from)
	if err != nil {
		return err
	}
	defer w.activity.beginWrite()()
	if err := w.send(ctx, protocol.Request{Op: protocol.Receive}, from); err != nil {
		return err
	}
	return w.send(ctx, protocol.Request{Op: protocol.Patch, Base: base}, to)
}

// send makes a request that needs a snapshot.
func (w *workspace) send(ctx context.Context, req protocol.Request, name string) (err error) {
	t := w.trees[req.Part]
	t.Lock()
	defer t.Unlock()
	if req.Tree, err = digest.Parse(name); err != nil {
		return err
	}
	generation, err := t.store.Generation(ctx)
	if err != nil {
		return err
	}
	talk := func(stream *wire.Stream) error {
		r, err := wire.Receive[protocol.Reply](stream)
		if err := cmp.Or(err, r.Error.Decode()); err != nil {
			return err
		}
		sendErr := transfer.Send(ctx, stream, t.store, req.Tree, r.Bases[:min(len(r.Bases), maxBases)], maxUnasked)
		if sendErr != nil && stream.Context().Err() == nil { // or else the daemon has something to say
			return sendErr
		}
		_, err = w.lastReply(stream, belay.Command{})
		return cmp.Or(err, sendErr)
	}
	err = w.conn.Load().call(ctx, req, talk)
	if errors.Is(err, protocol.ErrCache) {
		req.Reread = true
		err = w.conn.Load().call(ctx, req, talk)
	}
	if err == nil {
		t.last, t.generation = req.Tree, generation
	}
	return err
}

// Snapshot implements [belay.Workspace].
func (w *workspace) Snapshot(ctx context.Context) (string, error) {
	found := w.activity.watch()
	name, err := w.fetch(ctx, protocol.Request{})
	found(name)
	return name, err
}

// readStored returns a file from the store, if the workspace is known to be at a snapshot that has it.
// That spares a round trip, and so an edit takes two, like a command.
func (w *workspace) readStored(ctx context.Context, name string, limit int64) (_ []byte, ok bool) {
	tree, err := digest.Parse(w.activity.at())
	if err != nil || w.env.Sandbox != belay.SandboxBubblewrap || len(w.spec.Hidden) > 0 || strings.Contains(name, "..") || path.Clean(name) != name {
		return nil, false
	}
	if !path.IsAbs(name) {
		name = path.Join(w.spec.Path, w.spec.WorkDir, name)
	}
	name, inside := strings.CutPrefix(name, w.spec.Path+"/")
	file, err := snapshot.Lookup(ctx, w.mirror.Store(), tree, name)
	if !inside || err != nil || file.Kind != snapshot.File || file.Size > limit || file.Mode&0o400 == 0 {
		return nil, false
	}
	content, err := snapshot.Read(ctx, w.mirror.Store(), file)
	return content, err == nil
}

// SnapshotRoot implements [belay.RemoteWorkspace].
func (w *workspace) SnapshotRoot(ctx context.Context) (string, error) {
	if w.env.Sandbox != belay.SandboxContainer && w.spec.Remote.Root == "" {
		return "", nil
	}
	return w.fetch(ctx, protocol.Request{Part: protocol.Root})
}

// fetch has the daemon take a snapshot, and returns its name once the store has all of it.
func (w *workspace) fetch(ctx context.Context, req protocol.Request) (string, error) {
	t := w.trees[req.Part]
	t.Lock()
	defer t.Unlock()
	generation, err := t.store.Generation(ctx)
	if err != nil {
		return "", err
	}
	req.Op = protocol.Snapshot
	if generation == t.generation {
		req.Base = t.last
	}
	var r protocol.Reply
	err = w.conn.Load().call(ctx, req, func(stream *wire.Stream) (err error) {
		if r, err = w.lastReply(stream, belay.Command{}); err != nil {
			return err
		}
		var bases []digest.Hash
		if !req.Base.IsZero() {
			bases = append(bases, req.Base)
		}
		return t.verifier.Receive(ctx, stream, r.Tree, bases)
	})
	if err != nil {
		return "", fmt.Errorf("snapshot files: %w", err)
	}
	opts := w.mirror.Options()
	for _, skipped := range r.Skipped {
		opts.Skipped(text.Clip(skipped[0], 4096), text.Line(skipped[1], 100))
	}
	for _, path := range r.Ignored {
		opts.Ignored(text.Clip(path, 4096))
	}
	t.last, t.generation = r.Tree, generation
	return r.Tree.String(), nil
}

// SendAgent implements [belay.RemoteWorkspace].
func (w *workspace) SendAgent(ctx context.Context) error {
	name, err := w.agentDir("").Snapshot(ctx)
	if err != nil {
		return err
	}
	return w.send(ctx, protocol.Request{Op: protocol.Restore, Part: protocol.Agent}, name)
}

// FetchAgent implements [belay.RemoteWorkspace].
func (w *workspace) FetchAgent(ctx context.Context, ignore string) error {
	name, err := w.fetch(ctx, protocol.Request{Part: protocol.Agent, Ignore: ignore})
	if err != nil {
		return err
	}
	return w.agentDir(ignore).Restore(ctx, name)
}

func (w *workspace) agentDir(ignore string) *snapshot.Dir {
	opts := snapshot.Options{Owned: true, Ignore: ignore, Index: filepath.Join(w.spec.Scratch, "agent-index")}
	return snapshot.Open(w.trees[protocol.Agent].store, w.spec.Remote.Agent, opts)
}
