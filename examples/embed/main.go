// Command embed runs an agent from a Go program, with a tool and a hook of its own.
//
//	belay server start
//	go run ./examples/embed PROJECT OUTPUT "write a greeting" "now sign it"
//
// Each further argument is one message, sent when the run has ended. The files
// that the agent changes in its copy of PROJECT are copied to OUTPUT.
package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"os"
	"path/filepath"
	"time"

	"github.com/belay/belay"
	"github.com/belay/belay/starter"
	"github.com/belay/belay/worker"
)

func main() {
	if len(os.Args) < 4 {
		log.Fatal("usage: embed PROJECT OUTPUT PROMPT [MESSAGE...]")
	}
	if err := run(context.Background(), os.Args[1], os.Args[2], os.Args[3:]); err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context, project, output string, messages []string) error {
	stop, err := worker.Start(ctx, worker.Options{
		Queue: "embed",
		Tools: []belay.Tool{worker.NewTool("clock", "Tell the time in a zone.", clock)},
		Hooks: []belay.Hook{{Name: "sync", At: belay.AtFinish, Run: syncTo(output)}},
	}, nil)
	if err != nil {
		return err
	}
	defer stop() //nolint:errcheck // whatever is open goes on at the next start

	client, err := starter.Open(ctx, starter.Options{})
	if err != nil {
		return err
	}
	defer client.Close()

	// An empty reply is retried, and RequireChange sends back one that only talks.
	r, err := client.Start(ctx, belay.Task{Prompt: messages[0], Dir: project, Queue: "embed", Profile: belay.Profile{
		RequireChange: true, Tools: []string{"bash", "read", "write", "edit", "clock"},
	}})
	for cursor := int64(0); err == nil; {
		if cursor, err = watch(ctx, client, r.ID, cursor); err != nil || len(messages) == 1 {
			break
		}
		messages = messages[1:]
		_, err = client.Send(ctx, r.ID, starter.Message{Text: messages[0]})
	}
	return err
}

// watch prints a run's events after the cursor, until it ends.
func watch(ctx context.Context, client *starter.Client, id string, cursor int64) (int64, error) {
	for event, err := range client.Follow(ctx, id, cursor) {
		if err != nil {
			return cursor, err
		}
		switch cursor = event.Seq; data := event.Data.(type) {
		case belay.ToolCall:
			fmt.Printf("call %s %q\n", data.Name, data.Arguments)
		case belay.ToolResult:
			if data.Failed {
				fmt.Printf("failed %s %q\n", data.Name, data.Output)
			}
		case belay.StepDiscarded:
			fmt.Printf("retry %q\n", data.Reason)
		case belay.HookResult:
			if data.Feedback != "" {
				fmt.Printf("sent back %q\n", data.Feedback)
			}
		case belay.Custom:
			fmt.Printf("%s %s\n", data.Name, data.Value)
		case belay.RunFinished:
			fmt.Printf("%s %q\n", data.Status, data.Reason+data.Output)
		}
	}
	return cursor, nil
}

type clockArguments struct {
	Zone string `json:"zone" jsonschema:"An IANA name, like Europe/Oslo."`
}

func clock(_ context.Context, _ belay.Scope, args clockArguments) (string, error) {
	zone, err := time.LoadLocation(args.Zone)
	if err != nil {
		return "", err
	}
	return time.Now().In(zone).Format(time.RFC1123), nil
}

// syncTo returns a hook that copies the changed files out. It may run again
// after a crash, and so must do no harm the second time.
func syncTo(output string) func(context.Context, belay.Scope, belay.Occasion) (string, error) {
	return func(ctx context.Context, scope belay.Scope, occasion belay.Occasion) (string, error) {
		for _, change := range occasion.Changes {
			if change.Kind == belay.Deleted {
				continue
			}
			data, err := scope.Workspace.ReadFile(ctx, filepath.Join(scope.Top, change.Path), 64<<20)
			if err != nil {
				return "", err
			}
			to := filepath.Join(output, change.Path)
			if err := errors.Join(os.MkdirAll(filepath.Dir(to), 0o755), os.WriteFile(to, data, 0o644), scope.Emit("synced", change.Path)); err != nil {
				return "", err
			}
		}
		return "", nil
	}
}
