package runtime_test

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"testing"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/model/scripted"
	"github.com/belay/belay/internal/testkit"
	"github.com/belay/belay/internal/testkit/inproc"
	"github.com/belay/belay/internal/testkit/script"
)

// together is a reply with the calls of several.
func together(replies ...scripted.Reply) (all scripted.Reply) {
	for _, reply := range replies {
		all.Calls = append(all.Calls, reply.Calls...)
	}
	return all
}

func patch(body string) scripted.Reply {
	return scripted.Use("apply_patch", "input", "*** Begin Patch\n"+body+"\n*** End Patch")
}

func TestPatchesAreForTheModelsThatKnowThem(t *testing.T) {
	t.Parallel()
	hooks := func(tools ...string) belay.Hooks {
		return belay.Hooks{BeforeTool: []belay.HookCommand{{Run: "true", Tools: tools}}}
	}
	for _, c := range []struct {
		profile belay.Profile
		want    string
	}{
		{belay.Profile{Model: "responses/gpt-6.2-sol"}, "apply_patch"},
		{belay.Profile{Model: "openrouter/openai/gpt-5.5", Tools: []string{"edit"}, Hooks: hooks("bash")}, "apply_patch"},
		{belay.Profile{Model: "anthropic/claude-sonnet-5-6"}, "edit"},
		{belay.Profile{Model: "responses/gpt-6.2-sol", Hooks: hooks()}, "edit"},
		{belay.Profile{Model: "responses/gpt-6.2-sol", ReadOnly: true}, ""},
	} {
		var seen script.Tap
		w := inproc.New(t, testkit.Tree{}, seen.On(scripted.Turns(scripted.Say("Done."))))
		w.Run(belay.Completed, belay.Task{Profile: c.profile})
		offered := slices.DeleteFunc(seen.Last().Tools, func(name string) bool { return name != "edit" && name != "apply_patch" })
		testkit.Equal(t, "the tool of "+c.profile.Model, strings.Join(offered, " "), c.want)
	}
}

func TestPatchIsBoundByTheRulesOnEditAndWrite(t *testing.T) {
	t.Parallel()
	testkit.EachEnvironment(t, func(t *testing.T, environment string) {
		w := inproc.New(t, testkit.Tree{"a": "1\n", "locked": "1\n", "asks": "1\n"}, scripted.Turns(together(
			patch("*** Update File: a\n+2\n*** Update File: locked\n+2"),
			patch("*** Update File: a\n*** Move to: sub/locked"),
			patch("*** Update File: a\n*** Move to: sub/b\n+2\n*** Add File: c\n+3"),
			scripted.Use("edit", "path", "c", "old", "3", "new", "4"),
			patch("*** Delete File: asks"),
		), scripted.Say("Done.")))
		r := w.Run(belay.Waiting, belay.Task{ID: "r", Profile: belay.Profile{Model: "responses/gpt-6-sol", Environment: environment, Permissions: belay.Permissions{
			Allow: []string{"edit", "write"}, Ask: []string{"edit(asks)"}, Deny: []string{"*", "edit(locked)"},
		}}})
		testkit.Equal(t, "request", r.Requests[0].Text, "apply_patch: asks")
		w.Must(w.Client.Approve(t.Context(), "r", ""))
		w.Wait(belay.Completed, "r")
		for _, refused := range testkit.Outputs(w.Events("r"))[:2] {
			testkit.Contains(t, refused, `Not run: the rule "edit(locked)" denies it`)
		}
		testkit.Equal(t, "files", w.Files("r"), testkit.Tree{"sub/b": "1\n2\n", "c": "4\n", "locked": "1\n"})
	})
}

func TestFileToolsTakeTheShellsHome(t *testing.T) {
	t.Parallel()
	testkit.NeedSandbox(t)
	w := inproc.New(t, testkit.Tree{"f": "f"}, scripted.Turns(together(
		scripted.Use("write", "path", "~/notes", "content", "one"), scripted.Use("edit", "path", "~/notes", "old", "one", "new", "two"), scripted.Bash("cat ~/notes"),
		scripted.Use("read", "path", "f"), scripted.Use("read", "path", "~/notes"),
	), scripted.Say("Done.")))
	w.Run(belay.Completed, belay.Task{ID: "r", Profile: belay.Profile{Environment: "sandbox"}})
	testkit.Equal(t, "results", testkit.Outputs(w.Events("r"))[2:], []string{"two", "1\tf\n", "1\ttwo\n"})
	testkit.Equal(t, "files", w.Files("r"), testkit.Tree{"f": "f"})
}

