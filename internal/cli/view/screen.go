// Package view shows runs to people. Whatever came from a user, a model or a
// tool is made printable on its way through.
package view

import (
	"fmt"
	"io"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/clipperhouse/displaywidth"
	"golang.org/x/term"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/base/text"
)

// A Style is the parameters of a terminal's "select graphic rendition".
type Style string

// The styles in use.
const (
	Plain  Style = ""
	Bold   Style = "1"
	Dim    Style = "2"
	Red    Style = "31"
	Green  Style = "32"
	Yellow Style = "33"
	Cyan   Style = "36"
)

func styleOf(status belay.Status) Style {
	switch status {
	case belay.Completed:
		return Green
	case belay.Failed:
		return Red
	case belay.Pending, belay.Running:
		return Cyan
	default:
		return Yellow
	}
}

func styleOfRun(status belay.Status, outcome belay.Outcome) Style {
	if outcome == belay.Partial || outcome == belay.Blocked {
		return Yellow
	}
	return styleOf(status)
}

// A Screen is an output stream. It colours and redraws only on a terminal, and
// may be used from many goroutines.
type Screen struct {
	w        io.Writer
	fd       int
	terminal bool
	colour   bool

	mu        sync.Mutex
	midline   bool // streamed text has left a line open
	transient bool // the open line is to be overwritten
	writes    int  // counts all but the redraws of keepFlashing
}

// NewScreen returns a screen that writes to w.
func NewScreen(w io.Writer) *Screen {
	s := &Screen{w: w}
	if f, ok := w.(*os.File); ok {
		s.fd = int(f.Fd())
		s.terminal = term.IsTerminal(s.fd)
		s.colour = s.Redraws() && os.Getenv("NO_COLOR") == ""
	}
	return s
}

// IsTerminal reports whether a person is reading.
func (s *Screen) IsTerminal() bool { return s.terminal }

// Redraws reports whether [Screen.Flash] shows anything.
func (s *Screen) Redraws() bool { return s.terminal && os.Getenv("TERM") != "dumb" }

// width returns the columns of the terminal, or a generous number.
func (s *Screen) width() int {
	if columns, _, err := term.GetSize(s.fd); s.terminal && err == nil && columns > 0 {
		return columns
	}
	return 200
}

// A span is text in one style.
type span struct {
	style Style
	text  string
}

func (s *Screen) paint(spans ...span) string {
	var b strings.Builder
	for _, sp := range spans {
		if printable := text.Printable(sp.text); s.colour && sp.style != Plain && printable != "" {
			b.WriteString("\x1b[" + string(sp.style) + "m" + printable + "\x1b[0m")
		} else {
			b.WriteString(printable)
		}
	}
	return b.String()
}

// Printf writes one line.
func (s *Screen) Printf(style Style, format string, args ...any) {
	s.line(span{style, fmt.Sprintf(format, args...)})
}

func (s *Screen) line(spans ...span) { s.write(s.paint(spans...)+"\n", true, false) }

// clipped is line for text that need not be shown beyond the screen's edge.
func (s *Screen) clipped(spans ...span) { s.write(s.clip(spans...)+"\n", true, false) }

func (s *Screen) clip(spans ...span) string {
	room := s.width() - 1
	var fitted []span
	for _, sp := range spans {
		if room <= 0 {
			break
		}
		sp.text = displaywidth.TruncateString(strings.ReplaceAll(text.Printable(sp.text), "\t", "  "), room, "…")
		fitted, room = append(fitted, sp), room-displaywidth.String(sp.text)
	}
	return s.paint(fitted...)
}

// stream writes text that the next piece carries on from.
func (s *Screen) stream(style Style, piece string) {
	s.write(s.paint(span{style, piece}), false, false)
}

// Flash shows a line until anything else is written.
func (s *Screen) Flash(line string) {
	if s.Redraws() {
		s.write(s.clip(span{Dim, line}), true, true)
	}
}

// keepFlashing shows a line afresh every second, until anything else is written. It leaves an open line alone.
func (s *Screen) keepFlashing(line func() string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if !s.Redraws() || s.midline || s.transient {
		return
	}
	writes := s.writes
	var redraw func()
	redraw = func() {
		_, _ = io.WriteString(s.w, eraseLine+s.clip(span{Dim, line()}))
		s.transient = true
		time.AfterFunc(time.Second, func() {
			s.mu.Lock()
			defer s.mu.Unlock()
			if s.writes == writes {
				redraw()
			}
		})
	}
	redraw()
}

const eraseLine = "\r\x1b[2K"

// EndLine ends a line of streamed text, and wipes one that was flashed.
func (s *Screen) EndLine() { s.write("", true, false) }

func (s *Screen) write(output string, ownLine, transient bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	lead := ""
	if s.transient {
		lead = eraseLine
	} else if s.midline && ownLine {
		lead = "\n"
	}
	_, _ = io.WriteString(s.w, lead+output)
	s.transient, s.writes = transient, s.writes+1
	if ownLine {
		s.midline = false
	} else if output != "" {
		s.midline = !strings.HasSuffix(strings.TrimSuffix(output, "\x1b[0m"), "\n")
	}
}

const (
	barWidth = 24
	// barDelay keeps a quick operation from showing a bar at all.
	barDelay = 300 * time.Millisecond
	barEvery = 100 * time.Millisecond
)

// Bar returns a function that shows how far a long operation has come.
// It may be called often, and from many goroutines.
func (s *Screen) Bar() func(done, total int64) {
	var due atomic.Int64
	return func(done, total int64) {
		now := time.Now()
		due.CompareAndSwap(0, now.Add(barDelay).UnixNano())
		if at := due.Load(); now.UnixNano() < at || total <= 0 || !due.CompareAndSwap(at, now.Add(barEvery).UnixNano()) {
			return
		}
		filled := int(barWidth * min(done, total) / total)
		s.Flash(fmt.Sprintf("%s%s %d%% of the files", strings.Repeat("█", filled), strings.Repeat("░", barWidth-filled), 100*min(done, total)/total))
	}
}
