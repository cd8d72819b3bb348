package tools

import (
	"bytes"
	"encoding/json"
	"regexp"
	"strings"
)

// maxEmitted is the length beyond which a line is not kept.
const maxEmitted = 1 << 20

var emitLine = regexp.MustCompile(`(?m)^belay:emit +(\S+) *(.*)\n?`)

// An Emitter reads a command's output, and makes an event of each line like
// "belay:emit NAME VALUE". A value that is not JSON is taken as text.
type Emitter struct {
	Emit func(name string, value any) error
	line []byte
}

func (e *Emitter) Write(p []byte) (int, error) {
	for piece := range bytes.Lines(p) {
		if len(e.line) < maxEmitted {
			e.line = append(e.line, piece...)
		}
		if piece[len(piece)-1] == '\n' {
			e.flush()
		}
	}
	return len(p), nil
}

func (e *Emitter) flush() {
	if found := emitLine.FindSubmatch(e.line); found != nil {
		value := json.RawMessage(bytes.TrimSpace(found[2]))
		if !json.Valid(value) {
			value, _ = json.Marshal(string(value)) // a string cannot fail
		}
		_ = e.Emit(string(found[1]), value) // a command cannot be told of the limits
	}
	e.line = e.line[:0]
}

// Finish takes in a last line that has no end, and returns output without such lines.
func (e *Emitter) Finish(output string) string {
	e.flush()
	return strings.TrimSpace(emitLine.ReplaceAllString(output, ""))
}