func TestCutOutputCanBeSearched(t *testing.T) {
	t.Parallel()
	testkit.EachEnvironment(t, func(t *testing.T, environment string) {
		w := inproc.New(t, testkit.Tree{}, func(r scripted.Request) scripted.Reply {
			_, kept, _ := strings.Cut(r.LastResult(), "search all of it in ")
			kept, _, _ = strings.Cut(kept, "]")
			return scripted.Turns(scripted.Bash("seq 100000"), scripted.Bash("grep -x 50000 "+kept), scripted.Say("Done."))(r)
		})
		w.Run(belay.Completed, belay.Task{ID: "r", Profile: belay.Profile{Environment: environment}})
		testkit.Equal(t, "result", testkit.Outputs(w.Events("r"))[1], "50000\n")
		testkit.Equal(t, "files", w.Files("r"), testkit.Tree{})
	})
}

// A meetingServer is an MCP server whose tools answer with the call's name once as many calls have come as it asks for.
type meetingServer struct {
	mu      sync.Mutex
	arrived []string
}

func (m *meetingServer) calls() string {
	m.mu.Lock()
	defer m.mu.Unlock()
	return strings.Join(slices.Sorted(slices.Values(m.arrived)), "")
}

func (m *meetingServer) start(t *testing.T) map[string]belay.MCPServer {
	t.Helper()
	server := sdk.NewServer(&sdk.Implementation{Name: "meeting"}, nil)
	for name, readOnly := range map[string]bool{"look": true, "change": false} {
		tool := &sdk.Tool{Name: name, Annotations: &sdk.ToolAnnotations{ReadOnlyHint: readOnly}}
		sdk.AddTool(server, tool, func(_ context.Context, _ *sdk.CallToolRequest, args struct{ Name, Awaits string }) (*sdk.CallToolResult, any, error) {
			m.mu.Lock()
			m.arrived = append(m.arrived, args.Name)
			m.mu.Unlock()
			testkit.Until(t, args.Awaits+" has come", func() bool { return strings.Contains(m.calls(), args.Awaits) })
			return &sdk.CallToolResult{Content: []sdk.Content{&sdk.TextContent{Text: args.Name + " saw " + m.calls()}}}, nil, nil
		})
	}
	web := httptest.NewServer(sdk.NewStreamableHTTPHandler(func(*http.Request) *sdk.Server { return server }, &sdk.StreamableHTTPOptions{Stateless: true}))
	t.Cleanup(web.Close)
	return map[string]belay.MCPServer{"m": {URL: web.URL}}
}

func meet(tool, name, awaits string) scripted.Reply {
	return scripted.Use("m__"+tool, "Name", name, "Awaits", awaits)
}

func TestCallsThatOnlyReadRunTogether(t *testing.T) {
	t.Parallel()
	var m meetingServer
	w := inproc.New(t, testkit.Tree{"f": "1"}, scripted.Turns(together(
		meet("look", "a", "abc"), scripted.Use("read", "path", "f"), meet("look", "b", "abc"), meet("look", "c", "abc"),
		meet("change", "d", ""), scripted.Bash("echo 2 > f"), scripted.Use("read", "path", "f"), meet("look", "e", ""), meet("look", "denied", ""), meet("look", "f", ""),
	), scripted.Say("Done.")))
	w.Run(belay.Completed, belay.Task{ID: "r", Profile: belay.Profile{MCPServers: m.start(t), Permissions: belay.Permissions{Deny: []string{"m__look(Name=denied)"}}}})

	outputs := testkit.Outputs(w.Events("r"))
	testkit.Contains(t, outputs[8], "denies it")
	testkit.Equal(t, "results", slices.Delete(outputs, 8, 9), []string{"a saw abc", "1\t1\n", "b saw abc", "c saw abc", "d saw abcd", "[no output]", "1\t2\n", "e saw abcde", "f saw abcdef"})
	steps := map[int]bool{}
	for _, event := range w.Events("r") {
		if _, ok := event.Data.(belay.ToolResult); ok {
			steps[event.Step] = true
		}
	}
	testkit.Equal(t, "steps", len(steps), 10)
}

func TestCallWaitsForItsHook(t *testing.T) {
	t.Parallel()
	var m meetingServer
	w := inproc.New(t, testkit.Tree{"f": ""}, scripted.Turns(together(scripted.Use("read", "path", "f"), meet("look", "a", "")), scripted.Say("Done.")))
	hooks := belay.Hooks{BeforeTool: []belay.HookCommand{{Run: "echo no; false", Tools: []string{"m__*"}}}}
	w.Run(belay.Completed, belay.Task{ID: "r", Profile: belay.Profile{MCPServers: m.start(t), Hooks: hooks}})
	testkit.Equal(t, "calls", m.calls(), "")
}

