package openai

import (
	"context"
	"encoding/json"
	"net/http"
	"strings"

	sdk "github.com/openai/openai-go/v3"
	"github.com/openai/openai-go/v3/option"
	"github.com/openai/openai-go/v3/packages/param"
	"github.com/openai/openai-go/v3/shared"

	"github.com/belay/belay/internal/model"
)

// Chat calls one Chat Completions endpoint.
type Chat struct {
	service sdk.ChatCompletionService
}

// NewChat returns a client that uses nothing but the endpoint.
func NewChat(endpoint model.Endpoint) *Chat {
	return &Chat{sdk.NewChatCompletionService(options(endpoint)...)}
}

// Stream implements [model.Client].
func (c *Chat) Stream(ctx context.Context, req model.Request, emit func(model.Delta)) (model.Reply, error) {
	var resp *http.Response
	stream := c.service.NewStreaming(ctx, chatParams(req), option.WithResponseInto(&resp))
	if err := stream.Err(); err != nil {
		return model.Reply{}, unanswered(ctx, err)
	}
	return read(ctx, resp, &chatAssembler{emit: emit})
}

func chatParams(req model.Request) sdk.ChatCompletionNewParams {
	p := sdk.ChatCompletionNewParams{
		Model:         req.Name,
		Messages:      []sdk.ChatCompletionMessageParamUnion{sdk.SystemMessage(req.System)},
		StreamOptions: sdk.ChatCompletionStreamOptionsParam{IncludeUsage: sdk.Bool(true)},
	}
	for _, tool := range req.Tools {
		function := shared.FunctionDefinitionParam{Name: tool.Name, Description: sdk.String(tool.Description)}
		function.SetExtraFields(map[string]any{"parameters": tool.Schema})
		p.Tools = append(p.Tools, sdk.ChatCompletionFunctionTool(function))
	}
	// OpenRouter caches for these models only when asked. The others do it unasked.
	if strings.HasPrefix(req.ID, "openrouter/anthropic/") {
		p.SetExtraFields(map[string]any{"cache_control": json.RawMessage(`{"type":"ephemeral"}`)})
	}
	// A result cannot hold an image, so a turn's images follow its last result.
	var shown []model.Image
	for i, m := range req.Messages {
		switch m.Role {
		case model.User:
			p.Messages = append(p.Messages, userParam(m.Text(), m.Images()))
		case model.ToolResult:
			p.Messages, shown = append(p.Messages, sdk.ToolMessage(m.Text(), m.CallID)), append(shown, m.Images()...)
			if last := i+1 == len(req.Messages) || req.Messages[i+1].Role != model.ToolResult; last && len(shown) > 0 {
				p.Messages, shown = append(p.Messages, userParam("The images from the results above:", shown)), nil
			}
		case model.Assistant:
			p.Messages = append(p.Messages, sdk.ChatCompletionMessageParamUnion{OfAssistant: assistantParam(m, req.ID)})
		}
	}
	return p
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

func assistantParam(m model.Message, modelID string) *sdk.ChatCompletionAssistantMessageParam {
	own := m.Model == modelID
	var p sdk.ChatCompletionAssistantMessageParam
	for _, part := range m.Parts {
		if part.Call == nil {
			if own && part.Opaque != nil {
				p.SetExtraFields(extraFields(part.Opaque))
			}
			continue
		}
		arguments, _ := part.Call.Object()
		call := &sdk.ChatCompletionMessageFunctionToolCallParam{
			ID:       part.Call.ID,
			Function: sdk.ChatCompletionMessageFunctionToolCallFunctionParam{Name: part.Call.SafeName(), Arguments: string(arguments)},
		}
		if own && part.Opaque != nil {
			call.SetExtraFields(extraFields(part.Opaque))
		} else if !own && strings.HasPrefix(modelID, "gemini/") {
			call.SetExtraFields(extraFields([]byte(foreignCall)))
		}
		p.ToolCalls = append(p.ToolCalls, sdk.ChatCompletionMessageToolCallUnionParam{OfFunction: call})
	}
	if text := m.Text(); text != "" || len(p.ToolCalls) == 0 {
		p.Content.OfString = param.NewOpt(text)
	}
	return &p
}

// extraFields reads an opaque part, which in this format is an object of the
// fields that a service added to a message or a call.
func extraFields(opaque []byte) map[string]any {
	var fields map[string]json.RawMessage
	_ = json.Unmarshal(opaque, &fields) // the assembler wrote it
	extra := make(map[string]any, len(fields))
	for name, value := range fields {
		extra[name] = value
	}
	return extra
}
