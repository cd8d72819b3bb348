package config

import (
	"cmp"
	"errors"
	"maps"
	"net/url"
	"regexp"
	"slices"
	"strings"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/agent"
	"github.com/belay/belay/internal/secret"
)

// A Format is a wire format.
type Format string

// The wire formats.
const (
	Messages  Format = "anthropic"
	Chat      Format = "chat"
	Responses Format = "responses"
)

// A Provider is a model service.
type Provider struct {
	Format  Format `json:"format"`
	BaseURL string `json:"base_url"`
	// KeyVariable names the environment variable that holds the key, if one is needed.
	KeyVariable string `json:"key_variable"`
	// Headers are sent with every request. $NAME in a value is that variable's.
	Headers map[string]string `json:"headers"`

	// urlVariable names the variable that replaces BaseURL, to which urlSuffix is added.
	urlVariable, urlSuffix string
	// usual is the model to use when only the key is known.
	usual string
}

type preset struct {
	name string
	Provider
}

// presets is in the order in which a default is chosen.
func presets() []preset {
	openai := Provider{Format: Responses, BaseURL: "https://api.openai.com/v1", KeyVariable: "OPENAI_API_KEY", urlVariable: "OPENAI_BASE_URL", usual: "gpt-6.1-sol"}
	if secret.Value(openai.urlVariable) != "" {
		openai.Format = Chat // which every imitator speaks
	}
	geminiKey := "GEMINI_API_KEY"
	if secret.Value(geminiKey) == "" && secret.Value("GOOGLE_API_KEY") != "" {
		geminiKey = "GOOGLE_API_KEY"
	}
	return []preset{
		{"anthropic", Provider{Format: Messages, BaseURL: "https://api.anthropic.com", KeyVariable: "ANTHROPIC_API_KEY", urlVariable: "ANTHROPIC_BASE_URL", usual: "claude-sonnet-5-5"}},
		{"openai", openai},
		{"openrouter", Provider{Format: Chat, BaseURL: "https://openrouter.ai/api/v1", KeyVariable: "OPENROUTER_API_KEY", urlVariable: "OPENROUTER_BASE_URL", usual: "anthropic/claude-sonnet-4.6"}},
		{"gemini", Provider{Format: Chat, BaseURL: "https://generativelanguage.googleapis.com", KeyVariable: geminiKey, urlVariable: "GOOGLE_GEMINI_BASE_URL", urlSuffix: "/v1beta/openai", usual: "gemini-4-argon"}},
		{"ollama", Provider{Format: Chat, BaseURL: "http://127.0.0.1:11434", urlVariable: ollamaHost, urlSuffix: "/v1"}},
	}
}

// providers returns every provider by its name in lower case.
func (c Config) providers() map[string]Provider {
	all := map[string]Provider{}
	for _, p := range presets() {
		all[p.name] = p.Provider
	}
	for name, p := range c.Providers {
		p.Format = Format(strings.ToLower(string(p.Format)))
		all[strings.ToLower(name)] = p
	}
	return all
}

var variableName = regexp.MustCompile(`^([A-Za-z_]\w*)?$`)

func (p Provider) validate(name string) error {
	switch {
	case name == "" || strings.Contains(name, "/"):
		return errors.New("its name must not be empty, or have a slash")
	case !slices.Contains([]Format{Messages, Chat, Responses}, Format(strings.ToLower(string(p.Format)))):
		return errors.New("format must be anthropic, chat or responses")
	case !isHTTP(p.BaseURL):
		return errors.New("base_url must be an http:// or https:// URL")
	case !variableName.MatchString(p.KeyVariable):
		return errors.New("key_variable must be the name of an environment variable, and not the key itself")
	}
	return nil
}

func isHTTP(address string) bool {
	u, err := url.Parse(address)
	return err == nil && u.Host != "" && (u.Scheme == "http" || u.Scheme == "https")
}

// A Model is a model at a provider.
type Model struct {
	// ID is PROVIDER/NAME, and Service and Name are its two parts.
	ID, Service, Name string
	Provider          Provider
	Facts
}

// Complete fills in a profile's defaults.
func (c Config) Complete(profile belay.Profile) (_ belay.Profile, err error) {
	profile.Notify = cmp.Or(profile.Notify, c.Notify)
	profile.Environment = cmp.Or(profile.Environment, strings.ToLower(c.Environment), "sandbox")
	if !agent.NeedsModel(profile) {
		profile.Model, profile.Fallback = "", ""
		return profile, nil
	}
	profile.Fallback = cmp.Or(profile.Fallback, c.Fallback)
	if profile.Model == "" {
		if profile.Model, err = c.defaultModel(); err != nil {
			return profile, err
		}
	}
	m, err := c.Lookup(profile.Model)
	profile.Model = m.ID
	return profile, err
}

func (c Config) defaultModel() (string, error) {
	if id := cmp.Or(secret.Value("BELAY_MODEL"), c.Model); id != "" {
		return id, nil
	}
	for _, p := range presets() {
		if secret.Value(p.KeyVariable) != "" {
			return p.name + "/" + p.usual, nil
		}
	}
	return "", belay.Invalid("no model to run: export ANTHROPIC_API_KEY or OPENAI_API_KEY, or pass --model PROVIDER/NAME; `belay demo` needs neither")
}

// Lookup returns the model that PROVIDER/NAME names. Any name is accepted.
func (c Config) Lookup(id string) (Model, error) {
	service, name, _ := strings.Cut(id, "/")
	service, all := strings.ToLower(service), c.providers()
	p, known := all[service]
	if !known || name == "" {
		return Model{}, belay.Invalid("the model %q is not PROVIDER/NAME with a known provider (%s)", id, strings.Join(slices.Sorted(maps.Keys(all)), ", "))
	}
	id = service + "/" + name
	return Model{id, service, name, p, c.facts(id)}, nil
}

// Chain returns a profile's model, and then its fallback if it has one. An
// outside agent has no fallback, and may have no model.
func (c Config) Chain(profile belay.Profile) ([]Model, error) {
	if !agent.NeedsModel(profile) {
		return nil, nil
	}
	first, err := c.Lookup(profile.Model)
	if err != nil || profile.Fallback == "" || profile.Agent != "" {
		return []Model{first}, err
	}
	second, err := c.Lookup(profile.Fallback)
	return slices.CompactFunc([]Model{first, second}, func(a, b Model) bool { return a.ID == b.ID }), err
}
