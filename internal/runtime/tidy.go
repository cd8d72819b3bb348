package runtime

import (
	"context"
	"errors"
	"os"
	"slices"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/base/crash"
	"github.com/belay/belay/internal/files/gc"
	"github.com/belay/belay/internal/run"
)

// keptCopies is how many ended runs keep their directories, so that they can go on at once.
const keptCopies = 2

// Ended receives after a run has ended here, and so may have left something to tidy.
func (r *Runtime) Ended() <-chan struct{} { return r.ended }

func (r *Runtime) signalEnd() {
	select {
	case r.ended <- struct{}{}:
	default:
	}
}

// Tidy deletes the directories of a queue's runs that have ended, but for the
// latest few. It also ends the processes and deletes the files of runs that have
// moved to another worker, which nobody tells this one of.
func (r *Runtime) Tidy(ctx context.Context, queue string) (err error) {
	ids := r.sessions.Runs()
	entries, _ := os.ReadDir(r.deps.Home.Workspaces()) // there may be none yet
	for _, entry := range entries {
		ids = append(ids, entry.Name())
	}
	deleteFiles := func(id string) func() { return func() { err = errors.Join(err, r.deleteFiles(id)) } }
	var ended []run.Record
	for _, id := range slices.Compact(slices.Sorted(slices.Values(ids))) {
		switch rec, readErr := r.deps.Store.Run(ctx, id); {
		case readErr != nil && !errors.Is(readErr, belay.ErrNotFound):
			return readErr
		case rec.Worker != r.deps.Worker:
			r.sessions.Close(id, deleteFiles(id))
		case readErr != nil, rec.Queue == queue && rec.Status.Ended() && rec.IsChild():
			r.sessions.IfNone(id, deleteFiles(id))
		case rec.Queue == queue && rec.Status.Ended():
			ended = append(ended, rec)
		}
	}
	slices.SortFunc(ended, func(a, b run.Record) int { return b.Updated.Compare(a.Updated) })
	for _, rec := range ended[min(len(ended), keptCopies):] {
		r.sessions.IfNone(rec.ID, deleteFiles(rec.ID))
	}
	return errors.Join(err, gc.EmptyTemp(r.deps.Home, new(gc.Freed)))
}

// ReleaseMachines gives up those that a queue's runs no longer need.
func (r *Runtime) ReleaseMachines(ctx context.Context, queue string) error {
	return r.deps.Sweep(crash.In(ctx, "sweep"), queue, r.sessions.Runs())
}

func (r *Runtime) deleteFiles(id string) error {
	return gc.Discard(r.deps.Home, string(r.deps.Home.Workspace(id)))
}
