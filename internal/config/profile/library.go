// Package profile reads profiles and task files, and checks what they ask for.
package profile

import (
	"cmp"
	"embed"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/base/disk"
	"github.com/belay/belay/internal/base/git"
	"github.com/belay/belay/internal/base/yamlfile"
)

// Default names the profile of a task that names none.
const Default = "default"

const maxExtends = 16

//go:embed shipped
var shipped embed.FS

// A Library finds profiles by name or by path.
type Library struct {
	// Dir holds the user's profiles, which replace shipped ones of the same name.
	Dir string
	// Sources are the directories that a task may work on. A file in one of them,
	// or in any git checkout, may not grant itself anything unless Trust is set.
	Sources []string
	Trust   bool
	// Remote says that names are those of another machine's profiles. A resolved profile then
	// has only what files say, with the name of the profile to add that to.
	Remote bool
}

// profileFile is the content of a profile's file.
type profileFile struct {
	// Extends is the name or the path of a profile that this one adds to.
	Extends       string `json:"extends,omitempty"`
	belay.Profile `yaml:"settings,inline"`
}

// Names returns the names of the stored profiles, in order.
func (l Library) Names() (names []string) {
	own, _ := os.ReadDir(l.Dir)
	builtin, _ := shipped.ReadDir("shipped")
	for _, entry := range append(own, builtin...) {
		if isYAML(entry.Name()) {
			names = append(names, stem(entry.Name()))
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}

func isYAML(name string) bool {
	return slices.Contains([]string{".yaml", ".yml"}, strings.ToLower(filepath.Ext(name)))
}

func stem(path string) string {
	return strings.ToLower(strings.TrimSuffix(filepath.Base(path), filepath.Ext(path)))
}

// IsPath tells the path of a profile from its name.
func IsPath(name string) bool { return isYAML(name) || strings.ContainsRune(name, filepath.Separator) }

// Resolve returns the stored profile that p names, with p's other fields added.
func (l Library) Resolve(p belay.Profile) (belay.Profile, error) {
	base, err := l.load(cmp.Or(p.Name, Default), 0)
	if err != nil {
		return p, err
	}
	p.Name = ""
	p = overlay(base, normalize(p, "."))
	return p, Validate(p)
}

func (l Library) load(name string, depth int) (belay.Profile, error) {
	if depth > maxExtends {
		return belay.Profile{}, belay.Invalid("the profile %s extends itself, or more than %d others", name, maxExtends)
	}
	if l.Remote && !IsPath(name) {
		return belay.Profile{Name: name}, nil
	}
	path, source, err := l.find(name)
	if err != nil {
		return belay.Profile{}, err
	}
	f, err := decode(cmp.Or(path, name), source, func(f *profileFile) *belay.Profile { return &f.Profile })
	if err != nil {
		return belay.Profile{}, err
	}
	f.Name = cmp.Or(f.Name, stem(cmp.Or(path, name+".yaml")))
	p, err := l.extend(path, source, f.Extends, f.Profile, depth)
	if err == nil && IsPath(name) {
		err = l.checkGrants(path, grants(p, l.top(path)))
	}
	return p, err
}

// find returns a profile's text, and its path unless it ships.
func (l Library) find(name string) (path, source string, err error) {
	if !IsPath(name) {
		entries, _ := os.ReadDir(l.Dir)
		i := slices.IndexFunc(entries, func(e fs.DirEntry) bool { return isYAML(e.Name()) && stem(e.Name()) == strings.ToLower(name) })
		if i < 0 {
			builtin, err := shipped.ReadFile("shipped/" + strings.ToLower(name) + ".yaml")
			if err != nil {
				return "", "", belay.Invalid("there is no profile %.100q; the profiles are %s, and you can add more to %s", name, strings.Join(l.Names(), ", "), l.Dir)
			}
			return "", string(builtin), nil
		}
		name = filepath.Join(l.Dir, entries[i].Name())
	}
	source, err = yamlfile.Source(name)
	return name, source, err
}

// extend returns what a file says, on top of the profile that it names, if any.
func (l Library) extend(path, source, baseName string, p belay.Profile, depth int) (_ belay.Profile, err error) {
	p = normalize(p, filepath.Dir(path))
	if err := Validate(p); err != nil {
		return p, belay.Invalid("%s: %w", path, err)
	}
	if l.Remote {
		p.Name = ""
	}
	switch {
	case baseName == "":
		return p, nil
	case IsPath(baseName):
		baseName = absolute(baseName, filepath.Dir(path))
	case l.Remote: // which may grant anything
		err = l.checkGrants(path, []string{"a profile of the server's"})
	}
	base, loadErr := l.load(baseName, depth+1)
	return overlay(applyExplicitFalse(base, source), p), cmp.Or(err, loadErr)
}

// top returns the repository that a file lies in, or "" if the file is the user's own.
func (l Library) top(path string) string {
	// A link in a repository is part of it, wherever it leads.
	for _, dir := range []string{resolved(filepath.Dir(path)), filepath.Dir(resolved(path))} {
		if disk.Within(dir, resolved(l.Dir)) {
			return ""
		}
		top := git.Top(dir)
		if _, err := os.Lstat(filepath.Join(top, ".git")); err == nil {
			return top
		}
		for _, top := range l.Sources {
			top = git.Top(resolved(top))
			if disk.Within(dir, top) {
				return top
			}
		}
	}
	return ""
}

func resolved(path string) string {
	path, _ = filepath.Abs(path)
	if target, err := filepath.EvalSymlinks(path); err == nil {
		return target
	}
	return path
}

// checkGrants refuses a file in a repository that asks for any grants.
func (l Library) checkGrants(path string, grants []string) error {
	if top := l.top(path); top != "" && len(grants) > 0 && !l.Trust {
		return belay.Invalid("%s is part of %s, and a file in a repository cannot grant itself %s; read it and pass --trust, or move those to a profile in %s and pass --profile",
			path, top, strings.Join(grants, ", "), l.Dir)
	}
	return nil
}

// grants names what a profile asks for that reaches beyond the sandbox and the repository at top.
func grants(p belay.Profile, top string) (asked []string) {
	ask := func(what string, wanted bool) {
		if wanted && !slices.Contains(asked, what) {
			asked = append(asked, what)
		}
	}
	ask("secrets", len(p.Secrets)+len(p.SecretFiles) > 0)
	ask("the network", p.Network || len(p.Allow) > 0)
	ask("setup commands, which get the network", len(p.Setup) > 0)
	ask("an image", p.Image != "")
	ask("the environment "+p.Environment, p.Environment != "" && p.Environment != "sandbox")
	ask("an outside agent, which may not ask before its calls", p.Agent != "" || len(p.Agents) > 0)
	ask("mounts", len(p.Mounts) > 0)
	ask("notify", p.Notify != belay.Notify{})
	for _, hook := range allHooks(p.Hooks) {
		ask("host commands", hook.Host)
	}
	for _, server := range p.MCPServers {
		ask("MCP servers outside the environment", !server.Workspace)
		ask("secrets", len(server.InheritEnv) > 0)
	}
	for _, f := range p.Files {
		ask(outside, escapes(top, f.From))
	}
	ask(outside, escapes(top, p.Skills...))
	return asked
}

const outside = "files from outside it"

// escapes reports whether any of the paths leads out of top.
func escapes(top string, paths ...string) bool {
	return slices.ContainsFunc(paths, func(path string) bool { return path != "" && !disk.Within(resolved(path), top) })
}
