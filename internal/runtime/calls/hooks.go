package calls

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/base/secret"
	"github.com/belay/belay/internal/base/text"
	"github.com/belay/belay/internal/run"
	"github.com/belay/belay/internal/runtime/attempt"
	"github.com/belay/belay/internal/tools"
)

const (
	hookTimeout = time.Hour
	// hookFailures bounds the tries at a step whose Go hook fails.
	hookFailures = 5
)

// runHook returns a hook's feedback, which is "" if it has no objection. Its progress shows under id.
func runHook(ctx context.Context, a *attempt.Attempt, h run.Hook, id string, occasion belay.Occasion) (feedback string, err error) {
	isVerdict := h.Kind == run.Verify && h.Moment == belay.AtFinish // which may need other files
	if needsWorkspace := h.Kind >= run.Verify && !h.Command.Host; needsWorkspace && !isVerdict && !a.Files.Touched() {
		if err := a.Files.Prepare(ctx); err != nil {
			return "", err
		}
		a.Files.Touch()
	}
	switch scope := Scope(a, id); {
	case h.Kind == run.CheckOutput:
		feedback, err = checkOutput(a.Spec.Profile.OutputSchema, scope, occasion)
	case h.Kind == run.CheckChange:
		feedback = checkChange(occasion)
	case isVerdict:
		feedback, err = verify(ctx, a, h, id, occasion)
	case h.Kind == run.Verify:
		feedback, err = verifyBefore(ctx, a, h, scope, occasion)
	case h.Kind == run.CommandHook:
		var result tools.Result
		if result, err = runCommand(ctx, a, h, scope, occasion); result.Failed {
			feedback = result.Output
		}
	default:
		feedback, err = runFunctionHook(ctx, h.Function, scope, occasion)
	}
	if err != nil {
		return "", cmp.Or(context.Cause(ctx), err)
	}
	return feedback, nil
}

// runCommand runs the command of a hook or a check.
func runCommand(ctx context.Context, a *attempt.Attempt, h run.Hook, scope tools.Scope, occasion belay.Occasion) (_ tools.Result, err error) {
	input, _ := json.Marshal(occasion) // its arguments are valid JSON
	emitter := &tools.Emitter{Emit: scope.Emit}
	shell := tools.Shell{
		Command: h.Command.Run, Timeout: cmp.Or(h.Command.Timeout, hookTimeout), Input: append(input, '\n'), Also: emitter,
		Env: []string{"BELAY_RUN=" + scope.Run, fmt.Sprint("BELAY_TURN=", scope.Turn)},
	}
	if h.Command.Host {
		shell.Env = append(secret.Variables(a.Spec.AllSecrets()), shell.Env...) // not the profile's env, which a repository can set
		if scope.Workspace, err = a.Session.OnHost(ctx); err != nil {
			return tools.Result{}, err
		}
		scope.Temp, scope.Offline, scope.Notes = "", false, nil
	}
	result, err := shell.Run(ctx, scope)
	result.Output = emitter.Finish(result.Output)
	return result, err
}

func runFunctionHook(ctx context.Context, h belay.Hook, scope tools.Scope, occasion belay.Occasion) (string, error) {
	limited, cancel := context.WithTimeout(ctx, hookTimeout)
	defer cancel()
	feedback, err := tools.Contain(limited, scope.Scope, func(ctx context.Context, scope belay.Scope) (string, error) {
		return h.Run(ctx, scope, occasion)
	})
	switch {
	case err != nil && ctx.Err() == nil:
		return "", run.Retry(hookFailures, fmt.Sprintf("the hook %s failed: %v", h.Name, err))
	case err != nil || strings.TrimSpace(feedback) == "":
		return "", err
	}
	return scope.Bound(feedback), nil
}

// WithHooks makes a call between the hooks for it.
func WithHooks(ctx context.Context, a *attempt.Attempt, call belay.ToolCall, do func() (tools.Result, error)) (tools.Result, error) {
	if refusal, err := Before(ctx, a, call); err != nil || refusal != "" {
		return tools.Failf("%s", refusal), err
	}
	result, err := do()
	if err != nil {
		return result, err
	}
	return After(ctx, a, call, result)
}

// Before runs the hooks that come before a call, and returns the refusal of the first that objects.
func Before(ctx context.Context, a *attempt.Attempt, call belay.ToolCall) (refusal string, _ error) {
	for _, h := range hooksFor(a, belay.BeforeTool, call.Name) {
		if feedback, err := runHook(ctx, a, h, call.ID, belay.Occasion{Moment: belay.BeforeTool, Call: new(call)}); err != nil || feedback != "" {
			return "Not run: a hook refused it.\n" + feedback, err
		}
	}
	return "", nil
}

// After runs the hooks that come after a call, and adds their feedback to its result.
func After(ctx context.Context, a *attempt.Attempt, call belay.ToolCall, result tools.Result) (tools.Result, error) {
	for _, h := range hooksFor(a, belay.AfterTool, call.Name) {
		shown := belay.ToolResult{ID: call.ID, Name: call.Name, Output: a.Session.Mask.Hide(result.Output), Failed: result.Failed}
		feedback, err := runHook(ctx, a, h, call.ID, belay.Occasion{Moment: belay.AfterTool, Call: new(call), Result: &shown})
		if failure, ok := errors.AsType[*run.Failure](err); ok && ctx.Err() == nil {
			feedback = failure.Reason // trying the step again would lose the call's result
		} else if err != nil {
			return result, err
		}
		if feedback != "" {
			result.Output += "\n[a hook says:]\n" + feedback
		}
	}
	return result, nil
}

func hooksFor(a *attempt.Attempt, moment belay.Moment, tool string) []run.Hook {
	return slices.DeleteFunc(a.HooksAt(moment), func(h run.Hook) bool { return !text.MatchAny(h.Command.Tools, tool) })
}
