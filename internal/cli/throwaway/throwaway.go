// Package throwaway runs a command in a copy of a checkpoint that nothing keeps.
package throwaway

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"slices"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/agent"
	"github.com/belay/belay/internal/base/hostenv"
	"github.com/belay/belay/internal/base/hosts"
	"github.com/belay/belay/internal/config"
	"github.com/belay/belay/internal/config/home"
	"github.com/belay/belay/internal/providers"
	"github.com/belay/belay/internal/run"
	"github.com/belay/belay/internal/runtime/attempt"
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
	var exit belay.Exit
	err := inSession(ctx, dir, func(s *session.Session, opener session.Opener) error {
		rec, err := opener.Store.Run(ctx, id)
		if err != nil {
			return err
		}
		spec, specErr := state.Load[run.Spec](ctx, opener.Objects, rec.Spec)
		at, stateErr := state.Named(ctx, opener.Objects, stateHash)
		if err := errors.Join(specErr, stateErr); err != nil {
			return err
		}
		s.Spec = spec
		s.Spec.Profile.Allow = slices.Concat(spec.Profile.Allow, more.Allow)
		if err := s.OpenWorkspace(ctx, opener, session.Access{Network: more.Network, ReadOnly: spec.Profile.ReadOnly, Root: spec.RootIn(at)}); err != nil {
			return err
		}
		if err := s.Restore(ctx, at.Workspace); err != nil {
			return fmt.Errorf("run %s: %w", id, err)
		}
		exit, err = s.Workspace.Run(ctx, cmd)
		for _, problem := range s.Traffic.Problems() {
			note(problem.String())
		}
		if errors.Is(err, fs.ErrNotExist) {
			return belay.Invalid("there is no program %q in the run's environment; for a command line, use: -- sh -c '…'", cmd.Args[0])
		}
		return err
	})
	return exit.Code, err
}

// inSession calls use with a session of no run, which has yet to be given a spec.
func inSession(ctx context.Context, dir home.Dir, use func(*session.Session, session.Opener) error) error {
	s, err := store.Open(ctx, dir.Store())
	if err != nil {
		return err
	}
	defer s.Close()
	temp, remove, err := dir.MakeTemp()
	if err != nil {
		return err
	}
	defer remove()
	throwaway := &session.Session{Dir: home.Workspace(temp)}
	defer throwaway.Close()
	return use(throwaway, session.NewOpener(dir, s, providers.Environments(dir, nil)))
}

// emptySpec returns that of a run with no files.
func emptySpec(dir home.Dir, profile belay.Profile) run.Spec {
	settings, _ := config.Load(dir.Config()) // opening the environment reports a broken file
	spec := run.Spec{ResolvedProfile: run.ResolvedProfile{Profile: profile}, Path: "/workspace", Env: hostenv.Capture()}
	if entry := settings.Remotes()[profile.Environment]; entry.Create != "" {
		spec.MachineImage = cmp.Or(profile.Image, entry.Image)
	}
	return spec
}

// Try runs a shell in an environment, as a run would. Host, if set, is the one of its hosts to use.
func Try(ctx context.Context, dir home.Dir, environment, host string) error {
	return inSession(ctx, dir, func(s *session.Session, opener session.Opener) error {
		s.Spec, s.Host = emptySpec(dir, belay.Profile{Environment: environment}), host
		if err := s.OpenWorkspace(ctx, opener, session.Access{}); err != nil {
			return err
		}
		var output bytes.Buffer
		exit, err := s.Workspace.Run(ctx, belay.Command{Args: []string{"sh", "-c", "true"}, Output: &output})
		if err == nil && exit.Code != 0 {
			err = fmt.Errorf("sh ended with status %d: %s", exit.Code, output.Bytes())
		}
		return err
	})
}

// DescribeAgent starts a profile's agent on an empty directory, and returns what it says of itself.
func DescribeAgent(ctx context.Context, dir home.Dir, profile belay.Profile) (described agent.Description, _ error) {
	err := inSession(ctx, dir, func(s *session.Session, opener session.Opener) (err error) {
		s.Spec = emptySpec(dir, profile)
		described, err = outside.Describe(ctx, &attempt.Deps{Opener: opener, StartAgent: providers.StartAgent}, s)
		return err
	})
	return described, err
}
