package calls

import (
	"context"
	"encoding/json"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/base/text"
	"github.com/belay/belay/internal/files/protect"
	"github.com/belay/belay/internal/run"
	"github.com/belay/belay/internal/run/step"
	"github.com/belay/belay/internal/runtime/attempt"
	"github.com/belay/belay/internal/tools"
)

// maxProtectedNamed is how many protected files the model is told of.
const maxProtectedNamed = 20

// verify runs the verify command on the run's work, logs its verdict, and returns its objection.
func verify(ctx context.Context, a *attempt.Attempt, h run.Hook, id string, occasion belay.Occasion) (feedback string, _ error) {
	state := &a.Out.State
	protected, err := protect.Of(ctx, a.Deps.Objects, a.Spec, *state)
	if err != nil {
		return "", err
	}
	held, err := a.Hold(ctx)
	if err != nil {
		return "", err
	}
	files, err := protected.PutBack(held, state.Workspace)
	if err == nil {
		err = a.Files.PrepareAt(held, files)
	}
	a.Release() // the command may take an hour, and no run needs that snapshot again
	if err != nil {
		return "", err
	}
	a.Files.Touch()
	result, err := runCommand(ctx, a, h, Scope(a, id), occasion)
	if err == nil && files != state.Workspace {
		err = a.Files.Prepare(ctx)
	}

	verdict := verdictOf(result.Output, !result.Failed)
	verdict.PassedBefore, verdict.Touched = state.Baseline.For(h.Command.Run), protected.Touched(occasion.Changes)
	a.Out.Log(verdict)
	switch {
	case verdict.Passed:
		return "", err
	case verdict.Touched != nil && len(verdict.Touched.Protected) > 0:
		return fmt.Sprintf("[the check has these files as they were at the start, so your changes to them do not count: %s]\n%s",
			text.List(verdict.Touched.Protected, maxProtectedNamed), result.Output), err
	}
	return result.Output, err
}

// verifyBefore runs the verify command on the files as the agent gets them, and fails the run if it cannot run at all.
func verifyBefore(ctx context.Context, a *attempt.Attempt, h run.Hook, scope tools.Scope, occasion belay.Occasion) (feedback string, _ error) {
	result, err := runCommand(ctx, a, h, scope, occasion)
	if why := cannotRun(h.Command.Run, result); why != "" {
		a.Out.Next = step.End(0, belay.Failed, fmt.Sprintf("the verify command cannot run: %s; mend it and pass --verify again, or install what it needs with --setup", why))
		return result.Output, err
	}
	passed, timedOut := verdictOf(result.Output, !result.Failed).Passed, result.Failed && result.ExitCode == 0
	a.Out.State.Baseline = run.Baseline{Command: h.Command.Run}
	if !timedOut {
		a.Out.State.Baseline.Passed = &passed
	}
	if passed {
		return "", err
	}
	return result.Output, err
}

// What a shell says, and its exit statuses, when it cannot start a program or read a command line.
var (
	noProgram  = regexp.MustCompile(`(?m)^(?:ba)?sh: (?:line \d+: |\d+: )?((?:cannot open )?(\S+?):? .*)$`)
	badSyntax  = regexp.MustCompile(`(?m)^(?:bash: -c: line \d+: |sh: \d+: )((?i:syntax error|unexpected EOF).*)$`)
	notStarted = []int{126, 127}
)

// cannotRun says why a command has not run at all, or returns "". A program that is missing
// further down, such as one that `npm test` starts, may be the agent's to install.
func cannotRun(command string, result tools.Result) string {
	if found := badSyntax.FindStringSubmatch(result.Output); found != nil && result.ExitCode == 2 && strings.HasPrefix(result.Output, found[0]) {
		return found[1]
	}
	for _, found := range noProgram.FindAllStringSubmatch(result.Output, -1) {
		if strings.Contains(command, found[2]) && (slices.Contains(notStarted, result.ExitCode) || strings.HasPrefix(found[1], "cannot open")) {
			return text.Line(found[1], 200)
		}
	}
	return ""
}

// verdictOf reads the output of a verify command. Its last line may be JSON with
// a score and notes, and may fail work that the exit status passes.
func verdictOf(output string, passed bool) belay.Verdict {
	lines := strings.Split(output, "\n")
	// A failure adds a line of its own.
	for _, line := range slices.Backward(lines[max(0, len(lines)-2):]) {
		stated := belay.Verdict{Passed: true}
		if strings.HasPrefix(line, "{") && json.Unmarshal([]byte(line), &stated) == nil && (stated.Score != nil || stated.Notes != "" || !stated.Passed) {
			return belay.Verdict{Passed: passed && stated.Passed, Score: stated.Score, Notes: text.Line(stated.Notes, 400)}
		}
	}
	if passed {
		return belay.Verdict{Passed: true}
	}
	return belay.Verdict{Notes: tools.End(output)}
}
