package testkit

import (
	"crypto/sha256"
	"fmt"
	"io/fs"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

// A Tree declares files by path. A value that starts with "-> " is a link, and
// a path that ends in a slash is a directory.
type Tree map[string]string

// In writes the tree into dir.
func (tree Tree) In(t T, dir string) string {
	t.Helper()
	for name, content := range tree {
		path := filepath.Join(dir, name)
		Check(t, os.MkdirAll(filepath.Dir(path), 0o755))
		switch target, isLink := strings.CutPrefix(content, "-> "); {
		case strings.HasSuffix(name, "/"):
			Check(t, os.MkdirAll(path, 0o755))
		case isLink:
			Check(t, os.Symlink(target, path))
		default:
			Check(t, os.WriteFile(path, []byte(content), 0o644))
		}
	}
	return dir
}

// Dir writes the tree into a new directory.
func (tree Tree) Dir(tb testing.TB) string {
	tb.Helper()
	return tree.In(tb, TempDir(tb))
}

// Read returns the files and links below dir, without .git.
func Read(t T, dir string) Tree {
	t.Helper()
	tree := Tree{}
	visit(t, dir, func(name string, info fs.FileInfo, content string) {
		if !info.IsDir() && !strings.Contains("/"+name, "/.git/") {
			tree[name] = content
		}
	})
	return tree
}

// Exactly describes everything below dir that a snapshot must keep.
func Exactly(t T, dir string) Tree {
	t.Helper()
	tree := Tree{}
	visit(t, dir, func(name string, info fs.FileInfo, content string) {
		if len(content) > 64 {
			content = fmt.Sprintf("%x", sha256.Sum256([]byte(content)))
		}
		tree[name] = fmt.Sprintf("%v %v %q", info.Mode(), info.ModTime().UTC(), content)
	})
	return tree
}

func visit(t T, dir string, see func(name string, info fs.FileInfo, content string)) {
	t.Helper()
	Check(t, filepath.Walk(dir, func(path string, info fs.FileInfo, err error) error {
		if err != nil || path == dir {
			return err
		}
		var content string
		switch {
		case info.Mode().IsRegular():
			var data []byte
			data, err = os.ReadFile(path)
			content = string(data)
		case info.Mode()&fs.ModeSymlink != 0:
			content, err = os.Readlink(path)
			content = "-> " + content
		}
		see(strings.TrimPrefix(path, dir+"/"), info, content)
		return err
	}))
}

// Sleeper returns a command that sleeps for days, and the mark by which
// [Processes] finds it.
func Sleeper() (command, mark string) {
	mark = fmt.Sprintf("999999.%09d", rand.N(1_000_000_000))
	// Split, so that the shell that runs it does not bear the mark.
	return "sleep " + mark[:3] + `""` + mark[3:], mark
}
