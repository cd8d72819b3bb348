package project

import (
	"context"
	"fmt"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/files/snapshot"
)

// commandFolders is where agents look for commands. Of two with one name, the later counts.
var commandFolders = []string{".cursor/commands", ".opencode/commands", ".claude/commands"}

var commandCall = regexp.MustCompile(`^\s*/(\w[\w-]*(?::\w[\w-]*)*)(?:\s|\z)`)

// A Call is a prompt that names a command, such as "/review the parser".
type Call struct{ Name, Arguments string }

// ParseCall reports whether a prompt has the form of a call.
func ParseCall(prompt string) (Call, bool) {
	found := commandCall.FindStringSubmatch(prompt)
	if found == nil {
		return Call{}, false
	}
	return Call{Name: found[1], Arguments: strings.TrimSpace(prompt[len(found[0]):])}, true
}

// Expand returns the prompt that a command's text makes of the call.
func (c Call) Expand(command string) (string, error) {
	const placeholder = "$ARGUMENTS"
	places := strings.Count(command, placeholder)
	switch {
	case strings.TrimSpace(command) == "":
		return "", belay.Invalid("the command /%s has no text", c.Name)
	case places > 1 && places*len(c.Arguments) > maxText:
		return "", belay.Invalid("the command /%s repeats its arguments to more than %d MiB", c.Name, maxText>>20)
	case places == 0 && c.Arguments != "":
		command = strings.TrimSpace(command) + "\n\nArguments: " + placeholder
	}
	return strings.TrimSpace(strings.ReplaceAll(command, placeholder, c.Arguments)), nil
}

// Command returns the text of a command or a skill with a name, and its file, which is "" if there is none.
func (p Project) Command(ctx context.Context, name string) (command, from string, _ error) {
	skills, err := p.Skills(ctx)
	if err != nil {
		return "", "", err
	}
	var candidates []string
	for _, skill := range skills.List { // its name need not be its folder's
		if strings.EqualFold(skill.Name, name) {
			candidates = append(candidates, path.Join(skill.path, skillFile))
		}
	}
	for _, dir := range p.dirs() {
		for _, folder := range commandFolders {
			candidates = append(candidates, path.Join(dir, folder, strings.ReplaceAll(name, ":", "/")+".md"))
		}
		for _, folder := range skillFolders {
			candidates = append(candidates, path.Join(dir, folder, name, skillFile))
		}
	}
	for _, candidate := range slices.Backward(candidates) {
		f, err := p.find(ctx, candidate)
		if err != nil {
			return "", "", err
		}
		if f.Kind != snapshot.File {
			continue
		}
		content, err := p.read(ctx, f)
		if err != nil {
			return "", "", belay.Invalid("find the command /%s: %w", name, err)
		}
		_, command = cutFrontMatter(content)
		if path.Base(candidate) == skillFile {
			command = fmt.Sprintf("%s\n\n[the skill's files are in %s, from the top of the repository]", strings.TrimSpace(command), path.Dir(f.path))
		}
		return command, f.path, nil
	}
	return "", "", nil
}
