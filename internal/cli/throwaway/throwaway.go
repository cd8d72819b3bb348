// Package throwaway runs a command in a copy of a checkpoint that nothing keeps.
package throwaway

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"slices"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/agent"
	"github.com/belay/belay/internal/base/hostenv"
	"github.com/belay/belay/internal/base/hosts"
	"github.com/belay/belay/internal/config/home"
	"github.com/belay/belay/internal/providers"
	"github.com/belay/belay/internal/run"
	"github.com/belay/belay/internal/runtime/attempt"
	"github.com/belay/belay/internal/runtime/egress"
	"github.com/belay/belay/internal/runtime/outside"
	"github.com/belay/belay/internal/runtime/session"
	"github.com/belay/belay/internal/store"
	"github.com/belay/belay/internal/store/state"
)

// Access is what a command may reach beyond what its run may.
type Access struct {
	Network bool
	Allow   []string
}

// Run runs cmd on the files of one of a run's states, in the run's environment. It needs no
// server, and gives no secrets. Note is told of each host that could not be reached.
func Run(ctx context.Context, dir home.Dir, id, stateHash string, more Access, cmd belay.Command, note func(string)) (code int, _ error) {
	if _, err := hosts.ParseList(more.Allow); err != nil {
		return 0, belay.Invalid("%w", err)
	}
	s, err := store.Open(ctx, dir.Store())
	if err != nil {
		return 0, err
	}
	defer s.Close()
	rec, err := s.Run(ctx, id)
	if err != nil {
		return 0, err
	}
	spec, specErr := state.Load[run.Spec](ctx, s.Objects, rec.Spec)
	at, stateErr := state.Named(ctx, s.Objects, stateHash)
	if err := errors.Join(specErr, stateErr); err != nil {
		return 0, err
	}

	temp, remove, err := dir.MakeTemp()
	if err != nil {
		return 0, err
	}
	defer remove()
	opener, copyDir := session.Opener{Home: dir, Objects: s.Objects, Environments: providers.Environments(dir)}, home.Workspace(temp)
	spec.Profile.Allow = slices.Concat(spec.Profile.Allow, more.Allow)
	access, traffic := session.Access{Network: more.Network, ReadOnly: spec.Profile.ReadOnly}, new(egress.Journal)
	proxy := session.NewProxy(spec, access, traffic)
	defer proxy.Close()
	w, err := opener.Open(ctx, spec, copyDir, opener.Files(spec, copyDir, nil), access, proxy)
	if err != nil {
		return 0, err
	}
	defer w.Close()
	if err := w.Restore(ctx, at.Workspace); err != nil {
		return 0, fmt.Errorf("run %s: %w", id, err)
	}

	exit, err := w.Run(ctx, cmd)
	for _, problem := range traffic.Problems() {
		note(problem.String())
	}
	if errors.Is(err, fs.ErrNotExist) {
		return 0, belay.Invalid("there is no program %q in the run's environment; for a command line, use: -- sh -c '…'", cmd.Args[0])
	}
	return exit.Code, err
}

// DescribeAgent starts a profile's agent on an empty directory, and returns what it says of itself.
func DescribeAgent(ctx context.Context, dir home.Dir, profile belay.Profile) (agent.Description, error) {
	temp, remove, err := dir.MakeTemp()
	if err != nil {
		return agent.Description{}, err
	}
	defer remove()
	deps := &attempt.Deps{Opener: session.Opener{Home: dir, Environments: providers.Environments(dir)}, StartAgent: providers.StartAgent}
	spec := run.Spec{ResolvedProfile: run.ResolvedProfile{Profile: profile}, Path: "/workspace", Env: hostenv.Capture()}
	return outside.Describe(ctx, deps, spec, home.Workspace(temp))
}
