package run

import (
	"slices"
	"time"

	"github.com/belay/belay"
)

// A NewChild is a run for a commit to create, with the events that open its log.
type NewChild struct {
	Record Record
	Events []belay.EventData
}

// A ChildCommand is what a commit does to one of the run's children.
type ChildCommand struct {
	Child string
	// Message, if set, is sent to the child. Otherwise the child is cancelled.
	Message      *Message
	CancelReason string
}

// IsOpenParentOf tells a child's open parent from one that has ended, or that only has its id.
func (r Record) IsOpenParentOf(child Record) bool {
	return child.IsChild() && child.Parent == r.ID && !r.Status.Ended() && !r.Created.After(child.Created)
}

// CheckRemoval returns an error unless a run can be removed. Parent is zero if it has none.
func CheckRemoval(rec, parent Record) error {
	switch {
	case !rec.Status.Ended():
		return WrongState("run %s is %s; end it first with `belay cancel %[1]s`", rec.ID, rec.Status)
	case parent.IsOpenParentOf(rec):
		return WrongState("run %s works for run %s, which is %s and may yet need it", rec.ID, parent.ID, parent.Status)
	}
	return nil
}

// CancelChildren cancels the open children of a run that is ending.
type CancelChildren struct {
	Fence
	Reason string
}

func (c CancelChildren) apply(m *member) error {
	m.cancelChildren(c.Reason)
	return nil
}

func (m *member) cancelChildren(reason string) {
	for _, child := range m.openChildren() {
		child.cancel(reason)
	}
}

func (m *member) openChildren() (children []*member) {
	f := m.family
	ids, err := f.world.OpenChildren(m.Record)
	for _, id := range read(f, ids, err) {
		if child, found := f.find(id); found {
			children = append(children, f.add(child))
		}
	}
	return children
}

// parent returns the open parent of a child, or nil.
func (m *member) parent() *member {
	if m.IsChild() {
		if parent, _ := m.family.find(m.Parent); parent.IsOpenParentOf(m.Record) {
			return m.family.add(parent)
		}
	}
	return nil
}

// withAncestors returns the run, and each open run that it works for.
func (m *member) withAncestors() (all []*member) {
	for ; m != nil; m = m.parent() {
		all = append(all, m)
	}
	return all
}

func (f *family) allOpen(ids []string) bool {
	return !slices.ContainsFunc(ids, func(id string) bool {
		rec, found := f.find(id)
		return !found || rec.Status.Ended()
	})
}

func (m *member) createChild(c NewChild) {
	c.Record.Created, c.Record.Span = m.Created.Add(time.Duration(m.Seq)), Span{Trace: m.Span.Trace, Parent: m.Span.ID}
	child := m.family.create(c.Record, c.Events)
	child.Paused, child.ParentEpoch, child.Owner, child.OwnerID = m.Paused, m.Epoch, m.Owner, m.OwnerID
	m.Head.Children = append(m.Head.Children, child.Launch())
}

func (m *member) commandChild(c ChildCommand) error {
	child, found := m.family.find(c.Child)
	open := found && !child.Status.Ended()
	switch {
	case open && c.Message != nil:
		return m.family.add(child).follow(Order{Message: c.Message})
	case open:
		m.family.add(child).cancel(c.CancelReason)
	case c.Message != nil:
		return ErrChildEnded
	}
	return nil
}

// reportToParent passes on that a child has ended, or that what it waits for has changed.
func (m *member) reportToParent() {
	was := m.reported
	sameRequest := func(a, b belay.InputRequested) bool { return a.ID == b.ID }
	if m.Status.Ended() == was.Status.Ended() && m.WaitReason == was.WaitReason && slices.EqualFunc(m.Requests, was.Requests, sameRequest) {
		return
	}
	m.reported = m.Record
	parent := m.parent()
	if parent == nil || parent.CancelReason != "" {
		return
	}
	parent.Requests = slices.DeleteFunc(slices.Clone(parent.Requests), func(r belay.InputRequested) bool {
		return was.findRequest(r.ID) >= 0 && m.findRequest(r.ID) < 0
	})
	for _, request := range m.Requests {
		if parent.findRequest(request.ID) < 0 {
			parent.log(0, parent.Turns, request)
		}
	}
	if m.Status.Ended() && slices.Contains(parent.Joining, m.ID) {
		parent.Joining = nil
	}
	parent.updateStatus()
	parent.reportToParent()
}

func (r Record) findRequest(id string) int {
	return slices.IndexFunc(r.Requests, func(request belay.InputRequested) bool { return request.ID == id })
}
