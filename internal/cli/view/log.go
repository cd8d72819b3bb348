package view

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/base/text"
	"github.com/belay/belay/internal/model"
	"github.com/belay/belay/internal/run"
	"github.com/belay/belay/internal/tools"
)

const (
	// The last lines of a result are shown: more of them if it failed.
	resultLines = 4
	failedLines = 10
	// messageLines is how much of a prompt is shown.
	messageLines = 8
	// plainProgressEvery spaces out lines of progress that cannot be redrawn.
	plainProgressEvery = 5 * time.Second
)

// A Log shows a run's events as text, one at a time.
type Log struct {
	*Screen
	// Whole shows every line of messages, commands and results.
	Whole bool

	turn     int
	calls    []openCall // without a result yet; the first is running
	lastType string
	progress time.Time
	// feedback is the last hook's, which neither a message nor the reason of a failed run need repeat.
	feedback string
	// afterRequest says that the event before was a request, and inHook that a hook is running.
	afterRequest, inHook bool
}

type openCall struct {
	belay.ToolCall
	step int
}

// Show shows the next event.
func (l *Log) Show(event belay.Event) {
	switch event.Data.(type) {
	case belay.Checkpoint, belay.ChildFinished, belay.Verdict: // these may close a turn that another run took
	default:
		if event.Step != 0 && event.Turn > l.turn {
			l.turn = event.Turn
			l.line()
			l.Printf(Dim, "turn %d", event.Turn)
		}
	}
	if event.Type != l.lastType && event.Type != (belay.ToolProgress{}).EventType() {
		l.EndLine()
	}
	l.afterRequest, l.lastType = l.lastType == belay.InputRequested{}.EventType(), event.Type

	switch data := event.Data.(type) {
	case belay.RunStarted:
		l.started(event.Run, data)
	case belay.Message:
		l.message(data.Text)
	case belay.TextDelta:
		l.stream(Plain, data.Text)
	case belay.ReasoningDelta:
		l.stream(Dim, data.Text)
	case belay.ToolCall:
		l.calls = append(l.calls, openCall{data, event.Step})
		if len(l.calls) == 1 {
			l.showRunningCall()
		}
	case belay.ToolProgress:
		l.showProgress(event.Time, data.Line)
	case belay.ToolResult:
		l.result(data)
	case belay.StepDiscarded:
		l.discarded(data.Reason)
		l.calls = slices.DeleteFunc(l.calls, func(call openCall) bool { return call.step == event.Step })
	case belay.Checkpoint:
		if data.Changed > 0 {
			l.Printf(Dim, "  %s changed", text.Count(data.Changed, "file"))
		}
	case belay.ContextCompacted:
		if data.ToTurn == 0 {
			l.Printf(Dim, "  context compacted: long results were cut")
		} else {
			l.Printf(Dim, "  context compacted: the model sees turns %d to %d in summary", data.FromTurn, data.ToTurn)
		}
	case belay.RequestRepaired:
		l.Printf(Yellow, "  request repaired: %s (%s)", data.Change, text.Line(data.Cause, 200))
	case belay.InputRequested:
		if data.Run != event.Run {
			l.Printf(Yellow, "its child %s needs you:", data.Run)
		}
		l.Request(data)
	case belay.InputReceived:
		l.answered(data)
	case belay.RunWaiting:
		if !l.afterRequest {
			l.Printf(Yellow, "‖ %s", data.Reason)
		}
	case belay.RunChanged:
		l.Printf(Dim, "goes on with %s and the profile %s", data.Model, data.Profile)
	case belay.HostReached:
		l.Printf(Dim, "  reached %s", data.Host)
	case belay.HostRefused:
		l.Printf(Yellow, "  refused %s: %s", data.Host, data.Reason)
	case belay.AccessGranted:
		l.Printf(Green, "%s", data)
	case belay.MachineAcquired:
		l.Printf(Dim, "running in %s, on %s", data.Environment, data.Machine)
	case belay.MachineReleased:
		l.Printf(Dim, "released %s: %s", data.Machine, data.Reason)
	case belay.ServiceStarted:
		if data.Problem == "" {
			l.Printf(Dim, "  started the service %s", data.Name)
		} else {
			l.Printf(Yellow, "  the service %s %s", data.Name, data.Problem)
		}
	case belay.Edited:
		l.Printf(Bold, "✎ %s %s", data.By, data.What)
	case belay.SignalIgnored:
		l.Printf(Yellow, "ignored the signal %q: %s", data.Signal, data.Reason)
	case belay.HookCall:
		l.inHook = true
		l.clipped(span{Cyan, "◆ " + text.Line(data.Name, 1000)})
	case belay.HookResult:
		l.inHook, l.feedback = false, data.Feedback
		l.output(belay.ToolResult{Output: cmp.Or(data.Feedback, "ok"), Failed: data.Feedback != ""})
	case belay.ChildStarted:
		l.Printf(Dim, "  started the %s %s", data.Relation, data.Run)
	case belay.ChildFinished:
		if data.Merged && len(l.calls) == 0 {
			l.Printf(Green, "took the work of %s", data.Run)
		}
	case belay.Custom:
		l.clipped(span{Dim, "  • " + text.Line(data.Name+" "+string(data.Value), 1000)})
	case belay.RunRewound:
		l.calls = nil
		l.Printf(Yellow, "\n↶ %s", data)
	case belay.RunFinished:
		l.line()
		l.line(span{Bold + ";" + styleOfRun(data.Status, data.Outcome), string(data.Status)}, span{Plain, reasonSuffix(strings.TrimSuffix(data.Reason, ": "+tools.End(l.feedback)))})
	}
}

