package starter

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/base/text"
	"github.com/belay/belay/internal/config"
	"github.com/belay/belay/internal/config/permit"
	"github.com/belay/belay/internal/config/profile"
	"github.com/belay/belay/internal/files/project"
	"github.com/belay/belay/internal/run"
	"github.com/belay/belay/internal/tools"
)

// addServers adds to a spec's profile those of the repository's MCP servers that it may have, and returns their names.
// It says why it leaves each of the others.
func (c *Client) addServers(ctx context.Context, settings config.Config, queue string, spec *run.Spec) (added []string, _ error) {
	p, err := c.project(*spec)
	offer, offerErr := c.offer(ctx, settings, queue)
	if err := cmp.Or(err, offerErr); err != nil {
		return nil, err
	}
	var found map[string]project.Server
	var skipped []string
	if spec.Profile.Agent == "" { // such an agent reads the repository by itself
		found, skipped, err = p.Servers(ctx)
	}
	for _, name := range slices.Sorted(maps.Keys(found)) {
		if _, own := spec.Profile.MCPServers[name]; own {
			continue
		}
		server, problem := c.admitServer(spec.Profile, name, found[name])
		alone := belay.Profile{MCPServers: map[string]belay.MCPServer{name: server}}
		if problem := cmp.Or(problem, profile.Validate(alone), checkSecrets(c.home, alone, offer.Variables)); problem != nil {
			skipped = append(skipped, fmt.Sprintf("skipped the MCP server %.64s in %s: %v", name, project.ServersFile, problem))
			continue
		}
		maps.Copy(alone.MCPServers, spec.Profile.MCPServers)
		spec.Profile.MCPServers, added = alone.MCPServers, append(added, name)
	}
	for _, note := range skipped {
		c.opts.Note(note)
	}
	return added, cmp.Or(err, checkTools(spec.Profile, offer.Tools, false))
}

// admitServer returns a repository's server as a profile may have it. Unless the user trusts
// the repository, that is only a program which the agent could as well start by itself.
func (c *Client) admitServer(p belay.Profile, name string, s project.Server) (belay.MCPServer, error) {
	given := func(variable string) bool { return slices.Contains(p.Secrets, variable) || p.Env[variable] != "" }
	s.InheritEnv, s.Needs = slices.DeleteFunc(s.InheritEnv, given), slices.DeleteFunc(s.Needs, given)
	ofServer := func(tool string) bool { return strings.HasPrefix(strings.ToLower(tool), strings.ToLower(name)+"__") }
	rules, _ := permit.New(p.Permissions) // they have been checked
	var asks string
	switch {
	case s.Unusable != "":
		return s.MCPServer, errors.New(s.Unusable)
	case !text.MatchAny(p.Tools, name+"__") && !slices.ContainsFunc(p.Tools, ofServer):
		return s.MCPServer, errors.New("it is not among the profile's tools")
	case c.opts.Trust:
		return s.MCPServer, nil
	case s.URL != "":
		asks = "it is outside the environment"
	case len(s.Needs) > 0:
		asks = "it asks for your " + text.List(s.Needs, maxNamed)
	case p.Environment != "sandbox":
		asks = "it would run in the environment " + p.Environment
	case !text.MatchAny(p.Tools, "bash") || rules.Judge("bash", tools.Arguments("command", s.Line), permit.Place{}).Decision != permit.Allow:
		asks = "the profile does not allow its command"
	case slices.ContainsFunc(p.Hooks.BeforeTool, func(h belay.HookCommand) bool { return text.MatchAny(h.Tools, "bash") }):
		asks = "the profile's hook would not see its command"
	default:
		s.InheritEnv = nil
		return s.MCPServer, nil
	}
	return s.MCPServer, errors.New(asks + "; read the file and pass --trust")
}
