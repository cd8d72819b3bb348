package forges

import (
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/belay/belay/internal/testkit"
)

// A description is the OpenAPI description that GitHub publishes.
type description struct {
	Paths map[string]map[string]struct {
		Parameters  []parameter
		RequestBody message
		Responses   map[string]message
	}
	Components struct {
		Schemas    map[string]schema
		Parameters map[string]parameter
	}

	tb testing.TB
	// used holds the routes that have been checked.
	used map[string]bool
}

type parameter struct {
	Ref    string `json:"$ref"`
	Name   string
	Schema schema
}

type message struct {
	Content map[string]struct{ Schema schema }
}

type schema struct {
	Ref                 string `json:"$ref"`
	Type                string
	Nullable            bool
	Enum                []any
	Required            []string
	Properties          map[string]schema
	Items               *schema
	OneOf, AnyOf, AllOf []schema
}

// KeepToDescription has each request and answer from now on checked against GitHub's description, which
// npm has as @octokit/openapi. An answer may leave fields out. By the end, each route must have been used.
func (a *API) KeepToDescription() {
	tb := a.state.tb
	tb.Helper()
	testkit.Need(tb, "node")
	content, err := os.ReadFile(filepath.Join(os.Getenv("NODE_PATH"), "@octokit/openapi/generated/api.github.com.json"))
	if err != nil {
		testkit.Missing(tb, "@octokit/openapi in NODE_PATH")
	}
	a.described = &description{tb: tb, used: map[string]bool{}}
	testkit.Check(tb, json.Unmarshal(content, a.described))
	tb.Cleanup(func() {
		if len(a.described.used) < len(a.routes()) {
			tb.Errorf("of %d routes, only these were used: %s", len(a.routes()), slices.Sorted(maps.Keys(a.described.used)))
		}
	})
}

func (d *description) check(r *request, route string, status int, answer []byte) {
	d.used[r.Method+" "+route] = true
	operation := d.Paths[route][strings.ToLower(r.Method)]
	response, described := operation.Responses[strconv.Itoa(status)]
	var faults []string
	if !described {
		faults = append(faults, fmt.Sprint("the status ", status))
	}
	for name, values := range r.URL.Query() {
		if !slices.ContainsFunc(operation.Parameters, func(p parameter) bool {
			if p.Ref != "" {
				p = d.Components.Parameters[path.Base(p.Ref)]
			}
			return p.Name == name && (p.Schema.Enum == nil || slices.Contains(p.Schema.Enum, any(values[0])))
		}) {
			faults = append(faults, "the parameter "+name)
		}
	}
	faults = slices.Concat(faults, d.faultsOfMessage("request", operation.RequestBody, r.content), d.faultsOfMessage("answer", response, answer))
	if faults != nil {
		d.tb.Errorf("%s %s: not as GitHub describes: %s", r.Method, r.URL, strings.Join(faults, ", "))
	}
}

func (d *description) faultsOfMessage(name string, m message, encoded []byte) (faults []string) {
	var value any
	if json.Unmarshal(encoded, &value) != nil || value == nil {
		return nil
	}
	s := m.Content["application/json"].Schema
	if object, ok := value.(map[string]any); ok && name == "request" {
		faults = slices.DeleteFunc(slices.Clone(s.Required), func(key string) bool { return object[key] != nil })
	}
	return append(faults, d.faults(name, s, value)...)
}

// faults names the parts of a value that a schema does not have.
func (d *description) faults(name string, s schema, value any) (faults []string) {
	if s.Ref != "" {
		s = d.Components.Schemas[path.Base(s.Ref)]
	}
	if choices := slices.Concat(s.OneOf, s.AnyOf, s.AllOf); choices != nil && s.Properties == nil {
		if slices.ContainsFunc(choices, func(choice schema) bool { return d.faults(name, choice, value) == nil }) {
			return nil
		}
		return []string{name}
	}
	var fits bool
	switch value := value.(type) {
	case nil:
		fits = s.Nullable
	case bool:
		fits = s.Type == "boolean"
	case float64:
		fits = s.Type == "integer"
	case string:
		fits = s.Type == "string" && (s.Enum == nil || slices.Contains(s.Enum, any(value)))
	case []any:
		fits = s.Items != nil
		for i := 0; fits && i < len(value); i++ {
			faults = append(faults, d.faults(name+"[]", *s.Items, value[i])...)
		}
	case map[string]any:
		fits = s.Properties != nil
		for key, field := range value {
			faults = append(faults, d.faults(name+"."+key, s.Properties[key], field)...)
		}
	}
	if !fits {
		return []string{name}
	}
	return faults
}
