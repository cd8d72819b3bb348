package view

import (
	"encoding/json"
	"strings"

	"github.com/aymanbagabas/go-udiff"

	"github.com/belay/belay/internal/base/text"
)

const (
	// editLines is how much of an edit's diff is shown.
	editLines = 20
	// maxEdit is the size of the largest edit whose diff is worked out.
	maxEdit = 256 << 10
)

// edit shows the lines that a call of the edit tool has changed.
func (s *Screen) edit(arguments json.RawMessage) {
	var call struct{ Old, New string }
	if len(arguments) > maxEdit || json.Unmarshal(arguments, &call) != nil {
		return
	}
	whole := func(piece string) string {
		if piece == "" {
			return ""
		}
		return strings.TrimSuffix(piece, "\n") + "\n"
	}
	before := whole(call.Old)
	var changed []span
	for _, edit := range udiff.Lines(before, whole(call.New)) {
		for line := range strings.Lines(before[edit.Start:edit.End]) {
			changed = append(changed, span{Red, "  - " + strings.TrimSuffix(line, "\n")})
		}
		for line := range strings.Lines(edit.New) {
			changed = append(changed, span{Green, "  + " + strings.TrimSuffix(line, "\n")})
		}
	}
	for i, line := range changed {
		if i == editLines {
			s.Printf(Dim, "  … %s more", text.Count(len(changed)-i, "line"))
			return
		}
		s.clipped(line)
	}
}
