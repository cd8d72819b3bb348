package scripted

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"path"
	"slices"
	"strings"
	"time"
)

// A Request is what a script sees of a request, in any format.
type Request struct {
	At time.Time
	// Format is the last part of the path, such as "messages" or "completions".
	Format string
	Header http.Header
	Body   []byte

	Model  string
	System string
	// Tools names the tools on offer. One in a namespace is NAMESPACE.NAME.
	Tools []string
	// Prompt is the first message of the user, and Said all of them.
	Prompt string
	Said   []string
	// Results holds the output of each call so far.
	Results []string
	// Turn is one more than the model's messages so far.
	Turn int
	// TurnsSinceSaid counts the model's messages since the user's last.
	TurnsSinceSaid int
	// Try counts the requests with this prompt and turn, from 1.
	Try int

	// Images counts those in the request, and Reasoning the signed or encrypted parts.
	Images, Reasoning int
	// Effort and MaxOutput are as asked for, in whichever field.
	Effort    string
	MaxOutput int

	body       body
	blocks     []block
	open, seen []string // call ids
}

// LastResult returns the output of the latest call, or "".
func (r Request) LastResult() string {
	if len(r.Results) == 0 {
		return ""
	}
	return r.Results[len(r.Results)-1]
}

// LastSaid returns the latest message of the user.
func (r Request) LastSaid() string { return r.Said[len(r.Said)-1] }

// A body is a request's JSON, with the fields of every format.
type body struct {
	Model        string
	System       content
	Instructions string
	Messages     []item
	Input        []item
	Contents     []geminiContent
	Tools        []tool
	Include      []string

	MaxTokens           int                     `json:"max_tokens"`
	MaxCompletionTokens int                     `json:"max_completion_tokens"`
	MaxOutputTokens     int                     `json:"max_output_tokens"`
	ReasoningEffort     string                  `json:"reasoning_effort"`
	OutputConfig        struct{ Effort string } `json:"output_config"`
	Reasoning           struct{ Effort, Summary string }
	Thinking            struct{ Type, Display string }
}

type tool struct {
	Name, Description           string
	InputSchema                 json.RawMessage `json:"input_schema"`
	Parameters                  json.RawMessage
	Strict                      bool
	Eager                       bool          `json:"eager_input_streaming"`
	CacheControl                *cacheControl `json:"cache_control"`
	Function                    *tool
	FunctionDeclarations, Tools []struct{ Name string }
}

// function returns the tool itself, or what Chat nests in it.
func (t tool) function() tool { return *cmp.Or(t.Function, &t) }

type cacheControl struct{ TTL string }

// An item is a message or a block of one, with the fields of every format.
type item struct {
	Role       string  `json:"role"`
	Type       string  `json:"type"`
	ID         string  `json:"id"`
	Text       string  `json:"text"`
	Content    content `json:"content"`
	ToolCalls  []item  `json:"tool_calls"`
	ToolCallID string  `json:"tool_call_id"`
	ToolUseID  string  `json:"tool_use_id"`
	CallID     string  `json:"call_id"`
	Output     content `json:"output"`

	Name         string                `json:"name"`
	Input        json.RawMessage       `json:"input"`
	Arguments    json.RawMessage       `json:"arguments"`
	Function     *item                 `json:"function"`
	Thinking     json.RawMessage       `json:"thinking"`
	Signature    string                `json:"signature"`
	Encrypted    string                `json:"encrypted_content"`
	Source       struct{ Data string } `json:"source"`
	ImageURL     json.RawMessage       `json:"image_url"`
	CacheControl *cacheControl         `json:"cache_control"`
}

// content is a string, or a list of blocks.
type content []item

func (c *content) UnmarshalJSON(data []byte) error {
	if data[0] != '"' {
		return json.Unmarshal(data, (*[]item)(c))
	}
	*c = content{{Type: "text"}}
	return json.Unmarshal(data, &(*c)[0].Text)
}

func (c content) text() string {
	var b strings.Builder
	for _, block := range c {
		b.WriteString(block.Text)
	}
	return b.String()
}

