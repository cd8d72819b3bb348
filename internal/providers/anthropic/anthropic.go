// Package anthropic speaks the Anthropic Messages API.
package anthropic

import (
	"context"
	"errors"

	sdk "github.com/anthropics/anthropic-sdk-go/v2"
	"github.com/anthropics/anthropic-sdk-go/v2/option"

	"github.com/belay/belay/internal/model"
)

// A Client calls one Messages endpoint.
type Client struct {
	messages sdk.MessageService
}

// New returns a client that uses nothing but the endpoint: no variable, file or
// other source of credentials.
func New(endpoint model.Endpoint) *Client {
	return &Client{sdk.NewClient(
		option.WithoutEnvironmentDefaults(),
		option.WithoutOpenTelemetry(),
		option.WithMaxRetries(0),
		option.WithHTTPClient(model.HTTP{Headers: endpoint.Headers}),
		option.WithBaseURL(endpoint.BaseURL),
		option.WithAPIKey(endpoint.Key),
	).Messages}
}

// Stream implements [model.Client].
func (c *Client) Stream(ctx context.Context, req model.Request, emit func(model.Delta)) (model.Reply, error) {
	stream := c.messages.NewStreaming(ctx, params(req))
	defer stream.Close()

	a := assembler{emit: emit}
	for stream.Next() {
		event := stream.Current()
		if event.Type == "message_stop" {
			return a.reply()
		}
		a.add(event)
	}
	partial := model.Reply{Usage: a.spend()}
	if ctx.Err() != nil {
		return partial, ctx.Err()
	}
	if inStream, ok := errors.AsType[*sdk.Error](stream.Err()); ok {
		return partial, model.Classify(0, []byte(inStream.RawJSON()))
	}
	return partial, model.Unfinished(stream.Err())
}
