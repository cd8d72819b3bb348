package run

import (
	"fmt"
	"slices"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/base/text"
	"github.com/belay/belay/internal/run/step"
)

// MaxReason is the length of a run's reason, in characters.
const MaxReason = 800

const pausing = "pauses after the step in flight"

// childRequests returns the open requests that the run shows on behalf of its children.
func (r Record) childRequests() []belay.InputRequested {
	return slices.DeleteFunc(slices.Clone(r.Requests), func(request belay.InputRequested) bool { return request.Run == r.ID })
}

// needFromPerson says what the run itself must wait for a person to do, or "".
func (r Record) needFromPerson() string {
	own := slices.IndexFunc(r.Requests, func(request belay.InputRequested) bool { return request.Run == r.ID })
	switch {
	case len(r.Edits) > 0: // which it takes first
	case r.Paused:
		return "paused"
	case own >= 0 && !r.Interrupted():
		return describeRequest(r.Requests[own])
	}
	return ""
}

func describeRequest(r belay.InputRequested) string {
	needs := map[belay.RequestKind]string{belay.Approval: "needs approval: ", belay.Question: "asks: ", belay.Plan: "needs its plan approved: "}
	return needs[r.Kind] + text.Line(r.Text, 200)
}

// updateStatus follows a change to what the run may wait for.
func (m *member) updateStatus() {
	if m.Interrupted() { // the message comes first, so no answer is taken any more
		m.Requests = m.childRequests()
	}
	if m.Head.Next.Kind != step.Wait || m.Step.Fence != "" {
		if m.Paused {
			m.Reason = pausing
		} else if m.Reason == pausing {
			m.Reason = ""
		}
		return
	}
	need := m.needFromPerson()
	if need == "" && m.Joining != nil {
		need = m.needOfChildren()
	}
	if need != "" {
		m.wait(need)
		return
	}
	m.Status, m.Reason, m.WaitReason = belay.Running, "", ""
	if len(m.Joining) == 1 {
		m.Reason = "waits for its child " + m.Joining[0]
	} else if m.Joining != nil {
		m.Reason = fmt.Sprintf("waits for %d children", len(m.Joining))
	}
}

// needOfChildren says what one of the children that the run waits for needs from a person, or "".
func (m *member) needOfChildren() string {
	if requests := m.childRequests(); len(requests) > 0 {
		return "its child " + requests[0].Run + " " + describeRequest(requests[0])
	}
	for _, id := range m.Joining {
		if child, _ := m.family.find(id); child.WaitReason != "" {
			return text.Line("its child "+id+" waits: "+child.WaitReason, MaxReason)
		}
	}
	return ""
}

// wait marks the run as waiting for a person, and logs that once for each reason.
func (m *member) wait(reason string) {
	m.Status, m.Reason = belay.Waiting, reason
	if m.WaitReason != reason {
		m.WaitReason = reason
		m.log(0, m.Turns, belay.RunWaiting{Reason: reason})
	}
}
