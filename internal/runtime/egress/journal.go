package egress

import (
	"context"
	"errors"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/belay/belay/internal/base/hosts"
)

// maxUses bounds the uses of one outcome that a journal holds at a time.
const maxUses = 100

// An Outcome is what became of a connection.
type Outcome int

// The outcomes.
const (
	Reached Outcome = iota
	Refused         // by the rules
	Failed          // although the rules allow it
)

// A Use is a command's try at a host.
type Use struct {
	Host    string
	Outcome Outcome
	// Reason is set unless the host was reached.
	Reason string
}

// String words a use that has a reason.
func (u Use) String() string {
	if u.Outcome == Refused {
		return u.Host + " was refused: " + u.Reason
	}
	return u.Host + " could not be reached: " + u.Reason
}

// A Journal hears of the traffic of a run's proxies. The zero value is ready, and may be used from many goroutines.
type Journal struct {
	watch atomic.Pointer[watch]

	mu     sync.Mutex
	uses   []Use
	unread []Use
}

type watch struct {
	record  func(host string) error
	once    sync.Once
	err     error
	stopped chan struct{}
}

// Watch calls record before the first byte leaves that may have an effect on a host. Nothing of the
// kind leaves until record has returned, on old connections too. If it fails, nothing does until stop is called.
func (j *Journal) Watch(record func(host string) error) (stop func()) {
	w := &watch{record: record, stopped: make(chan struct{})}
	j.watch.Store(w)
	return func() {
		j.watch.CompareAndSwap(w, nil)
		close(w.stopped)
	}
}

// beforeSend returns once bytes may go to a host.
func (j *Journal) beforeSend(ctx context.Context, to hosts.Host) error {
	for w := j.watch.Load(); w != nil; w = j.watch.Load() {
		w.once.Do(func() { w.err = w.record(to.String()) })
		if w.err == nil {
			break
		}
		select {
		case <-w.stopped:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	return ctx.Err()
}

// Take returns each distinct use since it was last called.
func (j *Journal) Take() []Use { return j.drain(&j.uses) }

// Problems returns each distinct refusal and failure since it was last called.
func (j *Journal) Problems() []Use { return j.drain(&j.unread) }

func (j *Journal) drain(list *[]Use) []Use {
	j.mu.Lock()
	defer j.mu.Unlock()
	uses := *list
	*list = nil
	return uses
}

func (j *Journal) reach(h hosts.Host) { j.add(Use{Host: h.String()}) }

// refuse returns the reason as an error.
func (j *Journal) refuse(h hosts.Host, reason string) error {
	j.add(Use{h.String(), Refused, reason})
	return errors.New(reason)
}

// fail returns err.
func (j *Journal) fail(h hosts.Host, err error) error {
	if !errors.Is(err, context.Canceled) {
		j.add(Use{h.String(), Failed, err.Error()})
	}
	return err
}

func (j *Journal) add(use Use) {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.uses = withUse(j.uses, use)
	if use.Outcome != Reached {
		j.unread = withUse(j.unread, use)
	}
}

func withUse(uses []Use, use Use) []Use {
	alike := slices.DeleteFunc(slices.Clone(uses), func(u Use) bool { return u.Outcome != use.Outcome })
	if len(alike) >= maxUses || slices.ContainsFunc(alike, func(u Use) bool { return u.Host == use.Host }) {
		return uses
	}
	return append(uses, use)
}
