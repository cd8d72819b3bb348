package sandbox

import (
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/bmatcuk/doublestar/v4"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/base/disk"
	"github.com/belay/belay/internal/base/overlay"
)

// maxDenied is how many paths the rules of a run may hide. Each is a mount.
const maxDenied = 1000

// denied returns the arguments that cover what some patterns match: a file with one that cannot
// be opened, and a directory with an empty one.
func (all mounts) denied(patterns []string) (args []string, _ error) {
	var paths []string
	for _, pattern := range patterns {
		paths = append(paths, all.matching(pattern)...)
	}
	slices.Sort(paths)
	var covered []string
	for _, path := range paths {
		info, err := os.Stat(all.onHost(path))
		if err != nil || slices.ContainsFunc(covered, func(dir string) bool { return disk.Within(path, dir) }) {
			continue
		}
		if covered = append(covered, path); len(covered) > maxDenied {
			return nil, belay.Invalid("the rules on reading hide more than %d paths; name the directories that hold them", maxDenied)
		}
		if info.IsDir() {
			args = append(args, blank, path, "--remount-ro", path)
		} else {
			args = append(args, shown, os.DevNull, path)
		}
	}
	return args, nil
}

// matching returns the paths in a sandbox that a pattern matches. A link stands for what it leads to.
func (all mounts) matching(pattern string) (paths []string) {
	for _, m := range all {
		if m.how != link && doublestar.MatchUnvalidated(pattern, m.to) {
			paths = append(paths, m.to)
		}
	}
	base, below := doublestar.SplitPattern(pattern)
	outer, _ := all.above(base)
	top, err := overlay.RealPath(outer.from)
	if err != nil || outer.from == "" || outer.how == link {
		return paths
	}
	_ = doublestar.GlobWalk(os.DirFS(all.onHost(base)), below, func(name string, _ fs.DirEntry) error {
		target, err := overlay.RealPath(filepath.Join(all.onHost(base), name))
		// A link in a workspace may be absolute, and so lead to the user's own directory.
		if err == nil && disk.Within(target, top) {
			paths = append(paths, outer.to+strings.TrimPrefix(target, top))
		} else if err == nil && disk.Within(target, outer.to) {
			paths = append(paths, target)
		}
		return nil
	}, doublestar.WithNoFollow())
	return paths
}

// onHost returns where a path in a sandbox is on the worker, or "".
func (all mounts) onHost(path string) string {
	outer, _ := all.above(path)
	if outer.from == "" || outer.how == link {
		return ""
	}
	return filepath.Join(outer.from, strings.TrimPrefix(path, outer.to))
}
