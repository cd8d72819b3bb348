package supervisor

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"syscall"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/base/lockfile"
)

// Where confined commands find these, in every fork and on every machine.
// At another path, some agents would write into the place that they had before.
const (
	SkillsPath = "/var/lib/belay/skills"
	AgentPath  = "/var/lib/belay/agent"
)

// A Launch says how to start a supervisor.
type Launch struct {
	// Wrapper is the command line that runs the supervisor's, if any.
	Wrapper []string
	// Dir and Env are given to every command. A later variable wins.
	Dir string
	Env []string
	// Root, if set, confines file operations to a directory.
	Root string
	// User, if set, is who the supervisor runs as.
	User *syscall.Credential
	// PretendOwnership has commands succeed in giving a file, or themselves, to another user,
	// which does nothing. Package managers do both, and a sandbox has only one user.
	PretendOwnership bool
	// Overlay is where commands find the workspace, if that is one.
	Overlay string
	// Connect, if set, sets up the supervisor's network before its first command.
	Connect func(context.Context, Network) (disconnect func(), _ error)
}

// unattended tells programs that nobody is there to page, edit or answer.
var unattended = []string{"TERM=dumb", "NO_COLOR=1", "PAGER=cat", "GIT_PAGER=cat", "GIT_EDITOR=true", "GIT_TERMINAL_PROMPT=0"}

// A Workspace is a directory on this machine with a supervisor at work in it.
// The supervisor starts when it is first needed.
type Workspace struct {
	belay.Files
	mark string
	// isolated says that no process outlives a supervisor that exits by itself.
	isolated bool
	// before and after are added before and after a launch's variables.
	before, after []string
	// resources is nil for programs on the host, which have no limits.
	resources *belay.Resources
	launch    func() (Launch, error)
	lock      *os.File

	mu     sync.Mutex
	client *client
	closed bool
}

var _ belay.Workspace = (*Workspace)(nil)

// Open takes over a workspace from whoever had it last, and ends what they left
// running. It calls launch before each start of a supervisor.
func Open(ctx context.Context, spec belay.WorkspaceSpec, launch func() (Launch, error)) (*Workspace, error) {
	return open(ctx, spec, launch, false)
}

// OpenIsolated is [Open] for a supervisor that is the first process of a namespace, and takes the others with it.
// That mostly spares a search through all of the machine's processes.
func OpenIsolated(ctx context.Context, spec belay.WorkspaceSpec, launch func() (Launch, error)) (*Workspace, error) {
	return open(ctx, spec, launch, true)
}

func open(ctx context.Context, spec belay.WorkspaceSpec, launch func() (Launch, error), isolated bool) (*Workspace, error) {
	if err := os.MkdirAll(spec.Scratch, 0o700); err != nil {
		return nil, err
	}
	lockPath := filepath.Join(spec.Scratch, "lock")
	_, err := os.Stat(lockPath)
	isNew := errors.Is(err, os.ErrNotExist)
	// The supervisor of a dead worker holds the lock until it has cleaned up.
	lock, err := lockfile.Wait(ctx, lockPath, lockfile.Exclusive)
	if err != nil {
		return nil, err
	}
	w := &Workspace{
		Files: spec.Files, mark: markOf(spec.Scratch), isolated: isolated, before: unattended, after: spec.Granted, resources: &spec.Resources, launch: launch, lock: lock,
	}
	if !isolated || !isNew {
		killMarked(w.mark)
	}
	return w, nil
}

// OpenHost returns a supervisor with no files, for programs that run beside a
// workspace and must not outlive the worker. They start in dir, with only env.
func OpenHost(ctx context.Context, dir string, env []string) (*Workspace, error) {
	w, err := Open(ctx, belay.WorkspaceSpec{Scratch: dir}, func() (Launch, error) { return Launch{Dir: dir, Env: env}, nil })
	if err == nil {
		w.before, w.resources = nil, nil
	}
	return w, err
}

// Run implements [belay.Workspace].
func (w *Workspace) Run(ctx context.Context, cmd belay.Command) (belay.Exit, error) {
	if len(cmd.Args) == 0 {
		return belay.Exit{}, errors.New("run a command: it has no arguments")
	}
	r, err := w.call(ctx, request{Op: opRun, Args: cmd.Args, Env: cmd.Env, Input: cmd.Stdin != nil, SplitOutput: cmd.Stderr != nil, Terminal: cmd.Terminal, Resident: cmd.Resident}, cmd)
	if err == nil {
		err = r.err("run", cmd.Args[0])
	}
	return belay.Exit{Code: r.Code, Background: r.Background}, err
}

// ReadFile implements [belay.Workspace].
func (w *Workspace) ReadFile(ctx context.Context, path string, limit int64) ([]byte, error) {
	r, err := w.call(ctx, request{Op: opRead, Path: path, Limit: limit}, belay.Command{})
	if err != nil {
		return nil, err
	}
	return r.Data, r.err("read", path)
}

// WriteFile implements [belay.Workspace].
func (w *Workspace) WriteFile(ctx context.Context, path string, data []byte) error {
	r, err := w.call(ctx, request{Op: opWrite, Path: path, Data: data}, belay.Command{})
	if err != nil {
		return err
	}
	return r.err("write", path)
}

// Start starts the supervisor now, so that the first call need not wait for that.
func (w *Workspace) Start(ctx context.Context) error {
	_, err := w.start(ctx)
	return err
}

// Restore implements [belay.Workspace].
func (w *Workspace) Restore(ctx context.Context, snapshot string) error {
	w.stop()
	return w.Files.Restore(ctx, snapshot)
}

// Close implements [belay.Workspace].
func (w *Workspace) Close() error {
	w.mu.Lock()
	w.closed = true
	w.mu.Unlock()
	w.stop()
	return w.lock.Close()
}

func (w *Workspace) call(ctx context.Context, req request, streams belay.Command) (reply, error) {
	c, err := w.start(ctx)
	if errors.Is(err, belay.ErrInvalid) {
		return reply{}, err
	}
	if err != nil {
		return reply{}, fmt.Errorf("start the environment: %v", err) //nolint:errorlint // must not pass for the caller's PathError
	}
	return c.call(ctx, req, streams)
}

func (w *Workspace) start(ctx context.Context) (*client, error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	// With no files to roll back, a supervisor that has died is simply replaced.
	if w.client != nil && (w.Files != nil || !w.client.dead()) {
		return w.client, nil
	}
	if w.closed {
		return nil, os.ErrClosed
	}
	l, err := w.launch()
	if err != nil {
		return nil, err
	}
	l.Env = slices.Concat(w.before, l.Env, w.after, []string{markVariable + "=" + w.mark})
	confined := confine(w.mark, w.resources)
	if w.client, err = launch(ctx, l, w.lock, confined); err != nil {
		confined.group.Remove()
	}
	return w.client, err
}

func (w *Workspace) stop() {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.client != nil {
		w.client.close()
		w.client.disconnect()
		if !w.isolated || !w.client.cmd.ProcessState.Success() {
			killMarked(w.mark)
		}
		w.client.confinement.group.Remove()
		w.client = nil
	}
}
