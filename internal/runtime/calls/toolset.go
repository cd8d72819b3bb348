package calls

import (
	"cmp"
	"context"
	"io/fs"
	"maps"
	"os"
	"slices"
	"strings"

	"github.com/belay/belay/internal/base/hosts"
	"github.com/belay/belay/internal/base/text"
	"github.com/belay/belay/internal/model/catalog"
	"github.com/belay/belay/internal/run"
	"github.com/belay/belay/internal/runtime/attempt"
	"github.com/belay/belay/internal/tools"
)

// Toolset returns the tools that the run's agent is offered.
func Toolset(ctx context.Context, a *attempt.Attempt) (tools.Set, error) {
	p := a.Spec.Profile
	profiles := map[string]string{}
	for _, name := range p.Delegates {
		profiles[name] = a.Spec.Delegates[name].Profile.Description
	}
	profiles[strings.ToLower(p.Name)] = "an agent like you"
	all := slices.Concat(withPatches(a, a.Deps.Tools), tools.Family(profiles))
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

// withPatches puts apply_patch in the place of edit, for a model that was trained on it. A hook on
// edit or write would not know its arguments, so a run with one goes without.
func withPatches(a *attempt.Attempt, all tools.Set) tools.Set {
	p := a.Spec.Profile
	if p.Agent != "" || !catalog.KnowsPatches(p.Model) || hasHooks(a, "edit") || hasHooks(a, "write") || slices.Contains(all.Names(), tools.PatchName) {
		return all
	}
	i := slices.Index(all.Names(), "edit")
	all = slices.Insert(slices.Clone(all), i+1, tools.Patch())
	all[i].Unlisted = true // the conversation may have calls of it, by another model
	return all
}

// offers reports whether a run, and every run above it, has a tool.
func offers(spec run.Spec, name string) bool {
	switch name { // the one comes with the other
	case tools.ChildName:
		name = run.DelegateTool
	case tools.PatchName:
		name = "edit"
	}
	return name == tools.SkillName || !slices.ContainsFunc(spec.AllBounds(), func(b run.Bound) bool { return !text.MatchAny(b.Tools, name) })
}

func openSkills(ctx context.Context, a *attempt.Attempt) (_ fs.FS, seenAt string, _ error) {
	dir, err := a.Deps.Unpack(ctx, a.Spec.Library)
	return os.DirFS(dir), cmp.Or(a.Session.Paths().Skills, dir), err
}
