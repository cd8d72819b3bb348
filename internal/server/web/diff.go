package web

import (
	"path"
	"strings"
	"time"

	"github.com/alecthomas/chroma/v2"
	"github.com/alecthomas/chroma/v2/lexers"
	"github.com/aymanbagabas/go-udiff"

	"github.com/belay/belay/internal/base/text"
)

const (
	contextLines = 3
	// A text has no colours if it is larger than maxColoured, and none after colourTime.
	maxColoured = 256 << 10
	colourTime  = 200 * time.Millisecond
)

// The classes of lines, beside that of one which is the same on both sides.
const (
	added   = "add"
	removed = "del"
	hunk    = "hunk"
)

// A line is one of a diff.
type line struct {
	Class string
	// Number is on the old side for a line that was removed, and otherwise on the new. It may be 0.
	Number int
	Pieces []piece
}

// A piece is text of one colour.
type piece struct{ Class, Text string }

// diffLines returns the hunks between two texts of a file.
func diffLines(name, before, after string) (lines []line) {
	diff, err := udiff.ToUnifiedDiff("", "", before, udiff.Lines(before, after), contextLines)
	if err != nil || len(diff.Hunks) == 0 {
		return nil
	}
	lexer := lexers.Match(path.Base(name))
	oldColours, newColours := colour(lexer, before), colour(lexer, after)
	shift := 0
	for _, h := range diff.Hunks {
		oldNumber, newNumber := h.FromLine, h.FromLine+shift
		if oldNumber > 1 {
			lines = append(lines, line{Class: hunk, Pieces: []piece{{Text: "⋯"}}})
		}
		for _, l := range h.Lines {
			content, ended := strings.CutSuffix(l.Content, "\n")
			switch l.Kind {
			case udiff.Delete:
				lines = append(lines, line{removed, oldNumber, oldColours.of("-", oldNumber, content)})
				oldNumber++
			case udiff.Insert:
				lines = append(lines, line{added, newNumber, newColours.of("+", newNumber, content)})
				newNumber++
			case udiff.Equal:
				lines = append(lines, line{"", newNumber, newColours.of(" ", newNumber, content)})
				oldNumber, newNumber = oldNumber+1, newNumber+1
			}
			if !ended && l.Kind != udiff.Equal {
				lines = append(lines, line{Class: hunk, Pieces: []piece{{Text: "No newline at the end"}}})
			}
		}
		shift = newNumber - oldNumber
	}
	return lines
}

// colours holds the pieces of the first lines of a text.
type colours [][]piece

func colour(lexer chroma.Lexer, source string) colours {
	if lexer == nil || source == "" || len(source) > maxColoured {
		return nil
	}
	next, err := lexer.Tokenise(&chroma.TokeniseOptions{State: "root"}, source)
	all := colours{nil}
	for deadline := time.Now().Add(colourTime); err == nil && time.Now().Before(deadline); {
		token := next()
		if token == chroma.EOF {
			break
		}
		for part := range strings.Lines(token.Value) {
			content, ended := strings.CutSuffix(part, "\n")
			last := &all[len(all)-1]
			if n := len(*last); n > 0 && (*last)[n-1].Class == classOf(token.Type) {
				(*last)[n-1].Text += content
			} else {
				*last = append(*last, piece{classOf(token.Type), content})
			}
			if ended {
				all = append(all, nil)
			}
		}
	}
	return all
}

func classOf(t chroma.TokenType) string {
	switch {
	case t.InCategory(chroma.Keyword), t == chroma.NameTag:
		return "keyword"
	case t.InCategory(chroma.Comment):
		return "remark"
	case t.InSubCategory(chroma.String):
		return "string"
	case t.InSubCategory(chroma.Number):
		return "number"
	case t == chroma.NameFunction, t == chroma.NameClass, t == chroma.NameBuiltin:
		return "name"
	}
	return ""
}

// of returns a sign and the pieces of a line. It has colours only if those spell out its very content.
func (c colours) of(sign string, number int, content string) []piece {
	pieces, rest := []piece{{Text: sign}}, content
	if number <= len(c) {
		for _, p := range c[number-1] {
			after, matches := strings.CutPrefix(rest, p.Text)
			if !matches {
				break
			}
			pieces, rest = append(pieces, piece{p.Class, text.Exact(p.Text)}), after
		}
	}
	return append(pieces, piece{Text: text.Exact(rest)})
}
