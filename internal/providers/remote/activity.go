package remote

import "sync"

// activity knows whether anything may have changed a workspace's files since they were at a snapshot.
type activity struct {
	mu sync.Mutex
	// begun counts the operations that can change files, and running those that have yet to end.
	begun, running int
	// background says that processes may be left.
	background bool
	snapshot   string
}

// begin notes the start of such an operation. Its end says whether processes may be left.
func (a *activity) begin() (end func(background bool)) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.begun, a.running, a.snapshot = a.begun+1, a.running+1, ""
	return func(background bool) {
		a.mu.Lock()
		defer a.mu.Unlock()
		a.running, a.background = a.running-1, background
	}
}

// beginWrite is [activity.begin] for an operation that starts no process and ends none.
func (a *activity) beginWrite() (end func()) {
	a.begin()
	return func() {
		a.mu.Lock()
		defer a.mu.Unlock()
		a.running--
	}
}

// watch returns the function to tell which snapshot the files were found at. That holds if nothing has been at work on them from now until then.
func (a *activity) watch() (found func(snapshot string)) {
	a.mu.Lock()
	defer a.mu.Unlock()
	begun, quiet := a.begun, a.running == 0 && !a.background
	return func(snapshot string) {
		a.mu.Lock()
		defer a.mu.Unlock()
		if quiet && a.begun == begun {
			a.snapshot = snapshot
		}
	}
}

// at returns the snapshot that the files are at, or "" if that is not known.
func (a *activity) at() string {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.snapshot
}
