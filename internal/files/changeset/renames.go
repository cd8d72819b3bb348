package changeset

import (
	"cmp"
	"context"
	"hash/maphash"
	"slices"
	"strings"

	"github.com/belay/belay/internal/base/digest"
	"github.com/belay/belay/internal/files/snapshot"
	"github.com/belay/belay/internal/store/objects"
)

// Files that were renamed and edited are looked for among this many of each side, of up to this size.
const (
	maxCompared     = 100
	maxComparedSize = 128 << 10
)

// PairRenames makes one change of each deletion and the addition that is most like it, if they
// share half of their lines. It also returns the old path for each such new one.
func PairRenames(ctx context.Context, s *objects.Store, changes []Change) (_ []Change, from map[string]string, _ error) {
	changes, from = slices.Clone(changes), map[string]string{}
	gone := map[string]bool{}
	pair := func(deleted, added int) {
		changes[added].Old, from[changes[added].Path], gone[changes[deleted].Path] = changes[deleted].Old, changes[deleted].Path, true
	}
	isAdded := func(c Change) bool { return c.Old.Kind == 0 && c.New.Kind == snapshot.File && c.New.Size > 0 }
	isDeleted := func(c Change) bool { return c.New.Kind == 0 && c.Old.Kind == snapshot.File && !gone[c.Path] }

	byContent := map[digest.Hash][]int{}
	for i, c := range changes {
		if isDeleted(c) {
			byContent[c.Old.Hash] = append(byContent[c.Old.Hash], i)
		}
	}
	for i, c := range changes {
		if same := byContent[c.New.Hash]; isAdded(c) && len(same) > 0 {
			pair(same[0], i)
			byContent[c.New.Hash] = same[1:]
		}
	}

	seed := maphash.MakeSeed()
	deleted, err := readLines(ctx, s, seed, changes, isDeleted)
	var added []lineSet
	if err == nil && len(deleted) > 0 {
		added, err = readLines(ctx, s, seed, changes, isAdded)
	}
	for _, a := range added {
		if len(deleted) == 0 {
			break
		}
		best := slices.MaxFunc(deleted, func(x, y lineSet) int { return cmp.Compare(a.likeness(x), a.likeness(y)) })
		if a.likeness(best) >= 0.5 {
			pair(best.change, a.change)
			deleted = slices.DeleteFunc(deleted, func(d lineSet) bool { return d.change == best.change })
		}
	}
	return slices.DeleteFunc(changes, func(c Change) bool { return gone[c.Path] }), from, err
}

// A lineSet holds the hashes of the lines of the change with some index.
type lineSet struct {
	change int
	lines  map[uint64]bool
}

func readLines(ctx context.Context, s *objects.Store, seed maphash.Seed, changes []Change, wanted func(Change) bool) (sets []lineSet, _ error) {
	for i, c := range changes {
		if !wanted(c) || c.Old.Size+c.New.Size > maxComparedSize || len(sets) == maxCompared {
			continue
		}
		before, after, _, err := ReadTexts(ctx, s, c)
		if err != nil {
			return nil, err
		}
		set := lineSet{i, map[uint64]bool{}}
		for line := range strings.Lines(before + after) {
			set.lines[maphash.String(seed, line)] = true
		}
		sets = append(sets, set)
	}
	return sets, nil
}

func (a lineSet) likeness(b lineSet) float64 {
	shared := 0
	for line := range a.lines {
		if b.lines[line] {
			shared++
		}
	}
	return float64(shared) / float64(max(len(a.lines), len(b.lines), 1))
}
