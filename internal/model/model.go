// Package model is Belay's own view of a language model, free of any wire format.
package model

import (
	"context"
	"encoding/json"

	"github.com/belay/belay"
)

// A Client speaks one wire format.
type Client interface {
	// Stream makes one request, without retries, and calls emit for each piece
	// of content as it arrives. It succeeds only if the service marked its
	// answer as ended. Otherwise the error is a [*Fault], or ctx's, and the
	// reply holds nothing but the usage reported so far.
	Stream(ctx context.Context, req Request, emit func(Delta)) (Reply, error)
}

// An Endpoint is where a client sends its requests.
type Endpoint struct {
	BaseURL string
	// Key may be empty for a service that needs none.
	Key string
	// Headers are added to every request.
	Headers map[string]string
}

// A Request asks for the next message of a conversation.
type Request struct {
	// Name is the model's name at its service.
	Name string
	// ID begins with PROVIDER/NAME. The opaque parts of a message whose Model is
	// anything else are left out.
	ID       string
	System   string
	Messages []Message
	Tools    []Tool
	// CacheKey is the same for requests that begin alike.
	CacheKey string
	// MaxOutput is the model's limit in tokens, or 0 if that is unknown.
	MaxOutput int64
}

// A Tool describes something that the model may call.
type Tool struct {
	Name        string
	Description string
	// Schema is the JSON Schema of the arguments.
	Schema json.RawMessage
}

// A Delta is a piece of a reply. It is empty for content that is not shown as
// it arrives, such as a call's arguments.
type Delta struct {
	Text, Reasoning string
}

// A Reply is a model's whole answer.
type Reply struct {
	Parts []Part
	Stop  Stop
	Usage belay.Usage
}

// A Stop is why a reply ended.
type Stop int

// The ends of a reply.
const (
	Done    Stop = iota // the model had said what it wanted
	Cut                 // it ran into the limit on output
	Refused             // it, or the service's filter, declined
)
