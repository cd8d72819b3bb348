package run

import (
	"slices"

	"github.com/belay/belay"
)

// maxHosts bounds each list of a record's hosts.
const maxHosts = 200

// RecordSend records that something which may have an effect is about to leave for a host.
// If the attempt is interrupted after this, its call does not run again unasked.
type RecordSend struct {
	Fence
	Host string
}

func (c RecordSend) apply(m *member) error {
	m.SentTo, m.EffectsStarted = c.Host, max(m.EffectsStarted, 1)
	return nil
}

// SentNothing reports whether every attempt that has had an effect is known to have kept it off the network.
func (r Record) SentNothing() bool { return r.SentTo == "" && r.Watched == r.EffectsStarted }

// HasRoomFor reports whether a list of hosts would take one more.
func HasRoomFor(list []string, host string) bool {
	return len(list) < maxHosts && !slices.Contains(list, host)
}

func withHost(list []string, host string) []string {
	if !HasRoomFor(list, host) {
		return list
	}
	return append(slices.Clip(list), host)
}

// logInterruptedSend logs the host that an attempt had sent to, which did not live to do so itself.
func (m *member) logInterruptedSend() {
	if m.SentTo != "" && HasRoomFor(m.Hosts.Reached, m.SentTo) {
		m.log(0, m.Step.Turn, belay.HostReached{Host: m.SentTo})
	}
}

// adopt gives the run other settings, and logs it if they open more of the network.
func (m *member) adopt(s Settings) {
	m.Adopt(s)
	if s.Granted != nil {
		m.log(0, m.Turns, *s.Granted)
	}
}
