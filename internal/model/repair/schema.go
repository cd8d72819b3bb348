package repair

import (
	"cmp"
	"encoding/json"
	"regexp"
	"slices"

	"github.com/belay/belay/internal/base/text"
	"github.com/belay/belay/internal/model"
)

// maxDescription is the length of a simplified tool's description, in bytes.
const maxDescription = 1000

// A plainSchema has only the keywords that every service knows.
type plainSchema struct {
	Type        string                 `json:"type"`
	Description string                 `json:"description,omitempty"`
	Properties  map[string]plainSchema `json:"properties,omitzero"`
	Required    []string               `json:"required,omitempty"`
	Items       *plainSchema           `json:"items,omitempty"`
}

// A richSchema is what can be read of any schema.
type richSchema struct {
	Type         json.RawMessage
	Description  string
	Properties   map[string]json.RawMessage
	Required     []string
	Items        json.RawMessage
	Enum         []json.RawMessage
	OneOf, AnyOf []json.RawMessage
	Ref          string `json:"$ref"`
}

// plainKey is what Anthropic takes as the name of a property.
var plainKey = regexp.MustCompile(`^[\w.-]{1,64}$`)

// simplified returns a tool with a plain schema. The tool itself still checks the arguments.
func simplified(tool model.Tool) model.Tool {
	schema := plain(tool.Schema, 4)
	schema.Type = "object"
	if schema.Properties == nil {
		schema.Properties = map[string]plainSchema{}
	}
	tool.Schema, _ = json.Marshal(schema) // strings cannot fail
	tool.Strict = false
	tool.Description = text.Clip(clean(tool.Description), maxDescription)
	return tool
}

// plain keeps the types and descriptions of a schema, down to a depth.
func plain(encoded json.RawMessage, depth int) plainSchema {
	var rich richSchema
	_ = json.Unmarshal(encoded, &rich) // a keyword of another type is skipped
	s := plainSchema{Type: rich.kind(), Description: rich.Description}
	if choices := slices.Concat(rich.OneOf, rich.AnyOf); s.Type == "" && len(choices) > 0 && depth > 0 {
		s = plain(choices[0], depth-1)
		s.Description = cmp.Or(rich.Description, s.Description)
		return s
	}
	if rich.Enum != nil {
		listed, _ := json.Marshal(rich.Enum) // it came as JSON
		s.Description += " One of " + string(listed) + "."
	}
	s.Type, s.Description = cmp.Or(s.Type, "string"), text.Clip(clean(s.Description), maxDescription)
	switch s.Type {
	case "array":
		s.Items = &plainSchema{Type: "string"}
		if depth > 0 {
			s.Items = new(plain(rich.Items, depth-1))
		}
	case "object":
		s.Properties = map[string]plainSchema{}
		for name, property := range rich.Properties {
			if depth > 0 && plainKey.MatchString(name) {
				s.Properties[name] = plain(property, depth-1)
			}
		}
		s.Required = slices.DeleteFunc(rich.Required, func(name string) bool { return s.Properties[name].Type == "" })
	}
	return s
}

// kind returns the first type of the schema other than null, or "" if it gives no hint of one.
func (s richSchema) kind() string {
	switch found := typeName.Find(s.Type); {
	case found != nil:
		return string(found)
	case s.Properties != nil, s.Ref != "":
		return "object"
	case s.Items != nil:
		return "array"
	}
	return ""
}

var typeName = regexp.MustCompile(`object|array|string|integer|number|boolean`)
