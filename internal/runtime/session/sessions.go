package session

import (
	"context"
	"errors"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/belay/belay/internal/config/home"
)

// Sessions holds those of one worker. It may be used from many goroutines.
type Sessions struct {
	home  home.Dir
	mu    sync.Mutex
	byRun map[string]*entry
}

type entry struct {
	Session
	// inUse is held by the attempt that has the session.
	inUse sync.Mutex
	// The rest is guarded by the mutex of [Sessions]. Cancel cancels the latest attempt to want the session.
	cancel context.CancelCauseFunc
	// wanted counts the visits, and the attempts that have the session or wait for it. Acquired counts all
	// the attempts that ever did, and scheduled the calls of [Sessions.CloseWhen].
	wanted, acquired, scheduled int
}

var errTakenOver = errors.New("a later attempt took over")

// NewSessions returns the sessions of a worker that has yet to take a step.
func NewSessions(dir home.Dir) *Sessions { return &Sessions{home: dir, byRun: map[string]*entry{}} }

// Acquire gives a run's session to an attempt. Temporal may have given up on an earlier
// attempt that is still at work here, so Acquire cancels that and waits for it to release the session.
func (s *Sessions) Acquire(ctx context.Context, id string) (_ context.Context, _ *Session, release func()) {
	ctx, cancel := context.WithCancelCause(ctx)
	s.mu.Lock()
	e := s.entry(id)
	e.cancel(errTakenOver)
	e.cancel = cancel
	e.wanted++
	e.acquired++
	s.mu.Unlock()

	e.inUse.Lock()
	e.filesMu.Lock()
	return ctx, &e.Session, func() {
		cancel(nil)
		s.mu.Lock()
		e.wanted--
		if e.wanted == 0 && e.specHash.IsZero() {
			delete(s.byRun, id)
		}
		s.mu.Unlock()
		e.filesMu.Unlock()
		e.inUse.Unlock()
	}
}

// entry returns a run's, which it makes if need be. The caller holds the mutex.
func (s *Sessions) entry(id string) *entry {
	if s.byRun[id] == nil {
		s.byRun[id] = &entry{Session: Session{Run: id, Dir: s.home.Workspace(id)}, cancel: func(error) {}}
	}
	return s.byRun[id]
}

// IfFilesIdle calls fn with a run's session, unless it has none or a step is at work on its files.
func (s *Sessions) IfFilesIdle(id string, fn func(*Session)) {
	s.mu.Lock()
	e := s.byRun[id]
	s.mu.Unlock()
	if e != nil && e.filesMu.TryLock() {
		defer e.filesMu.Unlock()
		fn(&e.Session)
	}
}

// IfNone calls fn, and keeps attempts waiting meanwhile, if a run has no session.
func (s *Sessions) IfNone(id string, fn func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.byRun[id] == nil {
		fn()
	}
}

// CloseWhen closes a run's session once nobody visits it and due says so, which it asks at
// intervals until another attempt or call has come. The caller has the session, or visits it.
func (s *Sessions) CloseWhen(id string, every time.Duration, due func() bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	e := s.byRun[id]
	e.scheduled++
	acquired, scheduled := e.acquired, e.scheduled
	// isLatest reports whether nothing has come since. If so, and the session is not wanted, it calls then.
	isLatest := func(then func()) bool {
		s.mu.Lock()
		defer s.mu.Unlock()
		latest := e.acquired == acquired && e.scheduled == scheduled
		if latest && e.wanted == 0 {
			then()
		}
		return latest
	}
	var look func()
	look = func() {
		e.inUse.Lock()
		defer e.inUse.Unlock()
		e.filesMu.Lock()
		defer e.filesMu.Unlock()
		switch {
		case !isLatest(func() {}):
		case e.visitors.Load() == 0 && due():
			e.Close()
			isLatest(func() { delete(s.byRun, id) })
		default:
			time.AfterFunc(every, look)
		}
	}
	time.AfterFunc(every, look)
}

// Runs returns the ids of the runs that have a session.
func (s *Sessions) Runs() []string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Collect(maps.Keys(s.byRun))
}

// Close cancels any attempt that has a run's session, closes that, and calls then before another attempt can have it.
func (s *Sessions) Close(id string, then func()) {
	_, session, release := s.Acquire(context.Background(), id)
	defer release()
	session.Close()
	then()
}

// CloseAll closes every session.
func (s *Sessions) CloseAll() {
	var wg sync.WaitGroup
	for _, id := range s.Runs() {
		wg.Go(func() { s.Close(id, func() {}) })
	}
	wg.Wait()
}
