// Package patch reads the patches that OpenAI's models write for their tool apply_patch.
package patch

import (
	"errors"
	"fmt"
	"strings"
)

// An Action is what a patch does to a file.
type Action string

// The actions, as a patch spells them.
const (
	Add    Action = "Add File"
	Update Action = "Update File"
	Delete Action = "Delete File"
)

// A File is the part of a patch for one file.
type File struct {
	Action Action
	Path   string
	// MoveTo, if set, is the new path of a file that is updated.
	MoveTo string
	// Hunks holds one for a new file, unless that is empty.
	Hunks []Hunk
}

// A Hunk is one change, with the lines around it.
type Hunk struct {
	// After holds lines that come before it in the file, such as the heads of a class and a method.
	After []string
	Lines []Line
	// AtEnd says that its last line is the file's.
	AtEnd bool
	// Numbered says that it has the line numbers of another kind of diff, which are not read.
	Numbered bool
}

// A Line has no line end.
type Line struct {
	// Mark is '+' for a line that is added, '-' for one that is removed, and ' ' for one that stays.
	Mark byte
	Text string
}

// Without returns the text of the hunk's lines, but for those with a mark.
func (h Hunk) Without(mark byte) (lines []string) {
	for _, line := range h.Lines {
		if line.Mark != mark {
			lines = append(lines, line.Text)
		}
	}
	return lines
}

// Parse reads a patch. Its error is written for the model.
func Parse(patch string) ([]File, error) {
	var files []File
	begun, number := false, 0
	for line := range strings.Lines(patch) {
		number++
		line = strings.TrimSuffix(strings.TrimSuffix(line, "\n"), "\r")
		var err error
		switch {
		case !begun: // a model may put a shell's words or a fence around it
			begun = strings.TrimSpace(line) == "*** Begin Patch"
		case strings.TrimRight(line, " ") == "*** End Patch":
			return files, check(files)
		case strings.HasPrefix(line, "*** "):
			files, err = addHeader(files, strings.TrimPrefix(line, "*** "))
		case len(files) > 0:
			err = files[len(files)-1].addLine(line)
		case strings.TrimSpace(line) != "":
			err = errors.New("it comes before any line like *** Update File: PATH")
		}
		if err != nil {
			return nil, fmt.Errorf("line %d of the patch, %.80q: %w", number, line, err)
		}
	}
	return nil, errors.New("a patch starts with the line *** Begin Patch, and ends with *** End Patch")
}

func addHeader(files []File, header string) ([]File, error) {
	name, path, _ := strings.Cut(header, ":")
	name, path = strings.TrimSpace(name), strings.TrimSpace(path)
	if action := Action(name); path != "" && (action == Add || action == Update || action == Delete) {
		return append(files, File{Action: action, Path: path}), nil
	}
	if len(files) > 0 {
		switch file := &files[len(files)-1]; {
		case name == "Move to" && path != "" && file.Action == Update:
			if path != file.Path {
				file.MoveTo = path
			}
			return files, nil
		case name == "End of File" && len(file.Hunks) > 0:
			file.Hunks[len(file.Hunks)-1].AtEnd = true
			return files, nil
		}
	}
	return nil, errors.New("the headers are Add File: PATH, Delete File: PATH and Update File: PATH, which Move to: PATH may follow")
}

func (f *File) addLine(line string) error {
	after, startsHunk := strings.CutPrefix(line, "@@")
	switch {
	case f.Action == Delete && line == "":
		return nil
	case f.Action == Delete:
		return errors.New("a file that is deleted takes no lines")
	case f.Action == Add && line != "" && line[0] != '+':
		return errors.New("each line of a new file starts with +")
	case line == "":
		line = " " // models leave out the mark of an empty line
	case !startsHunk && !strings.ContainsRune("+- ", rune(line[0])):
		return errors.New("each line of a change starts with a space, - or +")
	}
	if len(f.Hunks) == 0 || startsHunk && len(f.Hunks[len(f.Hunks)-1].Lines) > 0 {
		f.Hunks = append(f.Hunks, Hunk{})
	}
	hunk, after := &f.Hunks[len(f.Hunks)-1], strings.TrimSpace(after)
	switch {
	case !startsHunk:
		hunk.Lines = append(hunk.Lines, Line{line[0], line[1:]})
	case strings.HasPrefix(after, "-") && strings.Contains(after, "@@"):
		hunk.Numbered = true
	case after != "" && after != "@@":
		hunk.After = append(hunk.After, after)
	}
	return nil
}

func check(files []File) error {
	if len(files) == 0 {
		return errors.New("the patch names no file")
	}
	for _, f := range files {
		if f.Action == Update && len(f.Hunks) == 0 && f.MoveTo == "" {
			return fmt.Errorf("the patch has no change for %s", f.Path)
		}
	}
	return nil
}
