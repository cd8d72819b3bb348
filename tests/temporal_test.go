package tests

import (
	"encoding/json"
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	"go.temporal.io/api/enums/v1"
	"go.temporal.io/api/history/v1"
	"go.temporal.io/api/workflowservice/v1"
	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/temporal"
	"google.golang.org/protobuf/proto"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/model/scripted"
	"github.com/belay/belay/internal/run/step"
	"github.com/belay/belay/internal/testkit"
)

// history returns the events of a run's latest workflow, once that has closed.
func (w *world) history(id string) *history.History {
	w.Helper()
	c := w.temporal()
	_ = c.GetWorkflow(w.Context(), id, "").Get(w.Context(), nil) // however it closes
	h := &history.History{}
	for events := c.GetWorkflowHistory(w.Context(), id, "", false, enums.HISTORY_EVENT_FILTER_TYPE_ALL_EVENT); events.HasNext(); {
		event, err := events.Next()
		testkit.Check(w, err)
		h.Events = append(h.Events, event)
	}
	return h
}

// listed waits until a query finds one workflow.
func (w *world) listed(query string) {
	w.Helper()
	c := w.temporal()
	testkit.Until(w, "Temporal lists "+query, func() bool {
		found, _ := c.CountWorkflow(w.Context(), &workflowservice.CountWorkflowExecutionsRequest{Query: query})
		return found.GetCount() == 1
	})
}

func TestQueryAndSearchAttributes(t *testing.T) {
	t.Parallel()
	sleep, mark := testkit.Sleeper()
	w := newWorld(t, testkit.Tree{}, scripted.Turns(scripted.Bash("true"), scripted.Bash(sleep)))
	w.busy("r", mark)
	c := w.temporal()

	answer, err := c.QueryWorkflow(t.Context(), "r", "", "progress")
	testkit.Check(t, err)
	var got step.Progress
	testkit.Check(t, answer.Get(&got))
	testkit.Equal(t, "progress", got, step.Progress{
		Status: belay.Running, Turn: 2, Step: "turn 2 · bash: " + sleep, Checkpoint: 1, State: got.State, Environment: "local",
		Spend: belay.Usage{InputTokens: 200, OutputTokens: 20},
	})

	w.listed(`BelayStatus = "running" AND BelayModel = "anthropic/test" AND BelayProfile = "default" AND BelayParent IS NULL`)
	w.belay("cancel", "r")
	w.listed(`BelayStatus = "cancelled" AND ExecutionStatus = "Canceled"`)
}

func TestHistoryHoldsNoConversation(t *testing.T) {
	t.Parallel()
	const turns = 20
	w := newWorld(t, testkit.Tree{}, func(r scripted.Request) scripted.Reply {
		return scripted.Bash(fmt.Sprintf("seq %d 9000 # %s", r.Turn, strings.Repeat("long ", 2000))).Saying(strings.Repeat("x", 5000))
	})
	w.exits(3, "run", strings.Repeat("Do this. ", 10_000), "--id", "r", "--max-turns", fmt.Sprint(turns))
	if perTurn := proto.Size(w.history("r")) / turns; perTurn > 3000 {
		t.Errorf("history has %d bytes a turn, want under 3000", perTurn)
	}
}

func TestTemporalUI(t *testing.T) {
	t.Parallel()
	sleep, mark := testkit.Sleeper()
	w := newWorld(t, testkit.Tree{}, scripted.Turns(scripted.Use("write", "path", "a_b.go", "content", ""), scripted.Bash("echo *x* <b>", sleep)))
	w.belay("run", "make the *tests* pass <i>now</i>", "--id", "r", "--detach")
	testkit.Until(t, "the command runs", func() bool { return len(testkit.Processes(t, mark)) > 0 })

	tab := w.browser("r")
	tab.click("#workflow")
	tab.shows("turn 1 · write: a_b.go", "turn 2 · bash: echo *x* <b>")
	workflow := tab.value("location.origin") + "/namespaces/default/workflows/r/" + w.temporal().GetWorkflow(t.Context(), "r", "").GetRunID()
	tab.open(workflow + "/user-metadata")
	tab.shows("make the *tests* pass <i>now</i>", "Last checkpoint: turn 1")
}

