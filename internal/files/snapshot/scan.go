package snapshot

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/belay/belay/internal/base/disk"
)

// A scan is the first half of a snapshot. It reads no file: it marks as dirty
// the nodes that may have changed, and checks the limits.
type scan struct {
	*walk
	began      time.Time
	total      sizeCounter
	links      hardLinks
	parts      []*sizeCounter // one for each entry at the top
	dirtyBytes atomic.Int64   // bytes in dirty files
}

// scanPosition is where in the tree a scan is.
type scanPosition struct {
	path  string
	depth int
	part  *sizeCounter // nil at the top
}

func (s *scan) run() error {
	err := s.inRoot(func(fd dirFD, found info) error { return s.dir(fd, s.index.root, found, scanPosition{}) })
	if tooLarge := s.checkLimits(); tooLarge != nil {
		return tooLarge
	}
	s.links.mark(s.index.root)
	return err
}

func (s *scan) dir(fd dirFD, n *node, found info, at scanPosition) error {
	// While a directory's stamp stands, so do the names in it.
	relist := !s.index.unchanged(n, found.stamp)
	if relist {
		names, err := fd.names()
		if err != nil {
			return classify(err)
		}
		n.align(names)
		n.stamp, n.dirty = found.stamp, true
	}

	var wg sync.WaitGroup
	defer wg.Wait()
	var entries, bytes int64
	for _, child := range n.children {
		found, err := fd.lstat(child.Name)
		if err = classify(err); err != nil && !errors.Is(err, errVanished) {
			return err
		}
		if err != nil || relist && s.ignores(Join(at.path, child.Name), found.kind) {
			child.gone = true
			continue
		}
		if relist && found.kind == File && s.opts.Withhold != nil && s.opts.Withhold(Join(at.path, child.Name)) {
			child.gone, n.stamp = true, stamp{} // so that it is asked about again
			continue
		}
		if found.kind != child.Kind {
			*child = node{Entry: Entry{Name: child.Name, Kind: found.kind}}
		}
		if child.Mode != found.mode || child.ModTime != found.stamp.mtime {
			child.Mode, child.ModTime, n.dirty = found.mode, found.stamp.mtime, true
		}
		if found.kind == File && found.linked {
			s.links.add(inode{found.device, found.stamp.inode}, Join(at.path, child.Name))
		} else if child.Link != 0 {
			child.Link, n.dirty = 0, true
		}

		var size int64
		if found.kind == File {
			size = found.stamp.size
		}
		entries, bytes = entries+1, bytes+size
		part := at.part
		if part == nil {
			part = &sizeCounter{name: child.Name}
			part.add(1, size)
			s.parts = append(s.parts, part)
		}

		switch {
		case found.kind == Directory && s.isUntouched(child, found.stamp, Join(at.path, child.Name)):
			below := child.total()
			s.total.add(below.entries, below.bytes)
			part.add(below.entries, below.bytes)
		case found.kind == Directory:
			below := scanPosition{Join(at.path, child.Name), at.depth + 1, part}
			s.spawn(&wg, below.path, func() error { return s.subdir(fd, child, found, below) })
		case found.kind == 0:
			s.opts.Skipped(Join(at.path, child.Name), "a socket, pipe or device")
			child.gone, n.stamp = true, stamp{}
		case !s.index.unchanged(child, found.stamp):
			child.stamp, child.dirty = found.stamp, true
			s.dirtyBytes.Add(size)
		}
	}
	s.total.add(entries, bytes)
	if at.part != nil {
		at.part.add(entries, bytes)
	}
	if s.shouldAbort() {
		return ErrTooLarge
	}

	wg.Wait()
	for _, child := range n.children {
		n.dirty = n.dirty || child.dirty || child.gone
		if child.gone && child.Kind == Directory {
			n.stamp = stamp{} // it may be readable next time
		}
	}
	if n.dirty {
		n.children = slices.DeleteFunc(n.children, func(child *node) bool { return child.gone })
	}
	return nil
}

func (s *scan) ignores(path string, kind Kind) bool {
	ignored := s.rules.Match(path, kind == Directory)
	if ignored {
		s.opts.Ignored(path)
	}
	return ignored
}

func (s *scan) subdir(parent dirFD, n *node, found info, at scanPosition) error {
	if at.depth > MaxDepth {
		s.cancel(fmt.Errorf("%w: %q is nested more than %d deep", ErrTooLarge, at.part.name, MaxDepth))
		return nil
	}
	return s.inDir(parent, n, at.path, func(fd dirFD) error { return s.dir(fd, n, found, at) })
}

// The limits of a snapshot.
const (
	DefaultMaxBytes = 10 << 30
	MaxImageBytes   = 50 << 30
	MaxEntries      = 1_000_000
	MaxDepth        = 500
)

// ErrTooLarge means that a directory is over a limit. Nothing has been stored.
var ErrTooLarge = errors.New("the directory is too large")

// overLimitScanTime is how long a scan goes on once it is over the size limit, to learn
// which parts are the biggest.
const overLimitScanTime = 2 * time.Second

// A sizeCounter counts the entries and bytes of one part of a directory.
type sizeCounter struct {
	name           string
	entries, bytes atomic.Int64
}

func (t *sizeCounter) add(entries, bytes int64) {
	t.entries.Add(entries)
	t.bytes.Add(bytes)
}

// checkLimits returns an error that names the biggest parts if the scan has
// found too much.
func (s *scan) checkLimits() error {
	var limit string
	var measure func(*sizeCounter) int64
	switch {
	case s.total.entries.Load() > MaxEntries:
		limit, measure = humanize.Comma(MaxEntries)+" files", func(t *sizeCounter) int64 { return t.entries.Load() }
	case s.total.bytes.Load() > s.opts.MaxBytes:
		limit, measure = humanize.IBytes(uint64(s.opts.MaxBytes)), func(t *sizeCounter) int64 { return t.bytes.Load() }
	case s.opts.Owned && s.dirtyBytes.Load() > disk.Reserve && disk.Full(s.path):
		limit, measure = "the disk has room for", func(t *sizeCounter) int64 { return t.bytes.Load() }
	default:
		return nil
	}
	slices.SortStableFunc(s.parts, func(a, b *sizeCounter) int { return cmp.Compare(measure(b), measure(a)) })
	var biggest []string
	for _, t := range s.parts[:min(len(s.parts), 5)] {
		size := humanize.IBytes(uint64(t.bytes.Load()))
		if entries := t.entries.Load(); entries > 1 {
			size += " in " + humanize.Comma(entries) + " files"
		}
		biggest = append(biggest, fmt.Sprintf("%q (%s)", t.name, size))
	}
	return fmt.Errorf("%w: it holds more than %s; the biggest parts found are %s", ErrTooLarge, limit, strings.Join(biggest, ", "))
}

// shouldAbort reports whether the scan should give up now.
func (s *scan) shouldAbort() bool {
	return s.total.entries.Load() > MaxEntries ||
		s.total.bytes.Load() > s.opts.MaxBytes && time.Since(s.began) > overLimitScanTime
}
