package tools

import (
	"context"
	"fmt"
	"strings"
	"unicode/utf8"

	"github.com/belay/belay/internal/base/text"
)

type editArguments struct {
	Path       string `json:"path" jsonschema:"Absolute, or relative to where commands start."`
	Old        string `json:"old" jsonschema:"The exact text to replace. It must occur once in the file."`
	New        string `json:"new" jsonschema:"The text to put in its place."`
	ReplaceAll bool   `json:"replace_all,omitempty" jsonschema:"Replace old wherever it occurs."`
}

func editTool() Tool {
	return Define("edit", "Replace one piece of text in a file.", Writes, edit)
}

func edit(ctx context.Context, scope Scope, args editArguments) (Result, error) {
	args.Old = toLF(args.Old)
	switch args.Old {
	case "":
		return Failf("old is empty. Use write to create a file."), nil
	case toLF(args.New):
		return Failf("old and new are the same, but for any line ends, which only a command can change."), nil
	}
	data, err := readFile(ctx, scope, args.Path)
	if err != nil {
		return Result{}, err
	}
	file := decodeFile(data)
	if file.binary {
		return binaryFile(args.Path, data), nil
	}
	if where := file.notUTF8(); where != "" && !isASCII(args.Old+args.New) {
		return Failf("%s %s, so old and new can have only ASCII characters. For others, use a command, such as iconv.", args.Path, where), nil
	}
	edited, result := args.apply(file.text, scope)
	if result.Failed {
		return result, nil
	}
	return result, scope.Workspace.WriteFile(ctx, args.Path, file.encode(edited))
}

func isASCII(s string) bool { return utf8.RuneCountInString(s) == len(s) }

// apply returns the edited text, and what the model is told.
func (e editArguments) apply(content string, scope Scope) (string, Result) {
	lineOf := func(offset int) int { return 1 + strings.Count(content[:offset], "\n") }
	first, last, count := strings.Index(content, e.Old), strings.LastIndex(content, e.Old), strings.Count(content, e.Old)
	switch {
	case count == 0:
		return e.applyLoosely(content, scope)
	case first == last:
		return strings.Replace(content, e.Old, e.New, 1), Result{Output: fmt.Sprintf("Edited %s at line %d.", e.Path, lineOf(first))}
	case !e.ReplaceAll:
		return "", Failf("Ambiguous match: old occurs more than once in %s, first on line %d and last on line %d. Include more of the text around it, or set replace_all.",
			e.Path, lineOf(first), lineOf(last))
	case count*(len(e.New)-len(e.Old)) > maxFile-len(content):
		return "", Failf("With old replaced in %d places, %s would have more than %d MiB.", count, e.Path, maxFile>>20)
	}
	return strings.ReplaceAll(content, e.Old, e.New), Result{Output: fmt.Sprintf("Edited %s in %s, from line %d.", e.Path, text.Count(count, "place"), lineOf(first))}
}

// applyLoosely is apply for an old text that is not in the content as it stands.
func (e editArguments) applyLoosely(content string, scope Scope) (string, Result) {
	if edited, line, ok := replaceIgnoringSpace(content, e.Old, e.New); ok && !e.ReplaceAll {
		return edited, Result{Output: fmt.Sprintf("Edited %s at line %d, where only the white space differed from old.", e.Path, line)}
	}
	return "", Failf("No match for old in %s. Copy the text exactly, with its indentation.%s", e.Path, nearestText(" The nearest text is:\n", content, e.Old, scope))
}

// nearestText returns a heading and the numbered lines of content that are most like wanted, or "" if none are.
func nearestText(heading, content, wanted string, scope Scope) string {
	shown := shownText(content, scope)
	first, count := nearestLines(shown, wanted)
	if count == 0 {
		return ""
	}
	lines, _ := numberLines(shown, first, min(count, maxNearest))
	return heading + strings.Join(lines, "")
}

// maxNearest is how many lines a failed edit shows.
const maxNearest = 40
