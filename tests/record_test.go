package tests

import (
	"bytes"
	"compress/gzip"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"go.temporal.io/api/enums/v1"
	"go.temporal.io/api/history/v1"
	"go.temporal.io/api/temporalproto"
	"go.temporal.io/api/workflowservice/v1"
	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/log"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/run/step"
	"github.com/belay/belay/internal/temporal/job"
	"github.com/belay/belay/internal/testkit"
	"github.com/belay/belay/internal/testkit/forges"
)

var recording = flag.String("record", "", "also save the home and the histories of TestRecord, under this `NAME`, for later releases to be tested with")

// anonymous takes this machine's variables from the world, since runs store some.
func (w *world) anonymous() *world {
	w.env = append(slices.DeleteFunc(w.env, func(v string) bool { return !regexp.MustCompile(`^(BELAY|ANTHROPIC|FORGE)_`).MatchString(v) }), "PATH=/usr/bin:/bin")
	return w
}

// TestRecord makes what later releases must go on from.
func TestRecord(t *testing.T) {
	t.Parallel()
	home, histories := filepath.Join(t.TempDir(), "home.tar.gz"), t.TempDir()
	if *recording != "" {
		home, histories = "testdata/home-"+*recording+".tar.gz", "../workflows/testdata/"+*recording
		testkit.Check(t, os.Mkdir(histories, 0o777)) // which fails if that name has been recorded
	}

	t.Run("home", func(t *testing.T) {
		w := newWorld(t, testkit.Tree{}, savedModel).anonymous()
		server := w.command("server", "start", "--foreground").start()
		w.server()
		w.leaveInFlight()
		testkit.Check(t, server.Process.Kill())
		server.finish()
		testkit.Shell(t, ".", fmt.Sprintf("tar -czf '%s' --owner=0 --group=0 -C '%s' store engine", home, w.home))

		w.finishWhatWasLeft()
		api := w.api()
		api.call(201, "POST /v1/runs", `{"id": "steered", "prompt": "child"}`)
		await(w, "steered", 1, progress("half"))
		w.belay("retry", "steered")
		await(w, "steered", 2, progress("half"))
		w.signal("steered", "pause", nil)
		w.until("steered", belay.Waiting)
		w.belay("cancel", "steered")
		api.call(201, "POST /v1/runs", `{"id": "failed", "prompt": "ended", "verify": "false"}`)
		w.exits(1, "wait", "failed")
		testkit.Equal(t, "histories", saveHistories(w, w.temporal(), histories, "one-machine"), 8)
	})

	t.Run("jobs", func(t *testing.T) {
		team := newTeam(t, forges.StartGitHub(t, teamFiles).Repo, watched+"\n    poll: 1s")
		w := team.anonymous()
		team.fromIssueToMerge(func(string) func() { return func() {} })

		repos := repositories(t, 2)
		w.belay("schedule", "add", "nightly", "run: true", "--dir", repos[0], "--dir", repos[1], "--cron", "@yearly")
		w.belay("schedule", "run", "nightly")
		w.eventually("the firing has ended", func() bool { return len(w.runs("--label", "schedule=nightly")) == 2 && !w.schedule("nightly").Running })
		w.belay("run", "run: sleep 1000", "--dir", repos[0], "--dir", repos[1], "--parallel", "1", "--id", "cancelled", "--detach")
		w.eventually("the batch has started", func() bool { return len(w.runs("--label", "batch=cancelled")) > 0 })
		w.belay("cancel", "cancelled")

		c := w.temporal()
		task, err := c.ExecuteWorkflow(t.Context(), client.StartWorkflowOptions{TaskQueue: step.Queue}, job.TaskWorkflow, json.RawMessage(`{"prompt": "run: true"}`))
		testkit.Check(t, err)
		testkit.Check(t, task.Get(t.Context(), nil))
		polling, err := c.ListWorkflow(t.Context(), &workflowservice.ListWorkflowExecutionsRequest{
			Query: fmt.Sprintf("WorkflowType IN (%q, %q) AND ExecutionStatus = 'Running'", job.PullWorkflow, job.IssuesWorkflow),
		})
		testkit.Check(t, err)
		for _, workflow := range polling.GetExecutions() {
			testkit.Check(t, c.TerminateWorkflow(t.Context(), workflow.GetExecution().GetWorkflowId(), "", "it is recorded"))
		}
		testkit.Equal(t, "each job has a history", saveHistories(w, c, histories, "jobs") >= 10, true)
	})

	t.Run("cluster", func(t *testing.T) {
		f := newWorld(t, testkit.Tree{}, savedModel).anonymous().fleet("--dynamic-config-value", "limit.historyCount.suggestContinueAsNew=25")
		first := f.up("worker-1")
		f.up("api").call(201, "POST /v1/runs", `{"id": "moved", "prompt": "asking", "environment": "local"}`)
		f.exits(3, "wait", "moved")
		f.belay("checkpoint", "moved", "named")
		first.lose()
		f.up("worker-2")
		f.belay("answer", "moved", "this")
		f.belay("wait", "moved")
		c, err := client.DialContext(t.Context(), client.Options{HostPort: f.temporal.Address, Namespace: "belay", Logger: log.NewStructuredLogger(slog.New(slog.DiscardHandler))})
		testkit.Check(t, err)
		defer c.Close()
		testkit.Equal(t, "it continued as new", saveHistories(f.world, c, histories, "cluster") > 2, true)
	})
}

// saveHistories saves that of every workflow, once all have closed, and counts them.
func saveHistories(w *world, c client.Client, dir, prefix string) int {
	var listed *workflowservice.ListWorkflowExecutionsResponse
	testkit.Until(w, "every workflow has closed", func() bool {
		listed, _ = c.ListWorkflow(w.Context(), &workflowservice.ListWorkflowExecutionsRequest{})
		return listed != nil && !strings.Contains(listed.String(), "WORKFLOW_EXECUTION_STATUS_RUNNING")
	})
	for i, workflow := range listed.GetExecutions() {
		var h history.History
		execution := workflow.GetExecution()
		for events := c.GetWorkflowHistory(w.Context(), execution.GetWorkflowId(), execution.GetRunId(), false, enums.HISTORY_EVENT_FILTER_TYPE_ALL_EVENT); events.HasNext(); {
			event, err := events.Next()
			testkit.Check(w, err)
			h.Events = append(h.Events, event)
		}
		encoded, err := temporalproto.CustomJSONMarshalOptions{}.Marshal(&h)
		var packed bytes.Buffer
		zipped := gzip.NewWriter(&packed)
		_, _ = zipped.Write(encoded) // a buffer cannot fail
		testkit.Check(w, errors.Join(err, zipped.Close(), os.WriteFile(fmt.Sprintf("%s/%s-%d-%s.json.gz", dir, prefix, i, workflow.GetType().GetName()), packed.Bytes(), 0o666)))
	}
	return len(listed.GetExecutions())
}
