package permit

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/belay/belay/internal/base/text"
	"github.com/belay/belay/internal/model"
)

// Check returns an error for a rule that could never match a call of some tools, and so would let
// through what it was meant to stop. It knows nothing of a server that has no tool among them.
func (p Policy) Check(tools []model.Tool) error {
	for _, r := range p {
		var names, arguments []string
		server, _, remote := strings.Cut(r.tool, "__")
		matched := false
		for _, tool := range tools {
			name := strings.ToLower(tool.Name)
			if remote && strings.HasPrefix(name, server+"__") {
				names = append(names, tool.Name)
			}
			if text.Match(r.tool, name) {
				matched, arguments = true, append(arguments, argumentsOf(tool)...)
			}
		}
		argument, _ := r.argument()
		switch {
		case !matched && len(names) > 0:
			return fmt.Errorf("the rule %q names no tool of the server %s, whose tools are %s", r.Rule, server, text.List(names, 50))
		case len(arguments) > 0 && r.pattern != "" && r.tool != "bash" && !isFileTool(r.tool) && !slices.Contains(arguments, argument):
			return fmt.Errorf("the rule %q names the argument %q, and the arguments are %s", r.Rule, argument, text.List(slices.Compact(slices.Sorted(slices.Values(arguments))), 50))
		}
	}
	return nil
}

func argumentsOf(tool model.Tool) []string {
	var schema struct{ Properties map[string]json.RawMessage }
	_ = json.Unmarshal(tool.Schema, &schema) // then it has none that are known
	return slices.Collect(maps.Keys(schema.Properties))
}
