package calls

import (
	"encoding/json"
	"fmt"
	"regexp"
	"strings"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/model"
	"github.com/belay/belay/internal/runtime/attempt"
	"github.com/belay/belay/internal/tools"
)

var fenced = regexp.MustCompile("(?s)^```\\w*\\n(.*)\\n```$")

// Output returns the model's answer. Where that is JSON, it has no fence around it.
func Output(a *attempt.Attempt) string {
	reply := model.LastReply(a.Out.Messages)
	if a.Spec.Profile.OutputSchema == nil {
		return reply
	}
	return fenced.ReplaceAllString(strings.TrimSpace(reply), "$1")
}

func checkChange(occasion belay.Occasion) string {
	if len(occasion.Changes) == 0 {
		return "No file has changed, and the task needs a change. Make it with the tools."
	}
	return ""
}

func checkOutput(source json.RawMessage, scope tools.Scope, occasion belay.Occasion) (string, error) {
	schema, err := tools.Compile(source)
	if err != nil {
		return "", err
	}
	var value any
	if err = json.Unmarshal([]byte(occasion.Output), &value); err == nil {
		err = schema.Validate(value)
	}
	if err != nil {
		return scope.Bound(fmt.Sprintf("Your last reply must be nothing but JSON that fits the schema: %v", err)), nil
	}
	return "", nil
}
