package view

import (
	"encoding/json"
	"strings"

	"github.com/aymanbagabas/go-udiff"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/base/patch"
	"github.com/belay/belay/internal/base/text"
	"github.com/belay/belay/internal/model"
)

const (
	// editLines is how much of an edit's diff is shown.
	editLines = 20
	// maxEdit is the size of the largest edit whose diff is worked out.
	maxEdit = 256 << 10
)

// edit shows the lines that a call has changed, if it is one of edit or apply_patch.
func (s *Screen) edit(call belay.ToolCall) {
	var changed []span
	switch {
	case len(call.Arguments) > maxEdit:
	case call.Name == "edit":
		changed = editedLines(call.Arguments)
	default:
		changed = patchedLines(model.PatchOf(call.Name, call.Arguments))
	}
	for i, line := range changed {
		if i == editLines {
			s.Printf(Dim, "  … %s more", text.Count(len(changed)-i, "line"))
			return
		}
		s.clipped(line)
	}
}

func removedLine(line string) span { return span{Red, "  - " + strings.TrimSuffix(line, "\n")} }
func addedLine(line string) span   { return span{Green, "  + " + strings.TrimSuffix(line, "\n")} }

func editedLines(arguments json.RawMessage) (changed []span) {
	var call struct{ Old, New string }
	_ = json.Unmarshal(arguments, &call) // then nothing is shown
	whole := func(piece string) string {
		if piece == "" {
			return ""
		}
		return strings.TrimSuffix(piece, "\n") + "\n"
	}
	before := whole(call.Old)
	for _, edit := range udiff.Lines(before, whole(call.New)) {
		for line := range strings.Lines(before[edit.Start:edit.End]) {
			changed = append(changed, removedLine(line))
		}
		for line := range strings.Lines(edit.New) {
			changed = append(changed, addedLine(line))
		}
	}
	return changed
}

func patchedLines(files []patch.File) (changed []span) {
	for _, f := range files {
		if len(files) > 1 && len(f.Hunks) > 0 {
			changed = append(changed, span{Dim, "  " + f.Path + ":"})
		}
		for _, hunk := range f.Hunks {
			for _, line := range hunk.Lines {
				switch line.Mark {
				case '-':
					changed = append(changed, removedLine(line.Text))
				case '+':
					changed = append(changed, addedLine(line.Text))
				}
			}
		}
	}
	return changed
}
