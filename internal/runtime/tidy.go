package runtime

import (
	"context"
	"errors"
	"os"
	"slices"
	"time"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/upkeep"
)

// afterlife is how long a cluster's worker keeps the files of a run that has ended, in case it goes on.
const afterlife = 10 * time.Minute

// Tidy ends the processes and deletes the files of runs that have left this
// worker, which nobody tells it of. Nor does `belay gc` reach its disk.
func (r *Runtime) Tidy(ctx context.Context) (err error) {
	ids := r.seats.runs()
	entries, _ := os.ReadDir(r.home.Workspaces()) // there may be none yet
	for _, entry := range entries {
		ids = append(ids, entry.Name())
	}
	for _, id := range slices.Compact(slices.Sorted(slices.Values(ids))) {
		run, readErr := r.store.Run(ctx, id)
		if readErr != nil && !errors.Is(readErr, belay.ErrNotFound) {
			return readErr
		}
		if run.Worker != r.worker || run.Status.Ended() && time.Since(run.Updated) > afterlife {
			r.seats.vacate(id, func() { err = errors.Join(err, r.discard(id)) })
		}
	}
	return errors.Join(err, upkeep.EmptyTemp(r.home, new(upkeep.Freed)))
}

func (r *Runtime) discard(run string) error {
	return upkeep.Discard(r.home, string(r.home.Workspace(run)))
}
