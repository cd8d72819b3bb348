package session

import (
	"context"
	"reflect"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/base/disk"
	"github.com/belay/belay/internal/base/secret"
	"github.com/belay/belay/internal/files/workdir"
	"github.com/belay/belay/internal/runtime/services"
	"github.com/belay/belay/internal/runtime/supervisor"
	"github.com/belay/belay/internal/store"
)

// Paths says where commands find things. On another machine, that is known once the workspace is open.
func (s *Session) Paths() belay.Paths {
	if remote := s.Remote(); remote != nil {
		return remote.Paths()
	}
	paths := belay.Paths{Top: s.Dir.Files(), Temp: s.Dir.Scratch(), Agent: s.Dir.Agent()}
	if s.Capabilities.Isolated {
		paths.Top, paths.Temp = s.Spec.Path, "/tmp"
	}
	if s.Capabilities.Mounts {
		paths.Skills, paths.Agent = supervisor.SkillsPath, supervisor.AgentPath
	}
	return paths
}

// Remote returns the workspace if it is open on another machine, or else nil.
func (s *Session) Remote() belay.RemoteWorkspace {
	remote, _ := s.Workspace.(belay.RemoteWorkspace)
	return remote
}

// IsOpen reports whether the session has a workspace that can be reached.
func (s *Session) IsOpen() bool {
	return s.Workspace != nil && (s.Remote() == nil || !s.Remote().Lost())
}

// OpenWorkspace gives the session a workspace with some access, unless it has one.
func (s *Session) OpenWorkspace(ctx context.Context, o Opener, access Access) error {
	if s.IsOpen() && reflect.DeepEqual(s.Access, access) {
		return nil
	}
	s.CloseWorkspace()
	env, err := o.Environments.Find(s.Spec.Profile.Environment)
	if err != nil {
		return err
	}
	if can := env.Capabilities(); can != s.Capabilities { // the config file has changed
		s.Capabilities = can
	}
	spec, err := o.describe(ctx, s.Spec, s.Dir, access, s.Capabilities)
	if err != nil {
		return err
	}
	s.Files, s.Access, s.proxy = o.files(env, s.Spec, s.Dir, &s.Skipped), access, newProxy(s.Spec, access, &s.Traffic)
	spec.Files, spec.Proxy = s.Files, s.proxy
	if remote, ok := env.(belay.RemoteEnvironment); ok {
		err = s.openRemote(ctx, o, remote, spec)
	} else {
		err = s.open(ctx, env, spec)
	}
	if err != nil {
		s.proxy.Close()
		s.CloseWorkspace()
	}
	return err
}

func (s *Session) open(ctx context.Context, env belay.Environment, spec belay.WorkspaceSpec) error {
	workspace, err := env.Open(ctx, spec)
	if err == nil {
		s.Workspace = workspace
	}
	return err
}

func (s *Session) openRemote(ctx context.Context, o Opener, env belay.RemoteEnvironment, spec belay.WorkspaceSpec) error {
	p := s.Spec.Profile
	needed := belay.MachineSpec{Run: s.Run, Host: s.Host, Image: s.Spec.MachineImage, Resources: p.Resources}
	return o.Acquire(ctx, p.Environment, env, needed, func(m belay.Machine) error {
		spec.Remote.Machine = m
		err := s.open(ctx, env, spec)
		if err == nil && s.Run == "" {
			stop := o.Keep(ctx, m.Key)
			s.release = func() {
				stop()
				_ = o.Release(context.WithoutCancel(ctx), store.Placement{Machine: m, Environment: p.Environment}, "its command has ended") // or a worker does, later
			}
		}
		return err
	})
}

// SnapshotRoot records what commands have installed outside the workspace, and returns the new [Access.Root].
// The caller holds the store.
func (s *Session) SnapshotRoot(ctx context.Context, o Opener) (root string, err error) {
	if remote := s.Remote(); remote != nil {
		root, err = remote.SnapshotRoot(ctx)
	} else {
		root, err = o.ownRoot(s.Dir).Snapshot(ctx)
	}
	s.Access.Root = root
	return root, err
}

// Restore ends every process in the open workspace, and puts it at a snapshot.
func (s *Session) Restore(ctx context.Context, snapshot string) error {
	err := s.restore(ctx, snapshot)
	if err == nil {
		s.AdmitVisitors()
	}
	return err
}

func (s *Session) restore(ctx context.Context, snapshot string) error {
	s.leave()
	s.Restored = true
	if err := s.Workspace.Restore(ctx, snapshot); err != nil {
		return err
	}
	s.At = snapshot
	return nil
}

// AdmitVisitors makes a workspace that has been restored the [Live] one.
func (s *Session) AdmitVisitors() { s.live.CompareAndSwap(nil, &Live{s.Workspace, s.Mask}) }

// WarmUp opens the workspace at a snapshot before anything needs it, and admits no visitor yet. It
// leaves it closed after a failure or a panic, which the step that needs it will meet again and report.
func (s *Session) WarmUp(ctx context.Context, o Opener, access Access, snapshot string) {
	var err error
	defer func() {
		if recover() != nil || err != nil {
			s.CloseWorkspace()
		}
	}()
	if err = s.OpenWorkspace(ctx, o, access); err == nil {
		err = s.restore(ctx, snapshot)
	}
	if supervised, ok := s.Workspace.(*supervisor.Workspace); ok && err == nil {
		err = supervised.Start(ctx)
	}
}

// StartServices starts those of the profile's services that are not running.
func (s *Session) StartServices(ctx context.Context) error {
	return s.Services.Start(ctx, s.ServicePlace(), s.Spec.Profile.Services)
}

// ServicePlace returns where the run's services are.
func (s *Session) ServicePlace() services.Place {
	return services.Place{Workspace: s.Workspace, Logs: s.Paths().Temp, Mask: s.Mask}
}

// CloseWorkspace ends the processes in the workspace, and leaves its files.
func (s *Session) CloseWorkspace() {
	if s.Workspace != nil {
		s.proxy.Close() // first, since a process that is told to end may have something to send
	}
	s.leave()
	if s.Workspace != nil {
		_ = s.Workspace.Close()           // the next Open cleans up after one that failed
		_ = disk.RemoveAll(s.Dir.Agent()) // what is worth keeping of it is stored, and the rest may hold a secret
	}
	if files, ok := s.Files.(*workdir.Dir); ok {
		files.Close()
	}
	if s.release != nil {
		s.release()
	}
	s.Workspace, s.release = nil, nil
}

// leave stops what the session runs in the workspace, and forgets what is in that.
func (s *Session) leave() {
	s.live.Store(nil)
	s.StopAgent()
	s.Services.Stop()
	s.At, s.GitRefreshed = "", false
}

// Exceeded says what the limits on resources have ended since it was last called.
func (s *Session) Exceeded() []string {
	if limited, ok := s.Workspace.(interface{ Exceeded() []string }); ok {
		return limited.Exceeded()
	}
	return nil
}

// Live is a workspace from one restore to the next.
type Live struct {
	belay.Access
	Mask secret.Mask
}

// Live returns the workspace if commands can run in it now, or else nil. It may be called from any goroutine.
func (s *Session) Live() *Live { return s.live.Load() }
