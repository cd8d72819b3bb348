package run

import (
	"time"

	"github.com/belay/belay"
)

// A HookKind says what a [Hook] runs.
type HookKind int

// The kinds of hook. The first three are Belay's own checks, whose changes to the files are undone.
const (
	CheckOutput HookKind = iota
	CheckChange
	Verify
	CommandHook
	FunctionHook
	// AskModel is the finish check, which runs nothing.
	AskModel
)

// A Hook is a built-in check, a command of the profile's, or a Go function of the worker's.
type Hook struct {
	Kind   HookKind
	Name   string
	Moment belay.Moment
	// Command is set for Verify and CommandHook, and Function for FunctionHook.
	Command  belay.HookCommand
	Function belay.Hook
}

// IsCheck reports whether the hook is one of Belay's own.
func (h Hook) IsCheck() bool { return h.Kind <= Verify }

// HooksAt returns the hooks of a moment, in order: checks with the cheapest first, commands, functions.
func (in Input) HooksAt(moment belay.Moment) (hooks []Hook) {
	p := in.Spec.Profile
	if moment == belay.AtFinish && p.OutputSchema != nil {
		hooks = append(hooks, Hook{Kind: CheckOutput, Name: "output schema", Moment: moment})
	}
	if moment == belay.AtFinish && p.RequireChange {
		hooks = append(hooks, Hook{Kind: CheckChange, Name: "require change", Moment: moment})
	}
	if moment == belay.AtFinish && p.Verify != "" {
		hooks = append(hooks, verifyHook(p))
	}
	commands := map[belay.Moment][]belay.HookCommand{
		belay.AtStart: p.Hooks.Start, belay.BeforeTool: p.Hooks.BeforeTool, belay.AfterTool: p.Hooks.AfterTool, belay.AtFinish: p.Hooks.Finish,
	}
	for _, command := range commands[moment] {
		hooks = append(hooks, Hook{Kind: CommandHook, Name: "hook: " + command.Run, Moment: moment, Command: command})
	}
	for _, function := range in.Hooks {
		if function.At == moment && (!in.Record.IsChild() || moment == belay.BeforeTool || moment == belay.AfterTool) {
			hooks = append(hooks, Hook{Kind: FunctionHook, Name: "hook: " + function.Name, Moment: moment, Function: function})
		}
	}
	return hooks
}

func verifyHook(p belay.Profile) Hook {
	return Hook{Kind: Verify, Name: "verify: " + p.Verify, Moment: belay.AtFinish, Command: belay.HookCommand{Run: p.Verify}}
}

// DueHook returns the hook of the start or the finish that must run as a step before anything else, if any.
func DueHook(in Input, out *Outcome) (_ Hook, due bool) {
	var hooks []Hook
	state, done := out.State, out.State.Checked
	if state.Turn == 0 {
		hooks, done = in.HooksAt(belay.AtStart), state.Started
		if verify := in.Spec.Profile.Verify; done >= len(hooks) && in.Spec.VerifiesFirst && verify != "" && state.Baseline.Command != verify {
			return Hook{Kind: Verify, Name: "verify, before any change: " + verify, Moment: belay.AtStart, Command: belay.HookCommand{Run: verify, Timeout: baselineTimeout}}, true
		}
	} else if hasAnswered(in, out) && len(state.Children) == 0 {
		// A run that has spent all that it may completes unasked.
		if in.ChecksFinish() && !state.Finish.Asked && state.Checked == 0 && in.SpendReached(out.Spent) == "" {
			return Hook{Kind: AskModel, Name: "finish check", Moment: belay.AtFinish}, true
		}
		hooks = in.HooksAt(belay.AtFinish)
		if state.Recheck && state.Checked > 0 && in.Spec.Profile.Verify != "" {
			hooks = append(hooks, verifyHook(in.Spec.Profile))
		}
	}
	if done >= len(hooks) {
		return Hook{}, false
	}
	return hooks[done], true
}

// baselineTimeout keeps the agent from waiting long for a check that is slow, or that waits for what the agent is to make.
const baselineTimeout = 10 * time.Minute

// A Baseline is what a verify command made of the files before the agent's first turn.
type Baseline struct {
	Command string `json:"command"`
	// Passed is nil if it took too long.
	Passed *bool `json:"passed,omitempty"`
}

// For returns whether a command passed then, or nil if it did not run.
func (b Baseline) For(command string) *bool {
	if b.Command != command {
		return nil
	}
	return b.Passed
}
