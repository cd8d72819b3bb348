package runtime_test

import (
	"context"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/model/scripted"
	"github.com/belay/belay/internal/testkit"
	"github.com/belay/belay/internal/testkit/inproc"
	"github.com/belay/belay/internal/testkit/script"
)

func TestReadOnlyRunCannotChangeGit(t *testing.T) {
	t.Parallel()
	testkit.Need(t, "git")
	w := inproc.New(t, testkit.Tree{".gitignore": "build/\n", "f": "1\n", "gone": "x\n"}, script.Obeys)
	testkit.Shell(t, w.Dir, "git init -qb main; git add .; git commit -qm first")
	const commands = "echo new >> .git/info/exclude; touch new ;; git commit -q --allow-empty -m x ;; git branch -m renamed ;; git status -sb; git log --format=%s; ls"
	w.Run(belay.Completed, belay.Task{ID: "r", Prompt: commands, Profile: belay.Profile{Name: "read-only"}})
	results := testkit.All[belay.ToolResult](w.Events("r"))
	for _, result := range results[:3] {
		testkit.Contains(t, result.Output, "rolled back")
	}
	testkit.Equal(t, "afterwards", results[3].Output, "## main\nfirst\nf\ngone\n")
}

func TestRunKeepsItsProfile(t *testing.T) {
	t.Parallel()
	w := inproc.New(t, testkit.Tree{"a": "1", ".gitignore": "built"}, func(r scripted.Request) scripted.Reply {
		if r.TurnsSinceSaid == 0 {
			return scripted.Bash("touch built; cat a", "echo 2 > a")
		}
		return scripted.Say(r.Model + " " + strings.Join(r.Tools, " "))
	})
	w.Profile("mine", "extends: read-only\ntools: [bash, edit]\nmodel: anthropic/first")
	testkit.Equal(t, "output", w.Run(belay.Completed, belay.Task{ID: "r", Profile: belay.Profile{Name: "mine"}}).Output, "first bash")
	w.Profile("mine", "tools: [bash, edit]")
	w.Send("r", inproc.Message{Text: "again", Model: "openai/second"})
	testkit.Equal(t, "output", w.Wait(belay.Completed, "r").Output, "second bash")
	testkit.Equal(t, "files", w.Files("r"), testkit.Tree{"a": "1", ".gitignore": "built", "built": ""})
	testkit.Contains(t, testkit.Outputs(w.Events("r"))[1], "rolled back, because this run is read-only")

	w.Send("r", inproc.Message{Text: "again", Profile: "mine"})
	testkit.Equal(t, "output", w.Wait(belay.Completed, "r").Output, "second bash edit")
	testkit.Equal(t, "file", w.Files("r")["a"], "2\n")
	w.Refuses("the profiles are default, mine, plan, read-only, ui-audit")(w.Client.Send(t.Context(), "r", inproc.Message{Text: "again", Profile: "other"}))
}

func TestRulesAllowAskAndDeny(t *testing.T) {
	t.Parallel()
	w := inproc.New(t, testkit.Tree{}, script.Echoing(scripted.Bash("echo hi", "rm x", "touch yes", "touch no")))
	rules := belay.Permissions{Ask: []string{"bash"}, Allow: []string{"bash(echo *)"}, Deny: []string{"bash(rm *)"}}
	run := w.Run(belay.Waiting, belay.Task{ID: "r", Profile: belay.Profile{Permissions: rules}})
	testkit.Equal(t, "the first request", run.Reason, "needs approval: bash: touch yes")
	w.Must(w.Client.Approve(t.Context(), "r", run.Requests[0].ID))
	testkit.Equal(t, "the second request", w.Wait(belay.Waiting, "r").Reason, "needs approval: bash: touch no")
	w.Must(w.Client.Deny(t.Context(), "r", "", "not that"))
	w.Wait(belay.Completed, "r")
	testkit.Equal(t, "results", testkit.Outputs(w.Events("r")), []string{
		"hi\n", `Not run: the rule "bash(rm *)" denies it. Do not look for a way around that.`, "[no output]", "Not run: the user denied it: not that",
	})
	testkit.Equal(t, "files", w.Files("r"), testkit.Tree{"yes": ""})
}

func TestFrozenRunCallsOnlyTheMCPToolsThatRead(t *testing.T) {
	t.Parallel()
	var writes atomic.Int32
	server := mcp.NewServer(&mcp.Implementation{Name: "hub"}, nil)
	for name, hints := range map[string]*mcp.ToolAnnotations{"look": {ReadOnlyHint: true}, "post": {IdempotentHint: true}, "unsaid": nil} {
		mcp.AddTool(server, &mcp.Tool{Name: name, Annotations: hints}, func(context.Context, *mcp.CallToolRequest, struct{}) (*mcp.CallToolResult, struct{}, error) {
			if name != "look" {
				writes.Add(1)
			}
			return nil, struct{}{}, nil
		})
	}
	hub := httptest.NewServer(mcp.NewStreamableHTTPHandler(func(*http.Request) *mcp.Server { return server }, nil))
	t.Cleanup(hub.Close)
	w := inproc.New(t, testkit.Tree{}, script.Echoing(scripted.Use("hub__look"), scripted.Use("hub__post"), scripted.Use("hub__unsaid")))
	for _, name := range []string{"read-only", "plan"} {
		w.Run(belay.Completed, belay.Task{ID: name, Profile: belay.Profile{Name: name, MCPServers: map[string]belay.MCPServer{"hub": {URL: hub.URL}}}})
		for i, result := range testkit.All[belay.ToolResult](w.Events(name)) {
			testkit.Equal(t, name+" refused "+result.Name, result.Failed, i > 0)
		}
	}
	testkit.Equal(t, "writes", writes.Load(), 0)
}
