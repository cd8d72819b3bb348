// Package text makes text from users, models and tools safe to show.
package text

import (
	"crypto/rand"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strings"
	"unicode"

	"github.com/agnivade/levenshtein"
	textunicode "golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// Decode returns the content of a file that a person saved, as UTF-8 with no
// byte-order mark and with LF line ends.
func Decode(data []byte) string {
	// These decoders replace what they cannot read, and never fail.
	decoded, _, _ := transform.Bytes(textunicode.BOMOverride(textunicode.UTF8.NewDecoder()), data)
	return strings.ReplaceAll(string(decoded), "\r\n", "\n")
}

// Printable returns s with nothing that a terminal would obey. Only newline
// and tab remain of the control characters.
func Printable(s string) string {
	return strings.Map(func(r rune) rune {
		switch {
		case r == '\n' || r == '\t':
			return r
		case r == '\r':
			return -1
		case unicode.IsControl(r) || unicode.Is(unicode.Bidi_Control, r):
			return unicode.ReplacementChar
		}
		return r
	}, s)
}

// Exact is [Printable] for what a person approves. It shows a carriage return,
// which changes what a shell makes of a line.
func Exact(s string) string { return Printable(strings.ReplaceAll(s, "\r", "␍")) }

var (
	controlSequence = regexp.MustCompile(`\x1b\[[0-?]*[ -/]*[@-~]`)
	lineEnds        = strings.NewReplacer("\r\n", "\n", "\r", "\n")
)

// Plain returns a program's output as printable text, without its colours, and
// with each redraw of a line on a line of its own.
func Plain(s string) string {
	s = strings.ToValidUTF8(s, string(unicode.ReplacementChar))
	return Printable(lineEnds.Replace(controlSequence.ReplaceAllString(s, "")))
}

// Line returns the start of s as one printable line of at most limit characters.
func Line(s string, limit int) string {
	var line []rune
	for word := range strings.FieldsSeq(s) {
		if len(line) > 0 {
			line = append(line, ' ')
		}
		for _, r := range word {
			line = append(line, r)
			if len(line) > limit {
				return Printable(string(line[:limit-1])) + "…"
			}
		}
	}
	return Printable(string(line))
}

// markup finds what can start emphasis, code, a link, a tag or an entity. An
// underscore inside a word cannot.
var markup = regexp.MustCompile("[\\\\`*\\[<~]|\\b_|_\\b|&[#\\w]|^[#>+-]")

// Clip keeps the two ends of s, in about limit bytes.
func Clip(s string, limit int) string {
	if len(s) <= limit {
		return s
	}
	return strings.ToValidUTF8(fmt.Sprintf("%s\n[%d bytes are left out]\n%s", s[:limit/2], len(s)-limit, s[len(s)-limit/2:]), "")
}

// Markdown returns a line in which Markdown finds no markup.
func Markdown(line string) string {
	return markup.ReplaceAllStringFunc(line, func(found string) string { return `\` + found })
}

// Count returns n with a noun that takes an s in the plural.
func Count[N int | int64](n N, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}

// Read is [Decode] for at most limit bytes from r. It fails if there are more.
func Read(r io.Reader, limit int64) (string, error) {
	data, err := io.ReadAll(io.LimitReader(r, limit+1))
	if err == nil && int64(len(data)) > limit {
		err = fmt.Errorf("it is larger than the limit of %d MiB", limit>>20)
	}
	return Decode(data), err
}

// List joins up to limit items with commas, and counts the rest.
func List(items []string, limit int) string {
	list := strings.Join(items[:min(len(items), limit)], ", ")
	if len(items) > limit {
		list += fmt.Sprintf(", and %d more", len(items)-limit)
	}
	return list
}

// NewID returns an id that is short to type, and has 50 random bits.
func NewID() string { return strings.ToLower(rand.Text()[:10]) }

// Match reports whether all of s fits a pattern, in which * stands for any characters.
func Match(pattern, s string) bool {
	first, rest, starred := strings.Cut(pattern, "*")
	s, ok := strings.CutPrefix(s, first)
	if !starred {
		return ok && s == ""
	}
	parts := strings.Split(rest, "*")
	for _, part := range parts[:len(parts)-1] {
		if ok {
			_, s, ok = strings.Cut(s, part)
		}
	}
	return ok && strings.HasSuffix(s, parts[len(parts)-1])
}

// MatchAny is [Match] for a list of patterns. An empty list matches everything.
func MatchAny(patterns []string, s string) bool {
	return len(patterns) == 0 || slices.ContainsFunc(patterns, func(pattern string) bool { return Match(strings.ToLower(pattern), strings.ToLower(s)) })
}

// Nearest returns the choice that a mistyped word is most like. There must be one.
func Nearest(word string, choices []string) string {
	word = strings.ToLower(Line(word, 100))
	distance := func(choice string) int {
		if strings.Contains(choice, word) || strings.Contains(word, choice) {
			return min(2, levenshtein.ComputeDistance(word, choice))
		}
		return levenshtein.ComputeDistance(word, choice)
	}
	return slices.MinFunc(choices, func(a, b string) int { return distance(a) - distance(b) })
}

// ShellWord returns s in quotes, as one word that a shell takes literally.
func ShellWord(s string) string { return "'" + strings.ReplaceAll(s, "'", `'\''`) + "'" }
