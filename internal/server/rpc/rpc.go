// Package rpc is how the belay command works with another machine's server. Each method is one of
// package starter's, with its Go types in JSON. That is no public API, so both sides must have the same version.
package rpc

import (
	"context"
	"encoding/json"
	"errors"
	"net/http"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/access"
	"github.com/belay/belay/internal/server/auth"
	"github.com/belay/belay/starter"
)

const (
	// prefix has the version, which must rise with any change that the other side could misread.
	prefix  = "/rpc/1/"
	maxBody = 64 << 20
)

// A method is defined once, for both sides.
type method[In, Out any] struct {
	name string
	do   func(*starter.Client, context.Context, In) (Out, error)
}

// none is the argument or the result of a method that has none.
type none struct{}

// A reply has the result even beside an error, as a Go method does.
type reply[Out any] struct {
	Result Out
	Notes  []string     `json:",omitempty"`
	Error  *remoteError `json:",omitempty"`
}

func (m method[In, Out]) register(mux *http.ServeMux) {
	mux.HandleFunc("POST "+prefix+m.name, func(w http.ResponseWriter, r *http.Request) {
		var in In
		if err := json.NewDecoder(http.MaxBytesReader(w, r.Body, maxBody)).Decode(&in); err != nil {
			auth.Refuse(w, http.StatusBadRequest, err.Error())
			return
		}
		var out reply[Out]
		c := auth.Client(r.Context())
		result, err := m.do(c.For(c.Caller(), func(note string) { out.Notes = append(out.Notes, note) }), r.Context(), in)
		out.Result, out.Error = result, errorOf(err)
		w.Header().Set("Content-Type", "application/json")
		_ = json.NewEncoder(w).Encode(out) // the caller may have hung up
	})
}

// knownErrors returns those that a caller may branch on, by the names that they have on the wire.
func knownErrors() map[string]error {
	return map[string]error{
		"invalid": belay.ErrInvalid, "not found": belay.ErrNotFound, "forbidden": access.ErrForbidden, "batch": starter.ErrBatch,
		"wrong state": starter.ErrWrongState, "unavailable": errUnavailable,
	}
}

// errUnavailable matches an error after which the same call may succeed.
var errUnavailable = errors.New("the server does not answer")

type remoteError struct {
	Message string
	Matches map[string]bool
}

func errorOf(err error) *remoteError {
	if err == nil {
		return nil
	}
	sent := &remoteError{err.Error(), map[string]bool{"unavailable": starter.IsUnavailable(err) || errors.Is(err, context.Canceled)}}
	for name, known := range knownErrors() {
		if errors.Is(err, known) {
			sent.Matches[name] = true
		}
	}
	return sent
}

func (e *remoteError) Error() string { return e.Message }

func (e *remoteError) Unwrap() (matched []error) {
	for name, known := range knownErrors() {
		if e.Matches[name] {
			matched = append(matched, known)
		}
	}
	return matched
}
