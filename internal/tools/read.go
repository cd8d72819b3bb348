package tools

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/belay/belay/internal/base/text"
	"github.com/belay/belay/internal/model"
)

const (
	// One read returns at most this many lines, bytes, and bytes of a line.
	defaultLines = 2000
	maxRead      = 64 << 10
	maxLine      = 4 << 10
)

type readArguments struct {
	Path   string `json:"path" jsonschema:"Absolute, or relative to where commands start."`
	Offset int    `json:"offset,omitempty" jsonschema:"The first line to return, counting from 1."`
	Limit  int    `json:"limit,omitempty" jsonschema:"How many lines to return. Default 2000."`
}

func readTool() Tool {
	return Define("read", "Read a text file, or look at an image. Each line comes with its number and a tab in front, which are not part of the file.", Reads, read)
}

func read(ctx context.Context, scope Scope, args readArguments) (Result, error) {
	if args.Offset < 0 || args.Limit < 0 {
		return Failf("offset and limit cannot be negative."), nil
	}
	data, err := readFile(ctx, scope, args.Path)
	if err != nil {
		return Result{}, err
	}
	if image, description, err := model.NewImage(data); err == nil {
		return Result{Output: fmt.Sprintf("%s is an image (%s).", args.Path, description), Images: []model.Image{image}}, nil
	} else if !errors.Is(err, model.ErrNotImage) {
		return Failf("%s cannot be shown: %v.", args.Path, err), nil
	}
	file := decodeFile(data)
	switch {
	case file.binary:
		return binaryFile(args.Path, data), nil
	case file.text == "":
		return Result{Output: "[the file is empty]"}, nil
	}

	first := max(args.Offset, 1)
	lines, total := numberLines(shownText(file.text, scope), first, cmp.Or(args.Limit, defaultLines))
	switch next := first + len(lines); {
	case len(lines) == 0:
		return Failf("%s has only %s.", args.Path, text.Count(total, "line")), nil
	case next <= total:
		lines = append(lines, fmt.Sprintf("[lines %d to %d of %d; read on with offset %d]", first, next-1, total, next))
	}
	if where := file.notUTF8(); where != "" {
		lines = slices.Insert(lines, 0, fmt.Sprintf("[the file %s; \ufffd stands for bytes that cannot be shown]\n", where))
	}
	return Result{Output: strings.Join(lines, "")}, nil
}

func binaryFile(path string, data []byte) Result {
	return Failf("%s is a binary file of %d bytes.", path, len(data))
}

// shownText returns a file's text as the model may see it.
func shownText(content string, scope Scope) string {
	return strings.ToValidUTF8(scope.Mask.Hide(content), "\ufffd")
}

// numberLines returns at most limit lines from the first on, each with its number, and how many the content has.
func numberLines(content string, first, limit int) (lines []string, total int) {
	size := 0
	for line := range strings.Lines(content) {
		total++
		if total < first || len(lines) == limit || size >= maxRead {
			continue
		}
		line = strings.TrimSuffix(line, "\n")
		if len(line) > maxLine {
			line = fmt.Sprintf("%s [the line goes on for %d bytes]", strings.ToValidUTF8(line[:maxLine], ""), len(line)-maxLine)
		}
		line = fmt.Sprintf("%d\t%s\n", total, line)
		lines, size = append(lines, line), size+len(line)
	}
	return lines, total
}