func TestTemporalUISaysHowARunWent(t *testing.T) {
	t.Parallel()
	w := newWorld(t, testkit.Tree{}, scripted.Turns(scripted.Bash("exit 7"), scripted.Say("The *real* answer.")))
	w.exits(3, "run", "work", "--id", "r", "--max-turns", "1", "--verify", "true")
	w.listed(`BelayStatus = "stopped" AND ExecutionStatus = "Failed"`)
	var outcomes []string
	for _, event := range w.history("r").GetEvents() {
		if done := event.GetActivityTaskCompletedEventAttributes(); done != nil {
			outcomes = append(outcomes, decode[step.Result](t, string(done.GetResult().GetPayloads()[0].GetData())).Outcome)
		}
	}
	testkit.Contains(t, strings.Join(outcomes, ","), "ok,failed: exit status 7")
	tab := w.browser("r")
	tab.click("#workflow")
	tab.shows("Failed", "reached the limit of 1 turn")

	w.belay("resume", "r", "--max-turns", "9")
	w.listed(`BelayStatus = "completed" AND ExecutionStatus = "Completed"`)
	details := tab.value("location.origin") + "/namespaces/default/workflows/r/" + w.temporal().GetWorkflow(t.Context(), "r", "").GetRunID() + "/user-metadata"
	tab.open(details)
	tab.shows("completed", "Answer: The *real* answer.", "Verdict: passed")
	tab.open(tab.link("All of its executions"))
	tab.shows("1 COMPLETED", "1 FAILED")
	tab.open(details)
	tab.open(tab.link("The run in Belay"))
	tab.shows("Turn 1", "exit 7")
}

func TestTaskWorkflow(t *testing.T) {
	t.Parallel()
	w := newWorld(t, testkit.Tree{"a": ""}, obeys)
	w.belay("server", "start")
	c := w.temporal()
	start := func(workflow, input string) client.WorkflowRun {
		started, err := c.ExecuteWorkflow(t.Context(), client.StartWorkflowOptions{TaskQueue: "belay"}, workflow, json.RawMessage(input))
		testkit.Check(t, err)
		return started
	}
	var result json.RawMessage
	testkit.Check(t, start("task", fmt.Sprintf(`{"id": "r", "prompt": "mv a b", "dir": %q, "verify": "test -e b"}`, w.dir)).Get(t.Context(), &result))
	testkit.Equal(t, "the result", decode[any](t, string(result)), decode[any](t, w.belay("show", "r", "--json")))
	testkit.Equal(t, "verdict", decode[belay.Run](t, string(result)).Verdict.String(), "failed before, passes now")

	for input, want := range map[string]string{
		`"do it"`: "must be an object", `{}`: "the prompt is empty", `{"promt": "true"}`: "promt", `{"prompt": "true", "dir": "here"}`: "absolute",
		`{"prompt": "true", "model": "no/such"}`: "no/such", `{"prompt": "other", "id": "r"}`: "belongs to another task",
	} {
		testkit.Fails(t, start("task", input).Get(t.Context(), nil), want)
	}
	testkit.Fails(t, start("run", `{"prompt": "true"}`).Get(t.Context(), nil), "start one of the type task")

	long := start("task", `{"id": "long", "prompt": "sleep 1000"}`)
	await[belay.ToolCall](w, "long", 1, nil)
	testkit.Check(t, c.CancelWorkflow(t.Context(), long.GetID(), ""))
	testkit.Equal(t, "cancelled", temporal.IsCanceledError(long.Get(t.Context(), nil)), true)
	testkit.Equal(t, "the run", w.show("long").Status, belay.Cancelled)
}

func TestFanOutExample(t *testing.T) {
	t.Parallel()
	repos := repositories(t, 2)
	w := newWorld(t, testkit.Tree{}, func(r scripted.Request) scripted.Reply {
		return scripted.Say("You said: " + r.Prompt)
	})
	program := filepath.Join(t.TempDir(), "fanout")
	testkit.Shell(t, "..", "go build -o "+program+" ./examples/fanout")
	w.belay("server", "start")
	printed := testkit.Shell(t, w.dir, fmt.Sprintf("%s\n%s look 'grep 0 n' %s %s", w.belay("server", "env"), program, repos[0], repos[1]))
	testkit.Contains(t, printed, "You said: Sum up", repos[0]+" is completed (passed: true): You said: look", repos[1]+" is failed (passed: false)")
}
