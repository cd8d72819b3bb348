package tools

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"strings"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/base/patch"
)

// PatchName is the name of the tool that [Patch] returns.
const PatchName = "apply_patch"

type patchArguments struct {
	Input string `json:"input" jsonschema:"The whole patch."`
}

const patchDescription = `Add, change, move or delete files with a patch like this one. If any part does not match, no file is changed.

*** Begin Patch
*** Add File: docs/new.md
+Every line starts with a plus.
*** Update File: src/cart.py
*** Move to: src/basket.py
@@ def total(items):
     price = 0
-    for item in items[1:]:
+    for item in items:
         price += item.price
*** Delete File: old.txt
*** End Patch

Move to is optional. Start each change with @@, and give about three unchanged lines before and after it. ` +
	`Where those are not unique, name the function or class after the @@. Keep the changes to a file in order.`

// Patch returns the tool that takes the place of edit for a model that was trained on it.
func Patch() Tool {
	return defineCall(PatchName, patchDescription, Writes, func(args patchArguments) (Call, error) {
		files, err := patch.Parse(args.Input)
		call := Call{Run: func(ctx context.Context, scope Scope) (Result, error) {
			return applyPatch(ctx, scope, files)
		}}
		standsFor := func(tool, name string) {
			call.StandsFor = append(call.StandsFor, belay.ToolCall{Name: tool, Arguments: Arguments("path", name)})
		}
		for _, f := range files {
			if f.Action == patch.Update {
				standsFor("edit", f.Path)
			} else {
				standsFor("write", f.Path)
			}
			if f.MoveTo != "" {
				standsFor("write", f.MoveTo)
			}
		}
		return call, err
	})
}

func applyPatch(ctx context.Context, scope Scope, files []patch.File) (Result, error) {
	trial := patchPlan{scope, map[string][]byte{}}
	for _, f := range files {
		_, err := trial.add(ctx, f)
		if unfit, ok := errors.AsType[*fs.PathError](err); ok {
			return Failf("No file was changed. Could not patch %.200q: %v", f.Path, unfit.Err), nil
		} else if err != nil {
			return Result{}, err
		}
	}
	var done strings.Builder
	for _, f := range files {
		// It is read again, since an earlier part may have changed it under another name.
		content, err := patchPlan{scope, map[string][]byte{}}.add(ctx, f)
		if err == nil {
			err = save(ctx, scope, f, content)
		}
		if unfit, ok := errors.AsType[*fs.PathError](err); ok {
			return Failf("%sThe rest of the patch was not applied. Could not patch %.200q: %v", &done, f.Path, unfit.Err), nil
		} else if err != nil {
			return Result{}, err
		}
		fmt.Fprintln(&done, describe(f))
	}
	return Result{Output: strings.TrimSpace(done.String())}, nil
}

// A patchPlan works out what a patch does, before anything is written.
type patchPlan struct {
	scope Scope
	// contents holds each file that the patch has come to so far. It is nil for one that is gone.
	contents map[string][]byte
}

// read returns what a file will hold by now, or nil if there will be none.
func (p patchPlan) read(ctx context.Context, name string) ([]byte, error) {
	if content, known := p.contents[path.Clean(name)]; known {
		return content, nil
	}
	content, err := readFile(ctx, p.scope, name)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	return append([]byte{}, content...), err
}

// add plans a part of the patch, and returns the file's new content. If the part does not fit, the error is an [fs.PathError].
func (p patchPlan) add(ctx context.Context, f patch.File) ([]byte, error) {
	content, err := p.read(ctx, f.Path)
	if err == nil {
		content, err = patched(p.scope, f, content)
	}
	p.contents[path.Clean(f.Path)] = content
	if err != nil || f.MoveTo == "" {
		return content, err
	}
	if taken, err := p.read(ctx, f.MoveTo); err != nil {
		return nil, err
	} else if taken != nil {
		return unfit("%s exists already", f.MoveTo)
	}
	p.contents[path.Clean(f.Path)], p.contents[path.Clean(f.MoveTo)] = nil, content
	return content, nil
}

func unfit(format string, args ...any) ([]byte, error) {
	return nil, &fs.PathError{Err: fmt.Errorf(format, args...)}
}

// patched returns a file's content after its part of a patch, or nil if it is deleted.
func patched(scope Scope, f patch.File, before []byte) ([]byte, error) {
	switch {
	case f.Action == patch.Add && len(before) > 0:
		return unfit("it exists already; update it, or replace it with write")
	case f.Action == patch.Add:
		var content []byte
		for _, hunk := range f.Hunks {
			for _, line := range withoutTrailingBlank(hunk).Lines {
				content = append(content, line.Text+"\n"...)
			}
		}
		return append([]byte{}, content...), nil
	case before == nil:
		return unfit("there is no such file")
	case f.Action == patch.Delete:
		return nil, nil
	case len(f.Hunks) == 0:
		return before, nil
	}
	file := decodeFile(before)
	if file.binary {
		return unfit("it is a binary file")
	}
	if where := file.notUTF8(); where != "" && !isASCII(fmt.Sprint(f.Hunks)) {
		return unfit("it %s, so the patch can have only ASCII characters", where)
	}
	edited, err := applyHunks(file.text, f.Hunks)
	if missing, ok := errors.AsType[mismatch](err); ok {
		return unfit("%w%s", err, nearestText("\nThe nearest text is:\n", file.text, missing.lines, scope))
	}
	return file.encode(edited), nil
}

func save(ctx context.Context, scope Scope, f patch.File, content []byte) error {
	if f.Action == patch.Delete {
		return runOnFile(ctx, scope, "rm", f.Path)
	}
	if err := scope.Workspace.WriteFile(ctx, f.Path, content); err != nil || f.MoveTo == "" {
		return err
	}
	if err := scope.Workspace.WriteFile(ctx, f.MoveTo, nil); err != nil { // which makes its directories
		return err
	}
	return runOnFile(ctx, scope, "mv", f.Path, f.MoveTo)
}

// runOnFile runs rm or mv.
func runOnFile(ctx context.Context, scope Scope, program string, paths ...string) error {
	var output Capture
	exit, err := scope.Workspace.Run(ctx, belay.Command{Args: append([]string{program, "-f", "--"}, paths...), Output: &output})
	if err == nil && exit.Code != 0 {
		return &fs.PathError{Op: program, Path: paths[0], Err: errors.New(End(output.Text()))}
	}
	return err
}

func describe(f patch.File) string {
	switch {
	case f.Action == patch.Add:
		return "Added " + f.Path + "."
	case f.Action == patch.Delete:
		return "Deleted " + f.Path + "."
	case f.MoveTo != "":
		return "Moved " + f.Path + " to " + f.MoveTo + "."
	}
	return "Edited " + f.Path + "."
}
