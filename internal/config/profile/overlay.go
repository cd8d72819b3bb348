package profile

import (
	"cmp"
	"maps"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"

	"github.com/goccy/go-yaml"

	"github.com/belay/belay"
)

// overlay returns base with what over sets. Lists and instructions are joined
// and mappings merged; the list of tools and the output schema are replaced.
func overlay(base, over belay.Profile) belay.Profile {
	if over.Tools != nil {
		base.Tools = nil
	}
	if over.OutputSchema != nil {
		base.OutputSchema = nil
	}
	over.Instructions = strings.TrimSpace(base.Instructions + "\n\n" + over.Instructions)
	merge(reflect.ValueOf(&base).Elem(), reflect.ValueOf(over))
	return base
}

func merge(base, over reflect.Value) {
	switch kind := over.Kind(); {
	case over.IsZero():
	case kind == reflect.Struct:
		for i := range over.NumField() {
			merge(base.Field(i), over.Field(i))
		}
	case kind == reflect.Slice && !base.IsNil():
		base.Set(reflect.AppendSlice(base.Slice3(0, base.Len(), base.Len()), over))
	case kind == reflect.Map && !base.IsNil():
		for key, value := range over.Seq2() {
			base.SetMapIndex(key, value)
		}
	default:
		base.Set(over)
	}
}

// applyExplicitFalse honours a file that says false, which a Profile cannot tell from an absent key.
func applyExplicitFalse(base belay.Profile, source string) belay.Profile {
	switches := struct {
		Network       bool `json:"network"`
		ReadOnly      bool `json:"read_only"`
		PlanFirst     bool `json:"plan_first"`
		RequireChange bool `json:"require_change"`
		Confidential  bool `json:"confidential"`
	}{base.Network, base.ReadOnly, base.PlanFirst, base.RequireChange, base.Confidential}
	_ = yaml.Unmarshal([]byte(source), &switches) // it has been read before
	base.Network, base.ReadOnly, base.PlanFirst = switches.Network, switches.ReadOnly, switches.PlanFirst
	base.RequireChange, base.Confidential = switches.RequireChange, switches.Confidential
	return base
}

// normalize makes the paths in a profile absolute, starting from dir, and puts
// its keywords in lower case.
func normalize(p belay.Profile, dir string) belay.Profile {
	p.Environment, p.OnInterrupt = strings.ToLower(p.Environment), belay.InterruptPolicy(strings.ToLower(string(p.OnInterrupt)))
	p.Skills, p.Files, p.Mounts = slices.Clone(p.Skills), slices.Clone(p.Files), slices.Clone(p.Mounts)
	p.Agent, p.Effort, p.Delegates = strings.ToLower(p.Agent), strings.ToLower(p.Effort), slices.Clone(p.Delegates)
	for i, name := range p.Delegates {
		p.Delegates[i] = strings.ToLower(name)
	}
	for i, path := range p.Skills {
		p.Skills[i] = absolute(path, dir)
	}
	for i, f := range p.Files {
		p.Files[i].From = absolute(f.From, dir)
	}
	for i, m := range p.Mounts {
		p.Mounts[i].From = absolute(m.From, dir)
		if m.To == "" {
			p.Mounts[i].To = p.Mounts[i].From
		}
	}
	tarball, _, _ := strings.Cut(p.Image, ":")
	if info, err := os.Stat(absolute(tarball, dir)); err == nil && info.Mode().IsRegular() && (tarball == p.Image || strings.ContainsAny(tarball, "./")) {
		p.Image = absolute(tarball, dir) + p.Image[len(tarball):]
	}
	servers := map[string]belay.MCPServer{}
	for name, server := range p.MCPServers {
		if !server.Workspace && strings.ContainsRune(server.Command, filepath.Separator) {
			server.Command = absolute(server.Command, dir)
		}
		servers[name], p.MCPServers = server, servers
	}
	return p
}

// absolute resolves a path as a shell in dir would. It leaves "" as it is.
func absolute(path, dir string) string {
	if path == "~" || strings.HasPrefix(path, "~/") {
		dir, _ = os.UserHomeDir()
		path = "." + path[1:]
	}
	if path == "" {
		return ""
	}
	if !filepath.IsAbs(path) {
		path = filepath.Join(dir, path)
	}
	// With no ".." left, the path that is checked is the one that is opened.
	path, _ = filepath.Abs(path) // it fails only without a current directory
	return path
}

