// Package project reads what a repository has set up for agents: instructions, skills and commands.
//
// It reads a snapshot and never the disk, so that no link or import can lead to a
// file that the run does not have, such as a credential.
package project

import (
	"cmp"
	"context"
	"fmt"
	"io/fs"
	"path"
	"slices"
	"strings"

	"github.com/belay/belay/internal/base/cas"
	"github.com/belay/belay/internal/base/digest"
	"github.com/belay/belay/internal/base/text"
	"github.com/belay/belay/internal/files/snapshot"
)

const (
	// maxText is the size limit of each file that is read.
	maxText = 1 << 20
	// maxLinks is how many symbolic links one path may lead through, as on Linux.
	maxLinks = 40
)

// A Project is the files that a run starts with.
type Project struct {
	Objects cas.Reader
	Tree    digest.Hash
	// WorkDir is where commands start, from the top of the tree.
	WorkDir string
	// Hidden reports whether the model may not read a path. It may be nil.
	Hidden func(path string) bool

	// listings, if it is not nil, holds the directories that have been read.
	listings map[digest.Hash][]snapshot.Entry
}

// A file is an entry that is no link, with its path. The zero value is one that is absent.
type file struct {
	snapshot.Entry
	path string
}

// dirs returns each directory from the top down to WorkDir.
func (p Project) dirs() []string {
	var dirs []string
	for dir := path.Clean(p.WorkDir); dir != "."; dir = path.Dir(dir) {
		dirs = slices.Insert(dirs, 0, dir)
	}
	return slices.Insert(dirs, 0, ".")
}

// find follows a path, in which letter case counts only where two names differ in nothing else.
// What is hidden, or outside the tree, is absent.
func (p Project) find(ctx context.Context, name string) (file, error) {
	trail := []file{{Entry: snapshot.Entry{Kind: snapshot.Directory, Mode: 0o755, Hash: p.Tree}, path: "."}}
	for names, links := strings.Split(name, "/"), 0; len(names) > 0; {
		here, next := trail[len(trail)-1], names[0]
		names = names[1:]
		switch {
		case here.Kind != snapshot.Directory, next == ".." && len(trail) == 1:
			return file{}, nil
		case next == "..":
			trail = trail[:len(trail)-1]
			continue
		case next == "" || next == ".":
			continue
		}
		entry, err := p.child(ctx, here, next)
		switch {
		case err != nil || entry.Kind == 0 || path.IsAbs(entry.Target) || links > maxLinks:
			return file{}, err
		case entry.Kind == snapshot.Symlink:
			names, links = append(strings.Split(entry.Target, "/"), names...), links+1
		default:
			trail = append(trail, file{Entry: entry, path: path.Join(here.path, entry.Name)})
		}
	}
	if found := trail[len(trail)-1]; !p.hides(found.path) {
		return found, nil
	}
	return file{}, nil
}

func (p Project) hides(name string) bool { return p.Hidden != nil && p.Hidden(name) }

func (p Project) child(ctx context.Context, dir file, name string) (_ snapshot.Entry, err error) {
	entries, known := p.listings[dir.Hash]
	if !known {
		entries, err = snapshot.List(ctx, p.Objects, dir.Hash)
	}
	if p.listings != nil && err == nil {
		p.listings[dir.Hash] = entries
	}
	if i := slices.IndexFunc(entries, func(e snapshot.Entry) bool { return strings.EqualFold(e.Name, name) }); i >= 0 {
		return cmp.Or(snapshot.Find(entries, name), entries[i]), nil
	}
	return snapshot.Entry{}, err
}

// read returns the text of a regular file. If it is too large, the error is an [fs.PathError].
func (p Project) read(ctx context.Context, f file) (string, error) {
	if f.Size > maxText {
		return "", &fs.PathError{Op: "read", Path: f.path, Err: fmt.Errorf("it is larger than the limit of %d MiB", maxText>>20)}
	}
	data, err := snapshot.Read(ctx, p.Objects, f.Entry)
	return text.Decode(data), err
}

// unsupported is the set-up of other agents that Belay does not read.
var unsupported = []string{
	".claude/settings.json", ".claude/agents", ".claude/rules", ".cursorrules", ".cursor/rules", ".github/copilot-instructions.md",
}

// Unsupported returns what the repository has for other agents that Belay does not read.
func (p Project) Unsupported(ctx context.Context) (found []string, _ error) {
	for _, name := range unsupported {
		f, err := p.find(ctx, name)
		if err != nil {
			return nil, err
		}
		if f.Kind != 0 {
			found = append(found, name)
		}
	}
	return found, nil
}
