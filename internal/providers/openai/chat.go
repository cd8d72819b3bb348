package openai

import (
	"context"
	"encoding/json"
	"net/http"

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
	for _, m := range req.Messages {
		switch m.Role {
		case model.User:
			p.Messages = append(p.Messages, sdk.UserMessage(m.Text()))
		case model.ToolResult:
			p.Messages = append(p.Messages, sdk.ToolMessage(m.Text(), m.CallID))
		case model.Assistant:
			p.Messages = append(p.Messages, sdk.ChatCompletionMessageParamUnion{OfAssistant: assistantParam(m, m.Model == req.ID)})
		}
	}
	return p
}

func assistantParam(m model.Message, own bool) *sdk.ChatCompletionAssistantMessageParam {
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
			Function: sdk.ChatCompletionMessageFunctionToolCallFunctionParam{Name: part.Call.Name, Arguments: string(arguments)},
		}
		if own && part.Opaque != nil {
			call.SetExtraFields(extraFields(part.Opaque))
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
