package calls

import (
	"context"
	"fmt"
	"slices"

	"github.com/belay/belay/internal/base/hosts"
	"github.com/belay/belay/internal/runtime/attempt"
	"github.com/belay/belay/internal/runtime/egress"
	"github.com/belay/belay/internal/store/state"
	"github.com/belay/belay/internal/tools"
)

// maxProblems is how many hosts one result names.
const maxProblems = 10

// Notes says what the environment has done to the run's commands since it was last called, which
// their own output does not explain: refused a host, killed a process, started a service again.
func Notes(a *attempt.Attempt) (notes []string) {
	s := a.Session
	problems := s.Traffic.Problems()
	for _, use := range problems[:min(len(problems), maxProblems)] {
		notes = append(notes, use.String())
		if use.Outcome == egress.Refused {
			a.Out.Hint = s.Mask.Hide(fmt.Sprintf("a command was refused %s, which --allow %[1]s opens", use.Host))
		}
	}
	refused := slices.ContainsFunc(problems, func(use egress.Use) bool { return use.Outcome == egress.Refused })
	if refused && a.Out.State.Turn > 0 && !a.Record.IsChild() && offers(a.Spec, tools.AccessName) {
		notes = append(notes, "if the task cannot do without a host, "+tools.AccessName+" asks the user for it")
	}
	notes = slices.Concat(notes, s.Exceeded(), s.Services.TakeNotes())
	for i, note := range notes {
		notes[i] = "[" + s.Mask.Hide(note) + "]"
	}
	return notes
}

// grant adds hosts that a person has approved to the run's allow-list.
func grant(ctx context.Context, a *attempt.Attempt, more []string) error {
	ctx, err := a.Hold(ctx)
	if err != nil {
		return err
	}
	spec := a.Spec
	spec.Profile.Allow = slices.Concat(spec.Profile.Allow, more)
	settings, err := state.SaveSpec(ctx, a.Batch, spec)
	settings.Granted = hosts.Widened(a.Spec.Profile, spec.Profile, a.Record.Answer.By)
	a.Out.Settings = &settings
	return err
}
