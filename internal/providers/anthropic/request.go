package anthropic

import (
	"encoding/json"
	"regexp"
	"slices"
	"strings"

	sdk "github.com/anthropics/anthropic-sdk-go/v2"
	"github.com/anthropics/anthropic-sdk-go/v2/packages/param"

	"github.com/belay/belay/internal/model"
)

func (c *Client) request(req model.Request) model.JSON {
	cache := sdk.NewCacheControlEphemeralParam()
	switch {
	case req.Has(model.NoCacheOptions):
		cache = sdk.CacheControlEphemeralParam{}
	case req.LongCache:
		cache.TTL = sdk.CacheControlEphemeralTTLTTL1h
	}
	p := sdk.MessageNewParams{
		Model:        req.Name,
		MaxTokens:    req.MaxOutput,
		System:       []sdk.TextBlockParam{{Text: req.System, CacheControl: cache}},
		OutputConfig: sdk.OutputConfigParam{Effort: sdk.OutputConfigEffort(req.Effort)},
	}
	p.SetExtraFields(map[string]any{"stream": true})
	// Without these two, nothing comes while the model thinks or writes a call.
	if !req.Has(model.NoSummary) {
		p.Thinking.OfAdaptive = &sdk.ThinkingConfigAdaptiveParam{Display: sdk.ThinkingConfigAdaptiveDisplaySummarized}
	}
	for _, tool := range req.Tools {
		described := &sdk.ToolParam{Name: tool.Name, Description: sdk.String(tool.Description), InputSchema: param.Override[sdk.ToolInputSchemaParam](tool.Schema)}
		switch {
		case req.Enforces(tool):
			described.Strict = sdk.Bool(true)
		case !req.Has(model.NoEagerInput):
			described.EagerInputStreaming = sdk.Bool(true)
		}
		p.Tools = append(p.Tools, sdk.ToolUnionParam{OfTool: described})
	}
	return model.Encode(p).With("messages", model.List(c.messages(req, cache)))
}

func (c *Client) messages(req model.Request, cache sdk.CacheControlEphemeralParam) (messages []model.JSON) {
	encoded := req.EncodeMessages(c.platform, func(m model.Message) (content []model.JSON) {
		for _, block := range blocks(m, req.ID) {
			content = append(content, model.Encode(block))
		}
		return content
	})
	// Consecutive messages of one role share a message, as a turn's results must.
	type group struct {
		role    model.Role
		content []model.JSON
	}
	var groups []group
	for i, m := range req.Messages {
		role := model.User
		if m.Role == model.Assistant {
			role = model.Assistant
		}
		if last := len(groups) - 1; last >= 0 && groups[last].role == role {
			groups[last].content = append(groups[last].content, encoded[i]...)
		} else if len(encoded[i]) > 0 {
			groups = append(groups, group{role, slices.Clone(encoded[i])})
		}
	}
	for i, g := range groups {
		// Cache up to the end of this request, and read up to the end of the one
		// before: by itself the service looks back only a few blocks.
		if last := &g.content[len(g.content)-1]; g.role == model.User && i >= len(groups)-3 && !req.Has(model.NoCacheOptions) {
			*last = last.With("cache_control", model.Encode(cache))
		}
		messages = append(messages, model.JSON{[]byte(`{"role":"` + g.role + `"}`)}.With("content", model.List(g.content)))
	}
	return messages
}

func blocks(m model.Message, modelID string) []sdk.ContentBlockParamUnion {
	if m.Role == model.ToolResult {
		result := sdk.NewToolResultBlock(callID(m.CallID), m.Text(), m.Failed)
		for _, image := range m.Images() {
			result.OfToolResult.Content = append(result.OfToolResult.Content, sdk.ToolResultBlockParamContentUnion{OfImage: imageBlock(image).OfImage})
		}
		return []sdk.ContentBlockParamUnion{result}
	}
	var content []sdk.ContentBlockParamUnion
	for _, part := range m.Parts {
		switch {
		case part.Call != nil:
			input, _ := part.Call.Object()
			content = append(content, sdk.NewToolUseBlock(callID(part.Call.ID), input, part.Call.SafeName()))
		case part.Image != nil:
			content = append(content, imageBlock(*part.Image))
		case strings.TrimSpace(part.Text) != "":
			content = append(content, sdk.NewTextBlock(part.Text))
		case part.Opaque != nil && m.Model == modelID:
			content = append(content, param.Override[sdk.ContentBlockParamUnion](json.RawMessage(part.Opaque)))
		}
	}
	return content
}

func thinkingBlock(signature, thinking string) []byte {
	encoded, _ := json.Marshal(sdk.NewThinkingBlock(signature, thinking)) // strings cannot fail
	return encoded
}

func imageBlock(image model.Image) sdk.ContentBlockParamUnion {
	return sdk.NewImageBlockBase64(image.Type, image.Base64())
}

// Other services put characters in a call's id that this one refuses.
var notInID = regexp.MustCompile(`[^\w-]`)

func callID(id string) string { return notInID.ReplaceAllString(id, "_") }
