package model

import (
	"cmp"
	"encoding/json"
	"regexp"
	"slices"
	"strings"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/base/patch"
)

// A Role says who wrote a message.
type Role string

// The roles.
const (
	User       Role = "user"
	Assistant  Role = "assistant"
	ToolResult Role = "tool"
)

// A Message is one entry of a transcript. Its JSON is a stored format.
type Message struct {
	Role  Role   `json:"role"`
	Parts []Part `json:"parts"`
	// Model is the [Request.ID] that an assistant's message answered.
	Model string `json:"model,omitempty"`
	// Prefix identifies all that came before an assistant's message in its
	// request, for a model that binds its reasoning to that.
	Prefix string `json:"prefix,omitempty"`
	// Turn is the turn that an assistant's message opened.
	Turn int `json:"turn,omitempty"`
	// Aside marks a message in the user's role that Belay wrote.
	Aside bool `json:"aside,omitempty"`
	// By and Via say who sent a user's message, and by what way. The model is not told.
	By  string `json:"by,omitempty"`
	Via string `json:"via,omitempty"`
	// CallID names the call that a tool's message answers.
	CallID string `json:"call_id,omitempty"`
	Failed bool   `json:"failed,omitempty"`
}

// A Part is some text, an image, a call, or something opaque.
type Part struct {
	Text  string `json:"text,omitempty"`
	Image *Image `json:"image,omitempty"`
	Call  *Call  `json:"call,omitempty"`
	// Opaque is for the client that made it, and goes back to the same model
	// byte for byte: signed or encrypted reasoning. Beside text or a call, it
	// belongs to that.
	Opaque []byte `json:"opaque,omitempty"`
}

// A Call is a model's request to run a tool.
type Call struct {
	ID   string `json:"id"`
	Name string `json:"name"`
	// Arguments is what the model wrote, which need not be JSON.
	Arguments string `json:"arguments"`
}

// Say returns a user's message.
func Say(text string) Message { return Message{Role: User, Parts: []Part{{Text: text}}} }

// Aside returns a message from Belay, in the user's role.
func Aside(text string) Message { return Message{Role: User, Aside: true, Parts: []Part{{Text: text}}} }

// Answer returns the message that holds a call's result.
func Answer(call Call, output string, failed bool) Message {
	return Message{Role: ToolResult, CallID: call.ID, Failed: failed, Parts: []Part{{Text: output}}}
}

// Text returns all the text of a message.
func (m Message) Text() string {
	if len(m.Parts) == 1 {
		return m.Parts[0].Text
	}
	var b strings.Builder
	for _, part := range m.Parts {
		b.WriteString(part.Text)
	}
	return b.String()
}

// Images returns the images of a message, in order.
func (m Message) Images() (images []Image) {
	for _, part := range m.Parts {
		if part.Image != nil {
			images = append(images, *part.Image)
		}
	}
	return images
}

// Calls returns the calls of a message, in order.
func (m Message) Calls() (calls []Call) {
	for _, part := range m.Parts {
		if part.Call != nil {
			calls = append(calls, *part.Call)
		}
	}
	return calls
}

var notInName = regexp.MustCompile(`[^\w-]`)

// SafeName returns the name in a form that every service takes back, whatever the model wrote.
func (c Call) SafeName() string {
	name := notInName.ReplaceAllString(c.Name, "_")
	return cmp.Or(name[:min(len(name), 64)], "unnamed")
}

// Object returns the arguments if they are a JSON object, and "{}" if not:
// services refuse a history that holds anything else. Empty arguments count as
// an empty object.
func (c Call) Object() (_ json.RawMessage, ok bool) {
	arguments := strings.TrimSpace(c.Arguments)
	if strings.HasPrefix(arguments, "{") && json.Valid([]byte(arguments)) {
		return wellFormed(arguments), true
	}
	return json.RawMessage("{}"), arguments == ""
}

// escape finds each escape in JSON, taking a surrogate pair as one.
var escape = regexp.MustCompile(`(?i)\\(ud[89ab]..\\ud[c-f]..|ud[89a-f]..|.)`)

// wellFormed replaces what is not Unicode in JSON: invalid bytes, and half of a surrogate pair.
func wellFormed(encoded string) json.RawMessage {
	encoded = strings.ToValidUTF8(encoded, "\ufffd")
	if !strings.Contains(encoded, `\u`) {
		return json.RawMessage(encoded)
	}
	return json.RawMessage(escape.ReplaceAllStringFunc(encoded, func(found string) string {
		if len(found) == len(`\ud800`) {
			return `\ufffd`
		}
		return found
	}))
}

// Pending returns the calls that have no result yet, in order.
func Pending(messages []Message) []Call {
	for i, m := range slices.Backward(messages) {
		if m.Role != ToolResult {
			calls := m.Calls()
			return calls[min(len(calls), len(messages)-1-i):]
		}
	}
	return nil
}

// LastReply returns the text of the model's last message.
func LastReply(messages []Message) string {
	for _, m := range slices.Backward(messages) {
		if m.Role == Assistant {
			return m.Text()
		}
	}
	return ""
}

// Label describes a call to a person, like "bash: go test ./...".
func Label(name string, arguments json.RawMessage) string {
	subject, builtin := map[string]string{
		"bash": "command", "setup": "command", "read": "path", "write": "path", "edit": "path",
		"skill": "name", "delegate": "task", "subagent": "title", "ask_user_question": "question", "approve_plan": "summary",
	}[name]
	var fields map[string]json.RawMessage
	_ = json.Unmarshal(arguments, &fields) // the name will do for anything else
	var about string
	_ = json.Unmarshal(fields[subject], &about)
	if files := PatchOf(name, arguments); files != nil {
		var paths []string
		for _, f := range files {
			paths = append(paths, f.Path)
		}
		about = strings.Join(paths, ", ")
	} else if !builtin && len(fields) > 0 {
		about = string(arguments)
	}
	if about == "" {
		return name
	}
	return name + ": " + about
}

// PatchOf returns the patch in a call of apply_patch, or nil.
func PatchOf(name string, arguments json.RawMessage) []patch.File {
	var call struct{ Input string }
	if name != "apply_patch" || json.Unmarshal(arguments, &call) != nil {
		return nil
	}
	files, _ := patch.Parse(call.Input) // the call's result says what is wrong
	return files
}

// Event returns the call as the log shows it. Arguments that are no JSON object become a string.
func (c Call) Event() belay.ToolCall {
	arguments, ok := c.Object()
	if !ok {
		arguments, _ = json.Marshal(c.Arguments) // a string cannot fail
	}
	return belay.ToolCall{ID: c.ID, Name: c.Name, Arguments: arguments}
}
