package model

import (
	"bufio"
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"iter"
	"slices"
	"strings"
)

// maxEvent is the size limit of one event.
const maxEvent = 32 << 20

// An Assembler builds a reply from a service's answer. Its errors are faults, or
// those of decoding JSON.
type Assembler interface {
	// Add takes the data of one event, and reports whether it was the last.
	Add(data []byte) (last bool, _ error)
	// AddWhole takes an answer that came as one JSON value in place of a stream.
	// That may be an error.
	AddWhole(data []byte) error
	// Reply returns what has come, and whether that is a whole answer.
	Reply() (_ Reply, whole bool)
}

// Lacks returns the fault of a whole answer that is without a field.
func Lacks(field string) *Fault {
	return &Fault{Class: Unreadable, Words: "it lacks the field " + field}
}

// Stream posts a request and assembles its answer, on the terms of [Client.Stream].
func Stream(ctx context.Context, s Sender, path string, request JSON, a Assembler) (Reply, error) {
	resp, err := s.Send(ctx, path, nil, request.Bytes())
	if err != nil {
		return Reply{}, err
	}
	defer resp.Body.Close()

	if strings.HasPrefix(resp.Header.Get("Content-Type"), "text/html") {
		return Reply{}, &Fault{Accepted: true, Words: "it sent a web page; check the provider's base URL"}
	}

	var brokeOff error
	for event, err := range events(resp.Body) {
		brokeOff = err
		if err != nil {
			break
		}
		last, err := event.addTo(a)
		if err != nil {
			partial, _ := a.Reply()
			return Reply{Usage: partial.Usage}, unreadable(err)
		}
		if last {
			break
		}
	}
	reply, whole := a.Reply()
	if !whole {
		err := Unanswered(ctx, brokeOff)
		if fault, ok := errors.AsType[*Fault](err); ok {
			fault.Accepted = true
		}
		return Reply{Usage: reply.Usage}, err
	}
	return reply, nil
}

// An event is a server-sent event that has come whole, or a body that is no stream.
type event struct {
	data          []byte
	failed, whole bool
}

func (e event) addTo(a Assembler) (last bool, _ error) {
	switch {
	case e.failed:
		return true, Classify(0, e.data)
	case e.whole:
		return true, a.AddWhole(e.data)
	}
	return a.Add(e.data)
}

// events reads a body. The SDKs' readers hide [DONE] and keep-alives, take
// `"error": null` for an error, and pass over a field of an unexpected type.
func events(body io.Reader) iter.Seq2[event, error] {
	return func(yield func(event, error) bool) {
		lines := bufio.NewScanner(body)
		lines.Buffer(nil, maxEvent)
		var e event
		first := true
		for lines.Scan() {
			line := bytes.TrimSpace(lines.Bytes())
			if first && len(line) > 0 {
				first, e.whole = false, line[0] == '{' || line[0] == '['
			}
			switch field, value, _ := bytes.Cut(line, []byte(":")); {
			case len(e.data) > maxEvent:
				yield(event{}, bufio.ErrTooLong)
				return
			case e.whole:
				e.data = append(e.data, line...)
			case string(field) == "event":
				e.failed = string(bytes.TrimSpace(value)) == "error"
			case string(field) == "data", string(field) == "error": // llama.cpp has used the second
				e.data, e.failed = append(e.data, bytes.TrimSpace(value)...), e.failed || string(field) == "error"
			case len(line) == 0:
				if len(e.data) > 0 && !yield(e, nil) {
					return
				}
				e = event{}
			}
		}
		// The last event need not have a blank line after it.
		if lines.Err() != nil || json.Valid(e.data) || string(e.data) == "[DONE]" {
			yield(e, lines.Err())
		}
	}
}

// unreadable returns the fault of an answer that an assembler could not take.
func unreadable(err error) *Fault {
	if fault, ok := errors.AsType[*Fault](err); ok {
		return fault
	}
	if wrong, ok := errors.AsType[*json.UnmarshalTypeError](err); ok && wrong.Field != "" {
		return &Fault{Class: Unreadable, Words: fmt.Sprintf("its field %s is an unexpected %s", wrong.Field, wrong.Value)}
	}
	return &Fault{Class: Unreadable, Words: "it is not the JSON of this format: " + err.Error()}
}

// StopOf reads the reason for which a service ended a reply, in any service's spelling. A
// reason that is a failure, or that is unknown, gives a [*Fault].
func StopOf(reason string) (Stop, error) {
	// Gemini puts its own reason after a general one: "content_filter: SAFETY".
	general, _, _ := strings.Cut(strings.ToLower(reason), ":")
	switch general {
	case "", "stop", "end_turn", "stop_sequence", "eos", "eos_token", "complete", "tool_calls", "tool_call", "tool_use", "function_call":
		return Done, nil
	case "length", "max_tokens", "max_output_tokens", "model_length", "model_context_window_exceeded", "pause_turn":
		return Cut, nil
	case "refusal", "content_filter", "content_filtered", "sensitive", "guardrail_intervened", "safety", "recitation", "blocklist", "prohibited_content", "spii":
		return Refused, nil
	case "error", "abort", "aborted", "network_error", "insufficient_system_resource":
		return Done, &Fault{Class: Unavailable, Words: fmt.Sprintf("the service ended its answer with %.80q", reason)}
	}
	return Done, &Fault{Class: Unreadable, Words: fmt.Sprintf("its finish reason is %.80q", reason)}
}

// StopDetails is Anthropic's account of a refusal.
type StopDetails struct {
	Category    string `json:"category"`
	Explanation string `json:"explanation"`
}

// Billed reports whether a refusal that comes before any output is charged for.
func (d StopDetails) Billed() bool {
	return !slices.Contains([]string{"", "cyber", "cryptanalysis", "general_harms"}, d.Category)
}

// String gives whichever of the category and the explanation there are.
func (d StopDetails) String() string {
	return strings.Trim(d.Category+": "+d.Explanation, ": ")
}
