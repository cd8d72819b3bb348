package tools

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/belay/belay"
)

// WaitName is the name of the tool that waits for a background process.
const WaitName = "wait"

type waitArguments struct {
	PID      int     `json:"pid" jsonschema:"The process's id, which $! gave when it was started."`
	TimeoutS float64 `json:"timeout_s,omitempty" jsonschema:"Seconds after which to stop waiting. The process runs on. Default 3600."`
}

func waitTool() Tool {
	return Define(WaitName, "Wait until a background process has exited. Use this in place of sleeping and checking.", Runs, wait)
}

// waitScript exits with 1 if there is no such process to begin with.
const waitScript = `kill -0 "$0" || exit 1; while kill -0 "$0"; do sleep 0.2; done`

func wait(ctx context.Context, scope Scope, args waitArguments) (Result, error) {
	if args.PID < 2 || args.TimeoutS < 0 || args.TimeoutS > maxTimeout.Seconds() {
		return Failf("pid must be that of a process, and timeout_s between 0 and %.0f.", maxTimeout.Seconds()), nil
	}
	began, timeout := time.Now(), cmp.Or(time.Duration(args.TimeoutS*float64(time.Second)), time.Hour)
	limited, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	exit, err := scope.Workspace.Run(limited, belay.Command{Args: []string{"sh", "-c", waitScript, fmt.Sprint(args.PID)}})
	switch {
	case errors.Is(err, context.DeadlineExceeded) && ctx.Err() == nil:
		return Result{Output: fmt.Sprintf("It is still running after %s.", timeout), Background: true}, nil
	case exit.Code == 1:
		return Result{Output: "No such process is running. It may have exited already.", Background: exit.Background}, err
	}
	return Result{Output: fmt.Sprintf("It exited after %s.", time.Since(began).Round(time.Second)), Background: exit.Background}, err
}
