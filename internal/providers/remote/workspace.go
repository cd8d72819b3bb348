package remote

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"path"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/base/digest"
	"github.com/belay/belay/internal/base/disk"
	"github.com/belay/belay/internal/base/link"
	"github.com/belay/belay/internal/base/text"
	"github.com/belay/belay/internal/base/wire"
	"github.com/belay/belay/internal/files/snapshot"
	"github.com/belay/belay/internal/providers/remote/protocol"
)

// maxExceeded bounds what a daemon may say of its limits.
const maxExceeded = 10

// A workspace is the worker's side of one on a machine.
type workspace struct {
	env  Environment
	spec belay.WorkspaceSpec
	// mirror is the spec's Files, of which only the store and the options are used.
	mirror   *snapshot.Dir
	trees    map[protocol.Part]*tree
	conn     atomic.Pointer[connection]
	activity activity

	mu       sync.Mutex
	paths    belay.Paths
	exceeded []string
	closed   bool
}

var _ belay.RemoteWorkspace = (*workspace)(nil)

func newWorkspace(e Environment, spec belay.WorkspaceSpec) (*workspace, error) {
	mirror, ok := spec.Files.(*snapshot.Dir)
	if !ok || spec.Remote.Machine.Key == "" {
		return nil, errors.New("open a remote workspace: the spec must have the Files and the Machine that Belay gave it")
	}
	return &workspace{env: e, spec: spec, mirror: mirror, trees: newTrees(mirror, spec.Scratch)}, nil
}

// connect starts a daemon, which ends any that was there, and gives it all but the workspace's files.
func (w *workspace) connect(ctx context.Context) error {
	spec, err := w.describe()
	if err != nil {
		return err
	}
	c, err := w.env.connect(ctx, w.spec.Remote.Machine, w.spec.Proxy)
	if err != nil {
		return err
	}
	if old := w.conn.Swap(c); old != nil {
		old.close()
	}
	r, err := w.ask(ctx, protocol.Request{Op: protocol.Open, Spec: &spec}, belay.Command{})
	if err == nil && !w.canHave(r.Paths) {
		err = errors.New("the machine names paths that its workspace cannot have")
	}
	if err != nil {
		c.closeSoon()
		return err
	}
	w.mu.Lock()
	w.paths = r.Paths
	w.mu.Unlock()
	for part, name := range map[protocol.Part]string{protocol.Root: spec.Root, protocol.Skills: spec.Skills} {
		if name != "" && err == nil {
			err = w.send(ctx, protocol.Request{Op: protocol.Restore, Part: part}, name)
		}
	}
	if err != nil {
		_ = w.disconnect() // the next daemon ends this one if need be
	}
	return err
}

// canHave keeps a daemon from having the rules on paths judge other files than those of the workspace.
func (w *workspace) canHave(p belay.Paths) bool {
	isOdd := func(name string) bool {
		return !path.IsAbs(name) || path.Clean(name) != name || len(name) > 4096 || text.Printable(name) != name
	}
	return !slices.ContainsFunc([]string{p.Temp, p.Skills, p.Agent}, isOdd) && (p.Top == w.spec.Path || w.env.Sandbox == belay.SandboxNone && !isOdd(p.Top))
}

func (w *workspace) describe() (_ protocol.Spec, err error) {
	s, opts := w.spec, w.mirror.Options()
	spec := protocol.Spec{
		Sandbox: w.env.Sandbox, Path: s.Path, WorkDir: s.WorkDir, Env: s.Env, Granted: s.Granted, Hidden: s.Hidden,
		PrivateHome: s.PrivateHome, Arch: cmp.Or(w.env.Arch, runtime.GOARCH),
		Network: s.Network, WritableRoot: s.WritableRoot, User: s.User, Memory: int64(s.Resources.Memory), CPUs: s.Resources.CPUs, Processes: s.Resources.Processes,
		Root: s.Remote.Root, Skills: s.Remote.Skills, Agent: s.Remote.Agent != "", Ignore: opts.Ignore, MaxBytes: opts.MaxBytes,
		Overlay: string(w.env.Overlay), SecretFiles: map[string][]byte{},
	}
	nameOf := func(cache string) string {
		if cache == "" || disk.Within(cache, s.Scratch) {
			return ""
		}
		return fmt.Sprintf("%.20s", digest.Of([]byte(cache)))
	}
	spec.Cache, spec.SharedCache = nameOf(s.Cache), nameOf(s.SharedCache)
	for _, file := range s.SecretFiles {
		if spec.SecretFiles[file.To], err = os.ReadFile(file.From); err != nil {
			return spec, err
		}
	}
	if s.Proxy != nil && w.env.Capabilities().Proxy {
		spec.Proxy, spec.LoopbackPorts = true, s.Proxy.LoopbackPorts()
	}
	if spec.Proxy && s.Network {
		spec.Certificates, err = s.Proxy.Certificates()
	}
	return spec, err
}

// ask makes a request that has only a command's streams beside its replies.
func (w *workspace) ask(ctx context.Context, req protocol.Request, streams belay.Command) (last protocol.Reply, _ error) {
	err := w.conn.Load().call(ctx, req, func(stream *wire.Stream) (err error) {
		if streams.Stdin != nil {
			go func() {
				_, _ = io.Copy(stream, streams.Stdin) // the command need not read it
				_ = stream.CloseWrite()
			}()
		}
		last, err = w.lastReply(stream, streams)
		return err
	})
	return last, err
}

