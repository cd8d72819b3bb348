package calls

import (
	"encoding/json"
	"errors"
	"fmt"
	"sync/atomic"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/base/text"
	"github.com/belay/belay/internal/runtime/attempt"
	"github.com/belay/belay/internal/tools"
)

// The limits on the custom events of one call or hook.
const (
	maxCustomSize   = 1 << 20
	maxCustomEvents = 10_000
)

// Scope returns what the call or hook with an id may use.
func Scope(a *attempt.Attempt, id string) tools.Scope {
	s, mask, modelID := a.Session, a.Session.Mask, a.Spec.Profile.Model
	var emitted atomic.Int64
	notes := func() []string { return Notes(a) }
	return tools.Scope{Temp: s.Paths().Temp, Offline: s.Offline() && !s.Access.Network, Notes: notes, Mask: mask, Answer: a.Record.Answer, Scope: belay.Scope{
		Run: a.Record.ID, Turn: a.Out.State.Turn, Model: modelID, Metadata: a.Spec.Profile.Metadata, Workspace: s.Workspace, Top: s.Paths().Top,
		Progress: func(line string) {
			a.Stream.Emit(belay.ToolProgress{ID: id, Line: text.Line(mask.Hide(line), tools.MaxProgress)})
		},
		Emit: func(name string, value any) error {
			encoded, err := json.Marshal(value)
			switch {
			case err != nil:
			case name == "" || len(name)+len(encoded) > maxCustomSize:
				err = errors.New("it must have a name, and at most 1 MiB")
			case emitted.Add(1) > maxCustomEvents:
				err = errors.New("there have been too many")
			}
			if err != nil {
				return fmt.Errorf("emit the event %.100q: %w", name, err)
			}
			a.Stream.Emit(belay.Custom{Name: mask.Hide(name), Value: mask.HideJSON(encoded), Model: modelID})
			return nil
		},
	}}
}
