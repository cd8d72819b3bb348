package openai

import (
	"context"
	"encoding/json"
	"strings"

	sdk "github.com/openai/openai-go/v3"
	"github.com/openai/openai-go/v3/packages/param"
	"github.com/openai/openai-go/v3/shared"

	"github.com/belay/belay/internal/model"
)

// Chat calls one Chat Completions endpoint.
type Chat struct{ service }

// NewChat returns a client that uses nothing but the endpoint.
func NewChat(endpoint model.Endpoint) *Chat { return &Chat{service{endpoint}} }

// Stream implements [model.Client].
func (c *Chat) Stream(ctx context.Context, req model.Request, emit func(model.Delta)) (model.Reply, error) {
	return model.Stream(ctx, c, "chat/completions", c.params(req), &chatAssembler{emit: emit})
}

// Workarounds implements [model.Client].
func (c *Chat) Workarounds() []model.Workaround {
	all := []model.Workaround{model.ShortCallIDs, model.AlternateRoles, model.AllReasoning, model.MaxCompletionTokens, model.NoStreamOptions, model.NoStrict}
	switch c.Platform {
	case model.Gemini:
		return append(all, model.NoSummary)
	case model.OpenRouter:
		return append(all, model.NoCacheOptions)
	default:
		return all
	}
}

func (c *Chat) params(req model.Request) sdk.ChatCompletionNewParams {
	p := sdk.ChatCompletionNewParams{Model: req.Name, Messages: c.messages(req), ReasoningEffort: shared.ReasoningEffort(req.Effort)}
	if !req.Has(model.NoStreamOptions) {
		p.StreamOptions.IncludeUsage = sdk.Bool(true)
	}
	// Some servers silently ignore the newer name, while OpenAI rejects the older with an error.
	if req.MaxOutput > 0 && req.Has(model.MaxCompletionTokens) {
		p.MaxCompletionTokens = sdk.Int(req.MaxOutput)
	} else if req.MaxOutput > 0 {
		p.MaxTokens = sdk.Int(req.MaxOutput)
	}
	for _, tool := range req.Tools {
		function := shared.FunctionDefinitionParam{Name: tool.Name, Description: sdk.String(tool.Description)}
		if req.Enforces(tool) {
			function.Strict = sdk.Bool(true)
		}
		function.SetExtraFields(map[string]any{"parameters": tool.Schema})
		p.Tools = append(p.Tools, sdk.ChatCompletionFunctionTool(function))
	}

	extra := map[string]any{"stream": true}
	switch {
	case c.Platform == model.OpenRouter:
		if req.Effort != "" {
			p.ReasoningEffort, extra["reasoning"] = "", shared.ReasoningParam{Effort: p.ReasoningEffort}
		}
		// It caches for these models only when asked. The others do it unasked.
		if strings.Contains(req.Name, "anthropic/") && !req.Has(model.NoCacheOptions) {
			extra["cache_control"] = cacheControl(req.LongCache)
		}
	case c.Platform == model.Gemini && !req.Has(model.NoSummary):
		p.ReasoningEffort, extra["extra_body"] = "", geminiThinking(req.Effort) // it refuses the two together
	}
	p.SetExtraFields(extra)
	return p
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

func (c *Chat) messages(req model.Request) []sdk.ChatCompletionMessageParamUnion {
	messages := []sdk.ChatCompletionMessageParamUnion{sdk.SystemMessage(req.System)}
	reply := func(m model.Message) {
		messages = append(messages, sdk.ChatCompletionMessageParamUnion{OfAssistant: c.assistantParam(req, m)})
	}
	say := func(text string, images []model.Image) {
		if last := messages[len(messages)-1]; req.Has(model.AlternateRoles) && last.OfAssistant == nil && last.OfSystem == nil {
			reply(model.Message{Parts: []model.Part{{Text: "Go on."}}})
		}
		messages = append(messages, userParam(text, images))
	}
	// A result cannot hold an image, so a turn's images follow its last result.
	var shown []model.Image
	for i, m := range req.Messages {
		switch m.Role {
		case model.User:
			say(m.Text(), m.Images())
		case model.ToolResult:
			messages, shown = append(messages, sdk.ToolMessage(m.Text(), callID(req, m.CallID))), append(shown, m.Images()...)
			if last := i+1 == len(req.Messages) || req.Messages[i+1].Role != model.ToolResult; last && len(shown) > 0 {
				say("The images from the results above:", shown)
				shown = nil
			}
		case model.Assistant:
			reply(m)
		}
	}
	return messages
}

func userParam(text string, images []model.Image) sdk.ChatCompletionMessageParamUnion {
	if len(images) == 0 {
		return sdk.UserMessage(text)
	}
	parts := []sdk.ChatCompletionContentPartUnionParam{sdk.TextContentPart(text)}
	for _, image := range images {
		parts = append(parts, sdk.ImageContentPart(sdk.ChatCompletionContentPartImageImageURLParam{URL: image.URL()}))
	}
	return sdk.UserMessage(parts)
}

// Gemini refuses a call without its signature, and takes this one for a call
// that another model made.
const foreignCall = `{"extra_content":{"google":{"thought_signature":"skip_thought_signature_validator"}}}`

func (c *Chat) assistantParam(req model.Request, m model.Message) *sdk.ChatCompletionAssistantMessageParam {
	own := m.Model == req.ID
	var p sdk.ChatCompletionAssistantMessageParam
	var reasoning sentReasoning
	for _, part := range m.Parts {
		if part.Call == nil {
			if own && part.Opaque != nil {
				_ = json.Unmarshal(part.Opaque, &reasoning) // the assembler wrote it
			}
			continue
		}
		arguments, _ := part.Call.Object()
		call := &sdk.ChatCompletionMessageFunctionToolCallParam{
			ID:       callID(req, part.Call.ID),
			Function: sdk.ChatCompletionMessageFunctionToolCallFunctionParam{Name: part.Call.SafeName(), Arguments: string(arguments)},
		}
		if own && part.Opaque != nil {
			call.SetExtraFields(extraFields(part.Opaque))
		} else if !own && c.Platform == model.Gemini {
			call.SetExtraFields(extraFields([]byte(foreignCall)))
		}
		p.ToolCalls = append(p.ToolCalls, sdk.ChatCompletionMessageToolCallUnionParam{OfFunction: call})
	}
	if text := m.Text(); text != "" || len(p.ToolCalls) == 0 {
		p.Content.OfString = param.NewOpt(text)
	}
	p.SetExtraFields(reasoning.fields(m.Text(), req.Has(model.AllReasoning)))
	return &p
}

// extraFields reads the opaque part of a call, which is an object of the fields that a service added to it.
func extraFields(opaque []byte) map[string]any {
	var fields map[string]json.RawMessage
	_ = json.Unmarshal(opaque, &fields) // the assembler wrote it
	extra := make(map[string]any, len(fields))
	for name, value := range fields {
		extra[name] = value
	}
	return extra
}
