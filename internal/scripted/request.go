package scripted

import (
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
	var body struct {
		Model        string  `json:"model"`
		System       content `json:"system"`
		Messages     []item  `json:"messages"`
		Instructions string  `json:"instructions"`
		Contents     []geminiContent
		Input        []item `json:"input"`
		Tools        []struct {
			Name                        string
			Function                    struct{ Name string }
			FunctionDeclarations, Tools []struct{ Name string }
		} `json:"tools"`
	}
	if err := json.Unmarshal(req.Body, &body); err != nil {
		return req, err
	}
	req.Model, req.System = body.Model, body.System.text()+body.Instructions
	for _, tool := range body.Tools {
		req.Tools = append(req.Tools, tool.Name+tool.Function.Name)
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
	if slices.Sort(req.seen); len(slices.Compact(slices.Clone(req.seen))) < len(req.seen) {
		return req, errors.New("two calls have one id")
	}
	return req, req.settled()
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
		if err := r.settled(); err != nil {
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
			} else if err = r.settled(); block.Text != "" {
				r.Said, r.TurnsSinceSaid = append(r.Said, block.Text), 0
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

func (r *Request) settled() error {
	if len(r.open) > 0 {
		return fmt.Errorf("call %s has no result", r.open[0])
	}
	return nil
}