func (l *Log) started(run string, data belay.RunStarted) {
	where := data.Environment
	switch {
	case where == "local":
		where += ", not confined"
	case data.Network:
		where += " with network"
	case len(data.Allow) > 0:
		where += " with " + text.List(data.Allow, 3)
	}
	l.line(span{Bold, "run " + run}, span{Dim, fmt.Sprintf(" · %s · %s · %s", agentAndModel(data.Agent, data.Model), where, data.Dir)})
	if data.Origin.Run != "" {
		l.Printf(Dim, "a fork of run %s after turn %d", data.Origin.Run, data.Origin.Turn)
	}
}

// agentAndModel says who does a run's work.
func agentAndModel(agent, model string) string {
	if agent == "" || model == "" {
		return agent + model
	}
	return agent + " on " + model
}

func (l *Log) message(words string) {
	if feedback := strings.TrimSpace(l.feedback); feedback != "" && !l.Whole {
		words = strings.Replace(words, ":\n\n"+feedback, ".", 1) // it has just been shown
	}
	lines := strings.Split(strings.TrimSpace(words), "\n")
	for i, line := range lines {
		if i == messageLines && !l.Whole {
			l.Printf(Dim, "› … %s more", text.Count(len(lines)-i, "line"))
			return
		}
		if !l.Whole {
			line = text.Line(line, 1000)
		}
		l.Printf(Bold, "› %s", line)
	}
}

// showRunningCall shows the first call that has no result yet.
func (l *Log) showRunningCall() {
	if len(l.calls) == 0 {
		return
	}
	label := model.Label(l.calls[0].Name, l.calls[0].Arguments)
	if l.Whole {
		l.Printf(Cyan, "▸ %s", label)
	} else {
		l.clipped(span{Cyan, "▸ " + text.Line(label, 1000)})
	}
}

func (l *Log) showProgress(at time.Time, line string) {
	if l.Redraws() {
		l.Flash("  … " + line)
	} else if at.Sub(l.progress) >= plainProgressEvery {
		l.progress = at
		l.Printf(Dim, "  … %s", line)
	}
}

func (l *Log) result(data belay.ToolResult) {
	l.output(data)
	isAnswered := func(call openCall) bool { return call.ID == data.ID }
	// A whole turn is shown with the diff of its files.
	if i := slices.IndexFunc(l.calls, isAnswered); i >= 0 && !data.Failed && !l.Whole {
		l.edit(l.calls[i].ToolCall)
	}
	l.calls = slices.DeleteFunc(l.calls, isAnswered)
	l.showRunningCall()
}

func (l *Log) output(data belay.ToolResult) {
	lines := strings.Split(strings.TrimRight(data.Output, "\n"), "\n")
	if data.Name == run.DelegateTool && !l.Whole {
		lines = lines[:1] // its own lines have told the rest
	}
	style, show := Dim, resultLines
	switch {
	case data.Failed:
		style, show = Red, failedLines
	case data.Name == "read" && len(lines) > 1:
		lines = []string{text.Count(len(lines), "line")}
	}
	if l.Whole {
		l.Printf(style, "  %s", strings.Join(lines, "\n  "))
	} else {
		if hidden := len(lines) - show; hidden > 1 {
			lines = append([]string{fmt.Sprintf("… %d lines", hidden)}, lines[hidden:]...)
		}
		for _, line := range lines {
			l.clipped(span{style, "  " + line})
		}
	}
	l.progress = time.Time{}
}

func (l *Log) discarded(reason string) {
	if len(l.calls) > 0 || l.inHook {
		l.Printf(Yellow, "↻ call rolled back: %s", reason)
	} else {
		l.Printf(Yellow, "↻ reply dropped: %s", reason)
	}
	l.progress, l.inHook = time.Time{}, false
}

// reasonSuffix returns a reason to put after something, if there is one.
func reasonSuffix(s string) string {
	if s == "" {
		return ""
	}
	return ": " + s
}

func (l *Log) answered(data belay.InputReceived) {
	switch {
	case !data.Approved:
		l.Printf(Yellow, "✗ denied%s", reasonSuffix(data.Text))
	case data.Text == "":
		l.Printf(Green, "✓ approved")
	}
}
