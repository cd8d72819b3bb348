package view

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/base/text"
)

// A FamilyLog is a [Log] for a run and its children, whose lines it marks with their ids.
type FamilyLog struct {
	Screen *Screen
	Root   string
	logs   map[string]*Log
	status status
}

// Show shows the next event, and on a terminal the time and cost so far.
func (f *FamilyLog) Show(event belay.Event) {
	f.show(event)
	f.status.count(event, event.Run == f.Root)
	if f.status.working {
		f.Screen.keepFlashing(f.status.line)
	}
}

func (f *FamilyLog) show(event belay.Event) {
	if f.logs == nil {
		f.logs = map[string]*Log{f.Root: {Screen: f.Screen}}
	}
	switch event.Data.(type) {
	// A request and its answer are in every log up to the root's, which shows them whole.
	case belay.InputRequested, belay.InputReceived, belay.RunWaiting:
		if event.Run != f.Root {
			return
		}
	case belay.RunFinished:
		if event.Run != f.Root {
			defer delete(f.logs, event.Run)
		}
	}
	if f.logs[event.Run] == nil {
		// Only whole lines are passed on, so that those of several runs do not mix.
		f.logs[event.Run] = &Log{Screen: NewScreen(&lineWriter{each: func(line string) {
			if line != "" {
				f.Screen.clipped(span{Dim, "  " + event.Run + " │ "}, span{Plain, line})
			}
		}})}
	}
	f.logs[event.Run].Show(event)
}

// Tree returns runs, which are newest first, with each one's forks and children
// below it in the order of their start. It draws the branches into their ids.
func Tree(runs []belay.Run) (drawn []belay.Run) {
	below, listed := map[string][]belay.Run{}, map[string]time.Time{}
	for _, run := range runs {
		listed[run.ID] = run.Created
	}
	isRoot := func(run belay.Run) bool {
		created, ok := listed[run.Parent]
		return !ok || !created.Before(run.Created)
	}
	for _, run := range slices.Backward(runs) {
		if !isRoot(run) {
			below[run.Parent] = append(below[run.Parent], run)
		}
	}
	var draw func(run belay.Run, prefix, indent string)
	draw = func(run belay.Run, prefix, indent string) {
		children := below[run.ID]
		run.ID = prefix + run.ID
		if prefix != "" {
			run.Task = string(run.Relation) + ": " + run.Task
		}
		drawn = append(drawn, run)
		for i, child := range children {
			if i < len(children)-1 {
				draw(child, indent+"├ ", indent+"│ ")
			} else {
				draw(child, indent+"└ ", indent+"  ")
			}
		}
	}
	for _, run := range runs {
		if isRoot(run) {
			draw(run, "", "")
		}
	}
	return drawn
}

// A Child is a run with its changes.
type Child struct {
	belay.Run
	Changes []belay.FileChange
}

// Children compares a run's children.
func (s *Screen) Children(children []Child, winner string) {
	rows := [][]span{cells(Bold, "CHILD", "STATUS", "MODEL", "TURNS", "COST", "TIME", "CHANGES", "VERDICT", "NOTES")}
	for _, child := range children {
		added, removed := 0, 0
		for _, f := range child.Changes {
			added, removed = added+f.Added, removed+f.Removed
		}
		id, notes := span{Plain, child.ID}, child.Reason
		if child.ID == winner {
			id = span{Bold, child.ID + " (won)"}
		}
		if child.Relation == belay.Delegate {
			notes = child.Task
		} else if child.Verdict != nil {
			notes = cmp.Or(child.Verdict.Notes, notes)
		}
		rows = append(rows, []span{
			id,
			{styleOf(child.Status), string(child.Status)},
			{Plain, agentAndModel(child.Agent, child.Model)},
			{Plain, strconv.Itoa(child.Turns)},
			{Plain, cost(child.Usage)},
			{Plain, child.Updated.Sub(child.Created).Round(time.Second).String()},
			{Plain, fmt.Sprintf("%s +%d -%d", text.Count(len(child.Changes), "file"), added, removed)},
			{Plain, cmp.Or(verdict(child.Verdict), "-")},
			{Dim, text.Line(notes, 80)},
		})
	}
	s.line()
	for _, row := range align(rows) {
		s.clipped(row...)
	}
}

func verdict(v *belay.Verdict) string {
	if v == nil {
		return ""
	}
	return v.String()
}

// Feedback shows what has been said of a run.
func (s *Screen) Feedback(all []belay.Feedback) {
	if len(all) > 0 {
		s.Printf(Bold, "\nfeedback")
	}
	for _, f := range all {
		s.Printf(Plain, "  %s  %d/5 on the %s%s", f.Time.Local().Format(time.DateTime), f.Rating, strings.TrimSpace(f.On+" "+text.Line(f.Ref, 200)), reasonSuffix(text.Line(f.Notes, 2000)))
	}
}
