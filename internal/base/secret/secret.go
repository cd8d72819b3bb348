// Package secret resolves a profile's secrets from this process's variables,
// and hides their values in text.
package secret

import (
	"bytes"
	"cmp"
	"encoding/json"
	"io"
	"os"
	"regexp"
	"slices"
	"strings"

	"github.com/belay/belay"
)

// Hidden stands in for a secret.
const Hidden = "***"

// Masking anything shorter would garble ordinary text.
const (
	minValue = 4
	minLine  = 8 // of a value with several
)

// Value drops the space or CR that a pasted or sourced value often has.
func Value(name string) string { return strings.TrimSpace(os.Getenv(name)) }

// Expand replaces each $NAME in s with its value.
func Expand(s string) string { return os.Expand(s, Value) }

// In returns the names that [Expand] would look up.
func In(s string) (names []string) {
	os.Expand(s, func(name string) string {
		names = append(names, name)
		return ""
	})
	return names
}

// Names returns every secret that a profile needs, in order.
func Names(p belay.Profile) []string {
	names := slices.Concat(p.Secrets, In(p.Notify.URL))
	for _, server := range p.MCPServers {
		names = append(names, In(server.URL)...)
		for _, value := range server.Headers {
			names = append(names, In(value)...)
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// Variables returns secrets as NAME=value.
func Variables(names []string) (env []string) {
	for _, name := range names {
		env = append(env, name+"="+Value(name))
	}
	return env
}

// A Mask hides secrets. The zero value hides nothing.
type Mask struct {
	values   []string
	replacer *strings.Replacer
}

// secretName tells the inherited variables that are secrets from those that are settings.
var secretName = regexp.MustCompile(`(?i)key|token|secret|passw|credential`)

// MaskFor returns the mask for all of a profile's secrets, and for the values in those of some files that can be read.
func MaskFor(p belay.Profile, files ...string) Mask {
	names := Names(p)
	for _, server := range p.MCPServers {
		names = append(names, slices.DeleteFunc(slices.Clone(server.InheritEnv), func(name string) bool { return !secretName.MatchString(name) })...)
	}
	values := valuesOf(names)
	for _, file := range files {
		if content, err := ReadFile(file); err == nil {
			values = append(values, valuesIn(content)...)
		}
	}
	return newMask(values, func(string) string { return Hidden })
}

// valuesOf splits a value of many lines, since tools number and indent lines.
func valuesOf(names []string) (values []string) {
	for _, name := range names {
		lines, least := strings.Split(Value(name), "\n"), minValue
		if len(lines) > 1 {
			least = minLine
		}
		for _, line := range lines {
			line = strings.TrimSpace(line)
			if len(line) >= least {
				values = append(values, line)
			}
		}
	}
	return values
}

// Stars returns a mask that puts as many stars in the place of each value.
func Stars(values []string) Mask {
	return newMask(values, func(value string) string { return strings.Repeat("*", len(value)) })
}

// newMask masks each value both raw and JSON-escaped.
func newMask(values []string, replacement func(value string) string) (m Mask) {
	for _, value := range values {
		quoted, _ := json.Marshal(value) // a string cannot fail
		m.values = append(m.values, value, string(quoted[1:len(quoted)-1]))
	}
	// The replacer tries them in order, and one may begin another.
	slices.SortStableFunc(m.values, func(a, b string) int { return cmp.Compare(len(b), len(a)) })
	var pairs []string
	for _, value := range m.values {
		pairs = append(pairs, value, replacement(value))
	}
	if len(pairs) > 0 {
		m.replacer = strings.NewReplacer(pairs...)
	}
	return m
}

// Empty reports whether the mask hides nothing.
func (m Mask) Empty() bool { return m.replacer == nil }

// Finds reports whether data has one of the secrets.
func (m Mask) Finds(data []byte) bool {
	return slices.ContainsFunc(m.values, func(value string) bool { return bytes.Contains(data, []byte(value)) })
}

// Hide returns s without the secrets.
func (m Mask) Hide(s string) string {
	// Searching is many times faster than replacing nothing.
	if !slices.ContainsFunc(m.values, func(value string) bool { return strings.Contains(s, value) }) {
		return s
	}
	return m.replacer.Replace(s)
}

// HideJSON is [Mask.Hide] for JSON, which stays valid.
func (m Mask) HideJSON(encoded json.RawMessage) json.RawMessage {
	encoded = []byte(m.Hide(string(encoded)))
	if !json.Valid(encoded) {
		encoded, _ = json.Marshal(string(encoded)) // the secret was a number
	}
	return encoded
}

// Writer hides secrets on their way to w, however they are cut into writes. It
// holds back what may be the start of one until more comes, or it is closed.
// It may be written to again after that.
func (m Mask) Writer(w io.Writer) io.WriteCloser { return &writer{Mask: m, to: w} }

type writer struct {
	Mask
	to   io.Writer
	held string
}

func (w *writer) Write(p []byte) (int, error) {
	if w.replacer == nil {
		return w.to.Write(p)
	}
	s := w.Hide(w.held + string(p))
	cut := max(0, len(s)-len(w.values[0]))
	for cut < len(s) && !slices.ContainsFunc(w.values, func(value string) bool { return strings.HasPrefix(value, s[cut:]) }) {
		cut++
	}
	w.held = s[cut:]
	_, err := io.WriteString(w.to, s[:cut])
	return len(p), err
}

func (w *writer) Close() error {
	_, err := io.WriteString(w.to, w.held)
	w.held = ""
	return err
}
