package access

import (
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/base/hosts"
	"github.com/belay/belay/internal/base/secret"
)

// Members is what the config file opens to every member.
type Members struct {
	// Sources holds directories, the starts of repositories' URLs, and the starts of images' names.
	Sources []string `json:"sources"`
	// Allow holds the hosts that they may put on an allow-list, which reaches private addresses too. The default is packages.
	Allow []string `json:"allow"`
}

// A Host is what the rules need to know of the server.
type Host struct {
	Members
	// Notify is the config file's own, which no caller has asked for.
	Notify belay.Notify
	// Confining names the environments in which a command cannot reach its machine.
	Confining []string
	// Creating names those that make a machine from an image's name, which may mean one that only their host has.
	Creating []string
	// Resources holds the default limits on memory and processes.
	Resources belay.Resources
}

// NeedSource returns an error unless the caller may work on a repository, or on a directory whose path has no links in it.
func (c Caller) NeedSource(h Host, source string) error {
	if h.covers(source) {
		return nil
	}
	return c.Need(Admin, "work on "+source+", which is not among the `sources` of `members` in the config file")
}

func (h Host) covers(source string) bool {
	// A server may read such a name as one that leads elsewhere.
	if strings.Contains(source+"/", "/../") || !path.IsAbs(source) && strings.ContainsAny(source, `%\?#`) {
		return false
	}
	return slices.ContainsFunc(h.Sources, func(allowed string) bool {
		rest, starts := strings.CutPrefix(source, strings.TrimRight(allowed, "/"))
		return allowed != "" && starts && (rest == "" || rest[0] == '/' || rest == ".git" && !path.IsAbs(source))
	})
}

// NeedHosts returns an error unless the caller may put hosts on an allow-list. Granted holds those that the run has been given.
func (c Caller) NeedHosts(h Host, wanted hosts.List, granted []string) error {
	open := h.Allow
	if open == nil {
		open = []string{"packages"}
	}
	if more := wanted.Beyond(hosts.Of(slices.Concat(open, granted)...)); len(more) > 0 {
		return c.Need(Admin, "allow "+more[0]+", which may be a private address; --network opens every public one")
	}
	return nil
}

// NeedProfile returns an error unless the caller may have all that a profile asks for. Granted is as for [Caller.NeedHosts].
func (c Caller) NeedProfile(h Host, p belay.Profile, granted []string) error {
	if reaches := c.reaches(h, p); reaches != "" {
		return c.Need(Admin, "ask for "+reaches)
	}
	return c.NeedHosts(h, hosts.Allowed(p), granted)
}

// reaches names the first thing in a profile that reaches the host, or returns "".
func (c Caller) reaches(h Host, p belay.Profile) string {
	secrets := secret.Names(belay.Profile{Secrets: p.Secrets})
	for _, name := range slices.Sorted(maps.Keys(p.MCPServers)) {
		server := p.MCPServers[name]
		if !server.Workspace || server.URL != "" {
			return "the MCP server " + name + ", which is outside the environment"
		}
		secrets = append(secrets, server.InheritEnv...)
	}
	secrets = slices.DeleteFunc(secrets, func(name string) bool { return slices.Contains(c.Secrets, name) })
	onHost := func(hook belay.HookCommand) bool { return hook.Host }
	switch {
	case p.Environment != "" && !slices.Contains(h.Confining, p.Environment):
		return "the environment " + p.Environment + ", which does not confine commands"
	case len(p.Mounts) > 0:
		return "mounts"
	case slices.ContainsFunc(slices.Concat(p.Hooks.Start, p.Hooks.BeforeTool, p.Hooks.AfterTool, p.Hooks.Finish), onHost):
		return "a hook on the host"
	case p.Notify != belay.Notify{} && p.Notify != h.Notify:
		return "notify"
	case len(p.SecretFiles) > 0:
		return "secret files"
	case len(secrets) > 0:
		return "the secret " + secrets[0] + ", which has not been granted to them"
	case p.Resources.Memory > h.Resources.Memory || p.Resources.Processes > h.Resources.Processes:
		return "more memory or processes than the default"
	case p.Image != "" && !h.opensImage(p.Environment, p.Image):
		return "the image " + p.Image + ", which is not among the `sources` of `members`"
	}
	return ""
}

// opensImage refuses what the server's own files, images or logins would be used for.
func (h Host) opensImage(environment, ref string) bool {
	name, _, _ := strings.Cut(ref, "@")
	if slash := strings.LastIndex(name, "/"); strings.LastIndex(name, ":") > slash {
		name = name[:strings.LastIndex(name, ":")]
	}
	isOfficial := !strings.ContainsAny(name, "/.~") && name == strings.ToLower(name) && !slices.Contains(h.Creating, environment)
	return isOfficial || !path.IsAbs(name) && h.covers(name)
}

// NeedPaths returns an error unless the caller may have the server read the files that a task names.
// Those in a stored profile are an admin's choice, so this is for a task as it was given.
func (c Caller) NeedPaths(task belay.Task, isPath func(profile string) bool) error {
	p := task.Profile
	if task.File != "" || len(p.Skills) > 0 || slices.ContainsFunc(append([]string{p.Name}, p.Delegates...), isPath) ||
		slices.ContainsFunc(p.Files, func(f belay.File) bool { return f.From != "" }) {
		return c.Need(Admin, "name a file on the server; name a stored profile")
	}
	return nil
}
