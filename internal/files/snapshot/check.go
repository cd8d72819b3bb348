package snapshot

import (
	"context"
	"fmt"
	"strings"

	"github.com/dustin/go-humanize"

	"github.com/belay/belay/internal/base/cas"
	"github.com/belay/belay/internal/base/digest"
)

// maxRemembered bounds the directories that a [Checker] remembers between checks.
const maxRemembered = 1 << 18

// A Checker holds snapshots that were made elsewhere to the limits of those that are made here.
// It remembers the directories that it has seen, so a check costs as much as what has changed.
type Checker struct {
	Store    cas.Reader
	MaxBytes int64
	totals   map[digest.Hash]total
}

// A total is what a directory holds, at any depth.
type total struct {
	entries, bytes int64
	depth          int
}

// Check returns an error if a snapshot is over a limit, or could not be restored.
func (c *Checker) Check(ctx context.Context, tree digest.Hash) error {
	if c.totals == nil || len(c.totals) > maxRemembered {
		c.totals = map[digest.Hash]total{}
	}
	_, err := c.measure(ctx, tree)
	return err
}

func (c *Checker) measure(ctx context.Context, tree digest.Hash) (sum total, _ error) {
	if known, ok := c.totals[tree]; ok {
		return known, nil
	}
	entries, err := List(ctx, c.Store, tree)
	if err != nil {
		return sum, err
	}
	for _, e := range entries {
		if !e.canExist() {
			return sum, fmt.Errorf("no file can be like %.100q", e.Name)
		}
		var below total
		if e.Kind == Directory {
			if below, err = c.measure(ctx, e.Hash); err != nil {
				return sum, err
			}
			below.depth++
		}
		sum = total{sum.entries + below.entries + 1, sum.bytes + below.bytes + min(e.Size, c.MaxBytes+1), max(sum.depth, below.depth)}
		if sum.entries > MaxEntries || sum.bytes > c.MaxBytes || sum.depth > MaxDepth {
			return sum, fmt.Errorf("%w: it has more than %s, %d files or %d levels", ErrTooLarge, humanize.IBytes(uint64(c.MaxBytes)), MaxEntries, MaxDepth)
		}
	}
	c.totals[tree] = sum
	return sum, nil
}

func (e Entry) canExist() bool {
	target := e.Target != "" && len(e.Target) < maxPath && !strings.Contains(e.Target, "\x00")
	return len(e.Name) <= maxName && e.Size >= 0 && e.Mode <= 0o7777 && uint64(e.ModTime.Nsec) < 1e9 && (e.Kind != Symlink || target)
}
