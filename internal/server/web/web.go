// Package web is the page on which people start, watch, review and steer runs.
//
// All of it is rendered here, by html/template. The scripts only fetch parts
// again when there is news, and post forms to the API.
package web

import (
	"bytes"
	"context"
	"embed"
	"errors"
	"html/template"
	"net/http"
	"path"
	"strconv"
	"sync"

	"github.com/dustin/go-humanize"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/access"
	"github.com/belay/belay/internal/base/text"
	"github.com/belay/belay/internal/run"
	"github.com/belay/belay/internal/server/auth"
)

//go:embed templates static
var files embed.FS

// Static serves the scripts, the style sheet and the icon.
var Static = http.FileServerFS(files)

// policy lets nothing load from elsewhere, and no script run but ours.
const policy = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; base-uri 'none'; frame-ancestors 'none'"

var templates = sync.OnceValue(func() *template.Template {
	return template.Must(template.New("").Funcs(template.FuncMap{
		"markdown": markdown, "plain": plain, "exact": text.Exact, "ago": humanize.Time, "cost": cost, "dollars": dollars, "tokens": tokens,
		"count": text.Count[int], "base": path.Base, "caveats": run.Caveats, "source": sourceName,
	}).ParseFS(files, "templates/*"))
})

// Temporal says where the Temporal UI is. Its URL is empty if there is none.
type Temporal struct{ URL, Namespace string }

// Routes returns the page's, by their patterns.
func Routes(temporal Temporal) map[string]http.Handler {
	runs := runPages{temporal}
	return map[string]http.Handler{
		"GET /static/":                   Static,
		"GET /{$}":                       render("list", listRuns),
		"GET /schedules":                 render("schedules", listSchedules),
		"GET /new":                       render("start", startForm),
		"GET /runs/{id}":                 render("run", runs.whole),
		"GET /runs/{id}/news":            render("news", runs.news),
		"GET /runs/{id}/earlier":         render("earlier", runs.whole),
		"GET /runs/{id}/overview":        render("overview", overviewOf),
		"GET /runs/{id}/family":          render("family", familyOf),
		"GET /runs/{id}/turns/{turn}":    http.HandlerFunc(goToTurn),
		"GET /runs/{id}/changes":         render("changes", changesOf),
		"GET /runs/{id}/review":          render("review", runs.review),
		"GET /runs/{id}/files/{path...}": render("review", runs.review),
		"GET /runs/{id}/lines/{path...}": render("lines", linesOfFile),
	}
}

// Register adds those routes.
func Register(mux *http.ServeMux, temporal Temporal) {
	for pattern, handler := range Routes(temporal) {
		mux.Handle(pattern, handler)
	}
}

// A frame is what every page has around its content.
type frame struct {
	Title string
	Me    access.Caller
}

func frameOf(ctx context.Context, title string) frame { return frame{title, auth.Client(ctx).Caller()} }

// MayStart reports whether the reader may start runs, and so fork them.
func (f frame) MayStart() bool { return f.Me.Role.Includes(access.Member) }

// IsAdmin reports whether the reader is one.
func (f frame) IsAdmin() bool { return f.Me.Role.Includes(access.Admin) }

// render answers with a template, or else with a page that says what went wrong.
func render[T any](name string, gather func(*http.Request) (T, error)) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		var page bytes.Buffer
		data, err := gather(r)
		if err == nil {
			err = templates().ExecuteTemplate(&page, name, data)
		}
		if err != nil {
			showError(w, r, err)
			return
		}
		setHeaders(w, policy+"; form-action 'self'")
		_, _ = page.WriteTo(w) // the browser may have left
	}
}

func showError(w http.ResponseWriter, r *http.Request, err error) {
	setHeaders(w, policy+"; form-action 'self'")
	status := http.StatusInternalServerError
	if errors.Is(err, belay.ErrInvalid) {
		status = http.StatusNotFound
	}
	w.WriteHeader(status)
	_ = templates().ExecuteTemplate(w, "error", struct { // as above
		frame
		Problem string
	}{frameOf(r.Context(), "Not here"), err.Error()})
}

// ShowSignIn answers a browser that is not signed in. Its form leads on to another name of this server's.
func ShowSignIn(w http.ResponseWriter, page auth.SignInPage) {
	setHeaders(w, policy)
	w.WriteHeader(http.StatusUnauthorized)
	_ = templates().ExecuteTemplate(w, "signIn", page) // as above
}

func setHeaders(w http.ResponseWriter, policy string) {
	w.Header().Set("Content-Type", "text/html; charset=utf-8")
	w.Header().Set("Content-Security-Policy", policy)
	w.Header().Set("Cache-Control", "no-store")
}

// number returns a parameter of the URL, or 0.
func number(r *http.Request, name string) int64 {
	n, _ := strconv.ParseInt(r.FormValue(name), 10, 64)
	return max(n, 0)
}
