package tests

import (
	"bufio"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"testing"

	"github.com/creack/pty"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/model/scripted"
	"github.com/belay/belay/internal/testkit"
)

func TestApprovals(t *testing.T) {
	t.Parallel()
	w := newWorld(t, testkit.Tree{"x": ""}, echoing(scripted.Bash("echo hi", "echo hi; rm -rf x", "echo a >> log", "echo a >> log", "curl x", "touch y", "touch z")))
	w.profile("careful", "permissions: {ask: [bash], allow: [bash(echo *)], deny: [bash(curl *)]}\non_interrupt: rerun")
	next := func(command string) string {
		t.Helper()
		run := decode[belay.Run](t, w.exits(3, "wait", "r", "--json").stdout)
		testkit.Equal(t, "reason", run.Reason, "needs approval: bash: "+command)
		return run.Requests[0].ID
	}

	testkit.Contains(t, w.exits(3, "run", "work", "--id", "r", "--profile", "careful").stderr, "command: echo hi; rm -rf x", "belay approve r --request")
	first := next("echo hi; rm -rf x")
	w.crash()
	testkit.Equal(t, "request after a kill", next("echo hi; rm -rf x"), first)
	w.refuses("waits for approval", "answer", "r", "yes")
	w.refuses("no open request", "approve", "r", "--request", "other")
	w.belay("server", "stop")
	w.belay("deny", "r", "keep x", "--request", first)

	second := next("echo a >> log")
	w.belay("approve", "r", "--request", second)
	w.crash()
	third := next("echo a >> log")
	w.belay("approve", "r", "--request", second)
	w.refuses("another answer", "approve", "r", "--request", first)
	testkit.Equal(t, "request after a repeated approval", next("echo a >> log"), third)
	w.belay("deny", "r")

	next("touch y")
	w.belay("send", "r", "forget it", "--interrupt")
	w.belay("wait", "r")
	testkit.Equal(t, "files", w.files("r"), testkit.Tree{"x": "", "log": "a\n"})
	testkit.Equal(t, "results", outputs(w.events("r")), []string{
		"hi\n", "Not run: the user denied it: keep x", "[no output]", "Not run: the user denied it.",
		`Not run: the rule "bash(curl *)" denies it. Do not look for a way around that.`,
		"Not run: a message from the user came first.", "Not run: a message from the user came first.",
	})
	w.refuses("has asked nothing", "approve", "r")
	w.refuses("has asked nothing", "answer", "r", "yes")

	w.profile("typo", "permissions: {deny: [bsh]}")
	w.refuses(`names the tool "bsh"`, "run", "work", "--profile", "typo")
}

func TestPlanAndQuestionAcrossKills(t *testing.T) {
	t.Parallel()
	plan := scripted.Use("approve_plan", "steps", "<description>Look</description>\n<description>Write</description>")
	write := scripted.Use("write", "path", "a", "content", "1")
	w := newWorld(t, testkit.Tree{}, echoing(scripted.UseJSON("ask_user_question", `{"question": "Colour?", "options": ["red"]}`), plan, write, scripted.Bash("touch b"), plan, write))
	w.exits(3, "run", "work", "--id", "r", "--profile", "plan")
	w.crash()
	w.refuses("waits for an answer", "approve", "r")
	w.belay("answer", "r", "blue")
	w.crash()
	testkit.Contains(t, w.exits(3, "wait", "r").stdout, "  1. Look\n  2. Write\n")
	w.crash()
	w.belay("deny", "r", "too vague")
	w.exits(3, "wait", "r")
	w.belay("approve", "r")
	w.crash()
	w.belay("wait", "r")
	got := outputs(w.events("r"))
	for i, want := range []string{"blue", "rejected the plan: too vague", "Not run, because no file may change", "rolled back", "approved", "Wrote"} {
		testkit.Contains(t, got[i], want)
	}
	testkit.Equal(t, "files", w.files("r"), testkit.Tree{"a": "1"})
}

