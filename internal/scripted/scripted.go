// Package scripted is a model service that follows a script, for the demo and
// for tests. It speaks each wire format over real HTTP.
//
// Like the real services it is strict: it refuses a call without its result, a
// result without its call, and an id used twice.
package scripted

import (
	"context"
	"encoding/json"
	"io"
	"net/http"
	"slices"
	"sync"
	"time"
)

// A Script decides each reply. Keyed on the turn that a request shows, it
// answers the same after a crash.
type Script func(Request) Reply

// Turns is the script that gives one reply for each turn, and repeats the last.
func Turns(replies ...Reply) Script {
	return func(r Request) Reply { return replies[min(r.Turn, len(replies))-1] }
}

// A Reply is one answer of the model.
type Reply struct {
	Text  string
	Calls []Call
	// Signature, if set, signs some reasoning that comes first.
	Signature string
	// Pace is the pause before each word of the text.
	Pace time.Duration
	// Midway, if set, is called between the text and the calls. Keep-alives are
	// sent until it returns.
	Midway func(context.Context)
	// Broken closes the stream before its terminal event.
	Broken bool
	// Cut says that the reply ran into the limit on output.
	Cut bool
	// InputTokens is the usage to report. The default is 100, with 10 out.
	InputTokens int
	// Raw, if set, answers in place of all the above.
	Raw http.HandlerFunc
}

// A Call is a tool call. The default id is unique within the conversation.
type Call struct{ ID, Name, Arguments string }

// Say is a final answer.
func Say(text string) Reply { return Reply{Text: text} }

// Bash is a reply that runs commands.
func Bash(commands ...string) Reply {
	var r Reply
	for _, command := range commands {
		r.Calls = append(r.Calls, Use("bash", "command", command).Calls...)
	}
	return r
}

// Use is a reply that calls a tool with pairs of a name and a string.
func Use(tool string, pairs ...string) Reply {
	arguments := map[string]string{}
	for pair := range slices.Chunk(pairs, 2) {
		arguments[pair[0]] = pair[1]
	}
	encoded, _ := json.Marshal(arguments) // strings cannot fail
	return Reply{Calls: []Call{{Name: tool, Arguments: string(encoded)}}}
}

// UseJSON is a reply that calls a tool with any arguments.
func UseJSON(tool, arguments string) Reply {
	return Reply{Calls: []Call{{Name: tool, Arguments: arguments}}}
}

// Saying returns r with text before its calls.
func (r Reply) Saying(text string) Reply {
	r.Text = text
	return r
}

// Status is a reply with an HTTP status, a body, and pairs of a header and its value.
func Status(code int, body string, headers ...string) Reply {
	return Reply{Raw: func(w http.ResponseWriter, _ *http.Request) {
		for pair := range slices.Chunk(headers, 2) {
			w.Header().Set(pair[0], pair[1])
		}
		w.WriteHeader(code)
		_, _ = io.WriteString(w, body)
	}}
}

// A Service is an [http.Handler] for any wire format, chosen by the path.
type Service struct {
	script Script

	mu       sync.Mutex
	requests []Request
	tries    map[tryKey]int
}

type tryKey struct {
	prompt string
	turn   int
}

// New returns a service that follows script.
func New(script Script) *Service { return &Service{script: script, tries: map[tryKey]int{}} }

// Requests returns the requests so far, without their bodies and messages.
func (s *Service) Requests() []Request {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.requests)
}

func (s *Service) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	req, err := parse(r)
	if err != nil {
		w.WriteHeader(http.StatusBadRequest)
		_ = json.NewEncoder(w).Encode(object{"type": "error", "error": object{"type": "invalid_request_error", "message": err.Error()}})
		return
	}
	s.mu.Lock()
	key := tryKey{req.Prompt, req.Turn}
	s.tries[key]++
	req.Try = s.tries[key]
	s.requests = append(s.requests, Request{At: req.At, Model: req.Model, Turn: req.Turn, Try: req.Try})
	s.mu.Unlock()

	if reply := s.script(req); reply.Raw != nil {
		reply.Raw(w, r)
	} else {
		stream(r.Context(), w, req, reply)
	}
}
