package calls

import (
	"cmp"
	"context"
	"io/fs"
	"maps"
	"os"
	"slices"
	"strings"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/base/hosts"
	"github.com/belay/belay/internal/base/text"
	"github.com/belay/belay/internal/run"
	"github.com/belay/belay/internal/runtime/attempt"
	"github.com/belay/belay/internal/tools"
)

// firstStartFailures bounds the tries at an MCP server that has never worked, since
// that is more likely a mistake than an outage.
const firstStartFailures = 3

// browserServer stands among the names of MCP servers, none of which it can be.
const browserServer = ""

// Toolset returns the tools that the run's agent is offered.
func Toolset(ctx context.Context, a *attempt.Attempt) (tools.Set, error) {
	p := a.Spec.Profile
	profiles := map[string]string{}
	for _, name := range p.Delegates {
		profiles[name] = a.Spec.Delegates[name].Profile.Description
	}
	profiles[strings.ToLower(p.Name)] = "an agent like you"
	all := slices.Concat(a.Deps.Tools, tools.Family(profiles))
	if a.Session.Capabilities.Proxy {
		all = append(all, tools.Access(hosts.Allowed(p), a.Record.IsChild()))
	}
	if len(a.Spec.Skills) > 0 {
		all = append(all, tools.Skills(a.Spec.Skills, func(ctx context.Context) (fs.FS, string, error) { return openSkills(ctx, a) }))
	}
	servers := slices.Sorted(maps.Keys(p.MCPServers))
	if p.Browser {
		servers = append(servers, browserServer)
	}
	for _, name := range servers {
		remote, err := serverTools(ctx, a, name)
		if err != nil {
			return nil, err
		}
		all = append(all, remote...)
	}
	// A run that is under way is not ended for the rules that it started with.
	if own := a.Session.Policies[len(a.Session.Policies)-1]; a.Record.PaidTurns == 0 || a.Spec.Revision > 0 {
		if err := own.Check(all.Describe()); err != nil {
			return nil, run.Fail(err.Error())
		}
	}
	seen := map[string]bool{}
	return slices.DeleteFunc(all, func(tool tools.Tool) bool {
		unwanted := seen[tool.Name] || p.ReadOnly && (tool.Effect == tools.Writes || tool.Changes) || !offers(a.Spec, tool.Name)
		seen[tool.Name] = true
		return unwanted
	}), nil
}

// offers reports whether a run, and every run above it, has a tool.
func offers(spec run.Spec, name string) bool {
	if name == tools.ChildName {
		name = run.DelegateTool // the one comes with the other
	}
	return name == tools.SkillName || !slices.ContainsFunc(spec.AllBounds(), func(b run.Bound) bool { return !text.MatchAny(b.Tools, name) })
}

func serverTools(ctx context.Context, a *attempt.Attempt, name string) (tools.Set, error) {
	spec, s := a.Spec.Profile.MCPServers[name], a.Session
	server, started := s.Servers[name]
	switch {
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
	if a.Record.PaidTurns == 0 {
		return nil, run.Retry(firstStartFailures, err.Error())
	}
	return nil, run.Retry(run.MaxFailures, err.Error())
}

func openSkills(ctx context.Context, a *attempt.Attempt) (_ fs.FS, seenAt string, _ error) {
	dir, err := a.Deps.Unpack(ctx, a.Spec.Library)
	return os.DirFS(dir), cmp.Or(a.Session.Paths().Skills, dir), err
}
