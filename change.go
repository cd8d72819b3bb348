package belay

// A FileChange is one file or link that differs between two checkpoints.
type FileChange struct {
	// Path is relative to the top of the workspace.
	Path string     `json:"path"`
	Kind ChangeKind `json:"kind"`
	// Added and Removed count lines. They are 0 for a binary file.
	Added   int  `json:"added"`
	Removed int  `json:"removed"`
	Binary  bool `json:"binary,omitempty"`
}

// A ChangeKind says what happened to a file.
type ChangeKind string

// The kinds of change.
const (
	Added    ChangeKind = "added"
	Modified ChangeKind = "modified"
	Deleted  ChangeKind = "deleted"
)
