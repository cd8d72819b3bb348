package web

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/model"
	"github.com/belay/belay/internal/run"
)

// previewLines is how many lines of an output show before it is opened.
const previewLines = 6

// running is the state of a call that has no result, until [timeline.markCalls] knows better.
const running = "running"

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
	// FoldedFrom is set if it stands for all the undone turns from that one on.
	FoldedFrom int
	// Inherited says that it is of a run which the page's was forked from.
	Inherited bool

	// rewoundAt is the event of the latest rewind in it, if any.
	rewoundAt int64
}

// ID is that of its element.
func (t *turn) ID() string {
	if t.Inherited {
		return fmt.Sprint(t.Run, "-turn-", t.Number)
	}
	return fmt.Sprint("turn-", t.Number)
}

// An item is something that was said or done.
type item struct {
	// Kind is message, text, reasoning, call, plan or note.
	Kind string
	Seq  int64
	// Name is that of a call's tool. Link is a run that a note is about.
	Name, Link string
	Words      strings.Builder
	Output     string
	// State is that of a call: queued, waiting, running, unfinished, ok or failed.
	State string
	// By says who sent a message, and Steps holds those of a plan.
	By    string
	Steps []string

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

// add adds an event. One of an earlier turn, such as a rewind, stays where it happened.
func (turns timeline) add(e belay.Event) timeline {
	if len(turns) == 0 || e.Turn > turns[len(turns)-1].Number {
		turns = append(turns, &turn{Run: e.Run, Number: e.Turn, After: e.Seq - 1, Began: e.Time})
	}
	turns.retract(e)
	turns[len(turns)-1].apply(e)
	return turns
}

// markCalls says what has become of the calls that have no result. They run one at a time, but for children.
func (turns timeline) markCalls(r belay.Run) {
	for n, t := range turns {
		isFirst := true
		for _, i := range t.Items {
			asks := func(request belay.InputRequested) bool { return request.Run == r.ID && request.Call.ID == i.call }
			switch {
			case i.State != running:
				continue
			case r.Status.Ended() || t.Undone || t.Run != r.ID || n < len(turns)-1:
				i.State = "unfinished"
			case slices.ContainsFunc(r.Requests, asks):
				i.State = "waiting"
			case i.Name == run.DelegateTool && r.Reason != "paused":
			case !isFirst || r.Status == belay.Waiting:
				i.State = "queued"
			}
			isFirst = false
		}
	}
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
		t.add(e, "message", data.Text).By = strings.TrimPrefix(byWhom(data.By, data.Via), " by ")
	case belay.InputRequested:
		if data.Kind == belay.Plan {
			t.add(e, "plan", data.Text).Steps = data.Steps
		}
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
		t.setOutput(data.ID, data.Line, running)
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
		if _, rewound := data.(belay.RunRewound); rewound {
			if t.FoldedFrom > 0 && t.rewoundAt == 0 {
				t.Items = nil // the end of the last undone turn
			}
			t.rewoundAt = e.Seq
		}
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
	i.call, i.Name, i.State = id, name, running
}

func (t *turn) setOutput(id, output, state string) {
	for _, i := range slices.Backward(t.Items) {
		if i.call == id {
			i.Output, i.State = strings.TrimRight(output, "\n"), state
			return
		}
	}
}
