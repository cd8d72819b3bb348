package web

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/base/text"
	"github.com/belay/belay/internal/model"
)

// previewLines is how many lines of an output show before it is opened.
const previewLines = 6

// A turn holds the events of one turn, without its discarded steps.
type turn struct {
	Run    string
	Number int
	// After is the last event before it.
	After int64
	Began time.Time
	Items []*item
	Usage belay.Usage
	// Checkpoint is set once it has ended.
	Checkpoint *belay.Checkpoint
	Undone     bool
}

// An item is something that was said or done.
type item struct {
	// Kind is message, text, reasoning, call or note.
	Kind string
	Seq  int64
	// Name is that of a call's tool. Link is a run that a note is about.
	Name, Link string
	Words      strings.Builder
	Output     string
	// State is running, ok or failed.
	State string

	step int
	call string
}

// Folded reports whether the output is too long to show at once.
func (i *item) Folded() bool { return strings.Count(i.Output, "\n") >= previewLines+2 }

// Lines counts the lines of the output.
func (i *item) Lines() int { return strings.Count(i.Output, "\n") + 1 }

// End returns the last lines of the output.
func (i *item) End() string {
	lines := strings.Split(i.Output, "\n")
	return strings.Join(lines[max(0, len(lines)-previewLines):], "\n")
}

// A timeline is the turns of a stretch of the log.
type timeline []*turn

// timeline reads the log after an event, until another is past what is wanted.
func (s *site) timeline(ctx context.Context, run string, after int64, past func(timeline, belay.Event) bool) (turns timeline, _ error) {
	for e, err := range s.client.Events(ctx, run, after) {
		if err != nil || past(turns, e) {
			return turns, err
		}
		// An event of an earlier turn, such as a rewind, stays where it happened.
		if len(turns) == 0 || e.Turn > turns[len(turns)-1].Number {
			turns = append(turns, &turn{Run: run, Number: e.Turn, After: e.Seq - 1, Began: e.Time})
		}
		turns.retract(e)
		turns[len(turns)-1].apply(e)
	}
	return turns, nil
}

// retract takes back what an event says no longer stands.
func (turns timeline) retract(e belay.Event) {
	switch data := e.Data.(type) {
	case belay.StepDiscarded:
		for _, t := range turns {
			t.Items = slices.DeleteFunc(t.Items, func(i *item) bool { return i.step == e.Step })
		}
	case belay.RunRewound:
		for _, t := range turns {
			t.Undone = t.Undone || t.Number > data.Turn
		}
	}
}

func (t *turn) apply(e belay.Event) {
	switch data := e.Data.(type) {
	case belay.Message:
		t.add(e, "message", data.Text)
	case belay.TextDelta:
		t.extend(e, "text", data.Text)
	case belay.ReasoningDelta:
		t.extend(e, "reasoning", data.Text)
	case belay.ToolCall:
		t.begin(e, data.ID, data.Name, strings.TrimPrefix(strings.TrimPrefix(model.Label(data.Name, data.Arguments), data.Name), ": "))
	case belay.HookCall:
		name, command, _ := strings.Cut(data.Name, ": ")
		t.begin(e, data.ID, name, command)
	case belay.ToolProgress:
		t.setOutput(data.ID, data.Line, "running")
	case belay.ToolResult:
		t.setOutput(data.ID, data.Output, stateOf(!data.Failed))
	case belay.HookResult:
		t.setOutput(data.ID, data.Feedback, stateOf(data.Feedback == ""))
	case belay.Usage:
		t.Usage = t.Usage.Plus(data)
	case belay.Checkpoint:
		if t.Checkpoint != nil {
			data.Changed = max(data.Changed, t.Checkpoint.Changed)
		}
		t.Checkpoint = &data
	default:
		if words, link := note(data); words != "" {
			i := t.add(e, "note", words)
			i.Link, i.step = link, -1 // a note stays even if its step is discarded
		}
	}
}

func stateOf(good bool) string {
	if good {
		return "ok"
	}
	return "failed"
}

func (t *turn) add(e belay.Event, kind, words string) *item {
	i := &item{Kind: kind, Seq: e.Seq, step: e.Step}
	i.Words.WriteString(words)
	t.Items = append(t.Items, i)
	return i
}

func (t *turn) extend(e belay.Event, kind, words string) {
	if n := len(t.Items); n > 0 && t.Items[n-1].Kind == kind && t.Items[n-1].step == e.Step {
		t.Items[n-1].Words.WriteString(words)
	} else {
		t.add(e, kind, words)
	}
}

func (t *turn) begin(e belay.Event, id, name, subject string) {
	i := t.add(e, "call", subject)
	i.call, i.Name, i.State = id, name, "running"
}

func (t *turn) setOutput(id, output, state string) {
	for _, i := range slices.Backward(t.Items) {
		if i.call == id {
			i.Output, i.State = strings.TrimRight(output, "\n"), state
			return
		}
	}
}

// note returns a line about an event, if it is worth one, and any run that it concerns.
func note(data belay.EventData) (words, link string) {
	with := func(words, reason string) string { return strings.TrimSuffix(words+": "+reason, ": ") }
	switch data := data.(type) {
	case belay.RunStarted:
		if data.Origin.Run != "" {
			return fmt.Sprintf("Forked from turn %d of", data.Origin.Turn), data.Origin.Run
		}
	case belay.StepDiscarded:
		return with("A step was rolled back", data.Reason), ""
	case belay.RunRewound:
		return "Rewound" + strings.TrimPrefix(data.String(), "rewound"), ""
	case belay.ContextCompacted:
		return "The context was compacted", ""
	case belay.RequestRepaired:
		return with("The request to "+data.Model+" was repaired", data.Change+" ("+data.Cause+")"), ""
	case belay.RunWaiting:
		return with("Waited", data.Reason), ""
	case belay.InputReceived:
		return with(map[bool]string{true: "Approved or answered", false: "Denied"}[data.Approved], data.Text), ""
	case belay.HostReached:
		return "Reached " + data.Host, ""
	case belay.HostRefused:
		return with("Refused "+data.Host, data.Reason), ""
	case belay.AccessGranted:
		return data.String(), ""
	case belay.MachineAcquired:
		return "Running in " + data.Environment + ", on " + data.Machine, ""
	case belay.MachineReleased:
		return with("Released "+data.Machine, data.Reason), ""
	case belay.ServiceStarted:
		return with("Started the service "+data.Name, data.Problem), ""
	case belay.Edited:
		return data.By + " " + data.What, ""
	case belay.RunChanged:
		return "Went on with " + data.Model + " and the profile " + data.Profile, ""
	case belay.SignalIgnored:
		return with("The signal "+data.Signal+" was ignored", data.Reason), ""
	case belay.Custom:
		return with(data.Name, text.Line(string(data.Value), 300)), ""
	case belay.ChildStarted:
		return "Started the " + string(data.Relation), data.Run
	case belay.ChildFinished:
		return "Took the result (" + string(data.Status) + ") of", data.Run
	case belay.RunFinished:
		return with("The run ended as "+string(data.Status), data.Reason), ""
	}
	return "", ""
}
