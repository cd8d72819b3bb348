package run

import (
	"slices"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/run/step"
)

// An Edit is what a person has done in a run's environment, until a step takes it into the run's state.
type Edit struct {
	belay.Edited
	// Snapshot holds the files as they left them. It is empty if a step was at work on the files,
	// and their changes then stand or fall with that step's.
	Snapshot string `json:"snapshot,omitempty"`
	// Merge is set for commits that are to be merged, whose objects the snapshot has.
	Merge *Merge `json:"merge,omitempty"`
}

// A Merge brings commits from outside into a run's repository.
type Merge struct {
	// Onto is a commit with all of the run's work so far.
	Onto     string   `json:"onto"`
	Branches []Branch `json:"branches"`
}

// A Branch is a name and the commit that it has.
type Branch struct {
	Name   string `json:"name"`
	Commit string `json:"commit"`
}

// RecordEdit has a run take an edit before any other step. Its snapshot is kept only if it
// follows from the run's files as they were read. It is refused with [ErrChanged] if the run has ended.
type RecordEdit struct {
	AsRead Record
	Edit   Edit
}

func (c RecordEdit) apply(m *member) error {
	if m.Status.Ended() || m.CancelReason != "" || m.Epoch != c.AsRead.Epoch {
		return ErrChanged
	}
	leavesFiles := slices.Contains([]step.Kind{step.Model, step.Compact, step.Wait, step.Resume}, m.Head.Next.Kind)
	if m.Head.State != c.AsRead.Head.State || m.Step.Fence != "" && !leavesFiles {
		c.Edit.Snapshot = ""
	}
	m.Edits, m.Joining = append(slices.Clip(m.Edits), c.Edit), nil
	m.updateStatus()
	return nil
}

// EditedFiles returns the snapshot of the latest edit that has one, or else files.
func (r Record) EditedFiles(files string) string {
	for _, edit := range r.Edits {
		if edit.Snapshot != "" {
			files = edit.Snapshot
		}
	}
	return files
}

// takesEdits reports whether the commit is that of a step which has dealt with the edits that it found.
func (c Commit) takesEdits() bool {
	return c.Began.Head.Next.Kind == step.Edit && c.Next.Kind != step.Edit && c.Finished == nil
}
