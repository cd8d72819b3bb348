package tools

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"regexp"
	"strings"
	"sync"
	"time"

	"github.com/belay/belay"
)

const (
	defaultTimeout = 10 * time.Minute
	maxTimeout     = 24 * time.Hour
	// maxCommand is what Linux allows in one argument.
	maxCommand = 128<<10 - 1
	// progressEvery is the least time between two lines of progress.
	progressEvery = 200 * time.Millisecond
)

type bashArguments struct {
	Command  string  `json:"command" jsonschema:"The command line."`
	TimeoutS float64 `json:"timeout_s,omitempty" jsonschema:"Seconds after which the command and all that it started are killed. Default 600."`
}

func bashTool() Tool {
	return define("bash", "Run a command in a new bash shell, with no input. Returns standard output and error together; "+
		"long output is cut in the middle. The directory and variables do not carry over between calls. "+
		"A process started with & keeps running for later calls: send its output to a file.", Runs, bash)
}

// offlineSigns are what common programs say when they find no network.
var offlineSigns = regexp.MustCompile(`(?i)could(n't| not) resolve (host|proxy)|temporary failure (in name resolution|resolving)|` +
	`network is unreachable|name or service not known|ENOTFOUND|EAI_AGAIN|ENETUNREACH|ENOTCACHED|GOPROXY=off|` +
	`dial tcp: lookup|--offline was specified|offline mode|unable to resolve host`)

// Shell returns the action that runs a command line as the bash tool does.
func Shell(command string, timeout time.Duration) Action {
	return func(ctx context.Context, scope Scope) (Result, error) {
		return bash(ctx, scope, bashArguments{command, timeout.Seconds()})
	}
}

func bash(ctx context.Context, scope Scope, args bashArguments) (Result, error) {
	switch {
	case strings.TrimSpace(args.Command) == "":
		return Failf("The command is empty."), nil
	case strings.ContainsRune(args.Command, 0):
		return Failf("The command has a NUL byte in it."), nil
	case len(args.Command) > maxCommand:
		return Failf("The command is longer than %d bytes. Write it to a file and run that.", maxCommand), nil
	case args.TimeoutS < 0 || args.TimeoutS > maxTimeout.Seconds():
		return Failf("timeout_s must be between 0 and %.0f.", maxTimeout.Seconds()), nil
	}
	timeout := cmp.Or(time.Duration(args.TimeoutS*float64(time.Second)), defaultTimeout)
	limited, cancel := context.WithTimeout(ctx, timeout)

	var output capture
	var reporter sync.WaitGroup
	reporter.Go(func() { report(limited, &output, scope.Progress) })
	exit, err := scope.Workspace.Run(limited, belay.Command{Args: []string{"bash", "-c", args.Command}, Output: &output})
	if errors.Is(err, fs.ErrNotExist) { // as in many images
		exit, err = scope.Workspace.Run(limited, belay.Command{Args: []string{"sh", "-c", args.Command}, Output: &output})
	}
	cancel()
	reporter.Wait()

	result := Result{Output: output.text(), Background: exit.Background}
	switch {
	case errors.Is(err, context.DeadlineExceeded) && ctx.Err() == nil:
		result.fail(fmt.Sprintf("[timed out after %s; the command and all that it started were killed]", timeout))
	case err != nil:
		return Result{}, err
	case exit.Code != 0:
		result.fail(fmt.Sprintf("[exit status %d]", exit.Code))
	case result.Output == "":
		result.Output = "[no output]"
	}
	if result.Failed && scope.Offline && offlineSigns.MatchString(result.Output) {
		result.NeededNetwork = true
		result.fail("[this environment has no network]")
	}
	return result, nil
}

func (r *Result) fail(note string) {
	if r.Output != "" && !strings.HasSuffix(r.Output, "\n") {
		r.Output += "\n"
	}
	r.Output, r.Failed = r.Output+note, true
}

// report shows the output's last line whenever that has changed, until ctx ends.
func report(ctx context.Context, output *capture, progress func(string)) {
	ticker := time.NewTicker(progressEvery)
	defer ticker.Stop()
	for shown := ""; ; {
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
		}
		if line := output.lastLine(); line != shown && line != "" {
			shown = line
			progress(line)
		}
	}
}
