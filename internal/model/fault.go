package model

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"

	"github.com/belay/belay/internal/text"
)

// A Class is a kind of fault, by what can be done about it.
type Class int

// The classes of fault.
const (
	Unavailable  Class = iota // a server error or a lost connection: try again
	RateLimited               // try again later
	Unauthorized              // the key is wrong
	Rejected                  // the request is wrong
)

// A Fault is a model call that did not give a whole answer.
type Fault struct {
	Class Class
	// Words is what the service said, or what went wrong on the way to it.
	Words string
	// RetryAfter is how long the service asked us to wait, or 0.
	RetryAfter time.Duration
}

func (f *Fault) Error() string { return f.Words }

// Unfinished is the fault of a stream that ended with err, which may be nil,
// before its terminal event.
func Unfinished(err error) *Fault {
	if fault, ok := errors.AsType[*Fault](err); ok {
		return fault
	}
	if urlErr, ok := errors.AsType[*url.Error](err); ok {
		return &Fault{Words: urlErr.Err.Error()} // the URL may hold a secret
	}
	if err == nil {
		return &Fault{Words: "the answer broke off before its end"}
	}
	return &Fault{Words: "the answer broke off before its end: " + err.Error()}
}

// statusOf stands in for the HTTP status of an error that came inside a stream.
var statusOf = map[string]int{
	"invalid_request_error": 400, "invalid_prompt": 400,
	"authentication_error": 401, "invalid_api_key": 401,
	"permission_error": 403,
	"not_found_error":  404, "model_not_found": 404,
	"request_too_large": 413,
	"rate_limit_error":  429, "rate_limit_exceeded": 429,
}

// Classify reads an error that came with an HTTP status, or inside a stream if
// status is 0. Both sorts are classed alike.
func Classify(status int, body []byte) *Fault {
	e := parseError(body)
	fault := &Fault{Words: text.Line(cmp.Or(e.Message, string(body), http.StatusText(status)), 600)}
	if status != 0 {
		fault.Words += fmt.Sprintf(" (HTTP %d)", status)
	}
	numeric, _ := strconv.Atoi(e.code())
	switch status = cmp.Or(status, e.StatusCode, numeric, statusOf[e.code()], statusOf[e.Type]); {
	case status == http.StatusTooManyRequests:
		fault.Class = RateLimited
	case status == http.StatusUnauthorized, status == http.StatusForbidden:
		fault.Class = Unauthorized
	case status == http.StatusRequestTimeout, status == http.StatusConflict:
	case status >= 300 && status < 500:
		fault.Class = Rejected
	}
	return fault
}

// wireError covers the shapes that services give an error.
type wireError struct {
	Message    string          `json:"message"`
	Type       string          `json:"type"`
	Code       json.RawMessage `json:"code"` // a string or a number
	StatusCode int             `json:"status_code"`
	Inner      json.RawMessage `json:"error"` // an object or a string
	Metadata   struct {
		Raw string `json:"raw"` // OpenRouter: the words of the service behind it
	} `json:"metadata"`
}

func (e wireError) code() string { return strings.Trim(string(e.Code), `"`) }

func parseError(body []byte) wireError {
	var e wireError
	var list []json.RawMessage
	if json.Unmarshal(body, &list) == nil && len(list) > 0 {
		body = list[0]
	}
	// A field of an unforeseen type spoils only itself.
	_ = json.Unmarshal(body, &e)
	if inner := e.Inner; json.Unmarshal(inner, &e.Message) != nil {
		_ = json.Unmarshal(inner, &e)
	}
	if e.Metadata.Raw != "" {
		e.Message += ": " + e.Metadata.Raw
	}
	return e
}
