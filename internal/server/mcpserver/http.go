package mcpserver

import (
	"context"
	"errors"
	"net/http"
	"path/filepath"
	"slices"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/server/auth"
	"github.com/belay/belay/starter"
)

// maxRequest leaves room for the longest prompt.
const maxRequest = 2 * starter.MaxPrompt

// Handler serves over streamable HTTP. The query of its URL takes the place of
// the flags of `belay mcp`: dir, profile, model, allow and network.
func Handler(version string) http.Handler {
	schemas := mcp.NewSchemaCache()
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		query := r.URL.Query()
		opts := Options{
			Dirs: query["dir"], Profiles: query["profile"], Given: belay.Profile{Model: query.Get("model"), Network: query.Get("network") == "true", Allow: query["allow"]},
			Version: version, Serve: func(context.Context) error { return nil }, schemas: schemas,
		}
		if opts.Profiles == nil {
			opts.Profiles = DefaultProfiles()
		}
		served, err := New(auth.Client(r.Context()), opts)
		if slices.ContainsFunc(opts.Dirs, func(dir string) bool { return !filepath.IsAbs(dir) }) {
			err = errors.New("each dir in the URL must be an absolute path")
		}
		if err != nil {
			auth.Refuse(w, http.StatusBadRequest, err.Error())
			return
		}
		mcp.NewStreamableHTTPHandler(func(*http.Request) *mcp.Server { return served }, &mcp.StreamableHTTPOptions{
			Stateless: true, MaxRequestBodyBytes: maxRequest,
			DisableLocalhostProtection: true, // package auth does that, and knows of a proxy's name
		}).ServeHTTP(w, r)
	})
}
