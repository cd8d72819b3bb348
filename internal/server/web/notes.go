package web

import (
	"fmt"
	"strings"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/base/text"
	"github.com/belay/belay/internal/run"
)

// maxCaveats is how many files of each kind are named with a verdict.
const maxCaveats = 20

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
		return with("Began to wait", data.Reason), ""
	case belay.InputReceived:
		what := "Approved"
		if !data.Approved {
			what = "Denied"
		} else if data.Text != "" {
			what = "Answered"
		}
		return with(what+byWhom(data.By, data.Via), data.Text), ""
	case belay.Verdict:
		return strings.Join(append([]string{"The verdict: " + data.String()}, run.Caveats(data, maxCaveats)...), "; "), ""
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
		if data.Merged {
			return "Took the result of", data.Run
		}
		return "Took no changes from the " + string(data.Status) + " run", data.Run
	case belay.RunFinished:
		return with("The run ended as "+string(data.Status)+byWhom(data.By, data.Via), data.Reason), ""
	}
	return "", ""
}

// byWhom returns words to put after what someone has done, or "".
func byWhom(by, via string) string {
	if by == "" {
		return ""
	}
	return " by " + strings.TrimSuffix(by+", via "+via, ", via ")
}
