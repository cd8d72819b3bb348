// Package gc frees what no run needs, and verifies what runs do need.
package gc

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"

	"github.com/belay/belay/internal/base/cas"
	"github.com/belay/belay/internal/base/digest"
	"github.com/belay/belay/internal/files/snapshot"
	"github.com/belay/belay/internal/run"
	"github.com/belay/belay/internal/store"
	"github.com/belay/belay/internal/store/database"
	"github.com/belay/belay/internal/store/state"
)

// A Damage is something of a run's that cannot be read back.
type Damage struct {
	Run string
	// Turn is the first turn found to have it.
	Turn int
	// Path is a file's path, or says in brackets what else it is.
	Path string
	Err  error
}

// A tracer visits every object that runs refer to, each shared part once.
type tracer struct {
	store *store.Store
	// visit is called for each object, and returns an error if it is known to be bad.
	visit func(digest.Hash) error
	// without holds the ids of runs to skip.
	without []string
	// intact holds the parts that have been traced and found whole.
	intact map[part]bool
	// traced holds the runs that were found whole. Until its record changes, a run refers to nothing new.
	traced map[string]tracedRun

	damage []Damage
	// These concern the run being traced.
	at       Damage
	broken   map[part]bool
	reported map[string]bool // the paths in damage
}

type tracedRun struct {
	record run.Record
	spec   run.Spec
}

// A part is an object in a role. A file can have the same bytes as a directory,
// and having seen the one says nothing of what is below the other.
type part struct {
	hash digest.Hash
	role byte
}

func newTracer(s *store.Store, visit func(digest.Hash) error) *tracer {
	return &tracer{store: s, visit: visit, intact: map[part]bool{}, traced: map[string]tracedRun{}}
}

// all traces every run, and returns their specs by id. It records damage, and fails only for
// other reasons.
func (t *tracer) all(ctx context.Context) (map[string]run.Spec, error) {
	t.damage = nil
	runs, err := t.store.Runs(ctx, store.Query{})
	specs := map[string]run.Spec{}
	for _, rec := range runs {
		if slices.Contains(t.without, rec.ID) {
			continue
		}
		if before := t.traced[rec.ID]; reflect.DeepEqual(before.record, rec) {
			specs[rec.ID] = before.spec
			continue
		}
		damaged := len(t.damage)
		if specs[rec.ID], err = t.run(ctx, rec); err != nil {
			break
		}
		if len(t.damage) == damaged {
			t.traced[rec.ID] = tracedRun{rec, specs[rec.ID]}
		}
	}
	if err == nil {
		err = t.uploads(ctx)
	}
	for _, d := range t.damage {
		if err == nil && !errors.Is(d.Err, cas.ErrDamaged) {
			err = d.Err
		}
	}
	return specs, err
}

func (t *tracer) uploads(ctx context.Context) error {
	t.at, t.broken, t.reported = Damage{Run: "[an upload]"}, map[part]bool{}, map[string]bool{}
	uploads, err := t.store.Objects.Uploads(ctx)
	for _, tree := range uploads {
		t.dir(ctx, "", tree)
	}
	return err
}

func (t *tracer) run(ctx context.Context, rec run.Record) (run.Spec, error) {
	t.at, t.broken, t.reported = Damage{Run: rec.ID}, map[part]bool{}, map[string]bool{}
	spec, err := state.Load[run.Spec](ctx, t.store.Objects, rec.Spec)
	if t.check("[settings]", cmp.Or(err, t.visit(rec.Spec))) {
		t.snapshot(ctx, "", spec.Base)
		t.snapshot(ctx, "[image]", spec.Root)
		for _, library := range spec.Libraries() {
			t.snapshot(ctx, "[skills]", library)
		}
	}
	for _, applied := range rec.Applies {
		t.snapshot(ctx, "[undo]", applied.Before)
		t.snapshot(ctx, "[undo]", applied.After)
	}
	for _, edit := range rec.Edits {
		t.snapshot(ctx, "[edit]", edit.Snapshot)
	}
	texts, err := t.store.Texts(ctx, rec.ID)
	t.objects("[log]", texts, err)
	checkpoints, err := t.store.Checkpoints(ctx, rec.ID)
	if err != nil {
		return spec, err
	}
	head, err := digest.Parse(rec.Head.State)
	for _, c := range append(checkpoints, run.Checkpoint{Turn: rec.Turns, State: head}) {
		t.at.Turn = c.Turn
		t.state(ctx, c.State)
	}
	return spec, errors.Join(err, ctx.Err())
}

// check records err as damage at path, and reports whether there was none.
func (t *tracer) check(path string, err error) bool {
	if err != nil && !t.reported[path] {
		t.reported[path] = true
		t.damage = append(t.damage, Damage{t.at.Run, t.at.Turn, path, err})
	}
	return err == nil
}

// once traces a part unless that has been done, and reports whether it is whole.
func (t *tracer) once(p part, trace func() bool) bool {
	if !t.intact[p] && !t.broken[p] {
		if trace() {
			t.intact[p] = true
		} else {
			t.broken[p] = true
		}
	}
	return t.intact[p]
}