// lastReply passes on the data of the replies before it.
func (w *workspace) lastReply(stream io.Reader, streams belay.Command) (protocol.Reply, error) {
	for {
		r, err := wire.Receive[protocol.Reply](stream)
		switch {
		case err != nil:
			return r, fmt.Errorf("read the machine's reply: %w", err)
		case r.Done:
			w.mu.Lock()
			defer w.mu.Unlock()
			for _, what := range r.Exceeded[:min(len(r.Exceeded), maxExceeded-len(w.exceeded))] {
				w.exceeded = append(w.exceeded, text.Line(what, 300))
			}
			return r, r.Error.Decode()
		case r.Stderr && streams.Stderr != nil:
			_, _ = streams.Stderr.Write(r.Data) // a command need not be listened to
		case streams.Output != nil:
			if _, err := streams.Output.Write(r.Data); errors.Is(err, errOverLimit) {
				return r, err
			}
		}
	}
}

// Run implements [belay.Access].
func (w *workspace) Run(ctx context.Context, cmd belay.Command) (belay.Exit, error) {
	end := w.activity.begin()
	r, err := w.ask(ctx, protocol.Request{Op: protocol.Run, Command: protocol.Command{
		Args: cmd.Args, Env: cmd.Env, Input: cmd.Stdin != nil, SplitOutput: cmd.Stderr != nil, Resident: cmd.Resident, Terminal: cmd.Terminal,
	}}, cmd)
	end(err != nil || r.Exit.Background)
	return r.Exit, err
}

// ReadFile implements [belay.Access].
func (w *workspace) ReadFile(ctx context.Context, path string, limit int64) ([]byte, error) {
	if stored, ok := w.readStored(ctx, path, limit); ok {
		return stored, nil
	}
	content := &limitedBuffer{limit: limit}
	if _, err := w.ask(ctx, protocol.Request{Op: protocol.Read, Path: path, Limit: limit}, belay.Command{Output: content}); err != nil {
		return nil, err
	}
	return content.data, nil
}

var errOverLimit = errors.New("the machine sent more than it was asked for")

type limitedBuffer struct {
	data  []byte
	limit int64
}

func (b *limitedBuffer) Write(p []byte) (int, error) {
	if int64(len(b.data)+len(p)) > b.limit {
		return 0, errOverLimit
	}
	b.data = append(b.data, p...)
	return len(p), nil
}

// WriteFile implements [belay.Access].
func (w *workspace) WriteFile(ctx context.Context, path string, data []byte) error {
	defer w.activity.beginWrite()()
	_, err := w.ask(ctx, protocol.Request{Op: protocol.Write, Path: path, Limit: int64(len(data))}, belay.Command{Stdin: bytes.NewReader(data)})
	return err
}

// Listen is as [belay.Workspace] describes it.
func (w *workspace) Listen(ctx context.Context) (net.Listener, error) {
	c, l := w.conn.Load(), &listener{accepted: make(chan net.Conn)}
	stream, err := c.begin(ctx, protocol.Request{Op: protocol.Listen}, func(stream *wire.Stream) error {
		r, err := w.lastReply(stream, belay.Command{})
		l.port = r.Port
		return err
	})
	if err != nil {
		return nil, err
	}
	l.Stream = stream
	c.listeners.Store(stream.StreamID(), l)
	context.AfterFunc(stream.Context(), func() { c.listeners.Delete(stream.StreamID()) })
	return l, nil
}

// Dial is as [belay.Workspace] describes it.
func (w *workspace) Dial(ctx context.Context, port int) (net.Conn, error) {
	stream, err := w.conn.Load().begin(ctx, protocol.Request{Op: protocol.Dial, Port: port}, func(stream *wire.Stream) error {
		_, err := w.lastReply(stream, belay.Command{})
		return err
	})
	if err != nil {
		return nil, err
	}
	return stream, nil
}

// Exceeded is as [belay.Workspace] describes it. It costs no round trip, since every reply says what there is to tell.
func (w *workspace) Exceeded() []string {
	w.mu.Lock()
	defer w.mu.Unlock()
	taken := w.exceeded
	w.exceeded = nil
	return taken
}

// Paths implements [belay.RemoteWorkspace].
func (w *workspace) Paths() belay.Paths {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.paths
}

// Lost implements [belay.RemoteWorkspace].
func (w *workspace) Lost() bool { return w.conn.Load().link.Err() != nil }

// Close implements [belay.Workspace]. If the machine cannot be told, its daemon ends the processes when the link times out.
func (w *workspace) Close() error {
	w.mu.Lock()
	w.closed = true
	w.mu.Unlock()
	return cmp.Or(w.disconnect(), disk.RemoveAll(agentObjects(w.spec.Scratch)))
}

func (w *workspace) disconnect() error {
	c := w.conn.Load()
	overdue := time.AfterFunc(confirmTimeout, func() { c.link.Fail(link.ErrSilent) })
	defer overdue.Stop()
	_, err := w.ask(context.Background(), protocol.Request{Op: protocol.Close}, belay.Command{})
	c.closeSoon()
	return err
}
