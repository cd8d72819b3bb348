package calls

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/run"
	"github.com/belay/belay/internal/runtime/attempt"
	"github.com/belay/belay/internal/tools"
)

// firstStartFailures bounds the tries at an MCP server that has never worked, since
// that is more likely a mistake than an outage.
const firstStartFailures = 3

// browserServer stands among the names of MCP servers, none of which it can be.
const browserServer = ""

// loginRecheck is how often a run that waits for a login asks its server again.
const loginRecheck = 30 * time.Second

// serverTools returns the tools of a server, which it starts if need be.
func serverTools(ctx context.Context, a *attempt.Attempt, name string) (tools.Set, error) {
	spec, s := a.Spec.Profile.MCPServers[name], a.Session
	server, started := s.Servers[name]
	switch {
	case spec.Optional && slices.Contains(a.Out.State.LeftOut, name):
		return nil, nil
	case started:
	case name == browserServer:
		server = a.Deps.Browse()
	case spec.Workspace:
		if err := a.Files.Prepare(ctx); err != nil {
			return nil, err
		}
		// It gets the placeholder of a secret that is bound to hosts, as every command does.
		spec.InheritEnv = slices.DeleteFunc(slices.Clone(spec.InheritEnv), func(name string) bool { return a.Spec.Profile.SecretHosts[name] != nil })
		server = a.Deps.Connect(name, spec, func(context.Context) (belay.Access, error) { return s.Workspace, nil })
	default:
		server = a.Deps.Connect(name, spec, s.OnHost)
	}
	listed, err := server.Tools(ctx)
	if err == nil {
		s.Servers[name] = server
		return listed, nil
	}
	server.Close()
	switch needsLogin := errors.Is(err, tools.ErrLogin); {
	case ctx.Err() != nil:
		return nil, err
	case spec.Optional:
		a.Out.State.LeftOut = append(slices.Clip(a.Out.State.LeftOut), name)
		a.Out.Tell(s.Mask.Hide("The run goes on without some tools, since Belay could not " + err.Error()))
		return nil, nil
	case needsLogin && a.Record.PaidTurns > 0:
		return nil, &run.Failure{Status: belay.Waiting, Reason: err.Error(), After: loginRecheck, Quiet: true}
	case needsLogin:
		return nil, run.Fail(err.Error())
	case a.Record.PaidTurns == 0:
		return nil, run.Retry(firstStartFailures, err.Error())
	}
	return nil, run.Retry(run.MaxFailures, err.Error())
}
