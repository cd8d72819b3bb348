package daemon

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"sync"
	"syscall"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/base/cas"
	"github.com/belay/belay/internal/base/disk"
	"github.com/belay/belay/internal/base/hostenv"
	"github.com/belay/belay/internal/base/lockfile"
	"github.com/belay/belay/internal/files/snapshot"
	"github.com/belay/belay/internal/files/workdir"
	"github.com/belay/belay/internal/providers/container"
	"github.com/belay/belay/internal/providers/local"
	"github.com/belay/belay/internal/providers/remote/protocol"
	"github.com/belay/belay/internal/providers/sandbox"
	"github.com/belay/belay/internal/runtime/supervisor"
)

// supervised is what the workspace of each built-in environment has.
type supervised interface {
	belay.Workspace
	Listen(context.Context) (net.Listener, error)
	Dial(context.Context, int) (net.Conn, error)
	Exceeded() []string
}

// files is a plain directory, or a [workdir.Dir].
type files interface {
	belay.Files
	Patch(ctx context.Context, from, to string) error
}

// A workspace is one of this machine's own, as the sandbox or the environment "local" would open it.
type workspace struct {
	supervised
	spec  protocol.Spec
	dir   layout
	paths belay.Paths
	lock  *os.File
	close func() error

	objects cas.Dir
	files   files
	left    leftOut
	// owner is the container's user, and nil outside one.
	owner *syscall.Credential
}

func openWorkspace(ctx context.Context, dir layout, spec protocol.Spec, proxy belay.Proxy) (_ *workspace, err error) {
	w := &workspace{spec: spec, dir: dir, objects: cas.Dir(dir.shared("objects"))}
	if err := w.checkSandbox(ctx); err != nil {
		return nil, err
	}
	// Both locks last as long as the process.
	if w.lock, err = takeOver(dir); err != nil {
		return nil, err
	}
	cacheLock, err := lockfile.Wait(ctx, dir.cacheLock(), lockfile.Shared)
	if err != nil {
		return nil, err
	}
	opened, err := w.open(ctx, proxy)
	if err != nil {
		return nil, errors.Join(err, disk.RemoveAll(dir.secrets()))
	}
	w.supervised = opened.(supervised)
	w.close = sync.OnceValue(func() error {
		// What is worth keeping of an agent's state is on the worker, and the rest may hold a secret.
		return errors.Join(w.Close(), disk.RemoveAll(dir.secrets()), disk.RemoveAll(w.agentDir()), disk.RemoveAll(string(w.storeOf(protocol.Agent))), cacheLock.Close())
	})
	return w, nil
}

func (w *workspace) checkSandbox(ctx context.Context) (err error) {
	switch w.spec.Sandbox {
	case belay.SandboxBubblewrap:
		if w.spec.Root != "" && w.spec.Arch != runtime.GOARCH {
			return belay.Invalid("the image is built for %s, and the machine is %s; give the environment `arch: %[2]s`, and start a new run", w.spec.Arch, runtime.GOARCH)
		}
		if err := (sandbox.Environment{}).Check(ctx); err != nil {
			return belay.Invalid("commands cannot be confined there: %w; or set `sandbox: none` for the environment, to run them with no confinement", err)
		}
	case belay.SandboxContainer:
		if err = container.Check(); err == nil {
			w.owner, err = container.User()
		}
	case belay.SandboxNone:
	}
	return err
}

func (w *workspace) open(ctx context.Context, proxy belay.Proxy) (belay.Workspace, error) {
	spec, dir := w.spec, w.dir
	top := dir.workspace("files")
	w.paths = belay.Paths{Top: spec.Path, Temp: "/tmp", Skills: supervisor.SkillsPath, Agent: supervisor.AgentPath}
	if spec.Sandbox == belay.SandboxContainer {
		top = spec.Path
	}
	opts := snapshot.Options{
		Index: dir.workspace("index"), Ignore: spec.Ignore, MaxBytes: spec.MaxBytes, Owned: true, Owner: w.owner, Skipped: w.left.skip, Ignored: w.left.ignore,
	}
	w.files = snapshot.Open(w.objects, top, opts)
	if spec.Sandbox == belay.SandboxBubblewrap { // its overlay lasts as long as the process
		source := spec.Path + " " + cmp.Or(spec.SharedCache, spec.Cache)
		w.files = workdir.New(w.objects, workdir.Place{Files: top, Bases: dir.shared("bases"), Source: source, Mode: workdir.Mode(spec.Overlay)}, opts)
	}
	ws, err := w.ownSpec(proxy)
	if err != nil {
		return nil, err
	}
	switch spec.Sandbox {
	case belay.SandboxContainer:
		if spec.Agent {
			err = container.MakeDir(w.agentDir(), w.owner)
		}
		if err := cmp.Or(err, w.markMade()); err != nil {
			return nil, err
		}
		return container.Open(ctx, ws, w.owner)
	case belay.SandboxNone:
		w.paths = belay.Paths{Top: top, Temp: ws.Scratch, Skills: w.unpacked(spec.Skills), Agent: w.agentDir()}
		return local.Environment{}.Open(ctx, ws)
	default:
		if spec.Skills != "" {
			ws.Mounts = append(ws.Mounts, belay.Mount{From: w.unpacked(spec.Skills), To: w.paths.Skills})
		}
		if spec.Agent {
			ws.Mounts = append(ws.Mounts, belay.Mount{From: w.agentDir(), To: w.paths.Agent, Writable: true})
		}
		return sandbox.Environment{Hidden: dir.top}.Open(ctx, ws)
	}
}

