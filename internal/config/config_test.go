package config_test

import (
	"path/filepath"
	"testing"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/config"
	"github.com/belay/belay/internal/model"
	"github.com/belay/belay/internal/testkit"
)

func load(t *testing.T, yaml string) (config.Config, error) {
	t.Helper()
	return config.Load(filepath.Join(testkit.Tree{"config.yaml": yaml}.Dir(t), "config.yaml"))
}

func TestEachProviderGetsItsOwnKey(t *testing.T) {
	for name, value := range map[string]string{
		"OPENAI_API_KEY": "openai\r", "OPENAI_BASE_URL": "", "OPENROUTER_API_KEY": "openrouter", "OPENROUTER_BASE_URL": "",
		"GEMINI_API_KEY": "", "GOOGLE_API_KEY": "google", "GOOGLE_GEMINI_BASE_URL": "", "OLLAMA_HOST": "box", "TEAM": "blue",
	} {
		t.Setenv(name, value)
	}
	c, err := load(t, "\ufeff\r\nproviders:\r\n  Corp:\r\n    format: Anthropic\r\n    base_url: https://corp.example/\r\n    headers: {X-Team: team $TEAM}\r\n")
	testkit.Check(t, err)
	none := map[string]string{}
	for id, want := range map[string]model.Endpoint{
		"OpenAI/m":       {BaseURL: "https://api.openai.com/v1", Key: "openai", Headers: none},
		"openrouter/a/b": {BaseURL: "https://openrouter.ai/api/v1", Key: "openrouter", Headers: none},
		"gemini/m":       {BaseURL: "https://generativelanguage.googleapis.com/v1beta/openai", Key: "google", Headers: none},
		"ollama/m:7b":    {BaseURL: "http://box:11434/v1", Headers: none},
		"corp/m":         {BaseURL: "https://corp.example", Headers: map[string]string{"X-Team": "team blue"}},
	} {
		m, err := c.Lookup(id)
		testkit.Check(t, err)
		got, err := m.Endpoint()
		testkit.Check(t, err)
		testkit.Equal(t, id, got, want)
	}

	for url, want := range map[string]config.Format{"": config.Responses, "http://box/v1": config.Chat} {
		t.Setenv("OPENAI_BASE_URL", url)
		m, err := c.Lookup("openai/m")
		testkit.Check(t, err)
		testkit.Equal(t, "format", m.Provider.Format, want)
	}
}

func TestConfigOverridesTheTable(t *testing.T) {
	c, err := load(t, "models:\n  anthropic/claude-haiku-4-5-20251001:\n    price: {input: 10, output: 100, cache_read: 1}\n")
	testkit.Check(t, err)
	m, err := c.Lookup("anthropic/claude-haiku-4-5-20251001")
	testkit.Check(t, err)
	testkit.Equal(t, "window", m.Window, 200_000)
	testkit.Equal(t, "cost", *m.Priced(belay.Usage{InputTokens: 3e6, CacheReadTokens: 1e6, CacheWriteTokens: 1e6, OutputTokens: 1e6}).CostUSD, 121)
}

func TestBadConfigNamesTheCause(t *testing.T) {
	for yaml, want := range map[string]string{
		"\nmodels: 3":                 "config.yaml:2:",
		"model: a\nmodel: b":          "config.yaml:2:",
		"providers:\n\tx: {}":         "config.yaml:2:",
		"max_workspace: lots":         "not a size",
		"stall_timeout: 30":           "must be a duration",
		"models: {nobody/m: {}}":      "known provider",
		"providers: {x: {format: y}}": "anthropic, chat or responses",
		"providers: {x: {format: chat, base_url: 'http://x', key_variable: sk-123}}": "not the key itself",
	} {
		_, err := load(t, yaml)
		testkit.Fails(t, err, want)
	}
}
