package tests

import (
	"bytes"
	"encoding/json"
	"fmt"
	"image/png"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/model/scripted"
	"github.com/belay/belay/internal/testkit"
)

// A caller is an agent that has started `belay mcp`.
type caller struct {
	*mcp.ClientSession
	w       *world
	process *exec.Cmd
}

func (w *world) caller(flags ...string) caller {
	w.Helper()
	p := w.command(append([]string{"mcp"}, flags...)...)
	p.Stdout = nil
	session, err := mcp.NewClient(&mcp.Implementation{Name: "test"}, nil).Connect(w.Context(), &mcp.CommandTransport{Command: p.Cmd}, nil)
	testkit.Check(w, err)
	w.Cleanup(func() { _ = session.Close() })
	return caller{session, w, p.Cmd}
}

// A told has the fields of every tool's result.
type told struct {
	TaskID        string `json:"task_id"`
	Status        belay.Status
	Answer, Patch string
	Verdict       *belay.Verdict
	Spend         belay.Usage
	DiffStats     struct{ Added int } `json:"diff_stats"`
	Requests      []struct {
		ID string `json:"request_id"`
	}
	Findings     []struct{ Markdown string }
	Tasks, Trace []told
	Turns        []struct{ Children []string }

	content []mcp.Content
}

func (c caller) try(tool, arguments string, args ...any) *mcp.CallToolResult {
	c.w.Helper()
	result, err := c.CallTool(c.w.Context(), &mcp.CallToolParams{Name: tool, Arguments: json.RawMessage(fmt.Sprintf(arguments, args...))})
	testkit.Check(c.w, err)
	return result
}

func (c caller) call(tool, arguments string, args ...any) told {
	c.w.Helper()
	result := c.try(tool, arguments, args...)
	words := result.Content[0].(*mcp.TextContent).Text
	if result.IsError {
		c.w.Fatalf("%s: %s", tool, words)
	}
	answer := decode[told](c.w, words)
	answer.content = result.Content
	return answer
}

func (c caller) refused(want, tool, arguments string, args ...any) {
	c.w.Helper()
	result := c.try(tool, arguments, args...)
	testkit.Contains(c.w, result.Content[0].(*mcp.TextContent).Text, want)
	testkit.Equal(c.w, "is an error", result.IsError, true)
}

const waitFor = `{"task_id": %q, "wait_seconds": 120, "include_trace": true}`

func TestDelegationSurvivesEverythingAtOnce(t *testing.T) {
	t.Parallel()
	testkit.NeedSandbox(t)
	shared := testkit.TempDir(t)
	sleep, mark := testkit.Sleeper()
	task := func(name string) string {
		return fmt.Sprintf("echo x >> %[1]s; %[2]s & until [ -e /shared/go ]; do sleep 0.05; done; kill $!; echo y >> %[1]s", name, sleep)
	}
	w := newWorld(t, testkit.Tree{}, family(scripted.Turns(delegating("", task("a"), task("b"), task("c")), scripted.Say("All three are in."))))
	w.profile("default", "environment: sandbox\nmounts: [{from: "+shared+", to: /shared}]")
	first := w.caller()
	const delegation = `{"task": "work", "idempotency_key": "once", "verify": "ls a b c"}`
	id := first.call("delegate", delegation).TaskID
	w.running(mark, 3)

	// Temporal suggests a new history at 4 MiB. The last signal takes it there.
	c := w.temporal()
	before := c.GetWorkflow(t.Context(), id, "").GetRunID()
	sent := 1
	for ; sent <= 8; sent++ {
		w.signal(id, "junk", strings.Repeat("x", 250_000))
		await[belay.SignalIgnored](w, id, sent, nil)
	}
	testkit.Equal(t, "the workflow before the kill", c.GetWorkflow(t.Context(), id, "").GetRunID(), before)
	w.signal(id, "junk", strings.Repeat("x", 250_000))
	w.crash()
	testkit.Check(t, first.process.Process.Kill())

	second := w.caller()
	testkit.Equal(t, "id of a repeat", second.call("delegate", delegation).TaskID, id)
	testkit.Equal(t, "history", second.call("delegation_history", `{}`).Tasks[0].TaskID, id)
	// The children outlive the workflow that started them, and the one after that.
	w.server()
	for c, histories := w.temporal(), 0; histories < 2; w.signal(id, "junk", strings.Repeat("x", 250_000)) {
		if now := c.GetWorkflow(t.Context(), id, "").GetRunID(); now != before {
			before, histories = now, histories+1
		}
		await[belay.SignalIgnored](w, id, sent, nil)
		sent++
	}
	await[belay.SignalIgnored](w, id, sent, nil)
	w.running(mark, 3)
	testkit.Tree{"go": ""}.In(t, shared)
	got := second.call("delegation_status", waitFor, id)
	testkit.Equal(t, "outcome", fmt.Sprint(got.Status, " ", got.Answer, got.Verdict.Passed, got.DiffStats.Added, got.Spend.InputTokens), "completed All three are in.true 6 800")
	testkit.Equal(t, "children in the trace", got.Trace[0].Turns[0].Children, []string{got.Trace[1].TaskID, got.Trace[2].TaskID, got.Trace[3].TaskID})

	events := w.events(id)
	testkit.Equal(t, "children", len(w.children(id)), 3)
	testkit.Equal(t, "results, and children finished", [2]int{len(all[belay.ToolResult](events)), len(all[belay.ChildFinished](events))}, [2]int{3, 3})
	testkit.Shell(t, w.dir, "git apply <<'END'\n"+got.Patch+"END")
	testkit.Equal(t, "files from the patch", testkit.Read(t, w.dir), testkit.Tree{"a": "x\ny\n", "b": "x\ny\n", "c": "x\ny\n"})
	testkit.Equal(t, "processes left", testkit.Processes(t, mark), nil)
}

