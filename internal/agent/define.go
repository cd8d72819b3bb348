package agent

import (
	"cmp"
	"embed"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"
	"text/template"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/base/hostenv"
	"github.com/belay/belay/internal/base/yamlfile"
)

//go:embed presets
var presets embed.FS

// Gemini is the format of Google's own API, which only the gateway speaks.
const Gemini = "gemini"

// Names returns the agents that a profile can name.
func Names(p belay.Profile) []string {
	names := slices.Collect(maps.Keys(p.Agents))
	entries, _ := presets.ReadDir("presets")
	for _, entry := range entries {
		names = append(names, strings.TrimSuffix(entry.Name(), ".yaml"))
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// Lookup returns a profile's agent: a preset, with what the profile says of it on top.
func Lookup(p belay.Profile) (belay.Agent, error) {
	if !slices.Contains(Names(p), p.Agent) {
		return belay.Agent{}, belay.Invalid("there is no agent %.100q; the agents are %s, and a profile can add more under `agents`", p.Agent, strings.Join(Names(p), ", "))
	}
	source, _ := presets.ReadFile("presets/" + p.Agent + ".yaml") // one of the user's has none
	a, err := yamlfile.Decode[belay.Agent](p.Agent, string(source))
	if err != nil {
		return a, err
	}
	// Decoding onto a value replaces what is set, and adds to its maps.
	own, _ := json.Marshal(p.Agents[p.Agent])
	if err := json.Unmarshal(own, &a); err != nil {
		return a, err
	}
	a.Protocol = cmp.Or(strings.ToLower(a.Protocol), ACP)
	if p.OwnLogin {
		a.Formats = nil
	}
	if err := validate(a, p); err != nil {
		return a, belay.Invalid("the agent %s: %w", p.Agent, err)
	}
	return a, nil
}

func validate(a belay.Agent, p belay.Profile) error {
	switch {
	case a.Command == "":
		return errors.New("it needs a command")
	case a.Protocol != ACP && a.Protocol != Command:
		return errors.New("its protocol must be acp or command")
	case slices.ContainsFunc(a.Formats, func(f string) bool { return !slices.Contains([]string{"anthropic", "chat", "responses", Gemini}, f) }):
		return errors.New("its formats must be among anthropic, chat, responses and gemini")
	case slices.ContainsFunc(slices.Collect(maps.Keys(a.Files)), func(name string) bool { return !filepath.IsLocal(name) }):
		return errors.New("its files must lie inside its state directory")
	}
	var standIn Values
	for _, name := range p.Secrets {
		standIn.Secrets = append(standIn.Secrets, name+"=")
	}
	_, err := Fill(a, standIn)
	return err
}

// NeedsModel reports whether a run with this profile calls a model through Belay.
func NeedsModel(p belay.Profile) bool {
	a, err := Lookup(p)
	return p.Agent == "" || err != nil || len(a.Formats) > 0
}

// Values are what an agent's templates can use.
type Values struct {
	State                         string
	Gateway, Token, Model, Format string
	Window, MaxOutput             int64
	// Secrets holds those that the templates may ask for, as commands get them.
	Secrets hostenv.Env
}

// Filled is an agent with its templates filled in.
type Filled struct {
	Args, Env []string
	Files     map[string]string
}

// Fill fills in an agent's templates.
func Fill(a belay.Agent, v Values) (f Filled, err error) {
	functions := template.FuncMap{
		"json": func(s string) (string, error) {
			encoded, err := json.Marshal(s)
			return string(encoded), err
		},
		"secret": func(name string) (string, error) {
			if !slices.ContainsFunc(v.Secrets, func(variable string) bool { return strings.HasPrefix(variable, name+"=") }) {
				return "", fmt.Errorf("%s is not among the profile's secrets", name)
			}
			return v.Secrets.Get(name), nil
		},
	}
	keepsState := false
	fill := func(source string) string {
		var filled strings.Builder
		parsed, parseErr := template.New("").Funcs(functions).Parse(source)
		if err = cmp.Or(err, parseErr); err == nil {
			err = parsed.Execute(&filled, v)
		}
		keepsState = keepsState || strings.Contains(source, ".State")
		return filled.String()
	}

	f = Filled{Args: []string{a.Command}, Files: map[string]string{}}
	for _, arg := range a.Args {
		arg = fill(arg)
		if arg != "" {
			f.Args = append(f.Args, arg)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(a.Env)) {
		if value := fill(a.Env[name]); value != "" {
			f.Env = append(f.Env, name+"="+value)
		}
	}
	if !keepsState && a.Protocol == ACP {
		f.Env = append([]string{"HOME=" + v.State}, f.Env...)
	}
	for name, content := range a.Files {
		f.Files[name] = fill(content)
	}
	return f, err
}
