package tools

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/belay/belay/internal/base/patch"
)

// A mismatch is some lines of a patch that are not in the file.
type mismatch struct{ lines string }

func (m mismatch) Error() string {
	return fmt.Sprintf("these lines are not there, or not after the change before them:\n%.2000s", m.lines)
}

// applyHunks returns a text with changes made. Each is at the first place that fits, after the one before.
func applyHunks(content string, hunks []patch.Hunk) (string, error) {
	var lines, out []string
	if content != "" {
		lines = strings.Split(strings.TrimSuffix(content, "\n"), "\n")
	}
	for _, hunk := range hunks {
		at, err := locate(lines, hunk)
		if err != nil {
			hunk = withoutTrailingBlank(hunk)
			at, err = locate(lines, hunk)
		}
		if err != nil {
			return "", err
		}
		found := lines[at : at+len(hunk.Without('+'))]
		changed, ok := applyHunk(found, hunk)
		if !ok {
			return "", mismatch{strings.Join(hunk.Without('+'), "\n")}
		}
		out, lines = append(append(out, lines[:at]...), changed...), lines[at+len(found):]
	}
	out = append(out, lines...)
	if len(out) > 0 && (content == "" || strings.HasSuffix(content, "\n")) {
		out = append(out, "")
	}
	return strings.Join(out, "\n"), nil
}

// withoutTrailingBlank drops the empty lines with which models set one hunk off from the next.
func withoutTrailingBlank(hunk patch.Hunk) patch.Hunk {
	for len(hunk.Lines) > 0 && hunk.Lines[len(hunk.Lines)-1] == (patch.Line{Mark: ' '}) {
		hunk.Lines = hunk.Lines[:len(hunk.Lines)-1]
	}
	return hunk
}

// locate returns where a hunk starts in some lines.
func locate(lines []string, hunk patch.Hunk) (int, error) {
	from, wanted := 0, hunk.Without('+')
	for _, anchor := range hunk.After {
		n := slices.IndexFunc(lines[from:], func(line string) bool { return strings.Trim(line, blanks) == anchor })
		if n < 0 {
			n = slices.IndexFunc(lines[from:], regexp.MustCompile(`(^|\W)`+regexp.QuoteMeta(strings.ToValidUTF8(anchor, ""))+`(\W|$)`).MatchString)
		}
		if n < 0 && len(wanted) > 0 && isUnique(lines, wanted) { // it may have been passed by the hunk before
			from = 0
			break
		}
		if n < 0 {
			return 0, mismatch{anchor}
		}
		from += n
	}
	switch {
	case len(wanted) == 0 && hunk.Numbered && len(lines) > 0:
		return 0, mismatch{"(line numbers do not count, so give the lines around what you add)"}
	case len(wanted) == 0 && (len(hunk.After) == 0 || hunk.AtEnd):
		return len(lines), nil
	case len(wanted) == 0:
		return from + 1, nil
	case hunk.AtEnd && len(wanted) <= len(lines) && findLines(lines[len(lines)-len(wanted):], wanted) == 0:
		return len(lines) - len(wanted), nil
	}
	if n := findLines(lines[from:], wanted); n >= 0 {
		return from + n, nil
	}
	return 0, mismatch{strings.Join(wanted, "\n")}
}

// findLines returns where lines first have the wanted ones, or else ones that differ only in the blanks at their ends, or -1.
func findLines(lines, wanted []string) int {
	sameText := func(a, b string) bool { return strings.Trim(a, blanks) == strings.Trim(b, blanks) }
	loose := -1
	for at := range len(lines) - len(wanted) + 1 {
		switch here := lines[at : at+len(wanted)]; {
		case slices.Equal(here, wanted):
			return at
		case loose < 0 && slices.EqualFunc(here, wanted, sameText):
			loose = at
		}
	}
	return loose
}

func isUnique(lines, wanted []string) bool {
	first := findLines(lines, wanted)
	return first >= 0 && findLines(lines[first+1:], wanted) < 0
}

// applyHunk returns what becomes of the lines that a hunk has matched. It fails if the indentation is in doubt.
func applyHunk(found []string, hunk patch.Hunk) (changed []string, ok bool) {
	levels, ok := pairIndents(hunk.Without('+'), found)
	if !ok {
		return nil, false
	}
	for _, line := range hunk.Lines {
		switch line.Mark {
		case ' ':
			changed, found = append(changed, found[0]), found[1:]
		case '-':
			found = found[1:]
		default:
			if levels.differ() {
				line.Text, ok = levels.reindent(line.Text)
			}
			if !ok {
				return nil, false
			}
			changed = append(changed, line.Text)
		}
	}
	return changed, true
}
