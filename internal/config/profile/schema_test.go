package profile

import (
	"encoding/json"
	"flag"
	"go/ast"
	"go/parser"
	"go/token"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/google/jsonschema-go/jsonschema"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/testkit"
)

var update = flag.Bool("update", false, "write the published schemas anew")

// TestPublishedSchemas keeps docs/schema in step with the types and their comments.
func TestPublishedSchemas(t *testing.T) {
	comments := fieldComments(t, "../../../*.go", "*.go")
	for name, typ := range map[string]reflect.Type{"profile": reflect.TypeFor[profileFile](), "task": reflect.TypeFor[taskFile]()} {
		schema, err := jsonschema.ForType(typ, &jsonschema.ForOptions{TypeSchemas: map[reflect.Type]*jsonschema.Schema{
			reflect.TypeFor[time.Duration]():         {Type: "string", Pattern: `^(\d+(\.\d+)?(ms|s|m|h))+$`},
			reflect.TypeFor[belay.Size]():            {Type: "string"},
			reflect.TypeFor[json.RawMessage]():       {Type: "object"},
			reflect.TypeFor[map[string]string]():     {Type: "object", AdditionalProperties: &jsonschema.Schema{Types: []string{"string", "number", "boolean"}}},
			reflect.TypeFor[belay.InterruptPolicy](): {Enum: []any{belay.Rerun, belay.Report}},
		}})
		testkit.Check(t, err)
		describe(schema, typ, comments)
		bound, err := jsonschema.For[boundSecret](nil)
		testkit.Check(t, err)
		describe(bound, reflect.TypeFor[boundSecret](), comments)
		schema.Properties["secrets"].Items = &jsonschema.Schema{AnyOf: []*jsonschema.Schema{{Type: "string"}, bound}}
		delete(schema.Properties, "secret_hosts") // which a file writes under secrets
		schema.Schema, schema.Title = "https://json-schema.org/draft/2020-12/schema", "A Belay "+name
		schema.Properties["name"].Description = "A label for the profile. The default is the name of its file."
		encoded, err := json.MarshalIndent(schema, "", "  ")
		testkit.Check(t, err)

		path := "../../../docs/schema/" + name + ".json"
		if *update {
			testkit.Check(t, os.WriteFile(path, append(encoded, '\n'), 0o644))
		}
		published, err := os.ReadFile(path)
		testkit.Check(t, err)
		testkit.Equal(t, path+", which -update rewrites", string(published), string(encoded)+"\n")
	}
}

// fieldComments returns the comment of each struct field, by TYPE.FIELD.
func fieldComments(t *testing.T, patterns ...string) map[string]string {
	t.Helper()
	comments := map[string]string{}
	for _, pattern := range patterns {
		paths, _ := filepath.Glob(pattern)
		for _, path := range paths {
			file, err := parser.ParseFile(token.NewFileSet(), path, nil, parser.ParseComments)
			testkit.Check(t, err)
			var owner string
			for node := range ast.Preorder(file) {
				if spec, ok := node.(*ast.TypeSpec); ok {
					owner = spec.Name.Name
				} else if field, ok := node.(*ast.Field); ok && field.Doc != nil && len(field.Names) > 0 {
					comments[owner+"."+field.Names[0].Name] = strings.Join(strings.Fields(field.Doc.Text()), " ")
				}
			}
		}
	}
	return comments
}

func describe(schema *jsonschema.Schema, typ reflect.Type, comments map[string]string) {
	switch typ.Kind() { //nolint:exhaustive // the rest have no fields
	case reflect.Slice:
		if schema.Items != nil {
			describe(schema.Items, typ.Elem(), comments)
		}
	case reflect.Map:
		describe(schema.AdditionalProperties, typ.Elem(), comments)
	case reflect.Struct:
		for field := range typ.Fields() {
			key, _, _ := strings.Cut(field.Tag.Get("json"), ",")
			if field.Anonymous {
				describe(schema, field.Type, comments)
				continue
			}
			schema.Properties[key].Description = strings.Replace(comments[typ.Name()+"."+field.Name], field.Name, key, 1)
			describe(schema.Properties[key], field.Type, comments)
		}
	}
}
