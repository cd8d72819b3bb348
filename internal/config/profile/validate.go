package profile

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"math"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/config/permit"
	"github.com/belay/belay/internal/model/catalog"
	"github.com/belay/belay/internal/tools"
)

const maxMetadata = 16 << 10

var (
	variableName = regexp.MustCompile(`^[A-Za-z_]\w*$`)
	serverName   = regexp.MustCompile(`^[A-Za-z0-9][\w-]{0,29}$`)
	// A URL may be a secret as a whole.
	httpURL = regexp.MustCompile(`(?i)^(https?://[^/\s]|\$)`)
)

// Validate checks what can be checked of a profile on its own.
func Validate(p belay.Profile) error {
	_, rules := permit.New(p.Permissions)
	if err := cmp.Or(rules, catalog.CheckEffort(p.Effort), ValidateLimits(p.Limits), validateFiles(p), validateServers(p), validateRest(p), validateHosts(p), validateEnvironment(p)); err != nil {
		return belay.Invalid("%w", err)
	}
	return nil
}

// ValidateLimits checks that limits make sense.
func ValidateLimits(l belay.Limits) error {
	if l.Turns < 0 || l.Tokens < 0 || l.Time < 0 || !(l.CostUSD >= 0) || math.IsInf(l.CostUSD, 1) {
		return belay.Invalid("a limit must be a number, and cannot be negative")
	}
	return nil
}

func allHooks(h belay.Hooks) []belay.HookCommand {
	return slices.Concat(h.Start, h.BeforeTool, h.AfterTool, h.Finish)
}

func blank(s string) bool { return strings.TrimSpace(s) == "" }

func validateRest(p belay.Profile) error {
	if p.OutputSchema != nil {
		if _, err := tools.Compile(p.OutputSchema); err != nil {
			return fmt.Errorf("output_schema is not a JSON Schema (draft 7 or 2020-12): %w", err)
		}
	}
	size := 0
	for key, value := range p.Metadata {
		size += len(key) + len(value)
	}
	switch {
	case slices.ContainsFunc(p.Setup, blank):
		return errors.New("a setup command is empty")
	case slices.ContainsFunc(allHooks(p.Hooks), func(h belay.HookCommand) bool { return blank(h.Run) || h.Timeout < 0 }):
		return errors.New("a hook needs a command line under run")
	case !slices.Contains([]belay.InterruptPolicy{"", belay.Rerun, belay.Report}, p.OnInterrupt):
		return fmt.Errorf("on-interrupt is %q; it must be %s or %s", p.OnInterrupt, belay.Rerun, belay.Report)
	case p.Tools != nil && len(p.Tools) == 0:
		return errors.New("tools is empty; name at least one, or leave it out for all")
	case p.ReadOnly && p.RequireChange:
		return errors.New("a run that is read-only cannot be required to change something")
	case p.Notify.URL != "" && !httpURL.MatchString(p.Notify.URL):
		return errors.New("the url of notify must begin with http:// or https://")
	case slices.ContainsFunc(p.Delegates, func(name string) bool { return IsPath(name) || blank(name) }):
		return errors.New("delegates takes the names of profiles, and no paths")
	case p.MaxSendBacks < -1:
		return errors.New("max_send_backs must be 1 or more, or -1")
	case size > maxMetadata:
		return fmt.Errorf("metadata has more than %d KiB", maxMetadata>>10)
	}
	return validateVariables(p.Env, p.Secrets)
}

func validateVariables(set map[string]string, named []string) error {
	for _, name := range slices.Concat(slices.Sorted(maps.Keys(set)), named) {
		if !variableName.MatchString(name) {
			// What follows = may be the secret itself.
			shown, _, _ := strings.Cut(name, "=")
			return fmt.Errorf("%.12q… is not the bare name of a variable, like GITHUB_TOKEN", shown)
		}
		if strings.ContainsRune(set[name], 0) {
			return fmt.Errorf("the variable %s has a NUL byte in it", name)
		}
	}
	return nil
}

func validateFiles(p belay.Profile) error {
	for _, f := range p.Files {
		switch path := filepath.Clean(f.Path); {
		case !filepath.IsLocal(path) || path == "." || slices.Contains(strings.Split(path, "/"), ".git"):
			return fmt.Errorf("the path %q of a file to add must lie inside the workspace, and outside .git", f.Path)
		case f.From != "" && f.Content != "":
			return fmt.Errorf("the file %q has both from and content", f.Path)
		}
	}
	for _, name := range p.SecretFiles {
		if !filepath.IsLocal(name) || filepath.Clean(name) == "." {
			return fmt.Errorf("the secret file %q must be a path from the top of the workspace, like api/.env", name)
		}
	}
	for _, m := range p.Mounts {
		if m.From == "" || !filepath.IsAbs(m.To) || filepath.Clean(m.To) == "/" {
			return errors.New("a mount needs from, and its to must be an absolute path below /")
		}
	}
	return nil
}

func validateServers(p belay.Profile) error {
	for name, s := range p.MCPServers {
		err := validateVariables(s.Env, s.InheritEnv)
		switch {
		case !serverName.MatchString(name):
			err = errors.New("its name must have up to 30 letters, digits, dashes and underscores")
		case blank(s.Command) == (s.URL == ""):
			err = errors.New("it needs either a command or a url")
		case s.URL != "" && !httpURL.MatchString(s.URL):
			err = errors.New("its url must begin with http:// or https://")
		case s.URL != "" && (s.Workspace || len(s.Args)+len(s.Env)+len(s.InheritEnv) > 0), s.URL == "" && len(s.Headers) > 0:
			err = errors.New("args, env, inherit_env and workspace go with a command, and headers with a url")
		case strings.Contains(s.Command, " ") && !filepath.IsAbs(s.Command):
			err = errors.New("its command must be one program; put the rest under args")
		}
		if err != nil {
			return fmt.Errorf("the MCP server %q: %w", name, err)
		}
	}
	return nil
}

// minMemory is what a shell and a small program need. A lower limit is more likely a size without its unit.
const minMemory = 16 << 20

func validateEnvironment(p belay.Profile) error {
	for name, s := range p.Services {
		switch {
		case !serverName.MatchString(name):
			return fmt.Errorf("the name of the service %.40q must have up to 30 letters, digits, dashes and underscores", name)
		case blank(s.Run) || s.Timeout < 0:
			return fmt.Errorf("the service %s needs a command line under run", name)
		}
	}
	switch r := p.Resources; {
	case r.Memory != 0 && r.Memory < minMemory:
		return fmt.Errorf("memory is %s, and must be at least 16MiB; write it like 4GiB", r.Memory)
	case !(r.CPUs == 0 || r.CPUs >= 0.01 && r.CPUs <= 4096):
		return errors.New("cpus must be between 0.01 and 4096")
	case r.Processes != 0 && (r.Processes < 8 || r.Processes > 1_000_000):
		return errors.New("processes must be between 8 and 1000000")
	}
	return nil
}
