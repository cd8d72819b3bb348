// Command fanout has a Temporal workflow of its own give tasks to Belay, and use their results.
// It imports nothing of Belay's, so the same can be written with any of Temporal's SDKs.
//
//	belay server start
//	eval "$(belay server env)"
//	go run ./examples/fanout "upgrade the logging library" "go test ./..." REPO...
//
// It does the task on each repository at once, and then has one more task sum up the answers.
package main

import (
	"context"
	"fmt"
	"log"
	"log/slog"
	"os"
	"strings"

	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/contrib/envconfig"
	"go.temporal.io/sdk/worker"
	"go.temporal.io/sdk/workflow"
)

// A task has some of the keys of a task file.
type task struct {
	Prompt string `json:"prompt"`
	Repo   string `json:"repo,omitempty"`
	Verify string `json:"verify,omitempty"`
}

// A result has some of what `belay show --json` prints.
type result struct {
	Status  string `json:"status"`
	Output  string `json:"output"`
	Verdict struct {
		Passed bool `json:"passed"`
	} `json:"verdict"`
}

func fanOut(ctx workflow.Context, each task, repos []string) (summary string, _ error) {
	ctx = workflow.WithChildOptions(ctx, workflow.ChildWorkflowOptions{TaskQueue: "belay", WaitForCancellation: true})
	var children []workflow.Future
	for _, repo := range repos {
		each.Repo = repo
		children = append(children, workflow.ExecuteChildWorkflow(ctx, "task", each))
	}

	prompt := []string{"Sum up these results for a colleague."}
	for i, child := range children {
		var r result
		if err := child.Get(ctx, &r); err != nil { // only if the task could not start
			return "", err
		}
		prompt = append(prompt, fmt.Sprintf("%s is %s (passed: %t): %s", repos[i], r.Status, r.Verdict.Passed, r.Output))
	}
	var last result
	err := workflow.ExecuteChildWorkflow(ctx, "task", task{Prompt: strings.Join(prompt, "\n\n")}).Get(ctx, &last)
	return last.Output, err
}

func main() {
	if len(os.Args) < 4 {
		log.Fatal("usage: fanout PROMPT VERIFY REPO...")
	}
	if err := run(context.Background(), task{Prompt: os.Args[1], Verify: os.Args[2]}, os.Args[3:]); err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context, each task, repos []string) error {
	options, err := envconfig.LoadDefaultClientOptions()
	if err != nil {
		return err
	}
	options.Logger = slog.Default()
	c, err := client.DialContext(ctx, options)
	if err != nil {
		return err
	}
	defer c.Close()

	w := worker.New(c, "fanout", worker.Options{})
	w.RegisterWorkflow(fanOut)
	if err := w.Start(); err != nil {
		return err
	}
	defer w.Stop()

	started, err := c.ExecuteWorkflow(ctx, client.StartWorkflowOptions{TaskQueue: "fanout"}, fanOut, each, repos)
	if err != nil {
		return err
	}
	var summary string
	if err := started.Get(ctx, &summary); err != nil {
		return err
	}
	fmt.Println(summary)
	return nil
}
