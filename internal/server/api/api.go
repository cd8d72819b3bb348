// Package api is the HTTP API, a thin layer over package starter.
package api

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"net/http"
	"reflect"
	"slices"
	"strings"
	"time"

	"github.com/danielgtaylor/huma/v2"
	"github.com/danielgtaylor/huma/v2/adapters/humago"
	"go.opentelemetry.io/otel/propagation"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/access"
	"github.com/belay/belay/internal/server/auth"
	"github.com/belay/belay/internal/server/live"
	"github.com/belay/belay/starter"
)

const (
	// maxBody leaves room for the longest prompt, with some images.
	maxBody = 64 << 20
	// bodyTimeout is how long a body may take to arrive.
	bodyTimeout = 2 * time.Minute
)

type server struct {
	huma.API
	hub *live.Hub
}

// Register adds the routes under /v1, and their description at /openapi.json. Reader is the client that streams of events share.
func Register(mux *http.ServeMux, reader *starter.Client, version string) {
	config := huma.DefaultConfig("Belay", version)
	config.DocsPath, config.SchemasPath, config.CreateHooks = "", "", nil // that page loads from a CDN
	config.RejectUnknownQueryParameters = true
	config.Components.SecuritySchemes = map[string]*huma.SecurityScheme{"token": {Type: "http", Scheme: "bearer", Description: "A user's token, or BELAY_TOKEN as `belay server env` prints it"}}
	config.Security = []map[string][]string{{"token": {}}}
	config.OnAddOperation = append(config.OnAddOperation, allowNewFields)

	routes := http.NewServeMux()
	s := &server{humago.New(routes, config), live.New(reader)}
	s.UseMiddleware(s.exactID)
	s.runRoutes()
	s.steeringRoutes()
	s.fileRoutes()
	s.streamRoutes()
	s.resultRoutes()
	s.reportRoutes()
	config.Components.Schemas.Map()["Run"].Properties["status"].Enum = []any{belay.Pending, belay.Running, belay.Waiting, belay.Completed, belay.Stopped, belay.Failed, belay.Cancelled}
	handler := http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch methods := methodsAt(routes, r); {
		case len(methods) == 0:
			auth.Refuse(w, http.StatusNotFound, "no route has this path; /openapi.json lists them")
		case !slices.Contains(methods, r.Method):
			w.Header().Set("Allow", strings.Join(methods, ", "))
			auth.Refuse(w, http.StatusMethodNotAllowed, "this route takes "+w.Header().Get("Allow"))
		case r.ContentLength > maxBody && r.URL.Path != uploadsPath:
			auth.Refuse(w, http.StatusRequestEntityTooLarge, fmt.Sprintf("a body can have %d MiB at most", maxBody>>20))
		default:
			// Every body but an upload is JSON, whatever curl calls it.
			r.Header.Set("Content-Type", "application/json")
			routes.ServeHTTP(w, r.WithContext(propagation.TraceContext{}.Extract(r.Context(), propagation.HeaderCarrier(r.Header))))
		}
	})
	mux.Handle("/v1/", handler)
	mux.Handle("/openapi.json", handler)
}

// methodsAt returns the methods that a request's path has routes for.
func methodsAt(routes *http.ServeMux, r *http.Request) []string {
	return slices.DeleteFunc([]string{http.MethodGet, http.MethodHead, http.MethodPost, http.MethodDelete}, func(method string) bool {
		_, pattern := routes.Handler(&http.Request{Method: method, URL: r.URL})
		return pattern == ""
	})
}

// allowNewFields keeps generated clients from refusing the fields of later releases.
func allowNewFields(api *huma.OpenAPI, op *huma.Operation) {
	var open func(*huma.Schema)
	open = func(schema *huma.Schema) {
		if schema != nil && schema.Ref != "" {
			schema = api.Components.Schemas.SchemaFromRef(schema.Ref)
		}
		if schema == nil || schema.AdditionalProperties == true {
			return
		}
		if schema.AdditionalProperties == false {
			schema.AdditionalProperties = true
		}
		for _, property := range schema.Properties {
			open(property)
		}
		open(schema.Items)
	}
	for _, response := range op.Responses {
		for _, content := range response.Content {
			open(content.Schema)
		}
	}
}

