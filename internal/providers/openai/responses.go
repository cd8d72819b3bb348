package openai

import (
	"context"
	"encoding/json"

	sdk "github.com/openai/openai-go/v3"
	"github.com/openai/openai-go/v3/packages/param"
	"github.com/openai/openai-go/v3/responses"
	"github.com/openai/openai-go/v3/shared"

	"github.com/belay/belay/internal/model"
)

// Responses calls one Responses endpoint. It leaves no state with the service,
// so that a conversation can be forked, or outlive what the service keeps.
type Responses struct{ service }

// NewResponses returns a client that uses nothing but the endpoint.
func NewResponses(endpoint model.Endpoint) *Responses { return &Responses{service{endpoint}} }

// Stream implements [model.Client].
func (r *Responses) Stream(ctx context.Context, req model.Request, emit func(model.Delta)) (model.Reply, error) {
	return model.Stream(ctx, r, "responses", responseParams(req), &responseAssembler{emit: emit})
}

// Workarounds implements [model.Client].
func (*Responses) Workarounds() []model.Workaround {
	return []model.Workaround{model.NoSummary, model.NoCacheOptions, model.NoEncryption, model.NoStrict, model.ShortCallIDs}
}

func responseParams(req model.Request) responses.ResponseNewParams {
	p := responses.ResponseNewParams{
		Model:        req.Name,
		Instructions: sdk.String(req.System),
		Store:        sdk.Bool(false),
		Reasoning:    shared.ReasoningParam{Effort: shared.ReasoningEffort(req.Effort)},
	}
	p.SetExtraFields(map[string]any{"stream": true})
	if !req.Has(model.NoSummary) { // without it, nothing comes while the model reasons
		p.Reasoning.Summary = shared.ReasoningSummaryAuto
	}
	if !req.Has(model.NoEncryption) {
		p.Include = []responses.ResponseIncludable{responses.ResponseIncludableReasoningEncryptedContent}
	}
	if req.CacheKey != "" && !req.Has(model.NoCacheOptions) {
		p.PromptCacheKey = sdk.String(req.CacheKey)
	}
	if req.MaxOutput > 0 {
		p.MaxOutputTokens = sdk.Int(req.MaxOutput)
	}
	for _, tool := range req.Tools {
		function := &responses.FunctionToolParam{Name: tool.Name, Description: sdk.String(tool.Description), Strict: sdk.Bool(req.Enforces(tool))}
		function.SetExtraFields(map[string]any{"parameters": tool.Schema})
		p.Tools = append(p.Tools, responses.ToolUnionParam{OfFunction: function})
	}
	for _, m := range req.Messages {
		switch m.Role {
		case model.User:
			p.Input.OfInputItemList = append(p.Input.OfInputItemList, userItem(m))
		case model.ToolResult:
			p.Input.OfInputItemList = append(p.Input.OfInputItemList, resultItem(m, callID(req, m.CallID)))
		case model.Assistant:
			p.Input.OfInputItemList = append(p.Input.OfInputItemList, assistantItems(req, m)...)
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

func resultItem(m model.Message, callID string) responses.ResponseInputItemUnionParam {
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
	item.OfFunctionCallOutput.CallID = sdk.String(callID)
	return item
}

// assistantItems sends a model's own items back as they came. The service
// refuses reasoning that lacks the very item, id and all, which followed it.
func assistantItems(req model.Request, m model.Message) (items []responses.ResponseInputItemUnionParam) {
	own := m.Model == req.ID
	for _, part := range m.Parts {
		switch {
		case part.Call != nil:
			arguments, _ := part.Call.Object()
			item := responses.ResponseInputItemParamOfFunctionCall(string(arguments), callID(req, part.Call.ID), part.Call.SafeName())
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
