// Package apply brings a run's changes to a user's directory, or to a branch.
package apply

import (
	"context"
	"fmt"
	"io"
	"maps"
	"os"
	"path"
	"slices"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/changeset"
	"github.com/belay/belay/internal/snapshot"
	"github.com/belay/belay/internal/store"
)

// A Request says what to apply.
type Request struct {
	Store *store.Store
	// Temp is a directory for the merges to work in.
	Temp string
	// Base is the snapshot that the run started from, and Target the one to apply.
	Base, Target string
	// Excludes is the user's global gitignore.
	Excludes string
	// Earlier holds what has been applied to the directory before, oldest first.
	Earlier []store.Applied
}

// A Conflict is a path where the user's changes and the run's cannot both stand.
type Conflict struct{ Path, Reason string }

// A Plan is all that applying would do. Making one changes nothing.
type Plan struct {
	Conflicts []Conflict
	// Merged names the files that hold changes of both the user's and the run's.
	Merged []string
	// Ignored names the git-ignored paths that the run changed, which are left out.
	Ignored []string

	req   Request
	root  *os.Root
	edits []edit
}

// An edit is what one path is to become.
type edit struct {
	path     string
	from, to version
}

// Prepare plans the merge of a run's changes into the directory root.
func Prepare(ctx context.Context, root *os.Root, req Request) (*Plan, error) {
	p := &Plan{req: req, root: root}
	// For each path: what the target has, and what each snapshot before it had.
	snapshots := []string{req.Base}
	for _, applied := range req.Earlier {
		snapshots = append(snapshots, applied.Workspace)
	}
	histories, targets := map[string][]snapshot.Entry{}, map[string]snapshot.Entry{}
	for i, from := range snapshots {
		set, err := changeset.Between(ctx, req.Store, from, req.Target, req.Excludes)
		if err != nil {
			return nil, err
		}
		if i == 0 {
			p.Ignored = set.Ignored
		}
		for _, c := range set.Changes {
			if histories[c.Path] == nil {
				histories[c.Path], targets[c.Path] = slices.Repeat([]snapshot.Entry{c.New}, len(snapshots)), c.New
			}
			histories[c.Path][i] = c.Old
		}
	}
	for _, name := range slices.Sorted(maps.Keys(histories)) {
		if err := p.plan(ctx, name, histories[name], targets[name]); err != nil {
			return nil, fmt.Errorf("%q: %w", name, err)
		}
	}
	return p, p.checkShapes()
}

func (p *Plan) plan(ctx context.Context, name string, history []snapshot.Entry, target snapshot.Entry) error {
	ours, err := p.onDisk(name)
	if err != nil {
		return err
	}
	versions := make([]version, len(history))
	for i, entry := range history {
		versions[i] = p.stored(ctx, entry)
	}
	theirs := p.stored(ctx, target)
	// Damage must come to light before the first file is written.
	if err := theirs.copy(io.Discard); err != nil {
		return err
	}

	m := &merger{ctx: ctx, temp: p.req.Temp}
	result, why := m.merge(ours, p.ancestor(m, ours, versions), theirs)
	switch {
	case why != "":
		p.Conflicts = append(p.Conflicts, Conflict{name, why})
	case !m.same(result, ours) || result.mode != ours.mode:
		p.edits = append(p.edits, edit{name, ours, result})
		if result.merged {
			p.Merged = append(p.Merged, name)
		}
	}
	return m.err
}

// ancestor picks the version that the user's descends from, out of the one at
// the start and those of earlier applies.
func (p *Plan) ancestor(m *merger, ours version, versions []version) version {
	// A file that is just as it once was has been left alone, or put back.
	for _, known := range slices.Backward(versions) {
		if m.same(ours, known) && ours.mode == known.mode {
			return known
		}
	}
	base := versions[0]
	for i, applied := range p.req.Earlier {
		next := versions[i+1]
		if !applied.Done { // it counts only if it got as far as this file
			if again, conflict := m.merge(ours, base, next); conflict != "" || !m.same(again, ours) {
				continue
			}
		}
		base = next
	}
	return base
}

// checkShapes finds the files that have no place: those below something that
// is not a directory, and those where a directory would remain.
func (p *Plan) checkShapes() error {
	removed := map[string]bool{}
	for _, e := range p.edits {
		removed[e.path] = e.to.kind == 0
	}
	for _, e := range p.edits {
		if e.to.kind == 0 {
			continue
		}
		obstacle, err := p.obstacle(e.path)
		if err != nil {
			return err
		}
		if obstacle != "" {
			if !removed[obstacle] {
				p.Conflicts = append(p.Conflicts, Conflict{e.path, fmt.Sprintf("your %q is not a directory", obstacle)})
			}
			continue
		}
		if info, err := p.root.Lstat(e.path); err == nil && info.IsDir() && !p.emptied(e.path, removed) {
			p.Conflicts = append(p.Conflicts, Conflict{e.path, "you have a directory there, with other files in it"})
		}
	}
	return nil
}

// obstacle returns the first directory above name that is something else on
// disk, or "". A link counts, since it could lead into .git.
func (p *Plan) obstacle(name string) (string, error) {
	dir := path.Dir(name)
	if dir == "." {
		return "", nil
	}
	if above, err := p.obstacle(dir); above != "" || err != nil {
		return above, err
	}
	info, err := p.root.Lstat(dir)
	switch {
	case os.IsNotExist(err):
		return "", nil
	case err != nil || info.IsDir():
		return "", err
	}
	return dir, nil
}

// emptied reports whether a directory holds no file that will remain.
func (p *Plan) emptied(dir string, removed map[string]bool) bool {
	f, err := p.root.Open(dir)
	if err != nil {
		return false
	}
	defer f.Close()
	entries, err := f.ReadDir(-1)
	return err == nil && !slices.ContainsFunc(entries, func(entry os.DirEntry) bool {
		child := path.Join(dir, entry.Name())
		return !removed[child] && (!entry.IsDir() || !p.emptied(child, removed))
	})
}

// Changes lists what the plan does to the directory.
func (p *Plan) Changes() []belay.FileChange {
	changes := make([]belay.FileChange, len(p.edits))
	for i, e := range p.edits {
		changes[i] = changeset.Change{Path: e.path, Old: snapshot.Entry{Kind: e.from.kind}, New: snapshot.Entry{Kind: e.to.kind}}.Summary()
	}
	return changes
}
