package local

import (
	"cmp"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/bmatcuk/doublestar/v4"

	"github.com/belay/belay/internal/base/disk"
)

// hiddenFiles keeps out of the copy the files that commands must not read, except while it is snapshotted.
type hiddenFiles struct {
	// top is the copy, original the path that the patterns know it by, and aside where the files are kept.
	top, original, aside string
	patterns             []string
	names                []string
}

// find looks for them in a copy that has just been restored.
func (h *hiddenFiles) find() error {
	h.names = nil
	if len(h.patterns) == 0 {
		return nil
	}
	err := fs.WalkDir(os.DirFS(h.top), ".", func(name string, entry fs.DirEntry, _ error) error {
		matches := func(pattern string) bool {
			return doublestar.MatchUnvalidated(pattern, filepath.Join(h.original, name))
		}
		if name == "." || !slices.ContainsFunc(h.patterns, matches) {
			return nil
		}
		h.names = append(h.names, name)
		if entry.IsDir() {
			return fs.SkipDir
		}
		return nil
	})
	return cmp.Or(err, disk.RemoveAll(h.aside), os.MkdirAll(h.aside, 0o700))
}

func (h *hiddenFiles) hide() (err error) {
	for i, name := range h.names {
		err = cmp.Or(err, os.Rename(filepath.Join(h.top, name), filepath.Join(h.aside, strconv.Itoa(i))))
	}
	return err
}

// putBack replaces whatever commands have put in their places.
func (h *hiddenFiles) putBack() (err error) {
	for i, name := range h.names {
		to := h.top
		for part := range strings.SplitSeq(name, "/") {
			_ = os.Mkdir(to, 0o777)
			to = filepath.Join(to, part)
			if info, err := os.Lstat(to); err == nil && !info.IsDir() { // a link would lead out of the copy
				_ = os.Remove(to)
			}
		}
		err = cmp.Or(err, disk.RemoveAll(to), os.Rename(filepath.Join(h.aside, strconv.Itoa(i)), to))
	}
	return err
}
