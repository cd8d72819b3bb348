package snapshot

import (
	"crypto/sha256"
	"encoding/binary"
	"fmt"
	"hash/crc32"
	"os"
	"sync/atomic"
	"time"

	"github.com/belay/belay/internal/base/digest"
	"github.com/belay/belay/internal/base/disk"
)

// An index is the stat cache: the last known tree, with the stamp that each
// entry had on disk. One that is out of date is only slower, never wrong.
type index struct {
	key  string
	root *node
	// validAt is a time at which every node was true.
	validAt time.Time
	// unsaved is the cost, in bytes read, of learning again what the saved
	// index lacks.
	unsaved atomic.Int64
}

type node struct {
	Entry
	stamp    stamp
	children []*node // sorted by name
	counted  *counted
	// dirty and gone are set only during a snapshot.
	dirty bool // Hash is out of date
	gone  bool // the entry is to be dropped
}

// A stamp changes whenever a file does. Programs can set an mtime, but not a ctime.
type stamp struct {
	size         int64
	mtime, ctime Time
	inode        uint64
}

// clockTick is longer than a tick of the clock of a file system that has fractions of seconds.
const clockTick = 20 * time.Millisecond

// unchanged reports whether n still describes a file that now has this stamp, which is zero if it is missing.
//
// A second change within one tick of the file system's clock would leave the stamp as it was.
// So, as in git, a stamp from just before validAt is not trusted.
func (x *index) unchanged(n *node, now stamp) bool {
	tick := clockTick
	if now.ctime.Nsec == 0 {
		tick = 2 * time.Second
	}
	return n.stamp == now && now != (stamp{}) && time.Unix(now.ctime.Sec, now.ctime.Nsec).Add(tick).Before(x.validAt)
}

// indexKey names the conditions under which an index holds. A reboot may have lost writes that
// it records, and a sweep the objects that it names.
func indexKey(generation int64, ignore string) string {
	return fmt.Sprintf("1 %s %d %x", bootID(), generation, sha256.Sum256([]byte(ignore)))
}

// Saving costs time in proportion to the whole tree, so it waits until it would save more time
// than that. Opening a file costs about as much as reading openCost bytes, and saving a node
// as much as reading saveCost.
const (
	openCost = 16 << 10
	saveCost = 256
)

func (x *index) addUnsaved(size int64) { x.unsaved.Add(openCost + size) }

func (x *index) saveIfWorthwhile(path string) {
	unsaved := x.unsaved.Load()
	if path == "" || unsaved == 0 || unsaved < saveCost*x.root.total().entries {
		return
	}
	_ = x.save(path) // a cache that cannot be saved costs only time
	x.unsaved.Store(0)
}

func (x *index) save(path string) error {
	var e encoder
	e.string(x.key)
	e.int(x.validAt.UnixNano())
	e.node(x.root)
	return disk.WriteCache(path, binary.BigEndian.AppendUint32(e, crc32.ChecksumIEEE(e)))
}

func (n *node) entries() []Entry {
	entries := make([]Entry, len(n.children))
	for i, child := range n.children {
		entries[i] = child.Entry
	}
	return entries
}

// find calls found with the path of each entry below n that has this name.
func (n *node) find(path, name string, found func(string, Entry)) {
	for _, child := range n.children {
		if child.Name == name {
			found(Join(path, name), child.Entry)
		} else if len(child.children) > 0 {
			child.find(Join(path, child.Name), name, found)
		}
	}
}

// total counts what is below n. It remembers that for as long as n has the same content.
func (n *node) total() total {
	if n.counted != nil && n.counted.of == n.Hash && !n.dirty {
		return n.counted.total
	}
	var sum total
	for _, child := range n.children {
		sum.entries, sum.bytes = sum.entries+1, sum.bytes+child.Size
		if child.Kind == Directory {
			below := child.total()
			sum.entries, sum.bytes = sum.entries+below.entries, sum.bytes+below.bytes
		}
	}
	n.counted = &counted{sum, n.Hash}
	return sum
}

// counted is the total of the directory with some hash.
type counted struct {
	total
	of digest.Hash
}

// loadIndex returns the index saved at path if it is intact and has this key,
// and an empty one otherwise.
func loadIndex(path, key string) *index {
	data, _ := os.ReadFile(path)
	if end := len(data) - crc32.Size; end > 0 && crc32.ChecksumIEEE(data[:end]) == binary.BigEndian.Uint32(data[end:]) {
		if d := (decoder{rest: data[:end]}); d.string() == key {
			return &index{key: key, validAt: time.Unix(0, d.int()), root: d.node()}
		}
	}
	return &index{key: key, root: &node{Entry: Entry{Kind: Directory}}}
}

func (e *encoder) node(n *node) {
	e.entry(n.Entry)
	e.int(n.stamp.size)
	e.time(n.stamp.mtime)
	e.time(n.stamp.ctime)
	e.uint(n.stamp.inode)
	e.uint(uint64(len(n.children)))
	for _, child := range n.children {
		e.node(child)
	}
}

func (d *decoder) node() *node {
	n := &node{Entry: d.entry(), stamp: stamp{d.int(), d.time(), d.time(), d.uint()}}
	for range d.uint() {
		n.children = append(n.children, d.node())
	}
	return n
}

// align makes n's children those with the given sorted names, and keeps what
// is known of each.
func (n *node) align(names []string) {
	known := n.children
	n.children = make([]*node, len(names))
	for i, name := range names {
		for len(known) > 0 && known[0].Name < name {
			known = known[1:]
		}
		if len(known) > 0 && known[0].Name == name {
			n.children[i] = known[0]
		} else {
			n.children[i] = &node{Entry: Entry{Name: name}}
		}
	}
}
