package outside

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"path"
	"slices"
	"strings"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/agent"
	"github.com/belay/belay/internal/agent/gateway"
	"github.com/belay/belay/internal/base/ignore"
	"github.com/belay/belay/internal/config"
	"github.com/belay/belay/internal/files/snapshot"
	"github.com/belay/belay/internal/model"
	"github.com/belay/belay/internal/run"
	"github.com/belay/belay/internal/runtime/attempt"
	"github.com/belay/belay/internal/runtime/calls"
	"github.com/belay/belay/internal/runtime/session"
	"github.com/belay/belay/internal/tools"
)

// start starts the run's agent, in the state that it was last in if it can be.
func (t *turn) start(ctx context.Context) (*process, error) {
	was, name, top := &t.Out.State.Agent, t.Spec.Profile.Agent, t.Session.Paths().Top
	if was.Name != name || was.Top != top || was.Conversation == "" {
		*was = run.Agent{Name: name, Top: top, Busy: was.Busy, Asked: was.Asked}
	}
	offered, err := calls.Toolset(ctx, t.Attempt)
	if err == nil {
		err = restoreHome(ctx, t.Deps.Objects, t.Session.Dir.Agent(), was.Home)
	}
	if err != nil {
		return nil, err
	}
	// It has tools of its own for commands and files.
	offered = slices.DeleteFunc(offered, func(tool tools.Tool) bool {
		return slices.Contains([]string{"bash", "read", "write", "edit", tools.WaitName}, tool.Name)
	})

	limited, cancel := context.WithTimeoutCause(ctx, t.silenceLimit, fmt.Errorf("it did not answer for %s", t.silenceLimit))
	defer cancel()
	p, err := launch{t.Deps, t.Session, t.agent, t.model, offered.Describe(), was.Conversation}.start(limited)
	switch {
	case err == nil && !t.agent.Recap:
		was.Conversation = p.Describe().Conversation
	case err != nil && ctx.Err() == nil && !errors.Is(err, belay.ErrInvalid) && !errors.Is(err, belay.ErrUnreachable):
		err = t.failure(fmt.Errorf("did not start: %w", err))
	}
	return p, err
}

// Describe starts the agent that a session's spec names, and stops it again. The caller closes the session.
func Describe(ctx context.Context, deps *attempt.Deps, s *session.Session) (agent.Description, error) {
	spec := s.Spec
	preset, agentErr := agent.Lookup(spec.Profile)
	settings, configErr := config.Load(deps.Home.Config())
	if err := errors.Join(agentErr, configErr); err != nil {
		return agent.Description{}, err
	}
	if err := s.OpenWorkspace(ctx, deps.Opener, session.Access{Network: spec.Profile.Network, Secrets: true}); err != nil {
		return agent.Description{}, err
	}
	m, _ := settings.Lookup(spec.Profile.Model) // it may need none
	p, err := launch{deps: deps, session: s, agent: preset, model: m}.start(ctx)
	if err != nil {
		return agent.Description{}, err
	}
	return p.Describe(), p.Stop(nil)
}

// A launch is all that it takes to start an agent.
type launch struct {
	deps    *attempt.Deps
	session *session.Session
	agent   belay.Agent
	// model is the zero value for an agent with its own login.
	model config.Model
	tools []model.Tool
	// conversation, if set, is the one to load.
	conversation string
}

// start opens a gateway in the workspace, and starts the agent behind it.
func (l launch) start(ctx context.Context) (*process, error) {
	s := l.session
	listener, ok := s.Workspace.(interface {
		Listen(context.Context) (net.Listener, error)
	})
	if !ok {
		return nil, belay.Invalid("the environment %s cannot run an outside agent, since its workspace has no Listen method", s.Spec.Profile.Environment)
	}
	socket, err := listener.Listen(ctx)
	if err != nil {
		return nil, err
	}
	p := &process{model: l.model.ID, gateway: gateway.Open(socket, l.tools, s.Confined(), s.Mask)}
	filled, err := agent.Fill(l.agent, l.values(p.gateway))
	if err == nil {
		err = writeFiles(s.Dir.Agent(), filled.Files)
	}
	if err == nil && s.Remote() != nil {
		err = s.Remote().SendAgent(ctx)
	}
	if err == nil {
		p.Session, err = l.deps.StartAgent(ctx, agent.Launch{
			Protocol: l.agent.Protocol, Where: s.Workspace, Args: filled.Args, Env: append(filled.Env, "NO_PROXY=127.0.0.1", "no_proxy=127.0.0.1"),
			Dir: path.Join(s.Paths().Top, s.Spec.WorkDir), Conversation: l.conversation, Bridge: p.gateway.Bridge, Token: p.gateway.Token,
		})
	}
	if err != nil {
		p.gateway.Close()
		return nil, err
	}
	rules := slices.Clone(l.agent.Ignore)
	for name := range filled.Files {
		rules = append(rules, ignore.Literal(name))
	}
	opts := snapshot.Options{Ignore: strings.Join(rules, "\n"), MaxBytes: s.Spec.MaxBytes, Owned: true}
	if !s.Mask.Empty() {
		opts.Filter = refuseSecrets(s.Mask)
	}
	p.home = snapshot.Open(l.deps.Objects, s.Dir.Agent(), opts)
	return p, nil
}

func (l launch) values(g *gateway.Gateway) agent.Values {
	values := agent.Values{State: l.session.Paths().Agent, Secrets: session.SecretVariables(l.session.Spec.Profile)}
	if m := l.model; m.ID != "" {
		values.Gateway, values.Token, values.Model, values.Format = g.URL, g.Token, m.Name, string(m.Provider.Format)
		values.Window, values.MaxOutput = cmp.Or(m.Window, 128_000), min(cmp.Or(m.MaxOutput, 16_000), 32_000)
	}
	return values
}
