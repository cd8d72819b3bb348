// Package session holds what a worker keeps of a run between steps: its
// directory, its processes and its settings. All of that is a cache.
package session

import (
	"context"
	"sync"
	"sync/atomic"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/base/hostenv"
	"github.com/belay/belay/internal/config/home"
	"github.com/belay/belay/internal/files/snapshot"
	"github.com/belay/belay/internal/model"
	"github.com/belay/belay/internal/run/step"
	"github.com/belay/belay/internal/runtime/egress"
	"github.com/belay/belay/internal/runtime/services"
	"github.com/belay/belay/internal/runtime/supervisor"
	"github.com/belay/belay/internal/store/state"
	"github.com/belay/belay/internal/tools"
)

// A Session belongs to one attempt at a time. See [Sessions.Acquire].
type Session struct {
	// Run is the run's id. It is empty for a session that only serves one command, and Host may then say where.
	Run, Host string
	Dir       home.Workspace
	Settings
	Transcript state.Transcript
	// Encodings holds the transcript as the model was last sent it.
	Encodings model.Encodings
	// Early holds, in order, the results of the calls that have run before their steps.
	Early []EarlyResult
	// Traffic hears of what the run's commands do on the network.
	Traffic egress.Journal

	live atomic.Pointer[Live]
	// visitors counts the visits that are under way, editors those that may change files, and edits such that have ended.
	visitors, editors, edits atomic.Int64

	// filesMu guards the rest. Every attempt holds it, except while it waits for a model.
	filesMu sync.Mutex
	// Workspace is nil until it is opened, on Files and with Access.
	Workspace belay.Workspace
	Files     belay.Files
	Access    Access
	Skipped   snapshot.Skips
	// At is the snapshot that this process left the workspace at, or "" if it may hold anything.
	At string
	// Restored says that the workspace's processes were ended, and that no attempt has taken note of it.
	Restored bool
	Services services.Set
	// GitRefreshed says that git has looked at the files since they were restored.
	GitRefreshed bool
	// Agent is the process of an outside agent, and Servers holds the MCP servers that have been started.
	Agent   interface{ Stop(error) error }
	Servers map[string]tools.Server
	host    *supervisor.Workspace
	proxy   *egress.Proxy
	// release gives up the machine of a session with no run.
	release func()
}

// An EarlyResult is that of a call which ran together with one before it.
type EarlyResult struct {
	tools.Result
	Call string
	Step step.ID
}

// UnlockFiles lets others use the workspace, until the attempt calls relock.
func (s *Session) UnlockFiles() (relock func()) {
	s.filesMu.Unlock()
	return s.filesMu.Lock
}

// OnHost is the [tools.Place] of what runs on the worker itself.
func (s *Session) OnHost(ctx context.Context) (_ belay.Access, err error) {
	if s.host == nil {
		env := hostenv.Basic()
		if path := hostenv.Env(s.Spec.Env).Get("PATH"); s.Spec.Root == "" && path != "" {
			env = append(env, "PATH="+path) // that of whoever started the run
		}
		s.host, err = supervisor.OpenHost(ctx, s.Dir.Host(), env)
	}
	return s.host, err
}

// Close ends the run's processes and forgets the run.
func (s *Session) Close() {
	s.EndProcesses()
	s.Settings, s.Transcript, s.Encodings, s.Early = Settings{}, state.Transcript{}, model.Encodings{}, nil
}

// EndProcesses ends those in the workspace and those on the host.
func (s *Session) EndProcesses() {
	for _, server := range s.Servers {
		server.Close()
	}
	if s.host != nil {
		_ = s.host.Close() // as for a workspace
	}
	s.host, s.Servers = nil, map[string]tools.Server{}
	s.CloseWorkspace()
}

// StopAgent ends the outside agent, if one is running.
func (s *Session) StopAgent() {
	if s.Agent != nil {
		_ = s.Agent.Stop(nil) // its last words are of no use now
		s.Agent = nil
	}
}
