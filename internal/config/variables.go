package config

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"net"
	"os"
	"slices"
	"strings"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/base/hostenv"
	"github.com/belay/belay/internal/base/secret"
	"github.com/belay/belay/internal/config/home"
	"github.com/belay/belay/internal/model"
)

// Restart is the fix for a server whose variables or machine have changed.
func Restart(dir home.Dir) string {
	return dir.HowToRestart() + " and try again; open runs go on afterwards"
}

// required returns the names of the variables that the provider cannot do without.
func (p Provider) required() (names []string) {
	if p.KeyVariable != "" && !p.keyOptional {
		names = append(names, p.KeyVariable)
	}
	for _, value := range p.Headers {
		names = append(names, secret.In(value)...)
	}
	slices.Sort(names)
	return names
}

// Lacking returns a variable that the provider cannot do without, and that a
// worker with these fingerprints lacks, or "".
func (p Provider) Lacking(worker map[string]string) string {
	for _, name := range p.required() {
		if worker[name] == "" {
			return name
		}
	}
	return ""
}

// keyVariables returns the names of the variables that say who calls the service.
func (p Provider) keyVariables() []string {
	if p.keyOptional {
		return slices.Concat(p.required(), p.credentials, []string{p.KeyVariable})
	}
	return slices.Concat(p.required(), p.credentials)
}

// addressVariables returns the names of the variables that say where the service is.
func (p Provider) addressVariables() []string {
	if p.urlVariable == "" {
		return p.settings
	}
	return append([]string{p.urlVariable}, p.settings...)
}

// Variables returns the names of all the variables that the provider reads.
func (p Provider) Variables() []string { return slices.Concat(p.keyVariables(), p.addressVariables()) }

// Reads reports whether any provider reads a variable.
func (c Config) Reads(name string) bool {
	for _, p := range c.providers() {
		if slices.Contains(p.Variables(), name) {
			return true
		}
	}
	return false
}

// unread is the fingerprint of a variable that no provider is known to read.
const unread = "set"

// Fingerprints returns the names of this process's variables. For those that
// providers read, it gives enough to tell whether another process has the same
// value, and no more.
func (c Config) Fingerprints() map[string]string {
	prints := map[string]string{}
	for _, setting := range os.Environ() {
		if name, _, _ := strings.Cut(setting, "="); secret.Value(name) != "" {
			prints[name] = unread
		}
	}
	for _, p := range c.providers() {
		for _, name := range p.Variables() {
			if prints[name] != "" {
				prints[name] = fingerprint(name)
			}
		}
	}
	return prints
}

// A Disagreement is a variable with which a server would call another service
// than this process would, or call it with another key.
type Disagreement struct {
	Variable string
	// Keyless says that the server lacks a key, and Moves that the two differ in more than keys.
	Keyless, Moves bool
}

func (d *Disagreement) Error() string {
	if d.Keyless {
		return "the worker was started before " + d.Variable + " was set; start it again"
	}
	return "the server has another value of " + d.Variable + ", which open runs may be using; to change it for them too, " + Restart(home.Dir{})
}

// Is makes the error match [belay.ErrInvalid].
func (*Disagreement) Is(target error) bool { return target == belay.ErrInvalid }

// Agrees returns an error unless a server with these fingerprints would call
// the service that this process would, with the same key. That is a
// [*Disagreement] if this process could call it. A process that has no key of
// its own relies on the server's.
func (m Model) Agrees(server map[string]string) error {
	p := m.Provider
	lacks := func(name string) bool { return secret.Value(name) == "" }
	keyless := p.Lacking(server) != ""
	relies := slices.ContainsFunc(p.required(), lacks) && !keyless ||
		p.credentials != nil && !slices.ContainsFunc(p.keyVariables(), func(name string) bool { return !lacks(name) })
	_, unusable := m.Endpoint()
	if unusable != nil && !relies {
		return unusable
	}
	differs := func(name string) bool {
		ours, theirs := fingerprint(name), server[name]
		return ours != theirs && theirs != unread && (ours != "" || !relies)
	}
	i := slices.IndexFunc(p.Variables(), differs)
	if i < 0 {
		return nil
	}
	name := p.Variables()[i]
	if unusable != nil {
		return belay.Invalid("the server has another value of %s, and this shell has no key to give it; export %s", name, strings.Join(p.required(), " and "))
	}
	return &Disagreement{Variable: name, Keyless: keyless, Moves: slices.ContainsFunc(p.addressVariables(), differs)}
}

func fingerprint(name string) string {
	if secret.Value(name) == "" {
		return ""
	}
	sum := sha256.Sum256([]byte(secret.Value(name)))
	return hex.EncodeToString(sum[:3])
}

// Endpoint resolves a model's address and secrets from this process's variables.
// It leaves it to the caller to run the provider's KeyCommand.
func (m Model) Endpoint() (model.Endpoint, error) {
	p := m.Provider
	for _, name := range p.required() {
		if secret.Value(name) == "" {
			return model.Endpoint{}, belay.Invalid("%s cannot be used: %s is not set; export it, or choose another model", m.ID, name)
		}
	}
	base := p.address()
	if foundBySDK := p.settings != nil && base == ""; !foundBySDK && !isHTTP(base) {
		return model.Endpoint{}, belay.Invalid("%s cannot be used: %s is not an http:// or https:// URL", m.ID, p.urlVariable)
	}
	endpoint := model.Endpoint{
		BaseURL: base, Key: secret.Value(p.KeyVariable), Headers: map[string]string{},
		Platform: p.platform, Region: p.region(), Project: p.Project,
	}
	for name, value := range p.Headers {
		endpoint.Headers[name] = secret.Expand(value)
	}
	for _, name := range p.keyVariables() {
		endpoint.Secrets = append(endpoint.Secrets, secret.Value(name))
	}
	return endpoint, nil
}

func (p Provider) address() string {
	base := strings.TrimRight(cmp.Or(secret.Value(p.urlVariable), p.BaseURL), "/")
	if base == "" {
		return ""
	}
	if p.urlVariable == ollamaHost && !strings.Contains(base, "://") {
		if _, _, err := net.SplitHostPort(base); err != nil {
			base += ":11434"
		}
		base = "http://" + base
	}
	return strings.TrimSuffix(base, p.urlSuffix) + p.urlSuffix
}

func (p Provider) region() string {
	if p.platform == model.Vertex {
		return cmp.Or(p.Region, "global")
	}
	return p.Region
}

// WithoutKeys returns the variables that are no model service's key.
func (c Config) WithoutKeys(env hostenv.Env) hostenv.Env {
	for _, p := range c.providers() {
		env = env.Without(p.KeyVariable)
	}
	return env
}
