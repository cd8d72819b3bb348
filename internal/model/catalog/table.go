package catalog

import (
	"regexp"
	"strings"
)

// An entry is a model as its maker sells it.
type entry struct {
	maker, name string
	Facts
}

// table has the makers' list prices of December 2026, from their own pages and,
// for older models, from the catwalk project (MIT).
var table = []entry{
	claude("claude-fable-5-2", rates(8, 40, 0.2, 10)),
	claude("claude-fable-5-1", rates(10, 50, 0.25, 12.5)),
	claude("claude-fable-5", rates(10, 50, 1, 12.5)),
	claude("claude-opus-5-6", rates(4, 20, 0.2, 5)),
	claude("claude-opus-5-5", rates(4, 20, 0.2, 5)),
	claude("claude-opus-5", rates(5, 25, 0.5, 6.25)),
	claude("claude-opus-4-8", rates(5, 25, 0.5, 6.25)),
	claude("claude-opus-4-7", rates(5, 25, 0.5, 6.25)),
	claude("claude-opus-4-6", rates(5, 25, 0.5, 6.25)).efforts("low", "medium", "high", "max"),
	olderClaude("claude-opus-4-5", rates(5, 25, 0.5, 6.25)).efforts("low", "medium", "high"),
	claude("claude-sonnet-5-6", rates(2, 10, 0.1, 2.5)),
	claude("claude-sonnet-5-5", rates(2, 10, 0.1, 2.5)),
	claude("claude-sonnet-5", rates(2, 10, 0.2, 2.5)),
	claude("claude-sonnet-4-6", rates(3, 15, 0.3, 3.75)).efforts("low", "medium", "high", "max"),
	olderClaude("claude-sonnet-4-5", rates(3, 15, 0.3, 3.75)),
	claude("claude-haiku-5-5", rates(0.1, 0.5, 0.01, 0.125), Tier{100_000, rates(0.5, 2.5, 0.05, 0.625)}),
	olderClaude("claude-haiku-4-5", rates(1, 5, 0.1, 1.25)),

	gpt("gpt-6.3-astra", rates(8, 40, 0.4, 10), "low", "max"),
	gpt("gpt-6.2-astra", rates(8, 40, 0.4, 10), "low", "max"),
	gpt("gpt-6.2-sol", rates(2, 10, 0.1, 2.5), "low", "max"),
	gpt("gpt-6.1-sol", rates(2, 10, 0.1, 2.5), "low", "max"),
	gpt("gpt-6.1-terra", rates(1, 5, 0.05, 1.25), "low", "max"),
	gpt("gpt-6-astra", rates(10, 50, 1, 12.5), "low", "max"),
	gpt("gpt-6-sol", rates(2, 10, 0.2, 2.5), "none", "max"),
	gpt("gpt-6-luna", rates(0.1, 0.5, 0.01, 0.125), "none", "max"),
	gpt("gpt-5.6-sol", rates(5, 30, 0.5, 6.25), "none", "max"),
	gpt("gpt-5.6-terra", rates(2, 12, 0.2, 2.5), "none", "max"),
	gpt("gpt-5.6-luna", rates(0.2, 1.2, 0.02, 0.25), "none", "max"),
	gpt("gpt-5.5", rates(5, 30, 0.5, 0), "none", "xhigh"),
	gpt("gpt-5.4", rates(2.5, 15, 0.25, 0), "none", "xhigh"),
	smallGPT("gpt-5.4-mini", rates(0.75, 4.5, 0.075, 0)),
	smallGPT("gpt-5.4-nano", rates(0.2, 1.25, 0.02, 0)),

	gemini("gemini-4-argon", rates(2, 10, 0.1, 0)),
	gemini("gemini-3.8-flash", rates(0.75, 3.75, 0.075, 0)),
	gemini("gemini-3.7-flash", rates(0.75, 3.75, 0.075, 0)),
	gemini("gemini-3.5-flash", rates(1.5, 9, 0.15, 0)),
	gemini("gemini-3.1-pro-preview", rates(2, 12, 0.2, 0), Tier{200_000, rates(4, 18, 0.4, 0)}),
	gemini("gemini-2.5-pro", rates(1.25, 10, 0.125, 0), Tier{200_000, rates(2.5, 15, 0.25, 0)}),
	gemini("gemini-2.5-flash", rates(0.3, 2.5, 0.03, 0)),
}

func rates(input, output, cacheRead, cacheWrite float64) Rates {
	return Rates{Input: input, Output: output, CacheRead: cacheRead, CacheWrite: cacheWrite}
}

func (e entry) efforts(levels ...string) entry {
	e.Efforts = levels
	return e
}

func claude(name string, r Rates, tiers ...Tier) entry {
	return entry{"anthropic", name, Facts{Price: &Price{r, tiers}, Window: 1_000_000, MaxOutput: 128_000, Efforts: effortsFrom("low", "max")}}
}

func olderClaude(name string, r Rates) entry {
	return entry{"anthropic", name, Facts{Price: &Price{Rates: r}, Window: 200_000, MaxOutput: 64_000, Efforts: []string{}, NoSummary: true}}
}

func gpt(name string, r Rates, lowest, highest string) entry {
	price := &Price{r, []Tier{{272_000, r.times(2, 1.5)}}}
	return entry{"openai", name, Facts{Price: price, Window: 1_050_000, MaxOutput: 128_000, Efforts: gptEfforts(lowest, highest)}}
}

func smallGPT(name string, r Rates) entry {
	return entry{"openai", name, Facts{Price: &Price{Rates: r}, Window: 400_000, MaxOutput: 128_000, Efforts: gptEfforts("none", "xhigh")}}
}

// gptEfforts leaves out minimal, which only older models have.
func gptEfforts(lowest, highest string) []string {
	if lowest == "none" {
		return append([]string{lowest}, effortsFrom("low", highest)...)
	}
	return effortsFrom(lowest, highest)
}

func gemini(name string, r Rates, tiers ...Tier) entry {
	return entry{"google", name, Facts{Price: &Price{r, tiers}, Window: 1_048_576, MaxOutput: 65_536, Efforts: effortsFrom("low", "high")}}
}

// decoration finds what resellers and dates add to a name, as in
// anthropic/claude-haiku-4.5 and us.anthropic.claude-haiku-4-5-20251001-v1:0.
var decoration = regexp.MustCompile(`^(.*/)?([a-z-]+\.)*(anthropic|openai)\.|^.*/|([-@]\d{4}-?\d\d-?\d\d)?(-v\d+(:\d+)?)?$`)

func plainName(name string) string {
	return strings.ReplaceAll(decoration.ReplaceAllString(strings.ToLower(name), ""), ".", "-")
}

// Lookup returns the facts of the model that a service's name stands for.
func Lookup(name string) Facts {
	name = plainName(name)
	for _, e := range table {
		if strings.ReplaceAll(e.name, ".", "-") == name {
			return e.Facts
		}
	}
	return Facts{}
}

// Names returns the models of a maker: anthropic, openai or google.
func Names(maker string) (names []string) {
	for _, e := range table {
		if e.maker == maker {
			names = append(names, e.name)
		}
	}
	return names
}

// patchModels matches the models that OpenAI has trained on apply_patch.
var patchModels = regexp.MustCompile(`^gpt-([5-9]|4-1|oss)|codex`)

// KnowsPatches reports whether the model with a name or an id was trained to edit with apply_patch.
func KnowsPatches(name string) bool { return patchModels.MatchString(plainName(name)) }
