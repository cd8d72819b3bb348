package config

import (
	"cmp"
	"os/exec"
	"slices"
	"strings"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/agent"
	"github.com/belay/belay/internal/base/hosts"
	"github.com/belay/belay/internal/base/secret"
	"github.com/belay/belay/internal/config/home"
	"github.com/belay/belay/internal/model"
	"github.com/belay/belay/internal/model/catalog"
)

// A Model is a model at a provider.
type Model struct {
	// ID is PROVIDER/NAME, and Service and Name are its two parts.
	ID, Service, Name string
	Provider          Provider
	// Facts is all that is known of the model, and Configured what the config file says.
	catalog.Facts
	Configured catalog.Facts
}

// Platform returns the platform of the model's service, or "".
func (m Model) Platform() model.Platform { return m.Provider.platform }

// HasCost reports whether a call's cost will be known, from a price or from the service.
func (m Model) HasCost() bool { return m.Price != nil || m.Platform() == model.OpenRouter }

// Known returns the names of the models that the service is known to have, without asking it.
func (m Model) Known() []string { return catalog.Names(m.Provider.maker) }

// Complete fills in a profile's defaults.
func (c Config) Complete(profile belay.Profile) (_ belay.Profile, err error) {
	profile.Notify, profile.CheckFinish = cmp.Or(profile.Notify, c.Notify), cmp.Or(profile.CheckFinish, c.CheckFinish, new(true))
	profile.Environment = c.EnvironmentNamed(cmp.Or(profile.Environment, strings.ToLower(c.Environment), "sandbox"))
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

// Chosen returns the model that the user has made the default, or "".
func (c Config) Chosen() string { return cmp.Or(secret.Value("BELAY_MODEL"), c.Model) }

func (c Config) defaultModel() (string, error) {
	if id := c.Chosen(); id != "" {
		return id, nil
	}
	all := c.providers()
	for _, p := range presets() {
		if own := all[p.name]; own.defaultModel != "" && own.KeyCommand+secret.Value(own.KeyVariable) != "" || p.defaultModel != "" && secret.Value(p.KeyVariable) != "" {
			return p.name + "/" + p.defaultModel, nil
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
		return Model{}, belay.Invalid("the model %q is not PROVIDER/NAME with a known provider (%s)", id, strings.Join(c.ProviderNames(), ", "))
	}
	m := Model{ID: service + "/" + name, Service: service, Name: name, Provider: p.servingModel(name)}
	m.Configured = c.configured(m.ID)
	m.Facts = m.Configured.Or(m.catalogued())
	return m, nil
}

// Described returns the names of a service's models that the config file has facts of.
func (c Config) Described(service string) (names []string) {
	for id := range c.Models {
		if provider, name, _ := strings.Cut(id, "/"); strings.EqualFold(provider, service) {
			names = append(names, name)
		}
	}
	return names
}

func (c Config) configured(id string) catalog.Facts {
	facts, exact := c.Models[id]
	for written, other := range c.Models {
		if !exact && strings.EqualFold(written, id) {
			facts = other
		}
	}
	if facts.Efforts != nil {
		facts.Efforts = strings.Fields(strings.ToLower(strings.Join(facts.Efforts, " ")))
	}
	return facts
}

func (m Model) catalogued() catalog.Facts {
	if m.Platform() == model.Ollama {
		return catalog.Facts{} // its names are the user's own
	}
	facts := catalog.Lookup(m.Name)
	// A cloud charges a tenth more for staying in a region.
	regional := m.Platform() == model.Bedrock && !strings.Contains(m.Name, "global.") || m.Platform() == model.Vertex && m.Provider.region() != "global"
	if regional && facts.Price != nil {
		facts.Price = facts.Price.Times(1.1)
	}
	return facts
}

// Chain returns a profile's model, and then its fallback if it has one. An
// outside agent may have no model, and has no fallback that it cannot speak to.
func (c Config) Chain(profile belay.Profile) ([]Model, error) {
	if !agent.NeedsModel(profile) {
		return nil, nil
	}
	first, err := c.Lookup(profile.Model)
	if err != nil || profile.Fallback == "" {
		return []Model{first}, err
	}
	second, err := c.Lookup(profile.Fallback)
	if a, _ := agent.Lookup(profile); second.ID == first.ID || profile.Agent != "" && !second.Suits(a) {
		return []Model{first}, err
	}
	return []Model{first, second}, err
}

// CheckAgent checks that a profile's outside agent, if it has one, is installed and can use its models.
func CheckAgent(dir home.Dir, p belay.Profile, models []Model) error {
	if p.Agent == "" {
		if p.OwnLogin {
			return belay.Invalid("--own-login is for an outside agent; pass --agent too")
		}
		return nil
	}
	a, err := agent.Lookup(p)
	if err != nil {
		return err
	}
	// A cluster's workers, another machine, an image, a setup command or the project itself may bring the program.
	elsewhere := dir.InCluster() || p.Environment != "sandbox" && p.Environment != "local" || p.Image != "" || len(p.Setup) > 0 || strings.Contains(a.Command, "/")
	if _, err := exec.LookPath(a.Command); err != nil && !elsewhere {
		return belay.Invalid("the agent %s is not installed: %s is not on your PATH. %s", p.Agent, a.Command, strings.TrimSuffix("Install it with: "+a.Install, "Install it with: "))
	}
	switch {
	case p.OwnLogin && !hosts.Online(p) && p.Environment == "sandbox":
		return belay.Invalid("an agent with its own login must reach its model by itself; pass --network or --allow, and its credentials with --secret")
	case len(models) == 0 && p.Limits.CostUSD > 0:
		return belay.Invalid("the agent %s calls no model through Belay, so --max-cost cannot hold; use --max-time", p.Agent)
	case len(models) == 0, models[0].Suits(a):
		return nil
	}
	return belay.Invalid("the agent %s cannot use %s; pass --model with one whose service speaks %s", p.Agent, models[0].ID, a.Formats[0])
}

// Suits reports whether an outside agent speaks a format of the model's service.
func (m Model) Suits(a belay.Agent) bool {
	return slices.Contains(a.Formats, string(m.Provider.Format)) || slices.Contains(a.Formats, agent.Gemini) && m.Provider.platform == model.Gemini
}
