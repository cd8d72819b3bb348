package tests

import (
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"net/http"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/belay/belay/internal/model/scripted"
	"github.com/belay/belay/internal/server/auth"
	"github.com/belay/belay/internal/server/rpc"
	"github.com/belay/belay/internal/server/web"
	"github.com/belay/belay/internal/testkit"
)

// The callers of the table, each of whom may do more than the one before.
const (
	anyone = iota
	viewer
	anyMember
	owner
	admin
)

// A door is one way into the server. In its path and body, RUN stands for a run of the owner's, and DIR for a directory that members may use.
type door struct {
	least int
	// path is "" if that of the route will do.
	path, body string
}

const (
	withRun = `{"ID": "RUN", "With": `
	noHash  = `"0000000000000000000000000000000000000000000000000000000000000000"`
)

var doors = map[string]door{
	"GET /healthz": {}, "GET /readyz": {}, "GET /static/style.css": {}, "GET /static/icon.svg": {}, "POST /logout": {},
	"GET /metrics": {least: viewer}, "/openapi.json": {viewer, "GET /openapi.json", ""}, "/v1/": {viewer, "GET /v1/nothing", ""}, "/rpc/": {viewer, "POST /rpc/0/get", ""},
	"/mcp": {viewer, "POST /mcp", `{"jsonrpc": "2.0", "id": 1, "method": "tools/list"}`},

	"/":                           {viewer, "GET /api/v1/namespaces", ""},
	"a query in Temporal":         {viewer, "POST /api/v1/namespaces/default/workflows/RUN/query/progress", "{}"},
	"a signal in Temporal":        {admin, "POST /api/v1/namespaces/default/workflows/RUN/signal/send", "{}"},
	"a history in Temporal":       {viewer, "GET /api/v1/namespaces/default/workflows/RUN/history", ""},
	"a batch in Temporal":         {admin, "GET /api/v1/namespaces/default/workflows/batch%2Fbatch/history", ""},
	"a schedule in Temporal":      {admin, "GET /api/v1/namespaces/default/schedules/belay-x", ""},
	"an escaped path in Temporal": {admin, "GET /api/v1/n%61mespaces/default/schedules/belay-x", ""},
	"another namespace":           {admin, "GET /api/v1/namespaces/temporal-system/workflows", ""},
	"a start in Temporal":         {admin, "POST /api/v1/namespaces/default/workflows/new", "{}"},
	"a signal named like query":   {admin, "POST /api/v1/namespaces/default/workflows/RUN/signal/query/x", "{}"},

	"GET /static/": {viewer, "GET /static/page.js", ""}, "GET /{$}": {viewer, "GET /", ""}, "GET /schedules": {least: viewer}, "GET /new": {least: viewer},
	"GET /runs/{id}": {least: viewer}, "GET /runs/{id}/news": {least: viewer}, "GET /runs/{id}/earlier": {least: viewer}, "GET /runs/{id}/overview": {least: viewer},
	"GET /runs/{id}/family": {least: viewer}, "GET /runs/{id}/turns/{turn}": {least: viewer}, "GET /runs/{id}/changes": {least: viewer}, "GET /runs/{id}/review": {least: viewer},
	"GET /runs/{id}/files/{path...}": {least: viewer}, "GET /runs/{id}/lines/{path...}": {least: viewer},

	"GET /v1/runs": {least: viewer}, "GET /v1/runs/{id}": {least: viewer}, "GET /v1/runs/{id}/checkpoints": {least: viewer}, "GET /v1/runs/{id}/turns/{turn}": {least: viewer},
	"GET /v1/runs/{id}/inbox": {least: viewer}, "GET /v1/runs/{id}/diff": {least: viewer}, "GET /v1/runs/{id}/changes": {least: viewer}, "GET /v1/runs/{id}/history": {least: viewer},
	"GET /v1/runs/{id}/archive": {least: viewer}, "GET /v1/runs/{id}/events": {least: viewer},
	"GET /v1/totals": {least: viewer}, "GET /v1/me": {least: viewer}, "GET /v1/profiles": {least: viewer}, "GET /v1/schedules": {least: viewer},
	"POST /v1/runs":                    {anyMember, "", `{"prompt": "work", "dir": "DIR", "environment": "sandbox"}`},
	"POST /v1/uploads":                 {anyMember, "", strings.Repeat("\x00", 1024)},
	"POST /v1/runs/{id}/fork":          {anyMember, "", "{}"},
	"POST /v1/ag-ui":                   {owner, "", `{"threadId": "RUN", "runId": "1", "messages": [{"id": "m", "role": "user", "content": "more"}]}`},
	"POST /v1/runs/{id}/send":          {owner, "", `{"text": "more"}`},
	"POST /v1/runs/{id}/retry":         {owner, "", "{}"},
	"POST /v1/runs/{id}/pause":         {owner, "", ""},
	"POST /v1/runs/{id}/resume":        {owner, "", "{}"},
	"POST /v1/runs/{id}/cancel":        {owner, "", ""},
	"POST /v1/runs/{id}/approve":       {owner, "", `{"request": "x"}`},
	"POST /v1/runs/{id}/deny":          {owner, "", `{"request": "x"}`},
	"POST /v1/runs/{id}/answer":        {owner, "", `{"request": "x", "text": "y"}`},
	"POST /v1/runs/{id}/rewind":        {owner, "", `{"turn": 0, "stop": true}`},
	"POST /v1/runs/{id}/apply":         {owner, "", `{"branch": "fix"}`},
	"an apply to files":                {admin, "POST /v1/runs/RUN/apply", "{}"},
	"POST /v1/runs/{id}/undo":          {admin, "", "{}"},
	"POST /v1/runs/{id}/publish":       {owner, "", "{}"},
	"POST /v1/runs/{id}/sync":          {owner, "", ""},
	"DELETE /v1/runs/{id}":             {owner, "", ""},
	"POST /v1/schedules/{name}/run":    {least: admin},
	"POST /v1/schedules/{name}/pause":  {least: admin},
	"POST /v1/schedules/{name}/resume": {least: admin},

	"tool delegation_status":  {viewer, "", `{"task_id": "RUN"}`},
	"tool delegation_history": {viewer, "", `{}`},
	"tool delegate":           {anyMember, "", `{"task": "work"}`},
	"tool delegate_ui_audit":  {anyMember, "", `{"url": "http://localhost:3000"}`},
	"tool delegation_send":    {owner, "", `{"task_id": "RUN", "message": "more"}`},
	"tool delegation_cancel":  {owner, "", `{"task_id": "RUN"}`},
	"tool delegate_feedback":  {owner, "", `{"task_id": "RUN", "rating": 5}`},

	"rpc get": {viewer, "", `"RUN"`}, "rpc list": {viewer, "", `{}`}, "rpc report": {viewer, "", `{}`}, "rpc children": {viewer, "", `"RUN"`}, "rpc feedback": {viewer, "", `"RUN"`},
	"rpc checkpoints": {viewer, "", `"RUN"`}, "rpc resolve": {viewer, "", `{"Run": "RUN"}`}, "rpc turn": {viewer, "", `{"Run": "RUN"}`}, "rpc profiles": {viewer, "", `{}`},
	"rpc wait": {viewer, "", `"RUN"`}, "rpc read-log": {viewer, "", `{"Run": "RUN"}`}, "rpc link": {viewer, "", `"/"`}, "rpc batch-is-open": {viewer, "", `"batch"`},
	"rpc get-schedule": {viewer, "", `"x"`}, "rpc list-schedules": {viewer, "", `{}`}, "rpc get-object": {viewer, "", noHash}, "rpc get-files": {viewer, "", `"RUN"`},
	"rpc start":        {anyMember, "", `{"prompt": "work", "dir": "DIR"}`},
	"rpc start-batch":  {anyMember, "", `{"prompt": "work", "dirs": ["DIR"]}`},
	"rpc fork":         {anyMember, "", `{"With": {"From": {"Run": "RUN"}}}`},
	"rpc find-missing": {anyMember, "", `[]`}, "rpc put-objects": {anyMember, "", `[]`}, "rpc keep-upload": {anyMember, "", noHash},
	"rpc send": {owner, "", withRun + `{"Text": "more"}}`}, "rpc retry": {owner, "", withRun + `""}`}, "rpc pause": {owner, "", `"RUN"`}, "rpc resume": {owner, "", withRun + `{}}`},
	"rpc cancel": {owner, "", `"RUN"`}, "rpc approve": {owner, "", withRun + `"x"}`}, "rpc deny": {owner, "", withRun + `{}}`}, "rpc answer": {owner, "", withRun + `{"Text": "y"}}`},
	"rpc rewind": {owner, "", `{"To": {"Run": "RUN"}, "Stop": true}`}, "rpc checkpoint": {owner, "", withRun + `"name"}`}, "rpc publish": {owner, "", withRun + `""}`},
	"rpc sync": {owner, "", `"RUN"`}, "rpc remove": {owner, "", `"RUN"`}, "rpc cancel-batch": {owner, "", `"batch"`},
	"rpc add-schedule": {admin, "", `{}`}, "rpc fire-schedule": {admin, "", `"x"`}, "rpc pause-schedule": {admin, "", `"x"`}, "rpc resume-schedule": {admin, "", `"x"`},
	"rpc remove-schedule": {admin, "", `"x"`}, "rpc list-users": {admin, "", `{}`}, "rpc add-user": {admin, "", `{}`}, "rpc change-user": {admin, "", `{"Name": "viewer"}`},
	"rpc replace-token": {admin, "", `"x"`}, "rpc remove-user": {admin, "", `"x"`},
}

