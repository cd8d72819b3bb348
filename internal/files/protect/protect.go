// Package protect keeps a run from passing its check by changing the check.
package protect

import (
	"cmp"
	"context"
	"path"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/bmatcuk/doublestar/v4"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/base/digest"
	"github.com/belay/belay/internal/files/changeset"
	"github.com/belay/belay/internal/files/snapshot"
	"github.com/belay/belay/internal/run"
	"github.com/belay/belay/internal/store/objects"
)

const (
	// maxListed is how many files of each kind a verdict names.
	maxListed = 100
	// maxLinks is how many symbolic links are followed to a script.
	maxLinks = 8
)

// Files are those of a run that its check sees as they were at the start.
type Files struct {
	store *objects.Store
	// start is the snapshot that the agent began with, and excludes the user's global gitignore.
	start, excludes string
	// scripts holds paths, and the other two hold patterns. All start at the top.
	scripts, included, excluded []string
}

// Of returns the protected files of a run in a state.
func Of(ctx context.Context, store *objects.Store, spec run.Spec, state run.State) (Files, error) {
	f := Files{store: store, start: cmp.Or(state.Start, spec.Base), excludes: spec.Excludes}
	for _, written := range spec.Profile.Protect {
		if pattern, excluded := strings.CutPrefix(written, "!"); excluded {
			f.excluded = append(f.excluded, FromTop(spec, pattern))
		} else {
			f.included = append(f.included, FromTop(spec, pattern))
		}
	}
	tree, err := digest.Parse(f.start)
	for _, name := range Scripts(spec.Profile.Verify) {
		name = FromTop(spec, name)
		for links := 0; err == nil && links < maxLinks; links++ {
			var entry snapshot.Entry
			entry, err = snapshot.Lookup(ctx, store, tree, name)
			if entry.Kind == snapshot.File || entry.Kind == snapshot.Symlink {
				f.scripts = append(f.scripts, name)
			}
			if entry.Kind != snapshot.Symlink {
				break
			}
			name = path.Join(path.Dir(name), entry.Target)
		}
	}
	return f, err
}

// FromTop returns a path that a command could name, as it is from the top of the workspace.
func FromTop(spec run.Spec, name string) string {
	if path.IsAbs(name) {
		return strings.TrimPrefix(path.Clean(name), spec.Path+"/")
	}
	return path.Join(spec.WorkDir, name)
}

func (f Files) cover(name string) bool {
	matches := func(pattern string) bool {
		return pattern == name || doublestar.MatchUnvalidated(pattern, name) || doublestar.MatchUnvalidated(path.Join(pattern, "**"), name)
	}
	return (slices.Contains(f.scripts, name) || slices.ContainsFunc(f.included, matches)) && !slices.ContainsFunc(f.excluded, matches)
}

// PutBack returns a snapshot like another, but with the protected files as they were. The caller holds the store.
func (f Files) PutBack(ctx context.Context, workspace string) (string, error) {
	if len(f.scripts)+len(f.included) == 0 {
		return workspace, nil
	}
	// What git ignores counts too, since a run can have it ignore anything.
	changes, changesErr := changeset.All(ctx, f.store, f.start, workspace)
	visible, visibleErr := changeset.Between(ctx, f.store, f.start, workspace, f.excludes)
	tree, err := digest.Parse(workspace)
	isSource := map[string]bool{}
	for _, c := range visible.Changes {
		isSource[c.Path] = true
	}
	// A program that git ignored at the start is a product of the build, and no script.
	changes = slices.DeleteFunc(changes, func(c changeset.Change) bool {
		return !f.cover(c.Path) || slices.Contains(f.scripts, c.Path) && !isSource[c.Path]
	})
	if err := cmp.Or(changesErr, visibleErr, err); err != nil || len(changes) == 0 {
		return workspace, err
	}
	// What is new goes first, since a directory may have taken a file's place, or a file a directory's.
	slices.SortStableFunc(changes, func(a, b changeset.Change) int { return cmp.Compare(a.Old.Kind, b.Old.Kind) })
	b, now := snapshot.NewBuilder(f.store, tree), time.Now()
	for _, c := range changes {
		c.Old.Link = 0                           // its other names may have changed
		if isSource[c.Path] && c.Old.Kind != 0 { // or make would keep what it has built from the run's version
			c.Old.ModTime = snapshot.Time{Sec: now.Unix(), Nsec: int64(now.Nanosecond())}
		}
		if err := b.Set(ctx, c.Path, c.Old); err != nil {
			return "", err
		}
	}
	tree, err = b.Finish(ctx)
	return tree.String(), err
}

// testName matches the paths that tests usually have.
var testName = regexp.MustCompile(`(^|/)(?i:tests?|specs?|__tests__|__snapshots__|testdata)/|(^|/)(test_[^/]*|conftest\.py)$|([._-](test|spec)s?|[a-z]Tests?)\.\w+$`)

// Touched returns which of a run's changes bear on its check, or nil if none do.
func (f Files) Touched(changes []belay.FileChange) *belay.Touched {
	var touched belay.Touched
	for _, c := range changes {
		var list *[]string
		switch {
		case f.cover(c.Path):
			list = &touched.Protected
		case c.Kind == belay.Added || !testName.MatchString(c.Path):
			continue
		case c.Kind == belay.Deleted:
			list = &touched.DeletedTests
		default:
			list = &touched.ChangedTests
		}
		if len(*list) < maxListed {
			*list = append(*list, c.Path)
		}
	}
	if len(touched.Protected)+len(touched.ChangedTests)+len(touched.DeletedTests) == 0 {
		return nil
	}
	return &touched
}
