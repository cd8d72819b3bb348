package view

import (
	"time"

	"github.com/belay/belay"
)

// A status is what a run and its children have taken so far.
type status struct {
	started time.Time
	spent   belay.Usage
	// working is false while the run waits, and once it has ended.
	working bool
}

func (s *status) count(event belay.Event, own bool) {
	switch data := event.Data.(type) {
	case belay.Usage:
		s.spent = s.spent.Plus(data)
	case belay.RunStarted:
		if own {
			s.started, s.working = event.Time, true
		}
	case belay.InputRequested, belay.RunWaiting, belay.RunFinished:
		s.working = s.working && !own
	case belay.InputReceived, belay.TextDelta, belay.ToolCall, belay.ToolResult:
		s.working = s.working || own && !s.started.IsZero()
	}
}

func (s status) line() string {
	return time.Since(s.started).Round(time.Second).String() + " · " + s.spent.String()
}
