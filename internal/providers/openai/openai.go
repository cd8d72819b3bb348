// Package openai speaks OpenAI's Responses and Chat Completions APIs, as OpenAI
// and the many services that imitate it do.
package openai

import (
	"bytes"
	"context"
	"net/http"

	"github.com/openai/openai-go/v3/option"
	"github.com/openai/openai-go/v3/packages/ssestream"

	"github.com/belay/belay/internal/model"
)

// options are for a service that is built directly. The SDK's own client would
// read OPENAI_API_KEY, and send it to whichever server this is.
func options(endpoint model.Endpoint) []option.RequestOption {
	opts := []option.RequestOption{
		option.WithMaxRetries(0),
		option.WithHTTPClient(model.HTTP{Headers: endpoint.Headers}),
		option.WithBaseURL(endpoint.BaseURL),
	}
	if endpoint.Key != "" {
		opts = append(opts, option.WithAPIKey(endpoint.Key))
	}
	return opts
}

// An assembler builds a reply from the data of a stream's events.
type assembler interface {
	// add takes one event, and reports whether it was the last.
	add(data []byte) (last bool, _ *model.Fault)
	// reply returns what has come, and whether that is a whole answer.
	reply() (_ model.Reply, whole bool)
}

// read feeds a response to an assembler. It reads the raw events, because the
// SDK's typed stream hides [DONE] and takes `"error": null` for an error.
func read(ctx context.Context, resp *http.Response, a assembler) (model.Reply, error) {
	events := ssestream.NewDecoder(resp)
	defer events.Close()
	var fault *model.Fault
	for last := false; !last && fault == nil && events.Next(); {
		if data := bytes.TrimSpace(events.Event().Data); len(data) > 0 {
			last, fault = a.add(data)
		}
	}
	reply, whole := a.reply()
	partial := model.Reply{Usage: reply.Usage}
	switch {
	case fault != nil:
		return partial, fault
	case whole:
		return reply, nil
	}
	return partial, unanswered(ctx, events.Err())
}

func unanswered(ctx context.Context, err error) error {
	if ctx.Err() != nil {
		return ctx.Err()
	}
	return model.Unfinished(err)
}
