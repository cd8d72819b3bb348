package testkit

import (
	"encoding/json"
	"fmt"
	"slices"

	"github.com/belay/belay"
)

// All returns the data of one type of event.
func All[T belay.EventData](events []belay.Event) (found []T) {
	for _, event := range events {
		if data, ok := event.Data.(T); ok {
			found = append(found, data)
		}
	}
	return found
}

// Outputs returns the output of each tool call.
func Outputs(events []belay.Event) (found []string) {
	for _, result := range All[belay.ToolResult](events) {
		found = append(found, result.Output)
	}
	return found
}

// Fold returns what a log says was said and done: without discarded steps, rewound
// turns, progress or hashes, and with the pieces of text joined.
func Fold(events []belay.Event) (story []string) {
	var kept []belay.Event
	for _, event := range events {
		switch event.Data.(type) {
		case belay.StepDiscarded:
			kept = slices.DeleteFunc(kept, func(e belay.Event) bool { return e.Step == event.Step })
		case belay.RunRewound:
			kept = slices.DeleteFunc(kept, func(e belay.Event) bool { return e.Turn > event.Turn })
		case belay.ToolProgress, belay.Usage, belay.RunStarted, belay.MachineAcquired, belay.MachineReleased:
		default:
			kept = append(kept, event)
		}
	}
	for i, event := range kept {
		line := fmt.Sprintf("%d %s ", event.Turn, event.Type)
		switch data := event.Data.(type) {
		case belay.TextDelta:
			if kept[i-1].Type == event.Type && kept[i-1].Step == event.Step {
				story[len(story)-1] += data.Text
				continue
			}
			line += data.Text
		case belay.Checkpoint:
			line += fmt.Sprint(data.Changed)
		default:
			encoded, _ := json.Marshal(data)
			line += string(encoded)
		}
		story = append(story, line)
	}
	return story
}
