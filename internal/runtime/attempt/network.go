package attempt

import (
	"context"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/run"
	"github.com/belay/belay/internal/runtime/egress"
)

// watchNetwork has the store know of it before anything that may have an effect leaves the
// workspace, from now until the attempt ends. If that cannot be recorded, the attempt fails.
func (a *Attempt) watchNetwork() {
	if a.stopWatching == nil {
		mask := a.Session.Mask
		a.stopWatching = a.Session.Traffic.Watch(func(host string) error { return a.recordSend(mask.Hide(host)) })
	}
}

func (a *Attempt) sendRecorder(ctx context.Context, cancel context.CancelCauseFunc) func(host string) error {
	return func(host string) error {
		err := a.Apply(context.WithoutCancel(ctx), run.RecordSend{Fence: a.Fence(), Host: host})
		if err != nil {
			cancel(err)
		}
		return err
	}
}

// environmentEvents returns what has happened in the workspace that the log has yet to show.
func (a *Attempt) environmentEvents() []belay.EventData {
	events := a.Session.Services.TakeEvents()
	for _, use := range a.Session.Traffic.Take() {
		switch host := a.Session.Mask.Hide(use.Host); {
		case use.Outcome == egress.Refused:
			events = append(events, belay.HostRefused{Host: host, Reason: use.Reason})
		case use.Outcome == egress.Reached && run.HasRoomFor(a.Record.Hosts.Reached, host):
			events = append(events, belay.HostReached{Host: host})
		}
	}
	return events
}
