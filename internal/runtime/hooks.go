package runtime

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/hostenv"
	"github.com/belay/belay/internal/secret"
	"github.com/belay/belay/internal/text"
	"github.com/belay/belay/internal/tools"
)

const (
	hookTimeout = time.Hour
	// hookStrikes bounds the tries at a step whose Go hook fails.
	hookStrikes = 5
)

// A hook is a command, a Go function or a built-in check.
type hook struct {
	name string
	// tools holds patterns for the calls that it is run around.
	tools []string
	// pure says that it needs no workspace. judges says that it only passes
	// judgement, so that what it does to the files is undone.
	pure, judges bool
	// command says that feedback is a failure.
	command bool
	run     func(context.Context, tools.Scope, belay.Occasion) (feedback string, err error)
}

// hooksAt returns the hooks of a moment, in order: checks, commands, functions.
func (w *work) hooksAt(moment belay.Moment) (hooks []hook) {
	var commands []belay.HookCommand
	switch declared := w.brief.Profile.Hooks; moment {
	case belay.AtStart:
		commands = declared.Start
	case belay.BeforeTool:
		commands = declared.BeforeTool
	case belay.AfterTool:
		commands = declared.AfterTool
	case belay.AtFinish:
		commands, hooks = declared.Finish, w.checks()
	}
	for _, command := range commands {
		hooks = append(hooks, w.commandHook(command))
	}
	for _, function := range w.hooks {
		if function.At == moment {
			hooks = append(hooks, functionHook(function))
		}
	}
	return hooks
}

func (w *work) commandHook(c belay.HookCommand) hook {
	return hook{name: "hook: " + c.Run, tools: c.Tools, command: true, pure: c.Host, run: func(ctx context.Context, scope tools.Scope, occasion belay.Occasion) (_ string, err error) {
		input, _ := json.Marshal(occasion) // its arguments are valid JSON
		emitter := &tools.Emitter{Emit: scope.Emit}
		shell := tools.Shell{
			Command: c.Run, Timeout: cmp.Or(c.Timeout, hookTimeout), Input: append(input, '\n'), Also: emitter,
			Env: []string{"BELAY_RUN=" + scope.Run, fmt.Sprint("BELAY_TURN=", scope.Turn)},
		}
		if c.Host {
			shell.Env = slices.Concat(hostenv.Of(w.brief.Profile.Env), secret.Variables(w.brief.Profile.Secrets), shell.Env)
			if scope.Workspace, err = w.seat.onHost(ctx); err != nil {
				return "", err
			}
			scope.Offline = false
		}
		result, err := shell.Run(ctx, scope)
		if output := emitter.Finish(result.Output); err == nil && result.Failed {
			return output, nil
		}
		return "", err
	}}
}

func functionHook(h belay.Hook) hook {
	return hook{name: "hook: " + h.Name, run: func(ctx context.Context, scope tools.Scope, occasion belay.Occasion) (string, error) {
		limited, cancel := context.WithTimeout(ctx, hookTimeout)
		defer cancel()
		feedback, err := tools.Contain(limited, scope.Scope, func(ctx context.Context, scope belay.Scope) (string, error) {
			return h.Run(ctx, scope, occasion)
		})
		switch {
		case err != nil && ctx.Err() == nil:
			return "", &setback{status: belay.Running, strikes: hookStrikes, reason: fmt.Sprintf("the hook %s failed: %v", h.Name, err)}
		case err != nil || strings.TrimSpace(feedback) == "":
			return "", err
		}
		return scope.Bound(feedback), nil
	}}
}

// runHook returns a hook's feedback. Its progress shows under id.
func (w *work) runHook(ctx context.Context, h hook, id string, occasion belay.Occasion) (string, error) {
	if !h.pure && !w.acted {
		if err := w.prepare(ctx, w.brief.Profile.Network); err != nil {
			return "", err
		}
		w.touch()
	}
	feedback, err := h.run(ctx, w.scope(id), occasion)
	if err != nil {
		return "", cmp.Or(context.Cause(ctx), err)
	}
	return feedback, nil
}

// hooked makes a call between the hooks for it.
func (w *work) hooked(ctx context.Context, call belay.ToolCall, run func() (tools.Result, error)) (tools.Result, error) {
	for _, h := range w.hooksAround(belay.BeforeTool, call.Name) {
		if feedback, err := w.runHook(ctx, h, call.ID, belay.Occasion{Moment: belay.BeforeTool, Call: new(call)}); err != nil || feedback != "" {
			return tools.Failf("Not run: a hook refused it.\n%s", feedback), err
		}
	}
	result, err := run()
	for _, h := range w.hooksAround(belay.AfterTool, call.Name) {
		if err != nil {
			break
		}
		so := belay.ToolResult{ID: call.ID, Name: call.Name, Output: w.seat.mask.Hide(result.Output), Failed: result.Failed}
		var feedback string
		if feedback, err = w.runHook(ctx, h, call.ID, belay.Occasion{Moment: belay.AfterTool, Call: new(call), Result: &so}); feedback != "" {
			result.Output += "\n[a hook says:]\n" + feedback
		}
	}
	return result, err
}

func (w *work) hooksAround(moment belay.Moment, tool string) []hook {
	return slices.DeleteFunc(w.hooksAt(moment), func(h hook) bool { return !text.MatchAny(h.tools, tool) })
}
