package snapshot

import (
	"hash/crc32"
	"os"
	"slices"
	"strings"
	"sync"
)

// An inode identifies a file, whatever its names.
type inode struct{ device, number uint64 }

// hardLinks collects, during a scan, the paths of the files that have several names.
type hardLinks struct {
	mu    sync.Mutex
	paths map[inode][]string
}

func (l *hardLinks) add(file inode, path string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.paths == nil {
		l.paths = map[inode][]string{}
	}
	l.paths[file] = append(l.paths[file], path)
}

// mark gives each of those files its [Entry.Link]. A name outside the tree does not count.
func (l *hardLinks) mark(root *node) {
	for _, paths := range l.paths {
		var link uint32
		if len(paths) > 1 {
			link = max(1, crc32.ChecksumIEEE([]byte(slices.Min(paths))))
		}
		for _, path := range paths {
			root.setLink(path, link)
		}
	}
}

// setLink reports whether that changes the file at a path, and so the directories above it.
func (n *node) setLink(path string, link uint32) (changed bool) {
	name, rest, deeper := strings.Cut(path, "/")
	i, found := slices.BinarySearchFunc(n.children, name, func(child *node, name string) int { return strings.Compare(child.Name, name) })
	switch {
	case !found:
	case deeper:
		changed = n.children[i].setLink(rest, link)
	default:
		changed, n.children[i].Link = n.children[i].Link != link, link
	}
	n.dirty = n.dirty || changed
	return changed
}

// firstNames holds, during a restore, the first name that each file with several has been given.
type firstNames struct {
	mu    sync.Mutex
	names map[Entry]firstName
}

type firstName struct {
	path  string
	inode uint64
}

// restoreLinked restores a file that has other names. Found describes what is there, if anything.
func (w *walk) restoreLinked(parent dirFD, n *node, found info, want Entry, path string) error {
	w.first.mu.Lock()
	defer w.first.mu.Unlock()
	file := want
	file.Name = ""
	first, known := w.first.names[file]
	if n.Entry != want || !w.index.unchanged(n, found.stamp) || known && first.inode != found.stamp.inode {
		if err := parent.removeIfAny(want.Name); err != nil {
			return err
		}
		// Where no link can be made, a copy must do.
		restore := w.restoreLeaf
		if known && w.link(first.path, path) == nil {
			restore = finishEntry
		}
		if err := restore(parent, n, want); err != nil {
			return err
		}
	}
	if !known {
		w.first.names[file] = firstName{path, n.stamp.inode}
	}
	return nil
}

func (w *walk) link(from, to string) error {
	root, err := os.OpenRoot(w.path)
	if err != nil {
		return err
	}
	defer root.Close()
	return root.Link(from, to)
}
