package openai

import (
	"encoding/json"
	"maps"
	"slices"
	"strings"

	"github.com/belay/belay/internal/model"
)

// chatRequest is all of a request but its messages.
type chatRequest struct {
	Model               string          `json:"model"`
	Stream              bool            `json:"stream"`
	StreamOptions       json.RawMessage `json:"stream_options,omitempty"`
	MaxTokens           int64           `json:"max_tokens,omitempty"`
	MaxCompletionTokens int64           `json:"max_completion_tokens,omitempty"`
	Effort              string          `json:"reasoning_effort,omitempty"`
	Tools               []chatTool      `json:"tools,omitempty"`

	Reasoning    reasoningOptions `json:"reasoning,omitzero"`      // OpenRouter
	CacheControl json.RawMessage  `json:"cache_control,omitempty"` // OpenRouter
	Extra        json.RawMessage  `json:"extra_body,omitempty"`    // Gemini
}

type chatTool struct {
	Type     string `json:"type"`
	Function struct {
		function
		Strict bool `json:"strict,omitempty"`
	} `json:"function"`
}

func (c *Chat) request(req model.Request) model.JSON {
	p := chatRequest{Model: req.Name, Stream: true, Effort: req.Effort}
	if !req.Has(model.NoStreamOptions) {
		p.StreamOptions = json.RawMessage(`{"include_usage":true}`)
	}
	// Some servers silently ignore the newer name, while OpenAI rejects the older with an error.
	if req.Has(model.MaxCompletionTokens) {
		p.MaxCompletionTokens = req.MaxOutput
	} else {
		p.MaxTokens = req.MaxOutput
	}
	for _, tool := range req.Tools {
		described := chatTool{Type: "function"}
		described.Function.function, described.Function.Strict = functionOf(tool), req.Enforces(tool)
		p.Tools = append(p.Tools, described)
	}
	switch {
	case c.Platform == model.OpenRouter:
		p.Effort, p.Reasoning.Effort = "", req.Effort
		// It caches for these models only when asked. The others do it unasked.
		if strings.Contains(req.Name, "anthropic/") && !req.Has(model.NoCacheOptions) {
			p.CacheControl = cacheControl(req.LongCache)
		}
	case c.Platform == model.Gemini && !req.Has(model.NoSummary):
		p.Effort, p.Extra = "", geminiThinking(req.Effort) // it refuses the two together
	}
	return model.Encode(p).With("messages", model.List(c.messages(req)))
}

func cacheControl(long bool) json.RawMessage {
	if long {
		return json.RawMessage(`{"type":"ephemeral","ttl":"1h"}`)
	}
	return json.RawMessage(`{"type":"ephemeral"}`)
}

// geminiThinking asks for thoughts, without which nothing comes while the model thinks.
func geminiThinking(effort string) json.RawMessage {
	config, _ := json.Marshal(struct { // a string cannot fail
		Thoughts bool   `json:"include_thoughts"`
		Level    string `json:"thinking_level,omitempty"`
	}{true, effort})
	return json.RawMessage(`{"google":{"thinking_config":` + string(config) + `}}`)
}

func (c *Chat) messages(req model.Request) []model.JSON {
	// The first item is the message. A result cannot hold an image, so any others are its images.
	encoded := req.EncodeMessages(c.Platform, func(m model.Message) []model.JSON {
		switch m.Role {
		case model.Assistant:
			return []model.JSON{c.assistantMessage(req, m)}
		case model.ToolResult:
			result := message("tool", model.Encode(m.Text())).With("tool_call_id", model.Encode(callID(req, m.CallID)))
			return append([]model.JSON{result}, imageParts(m)...)
		default:
			return []model.JSON{userMessage(m.Text(), imageParts(m))}
		}
	})

	messages, usersTurn := []model.JSON{message("system", model.Encode(req.System))}, true
	add := func(role model.Role, m model.JSON) {
		if role == model.User && !usersTurn && req.Has(model.AlternateRoles) {
			messages = append(messages, c.assistantMessage(req, model.Message{Parts: []model.Part{{Text: "Go on."}}}))
		}
		messages, usersTurn = append(messages, m), role == model.Assistant
	}
	var shown []model.JSON
	for i, m := range req.Messages {
		add(m.Role, encoded[i][0])
		shown = append(shown, encoded[i][1:]...)
		if last := i+1 == len(req.Messages) || req.Messages[i+1].Role != model.ToolResult; last && len(shown) > 0 {
			add(model.User, userMessage("The images from the results above:", shown))
			shown = nil
		}
	}
	return messages
}

func userMessage(text string, images []model.JSON) model.JSON {
	if len(images) == 0 {
		return message("user", model.Encode(text))
	}
	return message("user", model.List(append([]model.JSON{typed("text").With("text", model.Encode(text))}, images...)))
}

func imageParts(m model.Message) (parts []model.JSON) {
	for _, image := range m.Images() {
		parts = append(parts, typed("image_url").With("image_url", model.Encode(struct {
			URL string `json:"url"`
		}{image.URL()})))
	}
	return parts
}

// Gemini refuses a call without its signature, and takes this one for a call
// that another model made.
const foreignCall = `{"extra_content":{"google":{"thought_signature":"skip_thought_signature_validator"}}}`

func (c *Chat) assistantMessage(req model.Request, m model.Message) model.JSON {
	own := m.Model == req.ID
	var calls []model.JSON
	var reasoning sentReasoning
	for _, part := range m.Parts {
		switch {
		case part.Call != nil && own:
			calls = append(calls, toolCall(req, *part.Call, part.Opaque))
		case part.Call != nil && c.Platform == model.Gemini:
			calls = append(calls, toolCall(req, *part.Call, []byte(foreignCall)))
		case part.Call != nil:
			calls = append(calls, toolCall(req, *part.Call, nil))
		case own && part.Opaque != nil:
			_ = json.Unmarshal(part.Opaque, &reasoning) // the assembler wrote it
		}
	}
	encoded := reasoning.message(m.Text(), len(calls) == 0, req.Has(model.AllReasoning))
	if len(calls) > 0 {
		encoded = encoded.With("tool_calls", model.List(calls))
	}
	return encoded
}

// toolCall returns a call with the fields that a service has added to it, which are an object or nothing.
func toolCall(req model.Request, call model.Call, added []byte) model.JSON {
	encoded := typed("function").With("id", model.Encode(callID(req, call.ID))).With("function", model.Encode(invocationOf(call)))
	var fields map[string]json.RawMessage
	_ = json.Unmarshal(added, &fields) // the assembler wrote it
	for _, name := range slices.Sorted(maps.Keys(fields)) {
		encoded = encoded.With(name, model.JSON{fields[name]})
	}
	return encoded
}