func parse(r *http.Request) (req Request, err error) {
	req = Request{At: time.Now(), Format: path.Base(r.URL.Path), Header: r.Header, Turn: 1}
	if req.Body, err = io.ReadAll(r.Body); err != nil {
		return req, err
	}
	if err := json.Unmarshal(req.Body, &req.body); err != nil {
		return req, err
	}
	body := req.body
	req.Model, req.System, req.blocks = body.Model, body.System.text()+body.Instructions, body.blocks()
	if name, _, inPath := strings.Cut(req.Format, ":"); inPath {
		req.Model = name
	}
	req.Effort = body.OutputConfig.Effort + body.Reasoning.Effort + body.ReasoningEffort
	req.MaxOutput = body.MaxTokens + body.MaxCompletionTokens + body.MaxOutputTokens
	for _, b := range req.blocks {
		if b.image() != "" {
			req.Images++
		}
		if b.Signature+b.Encrypted != "" {
			req.Reasoning++
		}
	}
	for _, tool := range body.Tools {
		req.Tools = append(req.Tools, tool.function().Name)
		for _, inner := range tool.Tools {
			req.Tools = append(req.Tools, tool.Name+"."+inner.Name)
		}
		for _, function := range tool.FunctionDeclarations {
			req.Tools = append(req.Tools, function.Name)
		}
	}
	for _, m := range slices.Concat(body.Messages, asMessages(body.Input), fromGemini(body.Contents)) {
		if err := req.add(m); err != nil {
			return req, err
		}
	}
	if len(req.Said) == 0 {
		return req, errors.New("there is no message from the user")
	}
	req.Prompt = req.Said[0]
	slices.Sort(req.seen)
	if len(slices.Compact(slices.Clone(req.seen))) < len(req.seen) {
		return req, errors.New("two calls have one id")
	}
	return req, req.checkAnswered()
}

// asMessages rewrites the items of the Responses format as those of Chat.
func asMessages(input []item) (messages []item) {
	for _, it := range input {
		switch {
		case it.Type == "function_call_output":
			messages = append(messages, item{Role: "tool", ToolCallID: it.CallID, Content: it.Output})
			continue
		case it.Role == "developer":
			continue
		case it.Role == "user":
			messages = append(messages, it)
			continue
		case len(messages) == 0 || messages[len(messages)-1].Role != "assistant":
			messages = append(messages, item{Role: "assistant"})
		}
		if last := &messages[len(messages)-1]; it.Type == "function_call" {
			last.ToolCalls = append(last.ToolCalls, item{Type: "function", ID: it.CallID})
		}
	}
	return messages
}

func (r *Request) add(m item) error {
	switch m.Role {
	case "system":
		r.System = m.Content.text()
	case "tool":
		return r.result(m.ToolCallID, m.Content.text())
	case "assistant":
		if err := r.checkAnswered(); err != nil {
			return err
		}
		r.Turn++
		r.TurnsSinceSaid++
		for _, block := range slices.Concat(m.Content, m.ToolCalls) {
			if block.Type == "tool_use" || block.Type == "function" {
				r.open, r.seen = append(r.open, block.ID), append(r.seen, block.ID)
			}
		}
	default:
		for _, block := range m.Content {
			var err error
			if block.Type == "tool_result" {
				err = r.result(block.ToolUseID, block.Content.text())
			} else {
				err = r.checkAnswered()
				if block.Text != "" {
					r.Said, r.TurnsSinceSaid = append(r.Said, block.Text), 0
				}
			}
			if err != nil {
				return err
			}
		}
	}
	return nil
}

func (r *Request) result(id, output string) error {
	i := slices.Index(r.open, id)
	if i < 0 {
		return fmt.Errorf("result %s has no call", id)
	}
	r.open, r.Results = slices.Delete(r.open, i, i+1), append(r.Results, output)
	return nil
}

func (r *Request) checkAnswered() error {
	if len(r.open) > 0 {
		return fmt.Errorf("call %s has no result", r.open[0])
	}
	return nil
}
