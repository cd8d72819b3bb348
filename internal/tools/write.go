package tools

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"strings"

	"github.com/belay/belay/internal/base/secret"
	"github.com/belay/belay/internal/base/text"
)

type writeArguments struct {
	Path    string `json:"path" jsonschema:"Absolute, or relative to where commands start."`
	Content string `json:"content" jsonschema:"The whole content of the file."`
}

func writeTool() Tool {
	return Define("write", "Create a file, with its directories, or replace all of its content.", Writes, write)
}

func write(ctx context.Context, scope Scope, args writeArguments) (Result, error) {
	// A file that read cannot open has nothing that the model means to keep.
	before, err := readFile(ctx, scope, args.Path)
	if _, unreadable := errors.AsType[*fs.PathError](err); err != nil && !unreadable || errors.Is(err, errTilde) {
		return Result{}, err
	}
	file, data := decodeFile(before), []byte(args.Content)
	switch where := file.notUTF8(); {
	case file.binary:
	case where != "":
		return Failf("%s %s, and write would change its encoding. Use edit or a command, or remove the file first.", args.Path, where), nil
	case strings.Contains(args.Content, secret.Hidden) && scope.Mask.Finds([]byte(file.text)):
		return Failf("%s holds a secret, which write would replace with %s. Use edit on the other lines.", args.Path, secret.Hidden), nil
	default:
		data = file.encode(args.Content)
	}
	output := fmt.Sprintf("Wrote %s to %s.", text.Count(len(data), "byte"), args.Path)
	if string(data) != args.Content {
		output += " The file keeps its encoding and line ends."
	}
	return Result{Output: output}, scope.Workspace.WriteFile(ctx, args.Path, data)
}