// signingIn holds the routes that take a credential of their own, and have tests of their own.
var signingIn = []string{"POST /webhooks/{forge}", `GET "+loginPath`, `POST "+loginPath`, `GET "+providerPath`, `GET "+callbackPath`}

// allDoors asks the server, and its source, which there are.
func allDoors(p program) (all []string) {
	p.Helper()
	for path, methods := range decode[struct {
		Paths map[string]map[string]json.RawMessage
	}](p, p.call(200, "GET /openapi.json", "")).Paths {
		for method := range methods {
			all = append(all, strings.ToUpper(method)+" "+path)
		}
	}
	all = slices.AppendSeq(all, maps.Keys(web.Routes(web.Temporal{})))
	for _, method := range rpc.Methods(auth.Signer{}) {
		all = append(all, "rpc "+strings.TrimPrefix(method.Route(), "POST /rpc/1/"))
	}
	_, tools := p.knock("POST /mcp", doors["/mcp"].body)
	for _, found := range regexp.MustCompile(`"name":"(deleg\w+)"`).FindAllStringSubmatch(tools, -1) {
		all = append(all, "tool "+found[1])
	}
	testkit.Equal(p, "tools", strings.Count(tools, `"inputSchema"`), strings.Count(strings.Join(all, "\n"), "tool "))
	for _, file := range []string{"http.go", "auth/auth.go", "api/api.go", "rpc/methods.go"} {
		source, err := os.ReadFile("../internal/server/" + file)
		testkit.Check(p, err)
		for _, found := range regexp.MustCompile(`\.Handle(?:Func)?\("(.*?)"?, `).FindAllStringSubmatch(string(source), -1) {
			all = append(all, found[1])
		}
	}
	return all
}

