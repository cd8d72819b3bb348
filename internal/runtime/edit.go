package runtime

import (
	"cmp"
	"context"
	"fmt"
	"strings"

	"github.com/belay/belay/internal/base/text"
	"github.com/belay/belay/internal/runtime/attempt"
)

// maxNamed is how many changed files the model is told of.
const maxNamed = 30

// takeEdits is the step that makes what people have done in the environment part of the run's state, and tells the model.
func takeEdits(ctx context.Context, a *attempt.Attempt) error {
	before := a.Out.State.Workspace
	if err := a.Files.PrepareAt(ctx, a.Record.EditedFiles(before)); err != nil {
		return err
	}
	a.Files.TouchOnly() // what a service sends meanwhile is no effect of the call that is due
	merged, err := mergeEdits(ctx, a)
	if err != nil {
		return err
	}
	undone, err := a.Files.Keep(ctx, a.Files.Frozen())
	if err != nil {
		return err
	}
	set, err := a.Files.ChangesSince(ctx, before)
	changed := set.Ignored
	for _, change := range set.Changes {
		changed = append(changed, change.Path)
	}

	lines := []string{"The user has worked in your environment:"}
	for _, edit := range a.Record.Edits {
		a.Out.Log(edit.Edited)
		lines = append(lines, "- "+edit.What)
	}
	told := cmp.Or(merged, strings.Join(lines, "\n"))
	switch {
	case undone != "":
		told += "\nTheir changes to the files were rolled back, because " + undone + "."
	case len(changed) > 0:
		told += fmt.Sprintf("\nThese files have changed: %s. Keep the user's changes, and read a file again before you edit it.", text.List(changed, maxNamed))
	case merged == "":
		told += "\nThey may have changed files during your last calls. Read a file again before you edit it."
	}
	a.Out.Tell(told)
	a.Out.Checkpoints = a.Out.State.Workspace != before && len(a.Out.Pending()) == 0 && !a.Out.State.Agent.MidTurn && !a.Session.InSetup(a.Out.State)
	return err
}
