package permit

import (
	"encoding/json"
	"path"
	"slices"
	"strings"

	"github.com/bmatcuk/doublestar/v4"
)

func isFileTool(tool string) bool { return tool == "read" || tool == "write" || tool == "edit" }

// A Place says where the paths in a call lead.
type Place struct {
	// Top is the top of the workspace as commands see it, and WorkDir is where
	// below that they start.
	Top, WorkDir string
}

// Resolve returns a path relative to the top, or absolute if it lies outside.
func (p Place) Resolve(name string) string {
	if !path.IsAbs(name) {
		name = path.Join(p.Top, p.WorkDir, name)
	}
	return strings.TrimPrefix(path.Clean(name), p.Top+"/")
}

// guardsPath reports whether the rule asks about or denies some paths. Such a rule holds for every tool.
func (r rule) guardsPath() bool { return isFileTool(r.tool) && r.pattern != "" && r.Decision != Allow }

// atAnyDepth reports whether the rule's pattern is only a name.
func (r rule) atAnyDepth() bool { return !strings.Contains(strings.TrimSuffix(r.pattern, "/"), "/") }

// glob returns the rule's pattern as git reads it: a name matches at any depth.
func (r rule) glob() string {
	if r.atAnyDepth() {
		return path.Clean("**/" + r.pattern)
	}
	return path.Clean(r.pattern)
}

// matchesPath takes a resolved path. A pattern that matches a directory covers all that is in it.
func (r rule) matchesPath(name, top string) bool {
	pattern := r.glob()
	if r.Decision == Allow && path.IsAbs(name) && !path.IsAbs(pattern) {
		return false
	}
	if !path.IsAbs(name) {
		pattern = strings.TrimPrefix(strings.TrimPrefix(pattern, top+"/"), "/")
	}
	return doublestar.MatchUnvalidated(pattern, name) || doublestar.MatchUnvalidated(pattern+"/**", name)
}

func (p Policy) judgePath(tool, name string, at Place) Verdict {
	name = at.Resolve(name)
	verdict := p.decide(tool, func(r rule) bool { return r.matchesPath(name, at.Top) })
	if tool == "read" {
		return verdict
	}
	return verdict.Stricter(p.JudgeChange(Change{Path: name}, at.Top))
}

// NamesPaths reports whether any rule asks about or denies a path.
func (p Policy) NamesPaths() bool { return slices.ContainsFunc(p, rule.guardsPath) }

// A Change is what has become of one file, by whatever tool.
type Change struct {
	// Path starts at the top of the workspace.
	Path    string
	Removed bool
	// IgnoredDir, if set, is a directory above it that git ignores. A rule that is only a name does not
	// look into that, or one on package.json would undo every npm install.
	IgnoredDir string
}

// JudgeChange decides on a change by the rules on write and on edit alike. A file that may
// not be read may not be removed either, since it could come back under another name.
func (p Policy) JudgeChange(c Change, top string) (verdict Verdict) {
	for _, r := range p {
		name := c.Path
		if c.IgnoredDir != "" && r.atAnyDepth() {
			name = c.IgnoredDir
		}
		if r.guardsPath() && (r.tool != "read" || c.Removed) && r.matchesPath(name, top) {
			verdict = verdict.Stricter(r.Verdict)
		}
	}
	return verdict
}

// Hides reports whether a rule asks about or denies reading a path, which starts at the top.
func (p Policy) Hides(name, top string) bool {
	return slices.ContainsFunc(p, func(r rule) bool { return r.tool == "read" && r.guardsPath() && r.matchesPath(name, top) })
}

// Unreadable returns patterns of the absolute paths that commands must not read, in a workspace
// at top. Approved says that a person has approved the command.
func (p Policy) Unreadable(top string, approved bool) (patterns []string) {
	for _, r := range p {
		if r.tool != "read" || !r.guardsPath() || approved && r.Decision == Ask {
			continue
		}
		glob := strings.TrimSuffix(r.glob(), "/**")
		patterns = append(patterns, path.Join(literal.Replace(top), strings.TrimPrefix(glob, top+"/")))
		if path.IsAbs(glob) && !strings.HasPrefix(glob, top+"/") { // it may start at the root, and not at the top
			patterns = append(patterns, glob)
		}
	}
	return patterns
}

// AsksToRead reports whether a call needs approval for a file that it would read.
func (p Policy) AsksToRead(tool string, arguments json.RawMessage, at Place) bool {
	onReading := slices.DeleteFunc(slices.Clone(p), func(r rule) bool { return r.tool != "read" || !r.guardsPath() || r.Decision != Ask })
	return onReading.Judge(tool, arguments, at).Decision == Ask
}

var literal = strings.NewReplacer(`\`, `\\`, `*`, `\*`, `?`, `\?`, `[`, `\[`, `]`, `\]`, `{`, `\{`, `}`, `\}`)

// askedByName decides on a word of a command line that may be a path which needs approval to be read.
func (p Policy) askedByName(word string, at Place) (verdict Verdict) {
	for _, r := range p {
		if r.tool == "read" && r.guardsPath() && r.Decision == Ask && r.matchesPath(at.Resolve(word), at.Top) {
			verdict = r.Verdict
		}
	}
	return verdict
}