// ownSpec returns the spec with this machine's paths and toolchains.
func (w *workspace) ownSpec(proxy belay.Proxy) (belay.WorkspaceSpec, error) {
	spec, dir := w.spec, w.dir
	ws := belay.WorkspaceSpec{
		Files: w.files, Scratch: dir.workspace("scratch"), Cache: dir.workspace("scratch", "cache"), Path: spec.Path, WorkDir: spec.WorkDir,
		Env: hostenv.Env(spec.Env).Portable(), Granted: spec.Granted, Network: spec.Network, Hidden: spec.Hidden, PrivateHome: spec.PrivateHome,
		Resources: belay.Resources{Memory: belay.Size(spec.Memory), CPUs: spec.CPUs, Processes: spec.Processes},
	}
	if spec.Proxy {
		ws.Proxy = proxy
	}
	if spec.Cache != "" {
		ws.Cache = markUsed(dir.shared("caches", spec.Cache))
	}
	if spec.SharedCache != "" {
		ws.SharedCache = markUsed(dir.shared("caches", spec.SharedCache))
	}
	switch {
	case spec.Sandbox == belay.SandboxContainer:
	case spec.Root == "":
		ws.Env = slices.Concat(hostenv.Capture(), ws.Env)
	case spec.WritableRoot:
		ws.Env, ws.Root, ws.User, ws.WritableRoot = spec.Env, dir.workspace("root"), spec.User, true
	default:
		ws.Env, ws.Root, ws.User = spec.Env, w.unpacked(spec.Root), spec.User
	}

	err := cmp.Or(disk.RemoveAll(dir.secrets()), os.MkdirAll(filepath.Dir(w.agentDir()), 0o755))
	if spec.Agent {
		err = cmp.Or(err, os.MkdirAll(w.agentDir(), 0o700))
	}
	if len(spec.SecretFiles) > 0 {
		err = cmp.Or(err, os.Mkdir(dir.secrets(), 0o700))
	}
	for name, content := range spec.SecretFiles {
		copied := filepath.Join(dir.secrets(), fmt.Sprint(len(ws.SecretFiles)))
		ws.SecretFiles = append(ws.SecretFiles, belay.Mount{From: copied, To: name})
		if err == nil {
			err = os.WriteFile(copied, content, 0o600)
		}
	}
	return ws, err
}

func (w *workspace) agentDir() string {
	if w.spec.Sandbox == belay.SandboxContainer {
		return supervisor.AgentPath
	}
	return w.dir.workspace("agent")
}

// unpacked returns where [snapshot.Unpack] puts a snapshot.
func (w *workspace) unpacked(name string) string {
	return filepath.Join(markUsed(w.dir.shared("images", name)), "files")
}

// storeOf returns where a part's objects are. Those of an agent's state are not shared, or kept.
func (w *workspace) storeOf(part protocol.Part) cas.Dir {
	if part == protocol.Agent {
		return cas.Dir(w.dir.workspace("agent-objects"))
	}
	return w.objects
}

// leftOut collects the paths that snapshots leave out.
type leftOut struct {
	mu      sync.Mutex
	skipped [][2]string
	ignored []string
}

// maxLeftOut bounds each list in a reply.
const maxLeftOut = 1000

func (l *leftOut) skip(path, why string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.skipped = append(l.skipped[:min(len(l.skipped), maxLeftOut)], [2]string{path, why})
}

func (l *leftOut) ignore(path string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.ignored = append(l.ignored[:min(len(l.ignored), maxLeftOut)], path)
}

// moveTo empties the lists into a reply.
func (l *leftOut) moveTo(r *protocol.Reply) {
	l.mu.Lock()
	defer l.mu.Unlock()
	r.Skipped, r.Ignored, l.skipped, l.ignored = l.skipped, l.ignored, nil, nil
}
