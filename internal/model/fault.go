package model

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"regexp"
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
	Spent                     // the account's quota or credit has run out
	TooLong                   // the request does not fit the model
	Unauthorized              // the key is wrong
	Rejected                  // the request is wrong in another way
)

// A Fault is a model call that did not give a whole answer.
type Fault struct {
	Class Class
	// Words is what the service said, or what went wrong on the way to it.
	Words string
	// Unreachable says that no connection could be made.
	Unreachable bool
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
		netErr, _ := errors.AsType[*net.OpError](err)
		return &Fault{Words: urlErr.Err.Error(), Unreachable: netErr != nil && netErr.Op == "dial"} // the URL may hold a secret
	}
	if err == nil {
		return &Fault{Words: "the answer broke off before its end"}
	}
	return &Fault{Words: "the answer broke off before its end: " + err.Error()}
}

// statusOf stands in for the HTTP status of an error that came inside a stream.
func statusOf(code string) int {
	switch code {
	case "authentication_error", "invalid_api_key", "permission_error":
		return http.StatusUnauthorized
	case "request_too_large":
		return http.StatusRequestEntityTooLarge
	case "rate_limit_error", "rate_limit_exceeded":
		return http.StatusTooManyRequests
	}
	if rejectedSigns.MatchString(code) {
		return http.StatusBadRequest
	}
	return 0
}

// Services have no common code for these, so their words must do.
var (
	rejectedSigns = regexp.MustCompile(`invalid|not_found|image|policy|unsupported|mismatch`)
	spentSigns    = regexp.MustCompile(`(?i)insufficient.(quota|credits|balance|funds)|billing_(error|hard_limit)|credit balance`)
	quotaSigns    = regexp.MustCompile(`(?i)(usage|spend|spending) limit|exceeded your current quota`)
	tooLongSigns  = regexp.MustCompile(`(?i)context.(length|window|limit|size)|(prompt|input|request).(is.)?too.(long|large)|` +
		`too many (input )?tokens|exceeds the maximum number of tokens|reduce the length of the (messages|prompt)|maximum prompt length`)
	// Such as "try again in 1m30.5s" and "retry after 2 days".
	delaySign = regexp.MustCompile(`(?i)(?:try again|retry) (?:in|after) (?:([\d.]+) (second|minute|hour|day)|((?:[\d.]+(?:ms|h|m|s))+))`)
)

// Classify reads an error that came with an HTTP status, or inside a stream if
// status is 0. Both sorts are classed alike.
func Classify(status int, body []byte) *Fault { return classify(status, body, 0) }

func classify(status int, body []byte, retryAfter time.Duration) *Fault {
	e := parseError(body)
	words := cmp.Or(e.Message, string(body), http.StatusText(status))
	fault := &Fault{Words: text.Line(words, 600), RetryAfter: cmp.Or(retryAfter, delayIn(words))}
	if status != 0 {
		fault.Words += fmt.Sprintf(" (HTTP %d)", status)
	}
	numeric, _ := strconv.Atoi(e.code())
	if numeric < 400 || numeric > 599 {
		numeric = 0
	}
	status = cmp.Or(status, e.StatusCode, numeric, statusOf(e.code()), statusOf(e.Type))

	// A quota that is back in a moment is a rate limit by another name, and a rate
	// limit that one request exceeds is a limit on length.
	switch signs := e.code() + " " + e.Type + " " + words; {
	case status >= 500, status == http.StatusRequestTimeout, status == http.StatusConflict:
	case status == http.StatusPaymentRequired, spentSigns.MatchString(signs), quotaSigns.MatchString(signs) && fault.RetryAfter == 0:
		fault.Class = Spent
	case status == http.StatusTooManyRequests && !strings.HasPrefix(words, "Request too large"):
		fault.Class = RateLimited
	case status == http.StatusUnauthorized, status == http.StatusForbidden:
		fault.Class = Unauthorized
	case status == http.StatusRequestEntityTooLarge, tooLongSigns.MatchString(signs):
		fault.Class = TooLong
	case status >= 300:
		fault.Class = Rejected
	}
	return fault
}

// delayIn returns the delay that an error's words ask for, or 0.
func delayIn(words string) time.Duration {
	found := delaySign.FindStringSubmatch(strings.ToLower(words))
	if found == nil {
		return 0
	}
	if n, err := strconv.ParseFloat(found[1], 64); err == nil {
		return seconds(n * map[string]float64{"second": 1, "minute": 60, "hour": 3600, "day": 86400}[found[2]])
	}
	delay, _ := time.ParseDuration(found[3])
	return delay
}

// seconds converts a number from a service, which may be anything.
func seconds(n float64) time.Duration {
	const year = 365 * 86400
	if !(n > 0) {
		return 0
	}
	return time.Duration(min(n, year) * float64(time.Second))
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
