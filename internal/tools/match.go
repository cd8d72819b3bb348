package tools

import (
	"strings"
	"unicode"
)

// replaceIgnoringSpace replaces the one place in content where whole lines differ from old only
// in the white space at their ends, and returns the number of the first. The replacement is
// indented as the content is. It fails if there is any doubt of the place or the indentation.
func replaceIgnoringSpace(content, old, replacement string) (edited string, line int, ok bool) {
	old, wholeLine := strings.CutSuffix(old, "\n")
	lines, oldLines := strings.Split(content, "\n"), strings.Split(old, "\n")
	all, wanted := trimEach(lines), trimEach(oldLines)
	at := strings.Index(all, wanted)
	if at < 0 || at != strings.LastIndex(all, wanted) || strings.TrimSpace(old) == "" {
		return "", 0, false
	}
	first := strings.Count(all[:at], "\n")
	end := first + len(oldLines)
	levels, ok := pairIndents(oldLines, lines[first:end])
	// One line may have been copied from its first word on, and then says nothing of the lines below.
	if !ok || len(oldLines) == 1 && levels[""] != "" && (strings.Contains(replacement, "\n ") || strings.Contains(replacement, "\n\t")) {
		return "", 0, false
	}
	var out strings.Builder
	for _, line := range lines[:first] {
		out.WriteString(line + "\n")
	}
	for line := range strings.Lines(replacement) {
		indented, ok := levels.reindent(line)
		if !ok {
			return "", 0, false
		}
		out.WriteString(indented)
	}
	if !wholeLine && end < len(lines) {
		out.WriteString("\n")
	}
	return out.String() + strings.Join(lines[end:], "\n"), first + 1, true
}

// trimEach joins lines without the blanks at their ends, and with a newline on both sides of each.
func trimEach(lines []string) string {
	var out strings.Builder
	for _, line := range lines {
		out.WriteString("\n" + strings.Trim(line, blanks))
	}
	return out.String() + "\n"
}

const blanks = " \t"

func cutIndent(line string) (indent, rest string) {
	rest = strings.TrimLeft(line, blanks)
	return line[:len(line)-len(rest)], rest
}

// indents maps each indentation that the model has written to the one that the file has.
type indents map[string]string

// pairIndents fails unless the lines that are level in one text are level in the other.
func pairIndents(written, found []string) (indents, bool) {
	pairs, reverse := indents{}, indents{}
	for i, line := range written {
		from, rest := cutIndent(line)
		to, _ := cutIndent(found[i])
		if rest == "" {
			continue
		}
		if known, seen := pairs[from]; seen && known != to {
			return nil, false
		}
		if known, seen := reverse[to]; seen && known != from {
			return nil, false
		}
		pairs[from], reverse[to] = to, from
	}
	return pairs, true
}

// differ reports whether the model has written any indentation other than the file's.
func (pairs indents) differ() bool {
	for written, found := range pairs {
		if written != found {
			return true
		}
	}
	return false
}

// shiftAlike reports whether every level is known to be off by as much.
func (pairs indents) shiftAlike() bool {
	shifts := map[int]bool{}
	for written, found := range pairs {
		shifts[len(found)-len(written)] = true
	}
	return len(shifts) == 1
}

// reindent indents a line as the file does. A level that is new stays as far below the nearest
// known one, unless that would mix tabs with spaces.
func (pairs indents) reindent(line string) (string, bool) {
	indent, rest := cutIndent(line)
	if rest == "" || rest == "\n" {
		return rest, true
	}
	if _, known := pairs[indent]; !known && !pairs.shiftAlike() {
		return "", false
	}
	for n := len(indent); n >= 0; n-- {
		if known, ok := pairs[indent[:n]]; ok {
			deeper := known + indent[n:]
			return deeper + rest, deeper == known || !strings.Contains(deeper, " ") || !strings.Contains(deeper, "\t")
		}
	}
	return "", false
}

// nearestLines returns the stretch of content that has most words in common with wanted, and is
// as many lines long. Lines count from 1. The count is 0 if nothing is alike.
func nearestLines(content, wanted string) (first, count int) {
	known := map[string]bool{}
	for word := range strings.FieldsFuncSeq(wanted, endsWord) {
		known[word] = true
	}
	length := 1 + strings.Count(strings.TrimSuffix(wanted, "\n"), "\n")
	var scores []int
	best, sum := 0, 0
	for line := range strings.Lines(content) {
		score := 0
		for word := range strings.FieldsFuncSeq(line, endsWord) {
			if known[word] {
				score += 2 * len(word)
			} else {
				score -= len(word)
			}
		}
		scores, sum = append(scores, score), sum+score
		if len(scores) > length {
			sum -= scores[len(scores)-1-length]
		}
		if sum > best {
			best, first, count = sum, max(1, len(scores)-length+1), length
		}
	}
	return first, count
}

func endsWord(r rune) bool { return !unicode.IsLetter(r) && !unicode.IsDigit(r) }