func TestPlanIsAskedForStrictly(t *testing.T) {
	t.Parallel()
	eachFormat(t, func(t *testing.T, model string) {
		var seen script.Tap
		w := inproc.New(t, testkit.Tree{}, seen.On(func(r scripted.Request) scripted.Reply {
			if bytes.Contains(r.Body, []byte(`"strict":true`)) {
				return scripted.Status(400, `{"error": {"message": "tools.6.strict: Extra inputs are not permitted"}}`)
			}
			return scripted.Say("Done.")
		}))
		w.Run(belay.Completed, taskFor(model, "r"))
		testkit.Equal(t, "strict tools", bytes.Count(seen.Requests()[0].Body, []byte(`"strict":true`)), 1)
		testkit.Equal(t, "repair", testkit.All[belay.RequestRepaired](w.Events("r"))[0].Change, "stopped asking for strict schemas")
	})
}

func TestInstructionsOfAFolderArriveOnce(t *testing.T) {
	t.Parallel()
	var seen script.Tap
	w := inproc.New(t, testkit.Tree{
		"AGENTS.md": "Top.", "api/AGENTS.md": "API. @style.md", "api/style.md": "Style.", "api/v1/CLAUDE.md": "V1.", "api/v1/f": "", "web/ui/CLAUDE.md": "UI.",
		"same/AGENTS.md": "-> ../AGENTS.md", "node_modules/x/AGENTS.md": "Theirs.", "hidden/AGENTS.md": "Hidden.", "unvisited/AGENTS.md": "Never.",
	}, seen.On(scripted.Turns(
		scripted.Bash("ls . same node_modules/x hidden"), together(scripted.Use("read", "path", "api/v1/f"), scripted.Use("read", "path", "api/style.md")),
		scripted.Use("write", "path", "api/new/g", "content", ""), scripted.Bash("cd web && ls ui"), scripted.Say("Done."),
	)))
	w.Run(belay.Completed, belay.Task{ID: "r", Profile: belay.Profile{Permissions: belay.Permissions{Deny: []string{"read(hidden/AGENTS.md)"}}}})
	var got []string
	for _, request := range seen.Requests() {
		got = append(got, strings.NewReplacer("The project's instructions, from ", "", "\n\n", " ").Replace(strings.Join(request.Said[1:], "")))
	}
	api := "api/AGENTS.md: API. @style.mdapi/style.md: Style.api/v1/CLAUDE.md: V1."
	testkit.Equal(t, "what each request holds", got, []string{"", "", api, api, api + "web/ui/CLAUDE.md: UI."})
}

// A service caches the start of a request, and so nothing that Belay adds to a conversation may change that.
func TestEachRequestBeginsWithTheOneBefore(t *testing.T) {
	t.Parallel()
	var m meetingServer
	var seen script.Tap
	work := scripted.Turns(
		together(scripted.Use("read", "path", "sub/f"), meet("look", "a", "")), scripted.Bash("seq 100000"), scripted.Say("Half of it."),
		scripted.Say("All of it."), scripted.Bash("ls"), scripted.Bash("pwd"), scripted.Bash("id"), scripted.Bash("date"), scripted.Bash("touch ok"), scripted.Say("Now it is."),
	)
	w := inproc.New(t, testkit.Tree{"CLAUDE.md": "Top.", "sub/AGENTS.md": "Sub.", "sub/f": ""}, seen.On(script.Checked(work, scripted.Say("done"), scripted.Say("done"), scripted.Say("continue: more"), scripted.Say("done"))))
	servers := m.start(t)
	servers["absent"] = belay.MCPServer{Command: "absent", Optional: true}
	w.Run(belay.Completed, belay.Task{ID: "r", Profile: belay.Profile{Model: "openai/test", CheckFinish: new(true), Verify: "test -e ok", MCPServers: servers, Limits: belay.Limits{Turns: 10}}})

	type sent struct{ Tools, Messages []json.RawMessage }
	var before sent
	for i, request := range seen.Requests() {
		var now sent
		testkit.Check(t, json.Unmarshal(request.Body, &now))
		if i > 0 {
			testkit.Equal(t, "tools", now.Tools, before.Tools)
			testkit.Equal(t, fmt.Sprint("the start of request ", i), fmt.Sprintf("%s", now.Messages[:len(before.Messages)]), fmt.Sprintf("%s", before.Messages))
		}
		before = now
	}
	testkit.Contains(t, strings.Join(seen.Last().Said, "\n"), "could not connect to the MCP server absent", "Sub.", "You are not done", "Only 2 turns")
}
