package openai

import (
	"context"
	"slices"

	"github.com/belay/belay/internal/model"
)

// Responses calls one Responses endpoint. It leaves no state with the service,
// so that a conversation can be forked, or outlive what the service keeps.
type Responses struct{ service }

// NewResponses returns a client that uses nothing but the endpoint.
func NewResponses(endpoint model.Endpoint) *Responses { return &Responses{service{endpoint}} }

// Stream implements [model.Client].
func (r *Responses) Stream(ctx context.Context, req model.Request, emit func(model.Delta)) (model.Reply, error) {
	return model.Stream(ctx, r, "responses", r.request(req), &responseAssembler{emit: emit})
}

// Workarounds implements [model.Client].
func (*Responses) Workarounds() []model.Workaround {
	return []model.Workaround{model.NoSummary, model.NoCacheOptions, model.NoEncryption, model.NoStrict, model.ShortCallIDs}
}

// responseRequest is all of a request but its input.
type responseRequest struct {
	Model        string           `json:"model"`
	Instructions string           `json:"instructions"`
	Stream       bool             `json:"stream"`
	Store        bool             `json:"store"`
	Reasoning    reasoningOptions `json:"reasoning,omitzero"`
	Include      []string         `json:"include,omitempty"`
	CacheKey     string           `json:"prompt_cache_key,omitempty"`
	MaxOutput    int64            `json:"max_output_tokens,omitempty"`
	Tools        []responseTool   `json:"tools,omitempty"`
}

type responseTool struct {
	Type string `json:"type"`
	function
	// Strict must be sent if it is false too, since the default is true.
	Strict bool `json:"strict"`
}

func (r *Responses) request(req model.Request) model.JSON {
	p := responseRequest{Model: req.Name, Instructions: req.System, Stream: true, Reasoning: reasoningOptions{Effort: req.Effort}, MaxOutput: req.MaxOutput}
	if !req.Has(model.NoSummary) { // without it, nothing comes while the model reasons
		p.Reasoning.Summary = "auto"
	}
	if !req.Has(model.NoEncryption) {
		p.Include = []string{"reasoning.encrypted_content"}
	}
	if !req.Has(model.NoCacheOptions) {
		p.CacheKey = req.CacheKey
	}
	for _, tool := range req.Tools {
		p.Tools = append(p.Tools, responseTool{"function", functionOf(tool), req.Enforces(tool)})
	}
	items := req.EncodeMessages(r.Platform, func(m model.Message) []model.JSON {
		switch m.Role {
		case model.Assistant:
			return assistantItems(req, m)
		case model.ToolResult:
			return []model.JSON{resultItem(m, callID(req, m.CallID))}
		default:
			return []model.JSON{message("user", inputContent(m))}
		}
	})
	return model.Encode(p).With("input", model.List(slices.Concat(items...)))
}

func inputContent(m model.Message) model.JSON {
	content := []model.JSON{typed("input_text").With("text", model.Encode(m.Text()))}
	for _, image := range m.Images() {
		content = append(content, typed("input_image").With("image_url", model.Encode(image.URL())).With("detail", model.Encode("auto")))
	}
	return model.List(content)
}

func resultItem(m model.Message, callID string) model.JSON {
	item := typed("function_call_output").With("call_id", model.Encode(callID))
	if len(m.Images()) > 0 {
		return item.With("output", inputContent(m))
	}
	return item.With("output", model.Encode(m.Text()))
}

type callItem struct {
	Type   string `json:"type"`
	ID     string `json:"id,omitempty"`
	CallID string `json:"call_id"`
	invocation
}

// assistantItems sends a model's own items back as they came. The service
// refuses reasoning that lacks the very item, id and all, which followed it.
func assistantItems(req model.Request, m model.Message) (items []model.JSON) {
	own := m.Model == req.ID
	for _, part := range m.Parts {
		switch {
		case part.Call != nil:
			item := callItem{Type: "function_call", CallID: callID(req, part.Call.ID), invocation: invocationOf(*part.Call)}
			if own {
				item.ID = string(part.Opaque)
			}
			items = append(items, model.Encode(item))
		case own && part.Opaque != nil:
			items = append(items, model.JSON{part.Opaque})
		case part.Text != "":
			items = append(items, message("assistant", model.Encode(part.Text)))
		}
	}
	return items
}
