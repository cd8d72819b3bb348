package calls

import (
	"context"
	"path"
	"slices"
	"strings"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/base/digest"
	"github.com/belay/belay/internal/config/permit"
	"github.com/belay/belay/internal/files/project"
	"github.com/belay/belay/internal/model"
	"github.com/belay/belay/internal/runtime/attempt"
)

// maxWords is how many words of a command may be taken for paths.
const maxWords = 100

// TellOfFolders gives the model the instructions of the folders that a call has worked in, unless
// the conversation holds them. So they come again after a compaction has left them out.
func TellOfFolders(ctx context.Context, a *attempt.Attempt, call Bound) error {
	paths := pathsOf(call, a.Session.Place())
	if len(paths) == 0 {
		return nil
	}
	tree, err := digest.Parse(a.Spec.Base)
	if err != nil {
		return err
	}
	p := project.Project{Objects: a.Deps.Objects, Tree: tree, WorkDir: a.Spec.WorkDir, Hidden: func(name string) bool {
		return slices.ContainsFunc(a.Session.Policies, func(rules permit.Policy) bool { return rules.Hides(name, a.Spec.Path) })
	}}
	sections, err := p.InstructionsFor(ctx, paths)
	for _, section := range sections {
		words := a.Session.Mask.Hide(section.String())
		isSection := func(m model.Message) bool { return m.Aside && m.Text() == words }
		if !strings.Contains(a.Spec.Instructions, section.Text) && !slices.ContainsFunc(a.Out.Messages, isSection) && !slices.ContainsFunc(a.Out.State.Queued, isSection) {
			a.Out.Tell(words)
		}
	}
	return err
}

// pathsOf returns the paths that a call may name, from the top of the workspace.
func pathsOf(call Bound, at permit.Place) (paths []string) {
	for _, each := range append([]belay.ToolCall{call.Event()}, call.Action.StandsFor...) {
		if name := pathIn(each); name != "" {
			paths = append(paths, at.Resolve(name))
		}
	}
	if call.Name == "bash" {
		words := strings.FieldsFunc(argument(call.Event(), "command"), func(r rune) bool { return strings.ContainsRune(" \t\n;&|<>()'\"=:", r) })
		for i, word := range words[:min(len(words), maxWords)] {
			name := at.Resolve(word)
			paths = append(paths, name)
			if i > 0 && words[i-1] == "cd" && !path.IsAbs(name) {
				at.WorkDir = name
			}
		}
	}
	return slices.DeleteFunc(paths, path.IsAbs)
}
