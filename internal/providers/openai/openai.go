// Package openai speaks OpenAI's Responses and Chat Completions APIs, as OpenAI
// and the many services that imitate it do.
package openai

import (
	"cmp"
	"context"
	"encoding/json"
	"slices"
	"strings"

	"github.com/belay/belay/internal/model"
	"github.com/belay/belay/internal/model/catalog"
)

// A service is what the clients of both formats share. They do without OpenAI's
// SDK, which would read OPENAI_API_KEY and send that to any server.
type service struct{ model.Endpoint }

// A listedModel has the fields in which services describe a model. OpenAI gives only the id.
type listedModel struct {
	ID string `json:"id"`

	MaxModelLen      model.Count `json:"max_model_len"`      // vLLM
	MaxContextLength model.Count `json:"max_context_length"` // Mistral
	ContextWindow    model.Count `json:"context_window"`     // Groq
	MaxInputTokens   model.Count `json:"max_input_tokens"`   // LiteLLM
	Meta             struct {
		Window model.Count `json:"n_ctx"` // llama.cpp
	} `json:"meta"`
	MaxCompletionTokens model.Count `json:"max_completion_tokens"`
	MaxOutputTokens     model.Count `json:"max_output_tokens"`

	// The rest is OpenRouter's.
	ContextLength model.Count `json:"context_length"`
	TopProvider   struct {
		MaxOutput model.Count `json:"max_completion_tokens"`
	} `json:"top_provider"`
	Architecture struct {
		Inputs []string `json:"input_modalities"`
	} `json:"architecture"`
	Reasoning struct {
		Efforts []string `json:"supported_efforts"`
	} `json:"reasoning"`
	Pricing struct {
		listedRates
		Overrides []struct {
			listedRates
			From model.Count `json:"min_prompt_tokens"`
		} `json:"overrides"`
	} `json:"pricing"`
}

// listedRates are in dollars for one token.
type listedRates struct {
	Prompt         json.Number `json:"prompt"`
	Completion     json.Number `json:"completion"`
	CacheRead      json.Number `json:"input_cache_read"`
	CacheWrite     json.Number `json:"input_cache_write"`
	CacheWriteHour json.Number `json:"input_cache_write_1h"`
}

// Models implements [model.Client].
func (s service) Models(ctx context.Context) (map[string]catalog.Facts, error) {
	list, err := model.Fetch[struct{ Data []json.RawMessage }](ctx, s, "models", nil)
	models := map[string]catalog.Facts{}
	for _, raw := range list.Data {
		var m listedModel
		_ = json.Unmarshal(raw, &m) // a field of an unexpected type is skipped
		if s.Platform == model.Gemini {
			m.ID = strings.TrimPrefix(m.ID, "models/")
		}
		models[m.ID] = m.facts()
	}
	return models, err
}

func (m listedModel) facts() catalog.Facts {
	facts := catalog.Facts{
		Window:    int64(cmp.Or(m.ContextLength, m.MaxModelLen, m.MaxContextLength, m.ContextWindow, m.MaxInputTokens, m.Meta.Window)),
		MaxOutput: int64(cmp.Or(m.TopProvider.MaxOutput, m.MaxCompletionTokens, m.MaxOutputTokens)),
		TextOnly:  m.Architecture.Inputs != nil && !slices.Contains(m.Architecture.Inputs, "image"),
	}
	if listed := m.Reasoning.Efforts; listed != nil {
		facts.Efforts = slices.DeleteFunc(catalog.Efforts(), func(level string) bool { return !slices.Contains(listed, level) })
	}
	// A router that picks the model has the price -1.
	if base := m.Pricing.over(catalog.Rates{}); m.Pricing.Prompt != "" && base.Input >= 0 {
		facts.Price = &catalog.Price{Rates: base}
		for _, override := range m.Pricing.Overrides {
			if override.From > 0 {
				facts.Price.Tiers = append(facts.Price.Tiers, catalog.Tier{Above: int64(override.From), Rates: override.over(base)})
			}
		}
	}
	return facts
}

// over returns the rates for a million tokens, with those of base for any that are not listed.
func (r listedRates) over(base catalog.Rates) catalog.Rates {
	rate := func(listed json.Number, otherwise float64) float64 {
		// Moving the point in the text keeps a round price round.
		if n, err := (listed + "e6").Float64(); err == nil {
			return n
		} else if n, err := listed.Float64(); err == nil {
			return n * 1e6
		}
		return otherwise
	}
	return catalog.Rates{
		Input: rate(r.Prompt, base.Input), Output: rate(r.Completion, base.Output), CacheRead: rate(r.CacheRead, base.CacheRead),
		CacheWrite: rate(r.CacheWrite, base.CacheWrite), CacheWriteHour: rate(r.CacheWriteHour, base.CacheWriteHour),
	}
}
