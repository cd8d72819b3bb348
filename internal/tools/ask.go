package tools

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"html"
	"regexp"
	"slices"
	"strings"

	"github.com/belay/belay"
)

type questionArguments struct {
	Question string   `json:"question" jsonschema:"One question, with what a person needs to know to answer it."`
	Options  []string `json:"options,omitempty" jsonschema:"Likely answers. The person may give another."`
}

func questionTool() Tool {
	return defineCall("ask_user_question", "Ask the user a question. The task stands still until they answer, which may take many hours, "+
		"so ask only if they told you to, or if a wrong guess would waste the work.", Talks, func(args questionArguments) (Call, error) {
		if strings.TrimSpace(args.Question) == "" {
			return Call{}, errors.New("the question is empty")
		}
		return Call{
			Ask: &belay.InputRequested{Kind: belay.Question, Text: args.Question, Options: args.Options},
			Run: func(_ context.Context, scope Scope) (Result, error) {
				if !scope.Answer.Approved {
					return Refusal("The user declined to answer", *scope.Answer), nil
				}
				return Result{Output: scope.Answer.Text}, nil
			},
		}, nil
	})
}

// Refusal is the result of a call that a person said no to.
func Refusal(what string, answer belay.InputReceived) Result {
	if answer.Text == "" {
		return Failf("%s.", what)
	}
	return Failf("%s: %s", what, answer.Text)
}

type planArguments struct {
	Summary string   `json:"summary" jsonschema:"What the plan achieves, in a sentence or two."`
	Steps   []string `json:"steps" jsonschema:"The steps in order, each as plain text."`
}

func planTool() Tool {
	tool := defineCall("approve_plan", "Show the user a plan, and wait until they approve or reject it. That may take many hours, "+
		"so use it only if you were told to.", Talks, func(args planArguments) (Call, error) {
		if len(args.Steps) == 0 {
			return Call{}, errors.New("the plan has no steps")
		}
		return Call{
			Ask: &belay.InputRequested{Kind: belay.Plan, Text: cmp.Or(args.Summary, args.Steps[0]), Steps: args.Steps},
			Run: func(_ context.Context, scope Scope) (Result, error) {
				if !scope.Answer.Approved {
					return Refusal("The user rejected the plan", *scope.Answer), nil
				}
				return Result{Output: "The user approved the plan. Carry it out.", Planned: true}, nil
			},
		}, nil
	})
	// Where the service does not enforce the schema, models send all sorts.
	tool.Strict = true
	strict := tool.Bind
	tool.Bind = func(arguments json.RawMessage) (Call, error) {
		var fields map[string]json.RawMessage
		if json.Unmarshal(arguments, &fields) == nil && fields["steps"] != nil {
			fields["steps"], _ = json.Marshal(append([]string{}, planSteps(fields["steps"])...)) // strings cannot fail
			if summary := string(fields["summary"]); summary == "" || summary == "null" {
				fields["summary"] = json.RawMessage(`""`)
			}
			arguments, _ = json.Marshal(fields)
		}
		return strict(arguments)
	}
	return tool
}

var (
	description = regexp.MustCompile(`(?is)<description\b[^>]*>(.*?)(?:</description>|$)`)
	// Only the tags that models wrap steps in: a step may well be about a <div> or a List<T>.
	stepTag  = regexp.MustCompile(`(?i)</?(?:steps?|plan|items?|descriptions?|title|parameter|invoke|li|ol|ul)(?:\s[^>]*)?/?>|<!\[CDATA\[|]]>`)
	onlyTags = regexp.MustCompile("^(?:</?[\\w:-]+(?:\\s[^>]*)?/?>\\s*)*$|^```\\w*$")
	bullet   = regexp.MustCompile(`(?i)^(?:[-*•+]|\d+[.)]|step \d+[.:])\s+(?:\[[ x]]\s+)?`)
)

// planSteps reads steps from a list, or from one string that holds a JSON list,
// <description> markup or a line for each.
func planSteps(written json.RawMessage) (steps []string) {
	var list []json.RawMessage
	if json.Unmarshal(written, &list) != nil {
		return itemSteps(written, true)
	}
	for _, item := range list {
		steps = append(steps, itemSteps(item, len(list) == 1)...)
	}
	return steps
}

// itemSteps reads a string or an object. Whole says that it is the whole plan.
func itemSteps(item json.RawMessage, whole bool) (steps []string) {
	var words string
	if json.Unmarshal(item, &words) != nil {
		var object struct{ Description, Text, Step, Title string }
		_ = json.Unmarshal(item, &object) // a field of another type is skipped
		words, whole = cmp.Or(object.Description, object.Text, object.Step, object.Title), false
	}
	words = strings.TrimSpace(words)
	if inner := strings.TrimSpace(stepTag.ReplaceAllString(words, "")); whole && strings.HasPrefix(inner, "[") && json.Valid([]byte(inner)) {
		return planSteps(json.RawMessage(inner))
	}

	steps = []string{stepTag.ReplaceAllString(words, " ")}
	if marked := description.FindAllStringSubmatch(words, -1); marked != nil {
		steps = nil
		for _, found := range marked {
			steps = append(steps, html.UnescapeString(stepTag.ReplaceAllString(found[1], " ")))
		}
	} else if whole {
		steps = strings.Split(stepTag.ReplaceAllString(words, "\n"), "\n")
	}
	for i, step := range steps {
		steps[i] = bullet.ReplaceAllString(strings.Join(strings.Fields(step), " "), "")
	}
	return slices.DeleteFunc(steps, onlyTags.MatchString)
}
