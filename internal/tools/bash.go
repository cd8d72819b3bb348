package tools

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"regexp"
	"strings"
	"sync"
	"time"

	"github.com/belay/belay"
)

const (
	// DefaultTimeout bounds a call of any tool.
	DefaultTimeout = 10 * time.Minute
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
	return Define("bash", "Run a command in a new bash shell, with no input. Returns standard output, and then standard error after "+stderrMark+"; "+
		"long output is cut in the middle, and kept in a file. The directory and variables do not carry over between calls. "+
		"A process started with & keeps running for later calls: send its output to a file, and print $! if you want to wait for it.", Runs, bash)
}

// offlinePattern matches what common programs say when they find no network.
var offlinePattern = regexp.MustCompile(`(?i)could(n't| not) resolve (host|proxy)|temporary failure (in name resolution|resolving)|` +
	`network is unreachable|name or service not known|ENOTFOUND|EAI_AGAIN|ENETUNREACH|ENOTCACHED|GOPROXY=off|` +
	`dial tcp: lookup|--offline was specified|offline mode|unable to resolve host`)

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
	return Shell{Command: args.Command, MarkStderr: true, Timeout: cmp.Or(time.Duration(args.TimeoutS*float64(time.Second)), DefaultTimeout)}.Run(ctx, scope)
}

// A Shell is a command line, run as the bash tool runs one.
type Shell struct {
	Command string
	Timeout time.Duration
	Input   []byte
	Env     []string
	// MarkStderr keeps standard error apart. Otherwise it is part of the output, in the order written.
	MarkStderr bool
	// Also, if set, gets that output, without secrets.
	Also io.Writer
}

// Run is as for a [Call].
func (s Shell) Run(ctx context.Context, scope Scope) (Result, error) {
	limited, cancel := context.WithTimeout(ctx, s.Timeout)
	var output commandOutput
	var reporter sync.WaitGroup
	reporter.Go(func() { report(limited, &output, scope.Progress) })

	stdout, stderr := scope.Mask.Writer(io.MultiWriter(&output.stdout, cmp.Or(s.Also, io.Discard))), scope.Mask.Writer(&output.stderr)
	in := func(shell string) (belay.Exit, error) {
		cmd := belay.Command{Args: []string{shell, "-c", s.Command}, Env: s.Env, Output: stdout}
		if s.MarkStderr {
			cmd.Stderr = stderr
		}
		if s.Input != nil {
			cmd.Stdin = bytes.NewReader(s.Input)
		}
		return scope.Workspace.Run(limited, cmd)
	}
	exit, err := in("bash")
	if errors.Is(err, fs.ErrNotExist) { // as in many images
		exit, err = in("sh")
	}
	cancel()
	reporter.Wait()
	_ = errors.Join(stdout.Close(), stderr.Close())

	result := Result{Output: output.show(ctx, scope), ExitCode: exit.Code, Background: exit.Background}
	switch {
	case errors.Is(err, context.DeadlineExceeded) && ctx.Err() == nil:
		result.Fail(fmt.Sprintf("[timed out after %s; the command and all that it started were killed]", s.Timeout))
	case err != nil:
		return Result{}, err
	case exit.Code != 0:
		result.Fail(fmt.Sprintf("[exit status %d]", exit.Code))
	case result.Output == "":
		result.Output = noOutput
	}
	var notes []string
	if result.Failed && scope.Notes != nil {
		notes = scope.Notes()
	}
	for _, note := range notes {
		result.Fail(note)
	}
	if result.Failed && notes == nil && scope.Offline && offlinePattern.MatchString(result.Output) {
		result.NeededNetwork = true
		result.Fail("[this environment has no network]")
	}
	return result, nil
}

// Fail marks a result as failed, and adds a line that says why.
func (r *Result) Fail(note string) {
	r.Output, r.Failed = endLine(r.Output)+note, true
}

// report shows the output's last line whenever that has changed, until ctx ends.
func report(ctx context.Context, output *commandOutput, progress func(string)) {
	ticker := time.NewTicker(progressEvery)
	defer ticker.Stop()
	shown := ""
	for {
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
		}
		if line := output.newLine(); line != shown && line != "" {
			shown = line
			progress(line)
		}
	}
}
