// Package ignore matches paths against rules in gitignore syntax.
package ignore

import (
	"path"
	"slices"
	"strings"

	"github.com/bmatcuk/doublestar/v4"
)

// Rules are ordered patterns, of which the last to match decides.
type Rules []rule

type rule struct {
	dir      string // where the rule was written, with a closing slash unless at the top
	glob     string
	anchored bool // matches the whole path below dir, rather than a name
	dirOnly  bool
	negated  bool
	// Whatever the glob matches starts and ends with these, which is much quicker to check.
	prefix, suffix string
}

// Braces mean nothing to git, and alternatives to doublestar.
var literalBraces = strings.NewReplacer(`\\`, `\\`, `\{`, `\{`, `\}`, `\}`, `{`, `\{`, `}`, `\}`)

// special has the characters that may not stand for themselves in a glob. A slash may go with "**".
const special = `*?[]\/`

// With returns r followed by the rules of a file that lies in dir, which is ""
// at the top. The file's lines end in LF.
func (r Rules) With(dir, file string) Rules {
	if dir != "" {
		dir += "/"
	}
	r = slices.Clip(r)
	for line := range strings.SplitSeq(file, "\n") {
		glob := strings.TrimRight(line, " ")
		if strings.HasSuffix(glob, `\`) && glob != line {
			glob += " "
		}
		if glob == "" || glob[0] == '#' {
			continue
		}
		next := rule{dir: dir}
		glob, next.negated = strings.CutPrefix(glob, "!")
		glob, next.dirOnly = strings.CutSuffix(glob, "/")
		next.anchored = strings.Contains(glob, "/")
		if strings.HasSuffix(glob, "/**") {
			glob += "/*" // what is inside, and not the directory itself
		}
		next.glob = literalBraces.Replace(strings.TrimPrefix(glob, "/"))
		next.prefix, next.suffix = next.glob, next.glob
		if i := strings.IndexAny(next.glob, special); i >= 0 {
			next.prefix, next.suffix = next.glob[:i], next.glob[strings.LastIndexAny(next.glob, special)+1:]
		}
		r = append(r, next)
	}
	return r
}

// Match reports whether the rules name this very path. As in git, whatever lies
// below an ignored directory is ignored too, and the caller does not descend.
func (r Rules) Match(name string, isDir bool) bool {
	base := path.Base(name)
	for _, rule := range slices.Backward(r) {
		subject, below := strings.CutPrefix(name, rule.dir)
		if !below || rule.dirOnly && !isDir {
			continue
		}
		if !rule.anchored {
			subject = base
		}
		if !strings.HasPrefix(subject, rule.prefix) || !strings.HasSuffix(subject, rule.suffix) {
			continue
		}
		// A malformed pattern matches nothing, as in git.
		if ok, _ := doublestar.Match(rule.glob, subject); ok {
			return !rule.negated
		}
	}
	return false
}

// Covers reports whether the rules name a file, or a directory above it.
func (r Rules) Covers(file string) bool {
	for name := file; name != "."; name = path.Dir(name) {
		if r.Match(name, name != file) {
			return true
		}
	}
	return false
}

// Literal returns the line that ignores exactly one path.
func Literal(name string) string {
	var b strings.Builder
	b.WriteByte('/')
	for _, c := range []byte(name) {
		switch c {
		case '\n':
			c = '?'
		case '\\', '*', '?', '[', ' ':
			b.WriteByte('\\')
		}
		b.WriteByte(c)
	}
	return b.String()
}