func TestCallerKeepsWithinWhatTheUserAllowed(t *testing.T) {
	t.Parallel()
	w := newWorld(t, testkit.Tree{"in/a": "", "in/out": "-> ../private", "private/b": ""}, echoing(scripted.Use("ask_user_question", "question", "Well?"), scripted.Bash("touch x")))
	w.profile("careful", "permissions: {ask: [bash]}")
	w.exits(3, "run", "work", "--id", "theirs", "--dir", "in")
	w.refuses("there is no profile", "mcp", "--profile", "nobody")
	c := w.caller("--dir", "in", "--profile", "careful")

	for _, dir := range []string{"..", "out", w.dir, "absent"} {
		c.refused("those are "+w.dir+"/in", "delegate", `{"task": "work", "dir": %q}`, dir)
	}
	c.refused("the profiles are careful", "delegate", `{"task": "work", "profile": "default"}`)
	c.refused("cannot be verify", "delegate", `{"task": "work", "verify": "touch x"}`)
	c.refused("prompt is empty", "delegate", `{"task": ""}`)
	id := c.call("delegate", `{"task": "work", "idempotency_key": "k"}`).TaskID
	c.refused("belongs to another task", "delegate", `{"task": "other", "idempotency_key": "k"}`)
	c.refused("the latest are: "+id, "delegation_status", `{"task_id": "theirs"}`)

	testkit.Equal(t, "status", c.call("delegation_status", waitFor, id).Status, belay.Waiting)
	c.call("delegation_send", `{"task_id": %q, "message": "blue"}`, id)
	approval := c.call("delegation_status", waitFor, id).Requests[0].ID
	c.refused("waits for approval", "delegation_send", `{"task_id": %q, "message": "yes", "request_id": %q}`, id, approval)
	testkit.Equal(t, "status after a yes", c.call("delegation_send", `{"task_id": %q, "message": "yes"}`, id).Status, belay.Waiting)
	testkit.Equal(t, "status after a cancel", c.call("delegation_cancel", `{"task_id": %q}`, id).Status, belay.Cancelled)
	testkit.Equal(t, "results", outputs(w.events(id)), []string{"blue", "Not run: the run ended first."})

	c.call("delegate_feedback", `{"task_id": %q, "rating": 2, "notes": "slow"}`, id)
	c.call("delegate_feedback", `{"task_id": %q, "rating": 4, "on": "artifact", "ref": "x"}`, id)
	c.refused("1 to 5", "delegate_feedback", `{"task_id": %q, "rating": 9}`, id)
	testkit.Contains(t, w.belay("show", id), "2/5 on the delegation: slow", "4/5 on the artifact x")
}

