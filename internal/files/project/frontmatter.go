package project

import (
	"regexp"
	"strings"

	"github.com/goccy/go-yaml"
)

var (
	frontMatterBlock = regexp.MustCompile(`(?s)^\s*---[ \t]*\n(?:(.*?)\n)??---[ \t]*(?:\n|\z)`)
	frontMatterKey   = regexp.MustCompile(`(?m)^(?:([\w-]+)[ \t]*:|#)`)
)

// frontMatter is the keys and values at the start of a Markdown file. Published ones are often not valid
// YAML, such as with a colon in a sentence, so each value is read by itself and only when it is needed.
type frontMatter string

func cutFrontMatter(content string) (_ frontMatter, body string) {
	found := frontMatterBlock.FindStringSubmatch(content)
	if found == nil {
		return "", content
	}
	return frontMatter(found[1]), content[len(found[0]):]
}

// maxValue is the length beyond which a value is not read as YAML.
const maxValue = 16 << 10

// get returns the text of a key in any letter case, or "".
func (f frontMatter) get(key string) string {
	keys := frontMatterKey.FindAllStringSubmatchIndex(string(f), -1)
	for i, at := range keys {
		if at[2] < 0 || !strings.EqualFold(string(f[at[2]:at[3]]), key) {
			continue
		}
		end := len(f)
		if i+1 < len(keys) {
			end = keys[i+1][0]
		}
		value := strings.TrimSpace(string(f[at[1]:end]))
		var parsed struct{ Value string }
		if value != "" && strings.ContainsAny(value[:1], `"'|>`) && len(value) <= maxValue && yaml.Unmarshal([]byte("value: "+value), &parsed) == nil {
			return strings.TrimSpace(parsed.Value)
		}
		return value
	}
	return ""
}

// word is [frontMatter.get] for a value of one word, which a comment may follow.
func (f frontMatter) word(key string) string {
	value, _, _ := strings.Cut(f.get(key), " #")
	return strings.TrimSpace(value)
}
