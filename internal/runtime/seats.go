package runtime

import (
	"context"
	"errors"
	"maps"
	"slices"
	"sync"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/snapshot"
	"github.com/belay/belay/internal/state"
	"github.com/belay/belay/internal/store"
)

// A seat is what this process keeps of a run between steps. All of it is a
// cache. One attempt at a time sits in it.
type seat struct {
	occupied sync.Mutex
	// These two are guarded by the mutex of seats.
	evict context.CancelCauseFunc // cancels the latest attempt to want the seat
	users int

	epoch      int
	briefHash  store.Hash
	brief      state.Brief
	transcript state.Transcript

	// files guards the rest. Every step holds it, except while it waits for a model.
	files     sync.Mutex
	workspace belay.Workspace
	network   bool // whether the workspace was opened with it
	skipped   snapshot.Skips
	// at is the snapshot that this process left the workspace at, or "" if it
	// may hold anything.
	at string
}

type seats struct {
	mu    sync.Mutex
	byRun map[string]*seat
}

var errEvicted = errors.New("a later attempt took over")

// take seats an attempt. Temporal may have given up on an earlier one that is
// still at work here, so take cancels that and waits for it to leave.
func (s *seats) take(ctx context.Context, run string) (_ context.Context, _ *seat, leave func()) {
	ctx, cancel := context.WithCancelCause(ctx)
	s.mu.Lock()
	if s.byRun == nil {
		s.byRun = map[string]*seat{}
	}
	st := s.byRun[run]
	if st == nil {
		st = &seat{}
		s.byRun[run] = st
	} else {
		st.evict(errEvicted)
	}
	st.evict = cancel
	st.users++
	s.mu.Unlock()

	st.occupied.Lock()
	st.files.Lock()
	return ctx, st, func() {
		cancel(nil)
		s.mu.Lock()
		if st.users--; st.users == 0 && st.briefHash.IsZero() {
			delete(s.byRun, run)
		}
		s.mu.Unlock()
		st.files.Unlock()
		st.occupied.Unlock()
	}
}

// visit calls fn with a run's seat, unless a step is at work on its files.
func (s *seats) visit(run string, fn func(*seat)) {
	s.mu.Lock()
	st := s.byRun[run]
	s.mu.Unlock()
	if st != nil && st.files.TryLock() {
		defer st.files.Unlock()
		fn(st)
	}
}

func (s *seats) vacateAll() {
	s.mu.Lock()
	runs := slices.Collect(maps.Keys(s.byRun))
	s.mu.Unlock()
	var wg sync.WaitGroup
	for _, run := range runs {
		wg.Go(func() {
			_, st, leave := s.take(context.Background(), run)
			defer leave()
			st.vacate()
		})
	}
	wg.Wait()
}

// vacate ends the run's processes and forgets the run.
func (st *seat) vacate() {
	st.closeWorkspace()
	st.briefHash, st.brief, st.transcript = store.Hash{}, state.Brief{}, state.Transcript{}
}

func (st *seat) closeWorkspace() {
	if st.workspace != nil {
		_ = st.workspace.Close() // the next Open cleans up after one that failed
	}
	st.workspace, st.at = nil, ""
}
