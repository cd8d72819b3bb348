package session

import (
	"context"
	"reflect"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/base/disk"
	"github.com/belay/belay/internal/base/secret"
	"github.com/belay/belay/internal/runtime/services"
)

// Top returns the top of the workspace as commands see it.
func (s *Session) Top() string {
	if s.Capabilities.Isolated {
		return s.Spec.Path
	}
	return s.Dir.Files()
}

// OpenWorkspace gives the session a workspace with some access, unless it has one.
func (s *Session) OpenWorkspace(ctx context.Context, o Opener, access Access) error {
	if s.Workspace != nil && reflect.DeepEqual(s.Access, access) {
		return nil
	}
	s.CloseWorkspace()
	files, proxy := o.Files(s.Spec, s.Dir, &s.Skipped), NewProxy(s.Spec, access, &s.Traffic)
	workspace, err := o.Open(ctx, s.Spec, s.Dir, files, access, proxy)
	if err != nil {
		proxy.Close()
		return err
	}
	s.Workspace, s.Files, s.Access, s.proxy = workspace, files, access, proxy
	return nil
}

// Restore ends every process in the open workspace, and puts it at a snapshot.
func (s *Session) Restore(ctx context.Context, snapshot string) error {
	s.leave()
	s.Restored = true
	if err := s.Workspace.Restore(ctx, snapshot); err != nil {
		return err
	}
	s.At = snapshot
	s.live.Store(&Live{s.Workspace, s.Mask})
	return nil
}

// StartServices starts those of the profile's services that are not running.
func (s *Session) StartServices(ctx context.Context) error {
	return s.Services.Start(ctx, s.ServicePlace(), s.Spec.Profile.Services)
}

// ServicePlace returns where the run's services are.
func (s *Session) ServicePlace() services.Place {
	at := services.Place{Workspace: s.Workspace, Logs: "/tmp", Mask: s.Mask}
	if !s.Capabilities.Isolated {
		at.Logs = s.Dir.Scratch()
	}
	return at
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
	s.Workspace = nil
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