// Delegates resolves the profiles that a run's children may have, at any depth.
func (l Library) Delegates(p belay.Profile) (map[string]belay.Profile, error) {
	all := map[string]belay.Profile{}
	for wanted := slices.Clone(p.Delegates); len(wanted) > 0; wanted = wanted[1:] {
		if _, known := all[wanted[0]]; known {
			continue
		}
		child, err := l.Resolve(belay.Profile{Name: wanted[0]})
		if err != nil {
			return nil, belay.Invalid("delegates: %w", err)
		}
		child.Name = wanted[0]
		all[child.Name], wanted = child, append(wanted, child.Delegates...)
	}
	return all, nil
}

// Inherited returns the profile of a child for which none was named: its
// parent's, without what concerns the parent's task as a whole.
func Inherited(p belay.Profile) belay.Profile {
	p.Hooks, p.Limits = belay.Hooks{}, belay.Limits{}
	p.Verify, p.RequireChange, p.OutputSchema, p.PlanFirst = "", false, nil, false
	return p
}

// Narrow returns a child's profile with no more than its parent has, and names what it had to
// take away. The parent's rules and tools bind the child too, which the caller enforces.
func Narrow(p, parent belay.Profile) (_ belay.Profile, withheld []string) {
	deny := func(what string, asked bool) bool {
		if asked && !slices.Contains(withheld, what) {
			withheld = append(withheld, what)
		}
		return asked
	}
	deny("the network", p.Network && !parent.Network)
	deny("another environment", p.Environment != "" && p.Environment != parent.Environment || p.Image != "" && p.Image != parent.Image)
	deny("mounts", slices.ContainsFunc(p.Mounts, func(m belay.Mount) bool { return !slices.Contains(parent.Mounts, m) }))
	p.Secrets = slices.DeleteFunc(slices.Clone(p.Secrets), func(name string) bool { return deny("the secret "+name, !slices.Contains(parent.Secrets, name)) })
	p.Allow, p.SecretHosts = narrowNetwork(p, parent, deny)
	p.Network, p.Environment, p.Image, p.Mounts = p.Network && parent.Network, parent.Environment, parent.Image, parent.Mounts
	p.Resources = parent.Resources
	p.SecretFiles = slices.DeleteFunc(slices.Clone(p.SecretFiles), func(name string) bool {
		return deny("the secret file "+name, !slices.Contains(parent.SecretFiles, name))
	})

	servers := map[string]belay.MCPServer{}
	for _, name := range slices.Sorted(maps.Keys(p.MCPServers)) {
		if server, shared := parent.MCPServers[name]; shared {
			if server.Workspace { // where it would hold the value of a secret that the child has no binding for
				server.InheritEnv = slices.DeleteFunc(slices.Clone(server.InheritEnv), func(name string) bool { return parent.SecretHosts[name] != nil })
			}
			servers[name] = server
		} else if server := p.MCPServers[name]; !deny("the MCP server "+name, !server.Workspace || len(server.InheritEnv) > 0) {
			servers[name] = server
		}
	}
	confined := func(hooks []belay.HookCommand) []belay.HookCommand {
		return slices.DeleteFunc(slices.Clone(hooks), func(h belay.HookCommand) bool { return deny("hooks on the host", h.Host) })
	}
	p.MCPServers, p.Hooks = servers, belay.Hooks{
		Start: confined(p.Hooks.Start), Finish: confined(p.Hooks.Finish),
		BeforeTool: slices.Concat(parent.Hooks.BeforeTool, confined(p.Hooks.BeforeTool)),
		AfterTool:  slices.Concat(parent.Hooks.AfterTool, confined(p.Hooks.AfterTool)),
	}

	env := map[string]string{}
	maps.Copy(env, parent.Env)
	maps.Copy(env, p.Env)
	p.Env, p.Setup, p.Files, p.Notify, p.Metadata = env, nil, nil, belay.Notify{}, parent.Metadata
	p.Model, p.Fallback, p.OnInterrupt = cmp.Or(p.Model, parent.Model), cmp.Or(p.Fallback, parent.Fallback), parent.OnInterrupt
	p.Effort = cmp.Or(p.Effort, parent.Effort)
	if p.Agent == "" && p.Model == "" { // its parent has no model to hand down
		p.Agent, p.Agents, p.OwnLogin, p.Network, p.Secrets = parent.Agent, parent.Agents, parent.OwnLogin, parent.Network, parent.Secrets
		p.Allow, p.SecretHosts = parent.Allow, parent.SecretHosts
	}
	p.ReadOnly, p.Confidential = p.ReadOnly || parent.ReadOnly, p.Confidential || parent.Confidential
	// The family's spend binds it first. These do if it goes on alone.
	parent.Limits.Time = 0
	p.Limits = p.Limits.Or(parent.Limits)
	return p, withheld
}
