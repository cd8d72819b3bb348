package session

// A Visit is a person's use of a run's session, beside its attempts. The session is not closed
// for being idle while it lasts.
type Visit struct {
	sessions *Sessions
	id       string
	entry    *entry
}

// Visit begins one, and disturbs no attempt.
func (s *Sessions) Visit(id string) Visit {
	s.mu.Lock()
	defer s.mu.Unlock()
	e := s.entry(id)
	e.wanted++
	e.visitors.Add(1)
	return Visit{s, id, e}
}

// Live is [Session.Live].
func (v Visit) Live() *Live { return v.entry.Live() }

// IfFilesIdle calls fn with the session, and reports true, unless a step is at work on its files.
// Alone says that no attempt has the session at all, so that fn may change its settings.
func (v Visit) IfFilesIdle(fn func(s *Session, alone bool)) bool {
	alone := v.entry.inUse.TryLock()
	if alone {
		defer v.entry.inUse.Unlock()
	}
	if !v.entry.filesMu.TryLock() {
		return false
	}
	defer v.entry.filesMu.Unlock()
	fn(&v.entry.Session, alone)
	return true
}

// End ends the visit.
func (v Visit) End() {
	v.sessions.mu.Lock()
	defer v.sessions.mu.Unlock()
	v.entry.wanted--
	v.entry.visitors.Add(-1)
}

// BeginEdit notes that the person may change files, until end is called.
func (v Visit) BeginEdit() (end func()) {
	v.entry.editors.Add(1)
	return func() {
		v.entry.edits.Add(1)
		v.entry.editors.Add(-1)
	}
}

// Visited reports whether a person is using the session.
func (s *Session) Visited() bool { return s.visitors.Load() > 0 }

// Edited reports whether a person may be changing files, or may have since [Session.Edits] returned since.
func (s *Session) Edited(since int64) bool { return s.editors.Load() > 0 || s.edits.Load() > since }

// Edits counts those that have ended.
func (s *Session) Edits() int64 { return s.edits.Load() }
