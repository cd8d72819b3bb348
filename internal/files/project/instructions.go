package project

import (
	"context"
	"errors"
	"fmt"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/base/digest"
	"github.com/belay/belay/internal/files/snapshot"
)

const (
	// maxImportDepth is how many imports may lead to a file, as in Claude Code.
	maxImportDepth = 5
	// maxMentions is how many words with an @ in one file are looked up.
	maxMentions = 1000
)

// claudeFiles stand in for AGENTS.md in a directory that has none.
var claudeFiles = []string{"CLAUDE.md", ".claude/CLAUDE.md", "CLAUDE.local.md"}

// Instructions is what a repository tells an agent before it starts.
type Instructions struct {
	Text string
	// Taken names the files in Text, and Left those that were seen and are not in it.
	Taken, Left []string
}

// Instructions returns those of each directory from the top down to WorkDir, with what they import.
func (p Project) Instructions(ctx context.Context) (Instructions, error) {
	r := &instructionReader{Project: p, seen: map[string]bool{}, room: maxText}
	for _, dir := range p.dirs() {
		if err := r.addDir(ctx, dir); err != nil {
			return Instructions{}, err
		}
	}
	var texts, taken []string
	for _, section := range r.sections {
		texts, taken = append(texts, section.String()), append(taken, section.Name)
	}
	return Instructions{Text: strings.Join(texts, "\n\n"), Taken: taken, Left: r.left}, nil
}

// A Section is one file of instructions.
type Section struct{ Name, Text string }

func (s Section) String() string {
	return fmt.Sprintf("The project's instructions, from %s:\n\n%s", s.Name, s.Text)
}

// othersCode holds the folders of code that is not the project's, and so has no say in it.
var othersCode = []string{".git", "node_modules", "vendor", "site-packages"}

// InstructionsFor returns those of the directories that lead to some paths, but for the ones
// that [Project.Instructions] has. Each path starts at the top, and need not exist.
func (p Project) InstructionsFor(ctx context.Context, paths []string) ([]Section, error) {
	p.listings = map[digest.Hash][]snapshot.Entry{}
	r := &instructionReader{Project: p, seen: map[string]bool{}, room: maxText}
	done := p.dirs()
	for _, name := range paths {
		dir := "."
		for next := range strings.SplitSeq(name, "/") {
			f, err := r.find(ctx, dir+"/"+next)
			if err != nil {
				return nil, err
			}
			if f.Kind != snapshot.Directory || slices.Contains(othersCode, next) {
				break
			}
			dir = f.path
			if slices.Contains(done, dir) {
				continue
			}
			done = append(done, dir)
			if err := r.addDir(ctx, dir); err != nil && !errors.Is(err, belay.ErrInvalid) { // a file that is too large is no reason to end a run
				return nil, err
			}
		}
	}
	return r.sections, nil
}

type instructionReader struct {
	Project
	sections []Section
	left     []string
	// seen holds the real path of each file that was taken or left.
	seen map[string]bool
	// room is how many more bytes may be imported.
	room int64
}

func (r *instructionReader) addDir(ctx context.Context, dir string) error {
	hasOwn := false
	for i, name := range slices.Concat([]string{"AGENTS.md"}, claudeFiles) {
		name = path.Join(dir, name)
		f, err := r.find(ctx, name)
		switch {
		case err != nil:
			return err
		case f.Kind != snapshot.File:
			continue
		case hasOwn && !r.seen[f.path]:
			r.left = append(r.left, name)
			continue
		case f.Size > maxText:
			return belay.Invalid("%s is larger than the limit of %d MiB", f.path, maxText>>20)
		case strings.EqualFold(f.path, name):
			name = f.path
		}
		before, wasTaken := len(r.sections), r.seen[f.path]
		if err := r.add(ctx, name, f, 0); err != nil {
			return err
		}
		hasOwn = hasOwn || i == 0 && (wasTaken || len(r.sections) > before)
	}
	return nil
}

// add takes a file once, and then the files that it imports.
func (r *instructionReader) add(ctx context.Context, name string, f file, depth int) error {
	if r.seen[f.path] {
		return nil
	}
	r.seen[f.path] = true
	if depth > 0 {
		if depth > maxImportDepth || f.Size > r.room {
			r.left = append(r.left, name)
			return nil
		}
		r.room -= f.Size
	}
	content, err := r.read(ctx, f)
	content = strings.TrimSpace(content)
	if err != nil || content == "" {
		return err
	}
	if strings.ContainsRune(content, 0) {
		r.left = append(r.left, name)
		return nil
	}
	r.sections = append(r.sections, Section{name, content})
	for _, target := range imports(content) {
		imported, err := r.find(ctx, path.Dir(f.path)+"/"+target)
		if err == nil && imported.Kind == snapshot.File {
			err = r.add(ctx, imported.path, imported, depth+1)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

var (
	// literalText matches Markdown's fenced blocks, code spans and comments.
	literalText = regexp.MustCompile("(?ms)^[ \t]*```.*?(^[ \t]*```|\\z)|^[ \t]*~~~.*?(^[ \t]*~~~|\\z)|`[^`\n]+`|<!--.*?(-->|\\z)")
	mention     = regexp.MustCompile(`(?:^|[\s\p{Zs}(*])@([^\s/~](?:\\ |[^\s\p{Zs}#])*)`)
)

// imports returns the words that may be imports. Those that name no file are something else, such as a user's name.
func imports(content string) (targets []string) {
	for _, found := range mention.FindAllStringSubmatch(literalText.ReplaceAllString(content, " "), maxMentions) {
		targets = append(targets, strings.ReplaceAll(strings.TrimRight(found[1], ".,;:!?)*"), `\ `, " "))
	}
	return targets
}
