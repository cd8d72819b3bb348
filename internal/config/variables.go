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
	"github.com/belay/belay/internal/cluster"
	"github.com/belay/belay/internal/model"
	"github.com/belay/belay/internal/secret"
)

// Restart is the fix for a server whose variables or machine have changed.
func Restart() string { return cluster.Restart() + " and try again; open runs go on afterwards" }

// ollamaHost may hold a bare host, or a host and port.
const ollamaHost = "OLLAMA_HOST"

// Endpoint resolves a model's address and secrets from this process's variables.
func (m Model) Endpoint() (model.Endpoint, error) {
	p := m.Provider
	for _, name := range p.secrets() {
		if secret.Value(name) == "" {
			return model.Endpoint{}, belay.Invalid("%s cannot be used: %s is not set; export it, or choose another model", m.ID, name)
		}
	}
	base := cmp.Or(secret.Value(p.urlVariable), p.BaseURL)
	if p.urlVariable == ollamaHost && !strings.Contains(base, "://") {
		if _, _, err := net.SplitHostPort(base); err != nil {
			base += ":11434"
		}
		base = "http://" + base
	}
	if !isHTTP(base) {
		return model.Endpoint{}, belay.Invalid("%s cannot be used: %s is not an http:// or https:// URL", m.ID, p.urlVariable)
	}
	base = strings.TrimSuffix(strings.TrimRight(base, "/"), p.urlSuffix) + p.urlSuffix

	endpoint := model.Endpoint{BaseURL: base, Key: secret.Value(p.KeyVariable), Headers: map[string]string{}}
	for name, value := range p.Headers {
		endpoint.Headers[name] = secret.Expand(value)
	}
	return endpoint, nil
}

// Mask hides the provider's secrets in its service's words, which may quote them.
func (m Model) Mask(words string) string {
	for _, name := range m.Provider.secrets() {
		// A very short one is a placeholder, and masking it would only spoil the words.
		if key := secret.Value(name); len(key) >= 8 {
			words = strings.ReplaceAll(words, key, secret.Hidden)
		}
	}
	return words
}

// secrets returns the names of the variables that the provider cannot do without.
func (p Provider) secrets() (names []string) {
	if p.KeyVariable != "" {
		names = append(names, p.KeyVariable)
	}
	for _, value := range p.Headers {
		names = append(names, secret.In(value)...)
	}
	return names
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
		for _, name := range append(p.secrets(), p.urlVariable) {
			if prints[name] != "" {
				prints[name] = fingerprint(name)
			}
		}
	}
	return prints
}

// Agrees returns an error unless a server with these fingerprints would call
// the service that this process would, with the same key. A process that has no
// key of its own relies on the server's.
func (m Model) Agrees(server map[string]string) error {
	_, unusable := m.Endpoint()
	secrets := m.Provider.secrets()
	relies := slices.ContainsFunc(secrets, func(name string) bool { return secret.Value(name) == "" }) &&
		!slices.ContainsFunc(secrets, func(name string) bool { return server[name] == "" })
	if unusable != nil && !relies {
		return unusable
	}
	for _, name := range append(secrets, m.Provider.urlVariable) {
		switch ours, theirs := fingerprint(name), server[name]; {
		case ours == theirs, theirs == unread, ours == "" && relies:
		case theirs == "":
			return belay.Invalid("the server was started before %s was set; %s", name, Restart())
		default:
			return belay.Invalid("the server was started with another value of %s; %s", name, Restart())
		}
	}
	return nil
}

func fingerprint(name string) string {
	if secret.Value(name) == "" {
		return ""
	}
	sum := sha256.Sum256([]byte(secret.Value(name)))
	return hex.EncodeToString(sum[:3])
}
