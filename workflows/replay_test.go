package workflows_test

import (
	"bytes"
	"compress/gzip"
	"os"
	"path/filepath"
	"testing"

	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/interceptor"
	"go.temporal.io/sdk/worker"

	"github.com/belay/belay/internal/run/step"
	"github.com/belay/belay/internal/temporal/job"
	"github.com/belay/belay/internal/testkit"
	"github.com/belay/belay/workflows"
)

// Runs that earlier releases left in flight have histories like these. If this
// fails, put the change behind workflow.GetVersion. Never record them again.
func TestRecordedHistoriesReplay(t *testing.T) {
	replayer, err := worker.NewWorkflowReplayerWithOptions(worker.WorkflowReplayerOptions{
		Interceptors: []interceptor.WorkerInterceptor{workflows.Interceptor()}, DisableDeadlockDetection: true,
	})
	testkit.Check(t, err)
	workflows.Register(replayer)

	paths, _ := filepath.Glob("testdata/*/*.json.gz")
	types := map[string]bool{}
	for _, path := range paths {
		t.Run(path, func(t *testing.T) {
			packed, err := os.ReadFile(path)
			testkit.Check(t, err)
			unpacked, err := gzip.NewReader(bytes.NewReader(packed))
			testkit.Check(t, err)
			history, err := client.HistoryFromJSON(unpacked, client.HistoryJSONOptions{})
			testkit.Check(t, err)
			testkit.Check(t, replayer.ReplayWorkflowHistory(nil, history))
			types[history.GetEvents()[0].GetWorkflowExecutionStartedEventAttributes().GetWorkflowType().GetName()] = true
		})
	}
	testkit.Equal(t, "workflows that have a history", types, map[string]bool{
		step.RunWorkflow: true, step.CheckpointWorkflow: true, job.TaskWorkflow: true, job.BatchWorkflow: true, job.PullWorkflow: true, job.IssuesWorkflow: true,
	})
}