// knock returns the status and the body of any answer.
func (p program) knock(route, body string) (int, string) {
	p.Helper()
	resp, err := p.send(route, body, "Content-Type", "application/json", "Accept", "application/json, text/event-stream")
	testkit.Check(p, err)
	defer resp.Body.Close()
	answer, _ := io.ReadAll(resp.Body)
	return resp.StatusCode, string(answer)
}

// as adds a user, and returns a program with their token.
func (w *world) as(name, role string, flags ...string) program {
	w.Helper()
	p := w.api()
	p.token = strings.TrimSpace(w.belay(append([]string{"user", "add", name, "--role", role}, flags...)...))
	return p
}

// shared opens the world's directory to members, and has runs in the sandbox.
func (w *world) shared(settings string) *world {
	w.Helper()
	testkit.NeedSandbox(w)
	w.configure(settings + "members: {sources: [" + w.dir + "]}\n")
	testkit.Shell(w, w.home.String(), "sed -i 's/^environment: local/environment: sandbox/' config.yaml")
	return w
}

func TestEveryRouteAndToolChecksTheRole(t *testing.T) {
	t.Parallel()
	w := newWorld(t, testkit.Tree{}, scripted.Turns(scripted.Say("Done."))).shared("")
	nobody := w.api()
	nobody.token, nobody.http = "", &http.Client{CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }}
	callers := []program{nobody, w.as("viewer", "viewer"), w.as("other", "member"), w.as("owner", "member"), w.as("admin", "admin")}
	for _, name := range allDoors(callers[admin]) {
		if _, listed := doors[name]; !listed && !slices.Contains(signingIn, name) {
			t.Errorf("%s is missing from the table", name)
		}
	}

	callers[owner].knock("POST /rpc/1/start-batch", fmt.Sprintf(`{"id": "batch", "prompt": "work", "dirs": [%q]}`, w.dir))
	var id string
	for i, name := range slices.Sorted(maps.Keys(doors)) {
		d := doors[name]
		for level, caller := range callers {
			if id == "" {
				id = fmt.Sprint("run-", i, "-", level)
				callers[owner].knock("POST /rpc/1/start", fmt.Sprintf(`{"id": %q, "prompt": "work", "dir": %q, "profile": {"metadata": {"belay.via": "mcp", "belay.profile": "default"}}}`, id, w.dir))
				testkit.Equal(t, "the owner", callers[owner].run(200, "GET /v1/runs/"+id+"?wait=100", "").Owner, "owner")
			}
			route, body := d.request(name)
			fill := strings.NewReplacer("RUN", id, "{id}", id, "DIR", w.dir, "{turn}", "0", "{name}", "x", "{path...}", "x").Replace
			status, answer := caller.knock(fill(route), fill(body))
			refused := status == http.StatusUnauthorized || status == http.StatusForbidden && strings.Contains(answer, "not allowed") || status == http.StatusOK && strings.Contains(answer, "not allowed: ")
			if refused != (level < d.least) || status >= 500 || strings.Contains(answer, "validating") {
				t.Errorf("%s, by caller %d of whom it needs %d: %d %.300s", name, level, d.least, status, answer)
			}
			if !refused && d.least == owner {
				id = "" // it may have been changed
			}
		}
	}
}

func (d door) request(name string) (route, body string) {
	switch kind, which, _ := strings.Cut(name, " "); {
	case d.path != "":
		return d.path, d.body
	case kind == "rpc":
		return "POST /rpc/1/" + which, d.body
	case kind == "tool":
		return "POST /mcp?dir=DIR", `{"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": {"name": "` + which + `", "arguments": ` + d.body + `}}`
	}
	return name, d.body
}