func TestInspectorListsAndCallsTheTools(t *testing.T) {
	t.Parallel()
	testkit.Need(t, "mcp-inspector")
	w := newWorld(t, testkit.Tree{}, scripted.Turns(scripted.Bash("echo hi > a"), scripted.Say("Done.")))
	w.belay("server", "start")
	inspect := func(args ...string) string {
		t.Helper()
		cmd := exec.CommandContext(t.Context(), "mcp-inspector", slices.Concat([]string{"--cli", binary, "mcp", "-e", "BELAY_HOME=" + w.home.String(), "-e", "BELAY_MODEL=keyless/test", "--method"}, args)...)
		var stderr bytes.Buffer
		cmd.Dir, cmd.Env, cmd.Stderr = w.dir, w.env, &stderr
		output, err := cmd.Output()
		if err != nil {
			t.Fatalf("%v: %s%s", err, output, &stderr)
		}
		return string(output)
	}
	call := func(tool string, args ...string) told {
		t.Helper()
		return decode[struct{ StructuredContent told }](t, inspect(append([]string{"tools/call", "--tool-name", tool, "--tool-arg"}, args...)...)).StructuredContent
	}
	testkit.Equal(t, "tools", decode[struct{ Tools []struct{ Name string } }](t, inspect("tools/list")).Tools, []struct{ Name string }{
		{"delegate"}, {"delegate_feedback"}, {"delegate_ui_audit"}, {"delegation_cancel"}, {"delegation_history"}, {"delegation_send"}, {"delegation_status"},
	})
	id := "task_id=" + call("delegate", "task=work").TaskID
	testkit.Contains(t, call("delegation_status", id, "wait_seconds=50", "include_trace=true").Patch, "+hi")
	call("delegate_feedback", id, "rating=5")
	call("delegation_send", id, "message=more")
	testkit.Equal(t, "has ended", call("delegation_cancel", id).Status.Ended(), true)
	testkit.Equal(t, "tasks", len(call("delegation_history", "limit=5").Tasks), 1)
}

const faultyPage = `<!doctype html><meta name=viewport content="width=device-width"><title>Shop</title>
<body style="background: rgb(0, 128, 0)"><input id=name><p id=wide style="width: 900px">Our prices</p>
<button onclick="document.title = 'Hello ' + document.querySelector('#name').value; alert('Sure?'); pay()">Pay</button>`

func TestUIAudit(t *testing.T) {
	t.Parallel()
	testkit.NeedSandbox(t)
	testkit.Need(t, "chromium", "python3")
	browse := func(arguments string) scripted.Reply { return scripted.UseJSON("browser", arguments) }
	w := newWorld(t, testkit.Tree{"index.html": faultyPage}, scripted.Turns(
		browse(`{"action": "open", "text": "http://127.0.0.1:8000/"}`),
		scripted.Bash("python3 -m http.server -b 127.0.0.1 8000 >/dev/null 2>&1 & until (: </dev/tcp/127.0.0.1/8000) 2>/dev/null; do sleep 0.05; done"),
		browse(`{"action": "open", "text": "http://127.0.0.1:8000/"}`),
		browse(`{"action": "type", "selector": "#name", "text": "Ada"}`),
		browse(`{"action": "click", "selector": "button"}`),
		scripted.Use("report_finding", "title", "Pay does nothing", "severity", "high", "problem", "It throws.", "fix", "Define pay.", "selector", "button"),
		browse(`{"action": "resize", "width": 390}`),
		browse(`{"action": "click", "selector": "#absent"}`),
		scripted.Use("report_finding", "title", "Too wide", "severity", "low", "problem", "It scrolls.", "fix", "Use max-width."),
		scripted.Say("Two problems."),
	))
	testkit.Check(t, os.WriteFile(w.home.Config(), []byte("check_finish: false"), 0o600)) // so that it runs in the sandbox, which has a loopback of its own
	got := w.caller().call("delegate_ui_audit", `{"url": "http://127.0.0.1:8000/", "wait_seconds": 300}`)

	results := outputs(w.events(got.TaskID))
	for i, want := range map[int][]string{
		0: {"ERR_CONNECTION_REFUSED"}, 2: {"Shop", "Our prices"}, 4: {"Hello Ada", "pay is not defined", "Sure?"}, 6: {"908 by"}, 7: {"no element matches"},
	} {
		testkit.Contains(t, results[i], want...)
	}
	testkit.Equal(t, "findings", len(got.Findings), 2)
	testkit.Contains(t, got.Findings[0].Markdown, "# Pay does nothing", "![Screenshot](1.png)", "## Suggested fix\n\nDefine pay.")
	for i, width := range []int{1280, 390} {
		shot, err := png.Decode(bytes.NewReader(got.content[2+2*i].(*mcp.ImageContent).Data))
		testkit.Check(t, err)
		_, green, _, _ := shot.At(width-5, 300).RGBA()
		testkit.Equal(t, "width and colour of a screenshot", [2]int{shot.Bounds().Dx(), int(green >> 8)}, [2]int{width, 128})
	}
}