// exactID refuses the start of an id. A program that repeats a request about a
// run that has gone must not reach another.
func (s *server) exactID(c huma.Context, next func(huma.Context)) {
	id := c.Param("id")
	if id == "" {
		next(c)
		return
	}
	switch run, err := auth.Client(c.Context()).Get(c.Context(), id); {
	case errors.Is(err, belay.ErrInvalid), err == nil && run.ID != id:
		_ = huma.WriteErr(s, c, http.StatusNotFound, fmt.Sprintf("no such run: %.120q", id)) // the caller may have hung up
	case err != nil:
		_ = huma.WriteErr(s, c, statusOf(err), err.Error()) // as above
	default:
		next(c)
	}
}

// A reply is a response with a body in JSON.
type reply[T any] struct{ Body T }

// operation describes a route like "GET /v1/runs".
func operation(id, route, summary string) huma.Operation {
	method, path, _ := strings.Cut(route, " ")
	return huma.Operation{OperationID: id, Method: method, Path: path, Summary: summary, MaxBodyBytes: maxBody, BodyReadTimeout: bodyTimeout}
}

func creating(op huma.Operation) huma.Operation {
	op.DefaultStatus = http.StatusCreated
	return op
}

// handle adds a route that answers in JSON.
func handle[In, Out any](s *server, op huma.Operation, do func(context.Context, *In) (Out, error)) {
	huma.Register(s, op, func(ctx context.Context, in *In) (*reply[Out], error) {
		out, err := do(ctx, in)
		return &reply[Out]{out}, problem(err)
	})
}

// A writer writes a response that may be long.
type writer func(w http.ResponseWriter, r *http.Request) error

// stream adds a route that checks its input, and then writes a response of some media type.
func stream[In any](s *server, op huma.Operation, media string, do func(context.Context, *In) (writer, error)) {
	op.Responses = map[string]*huma.Response{
		"200":     {Description: "OK", Content: map[string]*huma.MediaType{media: {Schema: &huma.Schema{Type: "string"}}}},
		"default": {Description: "Error", Content: map[string]*huma.MediaType{"application/problem+json": {Schema: schemaOf[huma.ErrorModel](s)}}},
	}
	huma.Register(s, op, func(ctx context.Context, in *In) (*huma.StreamResponse, error) {
		write, err := do(ctx, in)
		return &huma.StreamResponse{Body: func(c huma.Context) {
			r, w := humago.Unwrap(c)
			w.Header().Set("Content-Type", media)
			_ = http.NewResponseController(w).SetReadDeadline(time.Time{}) // that of the body would end the request
			if write(w, r) != nil {
				panic(http.ErrAbortHandler) // so that the caller cannot take a part for the whole
			}
		}}, problem(err)
	})
}

func schemaOf[T any](s *server) *huma.Schema {
	return s.OpenAPI().Components.Schemas.Schema(reflect.TypeFor[T](), true, "")
}

// problem gives an error its status.
func problem(err error) error {
	if _, known := errors.AsType[huma.StatusError](err); err == nil || known {
		return err
	}
	return huma.NewError(statusOf(err), err.Error())
}

func statusOf(err error) int {
	switch {
	case errors.Is(err, access.ErrForbidden):
		return http.StatusForbidden
	case errors.Is(err, belay.ErrNotFound):
		return http.StatusNotFound
	case errors.Is(err, starter.ErrIDTaken), errors.Is(err, starter.ErrKeyTaken), errors.Is(err, starter.ErrWrongState):
		return http.StatusConflict
	case errors.Is(err, belay.ErrInvalid):
		return http.StatusBadRequest
	case starter.IsUnavailable(err):
		return http.StatusServiceUnavailable
	}
	return http.StatusInternalServerError
}

// Target is the run in a route's path.
type Target struct {
	ID string `path:"id"`
}

// Keyed is a request that may be repeated.
type Keyed struct {
	Key string `header:"Idempotency-Key" maxLength:"200" doc:"The same request with the same key again does nothing more"`
}

// runID returns the id that a new run is to have, or "" for any.
func (k Keyed) runID(chosen string) string {
	if chosen != "" || k.Key == "" {
		return chosen
	}
	return fmt.Sprintf("k%.8x", sha256.Sum256([]byte(k.Key)))
}
