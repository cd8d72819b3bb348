// Package model is Belay's own view of a language model, free of any wire format,
// and what the clients of all formats share.
package model

import (
	"context"
	"encoding/json"
	"net/http"
	"slices"

	"github.com/belay/belay/internal/model/catalog"
)

// A Client speaks one wire format to one service. It may be used from many goroutines.
type Client interface {
	Sender
	// Stream makes one request, without retries, and calls emit for each piece
	// of content as it arrives. It succeeds only if the service marked its
	// answer as ended. Otherwise the error is a [*Fault], or ctx's, and the
	// reply holds nothing but the usage reported so far.
	Stream(ctx context.Context, req Request, emit func(Delta)) (Reply, error)
	// Models returns what the service says of its models, by name.
	Models(ctx context.Context) (map[string]catalog.Facts, error)
	// Workarounds returns those that mean something in the client's format.
	Workarounds() []Workaround
}

// A Loader is a [Client] whose service chooses a model's window when it loads
// it, and drops the start of a longer request with no error.
type Loader interface {
	// Load has the service load a model, and returns its facts as loaded.
	Load(ctx context.Context, name string) (catalog.Facts, error)
}

// A Sender makes HTTP requests to one service, with its credentials.
type Sender interface {
	// Send posts JSON to a path below the base URL, or gets the path if body is
	// nil. An answer that is an error or a redirect is returned as a [*Fault].
	Send(ctx context.Context, path string, header http.Header, body []byte) (*http.Response, error)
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
	// Encodings, if set, spares writing again the messages that the last request with it had.
	Encodings *Encodings
	// CacheKey is the same for requests that begin alike.
	CacheKey string
	// LongCache asks the service to cache the request for an hour, and not five minutes.
	LongCache bool
	// MaxOutput limits the reply, in tokens. With 0, the service chooses.
	MaxOutput int64
	// Effort is one of [catalog.Efforts], or "" for the model's default.
	Effort string
	// Workarounds are the ways in which the request departs from the usual.
	Workarounds []Workaround
}

// A Workaround is a change to the form of a request, for a service that refuses
// the usual one. Its value is stored.
type Workaround string

// The workarounds.
const (
	NoSummary           Workaround = "no_summary"            // do not ask for reasoning to be streamed
	NoEagerInput        Workaround = "no_eager_input"        // do not ask for arguments to be streamed
	NoStrict            Workaround = "no_strict"             // do not ask for a schema to be enforced
	NoEncryption        Workaround = "no_encryption"         // do not ask for encrypted reasoning
	NoCacheOptions      Workaround = "no_cache_options"      // do not ask for caching
	NoStreamOptions     Workaround = "no_stream_options"     // do not ask for usage
	MaxCompletionTokens Workaround = "max_completion_tokens" // use that name for max_tokens
	ShortCallIDs        Workaround = "short_call_ids"        // give each call an id of nine letters and digits
	AlternateRoles      Workaround = "alternate_roles"       // put a reply before each further message of the user's
	AllReasoning        Workaround = "all_reasoning"         // send every reply with its reasoning, even if that is empty
)

// Has reports whether the request has a workaround.
func (r Request) Has(w Workaround) bool { return slices.Contains(r.Workarounds, w) }

// Enforces reports whether the service is asked to hold the model to a tool's schema.
func (r Request) Enforces(t Tool) bool { return t.Strict && !r.Has(NoStrict) }

// A Tool describes something that the model may call.
type Tool struct {
	Name        string
	Description string
	// Schema is the JSON Schema of the arguments.
	Schema json.RawMessage
	// Strict says that the schema is closed and has no optional argument, so that a service can hold the model to it.
	Strict bool
	// Essential marks one of Belay's own tools, which no repair leaves out.
	Essential bool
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
	// Refusal is the service's reason for a reply that is [Refused], if it gave one.
	Refusal string
	Usage   catalog.Usage
}

// A Stop is why a reply ended.
type Stop int

// The ends of a reply.
const (
	Done    Stop = iota // the model had said what it wanted
	Cut                 // it ran into the limit on output
	Refused             // it, or the service's filter, declined
)