func (t *tracer) state(ctx context.Context, hash digest.Hash) {
	t.once(part{hash, 's'}, func() bool {
		s, err := state.Load[run.State](ctx, t.store.Objects, hash)
		if !t.check("[state]", cmp.Or(err, t.visit(hash))) {
			return false
		}
		conversation, files, before := t.transcript(ctx, s.Transcript), t.snapshot(ctx, "", s.Workspace), t.snapshot(ctx, "", s.Before)
		agent, commits := t.snapshot(ctx, "[agent]", s.Agent.Home), t.snapshot(ctx, "[commits]", s.History.Packs)
		start, root := t.snapshot(ctx, "", s.Start), t.snapshot(ctx, "[image]", s.Root)
		return start && root && agent && commits && conversation && files && before
	})
}

func (t *tracer) transcript(ctx context.Context, hash digest.Hash) bool {
	var links []part
	whole := true
	for p := (part{hash, 't'}); whole && !p.hash.IsZero() && !t.intact[p]; {
		whole = !t.broken[p]
		if whole {
			links = append(links, p)
			previous, text, err := state.Refers(ctx, t.store.Objects, p.hash)
			objects := slices.DeleteFunc([]digest.Hash{p.hash, text}, digest.Hash.IsZero)
			whole, p.hash = t.objects("[conversation]", objects, err), previous
		}
	}
	for _, p := range links {
		t.once(p, func() bool { return whole })
	}
	return whole
}

func (t *tracer) snapshot(ctx context.Context, path, name string) bool {
	tree, err := digest.Parse(name)
	return err != nil || t.dir(ctx, path, tree) // an environment may keep its own
}

func (t *tracer) dir(ctx context.Context, path string, tree digest.Hash) bool {
	return t.once(part{tree, 'd'}, func() bool {
		entries, pages, err := snapshot.ListPaged(ctx, t.store.Objects, tree)
		whole := t.objects(path+"/", append(pages, tree), err)
		for _, e := range entries {
			switch path := snapshot.Join(path, e.Name); e.Kind {
			case snapshot.Directory:
				whole = t.dir(ctx, path, e.Hash) && whole
			case snapshot.File:
				whole = t.file(ctx, path, e) && whole
			case snapshot.Symlink:
			}
		}
		return whole
	})
}

func (t *tracer) file(ctx context.Context, path string, e snapshot.Entry) bool {
	pieces, err := snapshot.Pieces(ctx, t.store.Objects, e)
	return t.objects(path, append(pieces, e.Hash), err)
}

func (t *tracer) objects(path string, hashes []digest.Hash, err error) bool {
	for _, hash := range hashes {
		if bad := t.visit(hash); err == nil {
			err = bad
		}
	}
	return t.check(path, err)
}

// A Report is what a check found.
type Report struct {
	// Objects counts those that were read, and Bad those that failed.
	Objects, Bad int
	Damage       []Damage
}

// Check verifies every object against its hash, and that each run has all that
// it refers to. With forget, it then deletes the bad objects, so that the next
// snapshot that holds their content stores it again.
func Check(ctx context.Context, s *store.Store, forget bool, progress func(done, total int64)) (Report, error) {
	// The store may be a backup, which lacks objects that caches assume are stored.
	if err := s.Objects.Forget(ctx); err != nil && !database.IsFull(err) {
		return Report{}, err
	}
	report, bad, err := check(ctx, s, progress)
	if err != nil || !forget || len(bad) == 0 {
		return report, err
	}
	ctx, release, err := s.Objects.Exclude(ctx)
	if err != nil {
		return report, err
	}
	defer release()
	_, err = s.Objects.Delete(ctx, bad)
	return report, err
}

func check(ctx context.Context, s *store.Store, progress func(done, total int64)) (Report, []digest.Hash, error) {
	ctx, release, err := s.Objects.Hold(ctx)
	if err != nil {
		return Report{}, nil, err
	}
	defer release()
	all, err := s.Objects.All(ctx)
	if err != nil {
		return Report{}, nil, err
	}
	good, bad := map[digest.Hash]bool{}, map[digest.Hash]error{}
	verify := func(hash digest.Hash) error {
		if !good[hash] && bad[hash] == nil {
			if _, err := s.Objects.Get(ctx, hash); err != nil {
				bad[hash] = err
			} else {
				good[hash] = true
			}
		}
		return bad[hash]
	}
	for i, hash := range all {
		if err := verify(hash); err != nil && !errors.Is(err, cas.ErrDamaged) {
			return Report{}, nil, fmt.Errorf("check objects: %w", err)
		}
		progress(int64(i+1), int64(len(all)))
	}
	t := newTracer(s, verify)
	_, err = t.all(ctx)
	return Report{len(good) + len(bad), len(bad), t.damage}, slices.Collect(maps.Keys(bad)), err
}
