package run_test

import (
	"cmp"
	"slices"

	"github.com/belay/belay/internal/run"
	"github.com/belay/belay/internal/run/step"
)

// A workflow does what the one in package workflows does, and what Temporal does for it.
type workflow struct {
	run   string
	epoch int
	last  step.Result
	// stepping says that a step is scheduled, and attempt is the one that Temporal waits for.
	stepping bool
	attempt  *attempt
	// early holds the attempts that its worker has begun before they were asked for.
	early []*attempt

	nudged, cancelled bool
	interrupt         int
}

// A signal is on its way to a run's latest workflow.
type signal struct {
	run    string
	nudge  step.Nudge
	cancel bool
}

func (w *workflow) ready() bool {
	if w.stepping {
		return w.attempt == nil
	}
	return w.last.Next.Kind != step.Wait || w.nudged || w.cancelled || w.last.Children != nil
}

// stopsStep reports whether the step in flight has been asked to stop.
func (w *workflow) stopsStep() bool {
	return w.interrupt == w.last.Number || w.cancelled && w.last.Next.Kind != step.Finish
}

func (s *simulation) workflowOf(id string) *workflow {
	i := slices.IndexFunc(s.workflows, func(w *workflow) bool { return w.run == id && w.epoch == s.records[id].Epoch })
	if i < 0 {
		return nil
	}
	return s.workflows[i]
}

func (s *simulation) launch(id string) {
	if rec := s.records[id]; s.workflowOf(id) == nil && !rec.Status.Ended() {
		s.workflows = append(s.workflows, &workflow{run: id, epoch: rec.Epoch, last: rec.Position()})
	}
}

func (s *simulation) closeWorkflow(w *workflow) {
	s.workflows = slices.DeleteFunc(s.workflows, func(other *workflow) bool { return other == w })
}

func (s *simulation) advanceWorkflow(w *workflow) {
	switch {
	case w.stepping && w.stopsStep():
		w.stepping = false
	case w.stepping:
		s.ask(w)
	case w.last.Children != nil:
		for _, child := range w.last.Children {
			s.launch(child.Start.Run)
		}
		w.last.Children = nil
	case w.last.Next.Kind == "":
		s.closeWorkflow(w)
	default:
		w.last.Next = w.last.Next.After(w.cancelled, w.nudged)
		w.last.Number++
		w.stepping, w.nudged = true, false
	}
}

func (s *simulation) nudge(rec run.Record) {
	if nudge, due := rec.Nudge(); due {
		s.signals = append(s.signals, signal{run: rec.ID, nudge: nudge})
	}
}

func (s *simulation) deliver(i int) {
	sig := s.signals[i]
	s.signals = slices.Delete(s.signals, i, i+1)
	switch w := s.workflowOf(sig.run); {
	case w == nil:
	case sig.cancel:
		w.cancelled = w.cancelled || s.records[sig.run].CancelReason != ""
	default:
		w.nudged, w.interrupt = true, cmp.Or(sig.nudge.Interrupt, w.interrupt)
	}
}

// reconcile starts the workflows that are missing, and repeats the nudges that may have been lost. It reports whether it did anything.
func (s *simulation) reconcile() bool {
	before := len(s.workflows) + len(s.signals)
	for _, id := range s.ids {
		s.launch(id)
		if rec := s.records[id]; s.lossy && !rec.Status.Ended() {
			s.nudge(*rec)
		}
	}
	return len(s.workflows)+len(s.signals) > before
}
