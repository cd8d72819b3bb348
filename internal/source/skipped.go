package source

import (
	"fmt"
	"slices"
	"sync"
)

// maxNotes is how many skipped paths are named one by one.
const maxNotes = 10

// A skipList collects the paths that a snapshot leaves out.
type skipList struct {
	mu    sync.Mutex
	first []string
	more  int
}

func (l *skipList) add(path, why string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if len(l.first) == maxNotes {
		l.more++
		return
	}
	l.first = append(l.first, fmt.Sprintf("skipped %q: %s", path, why))
}

func (l *skipList) notes() []string {
	slices.Sort(l.first)
	if l.more > 0 {
		return append(l.first, fmt.Sprintf("skipped %d more", l.more))
	}
	return l.first
}
