package openai

import (
	"context"

	"github.com/belay/belay/internal/model"
)

// Chat calls one Chat Completions endpoint.
type Chat struct{ service }

// NewChat returns a client that uses nothing but the endpoint.
func NewChat(endpoint model.Endpoint) *Chat { return &Chat{service{endpoint}} }

// Stream implements [model.Client].
func (c *Chat) Stream(ctx context.Context, req model.Request, emit func(model.Delta)) (model.Reply, error) {
	return model.Stream(ctx, c, "chat/completions", c.request(req), &chatAssembler{emit: emit})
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
