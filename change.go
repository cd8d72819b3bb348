package belay

import (
	"fmt"
	"time"
)

// A FileChange is one file or link that differs between two checkpoints.
type FileChange struct {
	// Path is relative to the top of the workspace.
	Path string     `json:"path"`
	Kind ChangeKind `json:"kind"`
	// RenamedFrom is only set where renames were asked for.
	RenamedFrom string `json:"renamed_from,omitempty"`
	// Added and Removed count lines. They are 0 for a binary file.
	Added   int  `json:"added"`
	Removed int  `json:"removed"`
	Binary  bool `json:"binary,omitempty"`
	// OldMode and NewMode are a file's permissions in octal, if they have changed.
	OldMode string `json:"old_mode,omitempty"`
	NewMode string `json:"new_mode,omitempty"`
}

// A ChangeKind says what happened to a file.
type ChangeKind string

// The kinds of change.
const (
	Added    ChangeKind = "added"
	Modified ChangeKind = "modified"
	Deleted  ChangeKind = "deleted"
)

// A Commit is a git commit that a run has made.
type Commit struct {
	ID      string `json:"id"`
	Subject string `json:"subject"`
}

// An Apply is one occasion on which a run's changes were taken out of Belay.
type Apply struct {
	// Dir is the directory that was changed, or whose repository got the branch.
	Dir    string `json:"dir"`
	Branch string `json:"branch,omitempty"`
	Turn   int    `json:"turn"`
	// Done is false if it was interrupted, or has been undone only in part.
	Done bool      `json:"done"`
	Time time.Time `json:"time,omitzero"`
}

// A DiffSize is how much a run has changed.
type DiffSize struct {
	Files int `json:"files"`
	// Added and Removed count the lines in the first thousand files.
	Added   int `json:"added"`
	Removed int `json:"removed"`
}

// String describes the size to a person, like "2 files +10 -3".
func (d DiffSize) String() string {
	switch d.Files {
	case 0:
		return "no changes"
	case 1:
		return fmt.Sprintf("1 file +%d -%d", d.Added, d.Removed)
	}
	return fmt.Sprintf("%d files +%d -%d", d.Files, d.Added, d.Removed)
}
