package openai

import (
	"context"
	"encoding/json"
	"net/http"

	sdk "github.com/openai/openai-go/v3"
	"github.com/openai/openai-go/v3/option"
	"github.com/openai/openai-go/v3/packages/param"
	"github.com/openai/openai-go/v3/responses"

	"github.com/belay/belay/internal/model"
)

// Responses calls one Responses endpoint. It leaves no state with the service,
// so that a conversation can be forked, or outlive what the service keeps.
type Responses struct {
	service responses.ResponseService
}

// NewResponses returns a client that uses nothing but the endpoint.
func NewResponses(endpoint model.Endpoint) *Responses {
	return &Responses{responses.NewResponseService(options(endpoint)...)}
}

// Stream implements [model.Client].
func (r *Responses) Stream(ctx context.Context, req model.Request, emit func(model.Delta)) (model.Reply, error) {
	var resp *http.Response
	stream := r.service.NewStreaming(ctx, responseParams(req), option.WithResponseInto(&resp))
	if err := stream.Err(); err != nil {
		return model.Reply{}, unanswered(ctx, err)
	}
	return read(ctx, resp, &responseAssembler{emit: emit})
}

func responseParams(req model.Request) responses.ResponseNewParams {
	p := responses.ResponseNewParams{
		Model:        req.Name,
		Instructions: sdk.String(req.System),
		Store:        sdk.Bool(false),
		Include:      []responses.ResponseIncludable{responses.ResponseIncludableReasoningEncryptedContent},
	}
	if req.CacheKey != "" {
		p.PromptCacheKey = sdk.String(req.CacheKey)
	}
	for _, tool := range req.Tools {
		// Strict schemas cannot have optional arguments.
		function := &responses.FunctionToolParam{Name: tool.Name, Description: sdk.String(tool.Description), Strict: sdk.Bool(false)}
		function.SetExtraFields(map[string]any{"parameters": tool.Schema})
		p.Tools = append(p.Tools, responses.ToolUnionParam{OfFunction: function})
	}
	for _, m := range req.Messages {
		switch m.Role {
		case model.User:
			p.Input.OfInputItemList = append(p.Input.OfInputItemList, userItem(m))
		case model.ToolResult:
			p.Input.OfInputItemList = append(p.Input.OfInputItemList, resultItem(m))
		case model.Assistant:
			p.Input.OfInputItemList = append(p.Input.OfInputItemList, assistantItems(m, m.Model == req.ID)...)
		}
	}
	return p
}

func userItem(m model.Message) responses.ResponseInputItemUnionParam {
	content := responses.ResponseInputMessageContentListParam{responses.ResponseInputContentParamOfInputText(m.Text())}
	for _, image := range m.Images() {
		content = append(content, responses.ResponseInputContentUnionParam{
			OfInputImage: &responses.ResponseInputImageParam{ImageURL: sdk.String(image.URL()), Detail: responses.ResponseInputImageDetailAuto},
		})
	}
	return responses.ResponseInputItemParamOfMessage(content, responses.EasyInputMessageRoleUser)
}

func resultItem(m model.Message) responses.ResponseInputItemUnionParam {
	item := responses.ResponseInputItemParamOfFunctionCallOutput(m.Text())
	if images := m.Images(); len(images) > 0 {
		content := responses.ResponseFunctionCallOutputItemListParam{{OfInputText: &responses.ResponseInputTextContentParam{Text: m.Text()}}}
		for _, image := range images {
			content = append(content, responses.ResponseFunctionCallOutputItemUnionParam{
				OfInputImage: &responses.ResponseInputImageContentParam{ImageURL: sdk.String(image.URL())},
			})
		}
		item = responses.ResponseInputItemParamOfFunctionCallOutput(content)
	}
	item.OfFunctionCallOutput.CallID = sdk.String(m.CallID)
	return item
}

// assistantItems sends a model's own items back as they came. The service
// refuses reasoning that lacks the very item, id and all, which followed it.
func assistantItems(m model.Message, own bool) (items []responses.ResponseInputItemUnionParam) {
	for _, part := range m.Parts {
		switch {
		case part.Call != nil:
			arguments, _ := part.Call.Object()
			item := responses.ResponseInputItemParamOfFunctionCall(string(arguments), part.Call.ID, part.Call.SafeName())
			if own && part.Opaque != nil {
				item.OfFunctionCall.ID = sdk.String(string(part.Opaque))
			}
			items = append(items, item)
		case own && part.Opaque != nil:
			items = append(items, param.Override[responses.ResponseInputItemUnionParam](json.RawMessage(part.Opaque)))
		case part.Text != "":
			items = append(items, responses.ResponseInputItemParamOfMessage(part.Text, responses.EasyInputMessageRoleAssistant))
		}
	}
	return items
}
