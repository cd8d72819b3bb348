package config

import (
	"cmp"
	"regexp"

	"github.com/belay/belay"
)

// Facts are what is known of a model. The zero value knows nothing.
type Facts struct {
	// Price is nil when it is unknown.
	Price *Price `json:"price"`
	// Window is the size of the context, and MaxOutput the limit on a reply, in tokens.
	Window    int64 `json:"window"`
	MaxOutput int64 `json:"max_output"`
}

// A Price is in US dollars for a million tokens.
type Price struct {
	Input  float64 `json:"input"`
	Output float64 `json:"output"`
	// These two are the price of input unless they are set.
	CacheRead  float64 `json:"cache_read"`
	CacheWrite float64 `json:"cache_write"`
}

// table has list prices as published by the catwalk project (MIT) in December
// 2026. It leaves out surcharges for long contexts.
var table = map[string]Facts{
	"anthropic/claude-fable-5-1":  {&Price{10, 50, 0.25, 12.5}, 1_000_000, 64_000},
	"anthropic/claude-opus-5-5":   {&Price{4, 20, 0.2, 5}, 1_000_000, 64_000},
	"anthropic/claude-opus-5":     {&Price{5, 25, 0.5, 6.25}, 1_000_000, 64_000},
	"anthropic/claude-sonnet-5-5": {&Price{2, 10, 0.1, 2.5}, 1_000_000, 64_000},
	"anthropic/claude-sonnet-5":   {&Price{2, 10, 0.2, 2.5}, 1_000_000, 64_000},
	"anthropic/claude-sonnet-4-6": {&Price{3, 15, 0.3, 3.75}, 200_000, 32_000},
	"anthropic/claude-sonnet-4-5": {&Price{3, 15, 0.3, 3.75}, 200_000, 32_000},
	"anthropic/claude-haiku-4-5":  {&Price{1, 5, 0.1, 1.25}, 200_000, 32_000},
	"openai/gpt-6-astra":          {&Price{10, 50, 1, 12.5}, 1_050_000, 128_000},
	"openai/gpt-6.1-sol":          {&Price{2, 10, 0.1, 2.5}, 1_050_000, 128_000},
	"openai/gpt-6.1-terra":        {&Price{1, 5, 0.05, 1.25}, 1_050_000, 128_000},
	"openai/gpt-6-luna":           {&Price{0.1, 0.5, 0.01, 0.125}, 1_050_000, 128_000},
	"openai/gpt-5.5":              {&Price{5, 30, 0.5, 5}, 1_050_000, 128_000},
	"openai/gpt-5.4":              {&Price{2.5, 15, 0.25, 2.5}, 1_050_000, 128_000},
	"openai/gpt-5.4-mini":         {&Price{0.75, 4.5, 0.075, 0.75}, 400_000, 128_000},
}

// dated finds the end of a name like claude-haiku-4-5-20251001.
var dated = regexp.MustCompile(`-\d{4}-?\d\d-?\d\d$`)

func (c Config) facts(id string) Facts {
	own, known := c.Models[id], table[dated.ReplaceAllString(id, "")]
	return Facts{cmp.Or(own.Price, known.Price), cmp.Or(own.Window, known.Window), cmp.Or(own.MaxOutput, known.MaxOutput)}
}

// Priced returns usage with its cost, if the price is known.
func (f Facts) Priced(u belay.Usage) belay.Usage {
	if p := f.Price; p != nil {
		plain := u.InputTokens - u.CacheReadTokens - u.CacheWriteTokens
		u.CostUSD = new((float64(plain)*p.Input + float64(u.OutputTokens)*p.Output +
			float64(u.CacheReadTokens)*cmp.Or(p.CacheRead, p.Input) + float64(u.CacheWriteTokens)*cmp.Or(p.CacheWrite, p.Input)) / 1e6)
	}
	return u
}
