package config

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"net/url"
	"os"
	"strings"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/model"
)

// A Format is a wire format.
type Format string

// The wire formats.
const (
	Messages Format = "anthropic"
	Chat     Format = "chat"
)

// A Provider is a model service.
type Provider struct {
	Name    string
	Format  Format
	BaseURL string
	// KeyVariable names the environment variable that holds the key.
	KeyVariable string
	// urlVariable names the one that replaces BaseURL.
	urlVariable string
	// usual is the model to use when only the key is known.
	usual string
}

var presets = []Provider{
	{"anthropic", Messages, "https://api.anthropic.com", "ANTHROPIC_API_KEY", "ANTHROPIC_BASE_URL", "claude-sonnet-5-5"},
	{"openai", Chat, "https://api.openai.com/v1", "OPENAI_API_KEY", "OPENAI_BASE_URL", "gpt-6.1-sol"},
}

// A Model is a model at a provider.
type Model struct {
	// ID is PROVIDER/NAME.
	ID       string
	Name     string
	Provider Provider
	Facts
}

// DefaultModel returns the model for a task that names none.
func (c Config) DefaultModel() (string, error) {
	if id := cmp.Or(variable("BELAY_MODEL"), c.Model); id != "" {
		return id, nil
	}
	for _, p := range presets {
		if variable(p.KeyVariable) != "" {
			return p.Name + "/" + p.usual, nil
		}
	}
	return "", belay.Invalid("no model to run: export ANTHROPIC_API_KEY or OPENAI_API_KEY, or pass --model PROVIDER/NAME; `belay demo` needs neither")
}

// Lookup returns the model that PROVIDER/NAME names. Any name is accepted.
func (c Config) Lookup(id string) (Model, error) {
	provider, name, _ := strings.Cut(id, "/")
	var known []string
	for _, p := range presets {
		if strings.EqualFold(p.Name, provider) && name != "" {
			id = p.Name + "/" + name
			return Model{ID: id, Name: name, Provider: p, Facts: table[id]}, nil
		}
		known = append(known, p.Name)
	}
	return Model{}, belay.Invalid("the model %q is not PROVIDER/NAME with a known provider (%s)", id, strings.Join(known, ", "))
}

// Endpoint resolves the provider's address and key from this process's variables.
func (p Provider) Endpoint() (model.Endpoint, error) {
	endpoint := model.Endpoint{BaseURL: cmp.Or(variable(p.urlVariable), p.BaseURL), Key: variable(p.KeyVariable)}
	if u, err := url.Parse(endpoint.BaseURL); err != nil || u.Host == "" || u.Scheme != "http" && u.Scheme != "https" {
		return endpoint, fmt.Errorf("%s is not an http:// or https:// URL", p.urlVariable)
	}
	if endpoint.Key == "" {
		return endpoint, fmt.Errorf("%s is not set", p.KeyVariable)
	}
	return endpoint, nil
}

// Variables returns the names of the variables that the provider reads.
func (p Provider) Variables() []string { return []string{p.KeyVariable, p.urlVariable} }

// Fingerprints returns, for each provider's variable that is set here, enough
// to tell whether another process has the same value and no more.
func (c Config) Fingerprints() map[string]string {
	prints := map[string]string{}
	for _, p := range presets {
		for _, name := range p.Variables() {
			if value := variable(name); value != "" {
				sum := sha256.Sum256([]byte(value))
				prints[name] = hex.EncodeToString(sum[:3])
			}
		}
	}
	return prints
}

// variable drops the space or CR that a pasted or sourced value often has.
func variable(name string) string { return strings.TrimSpace(os.Getenv(name)) }