func TestWaitingHoldsNothing(t *testing.T) {
	t.Parallel()
	sleep, mark := testkit.Sleeper()
	ask := scripted.Use("ask_user_question", "question", "Well?")
	w := newWorld(t, testkit.Tree{}, echoing(scripted.Bash(sleep+" &"), ask, ask, scripted.Bash("true"), ask))
	w.exits(3, "run", "work", "--id", "r")
	testkit.Equal(t, "processes just after the question", len(testkit.Processes(t, mark)), 1)
	w.configure("linger: 1ms\n")
	w.belay("answer", "r", "soon")
	w.exits(3, "wait", "r")
	testkit.Until(t, "no process or activity is left", func() bool {
		described, err := w.temporal().DescribeWorkflowExecution(t.Context(), "r", "")
		return err == nil && len(described.GetPendingActivities()) == 0 && testkit.Processes(t, mark) == nil
	})
	w.belay("answer", "r", "late")
	w.exits(3, "wait", "r")
	testkit.Contains(t, outputs(w.events("r"))[3], "ended its background processes")

	testkit.Check(t, w.temporal().TerminateWorkflow(t.Context(), "r", "", "a test"))
	testkit.Equal(t, "requests of a terminated run", w.until("r", belay.Cancelled).Requests, nil)
	w.belay("send", "r", "again")
	testkit.Contains(t, w.belay("wait", "r"), "heard again")
}

func TestTerminalAsksInPlace(t *testing.T) {
	t.Parallel()
	w := newWorld(t, testkit.Tree{}, echoing(scripted.Bash("touch a", "touch b", "touch c"), scripted.UseJSON("ask_user_question", `{"question": "Colour?", "options": ["red", "blue"]}`)))
	w.profile("careful", "permissions: {ask: ['*']}")
	p := w.command("run", "work", "--id", "r", "--profile", "careful")
	p.Stdout, p.Stderr = nil, nil
	terminal, err := pty.Start(p.Cmd)
	testkit.Check(t, err)
	defer terminal.Close()
	screen := bufio.NewReader(terminal)
	reply := func(prompt, line string) {
		t.Helper()
		for shown := ""; !strings.HasSuffix(shown, prompt); {
			b, err := screen.ReadByte()
			if shown += string(b); err != nil {
				t.Fatalf("no %q in %s", prompt, shown)
			}
		}
		_, err := terminal.WriteString(line)
		testkit.Check(t, err)
	}
	reply("why not:", "Y\n")
	reply("why not:", "not b\n")
	reply("why not:", "")
	w.belay("approve", "r") // from another terminal
	reply("Your answer:", "2\n")
	_, _ = io.Copy(io.Discard, screen)
	testkit.Equal(t, "exit code", p.finish().code, 0)
	testkit.Equal(t, "results", outputs(w.events("r")), []string{"[no output]", "Not run: the user denied it: not b", "[no output]", "blue"})
}

func TestNotify(t *testing.T) {
	t.Parallel()
	type notice struct {
		belay.Run
		Text string
	}
	posts, told := make(chan notice), t.TempDir()+"/told"
	hook := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		select {
		case posts <- decode[notice](t, string(body)):
		case <-r.Context().Done():
		}
	}))
	defer hook.Close()
	w := newWorld(t, testkit.Tree{}, echoing(scripted.Use("ask_user_question", "question", "$(touch x)?"))).with("HOOK=" + hook.URL)
	w.configure("notify: {url: $HOOK, command: 'echo \"$BELAY_RUN $BELAY_STATUS $BELAY_REASON\" >> " + told + "'}\n")
	lines := func() string {
		content, _ := os.ReadFile(told)
		return string(content)
	}
	w.exits(3, "run", "work", "--id", "r")
	testkit.Equal(t, "question posted", (<-posts).Requests[0].Text, "$(touch x)?")

	// The server dies while the webhook keeps it waiting.
	w.belay("answer", "r", "yes")
	testkit.Until(t, "the command has run", func() bool { return strings.Contains(lines(), "completed") })
	testkit.Equal(t, "what the command was told", lines(), "r waiting asks: $(touch x)?\nr completed \n")
	w.crash()
	w.server()
	last := <-posts
	testkit.Equal(t, "status posted", last.Status, belay.Completed)
	testkit.Contains(t, last.Text, "Belay run r is completed · "+w.dir+" · no changes · ", w.server().PageURL+"/runs/r")
}
