// Package ahead starts a run's next step while Temporal is still recording the last.
//
// The store says what follows a step, and a step is fenced whoever starts it. So the only thing
// that Temporal must still do is ask for each step: its activity then takes over the one that
// has been started, and can cancel it like any other.
package ahead

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"runtime/debug"
	"slices"
	"sync"
	"time"

	"github.com/belay/belay/internal/run/step"
)

const (
	// maxAhead is how many steps of a run may have begun that Temporal has not asked for. Two are one turn.
	maxAhead = 2
	// lookEvery is how often such a step checks that its workflow is still there.
	lookEvery = 2 * time.Second
	// lookGap spaces those checks out when there are many, since Temporal is then overloaded.
	lookGap = 50 * time.Millisecond
)

// Why a step was cut short, in the words that its log gets.
var (
	ErrCancelled = errors.New("it was cancelled")
	ErrStopping  = errors.New("its worker was stopped")
	ErrAbandoned = errors.New("its workflow no longer waits for it")
)

// Steps executes steps.
type Steps interface {
	Step(context.Context, step.Kind, step.Input) (step.Result, error)
}

// Workflows reaches those of runs.
type Workflows interface {
	// State returns what is known of a run's workflow.
	State(ctx context.Context, run string) step.WorkflowState
	// Nudge tells a run's workflow again of what it needs to hear, if anything.
	Nudge(ctx context.Context, run string)
}

// A Runner executes the steps of one worker. It may be used from many goroutines.
type Runner struct {
	steps     Steps
	workflows Workflows
	// slots has an element for each step at work. It is nil if there is no bound.
	slots chan struct{}

	mu sync.Mutex
	// early holds, in order, each run's steps that Temporal has yet to ask for. Only the last can be at work.
	early   map[string][]*task
	stopped bool
}

// A task is one try at a step.
type task struct {
	kind step.Kind
	in   step.Input
	// result and err are set once done is closed.
	result step.Result
	err    error
	done   chan struct{}
	// leadsOn says that it has committed, and that the next step may be started early.
	leadsOn bool

	// These are for an early one. Unwatched is closed when it stops being that.
	cancel    context.CancelCauseFunc
	unwatched chan struct{}
}

// New returns a runner that has at most so many steps at work. Zero is no bound.
func New(steps Steps, workflows Workflows, concurrency int) *Runner {
	r := &Runner{steps: steps, workflows: workflows, early: map[string][]*task{}}
	if concurrency > 0 {
		r.slots = make(chan struct{}, concurrency)
	}
	return r
}

// Step returns the outcome of a step that Temporal asks for. If that has yet to start and the
// worker's steps are bounded, it calls takeSlot, which must send to the channel or fail.
func (r *Runner) Step(ctx context.Context, kind step.Kind, in step.Input, takeSlot func(chan<- struct{}) error) (step.Result, error) {
	t, dropped := r.take(kind, in.ID)
	wait(dropped)
	early := t != nil
	if early {
		defer context.AfterFunc(ctx, func() { t.cancel(context.Cause(ctx)) })()
		<-t.done
	} else {
		t = &task{kind: kind, in: in, done: make(chan struct{})}
		if r.needsSlot(t) {
			if err := takeSlot(r.slots); err != nil {
				return step.Result{}, err
			}
		}
		r.execute(ctx, t)
	}
	if t.result.Next.Kind == step.Wait && (early || t.result.Repeated) {
		// A workflow forgets its nudges as it asks for a step, and this one began too soon to see them all.
		r.workflows.Nudge(ctx, in.Run)
	}
	return t.result, t.err
}

// needsSlot is false for the last step, so that a cancel never waits for one.
func (r *Runner) needsSlot(t *task) bool { return r.slots != nil && t.kind != step.Finish }

// take returns the early step with an id, if there is one, and those that it has cancelled since Temporal has passed them over.
func (r *Runner) take(kind step.Kind, id step.ID) (_ *task, dropped []*task) {
	r.mu.Lock()
	defer r.mu.Unlock()
	early := r.early[id.Run]
	i := slices.IndexFunc(early, func(t *task) bool { return t.in.ID == id })
	switch {
	case i >= 0 && kind != step.Finish:
		r.remove(id.Run, i+1)
		r.follow(early[len(early)-1])
		return early[i], nil
	case len(early) > 0 && cmp.Or(cmp.Compare(id.Epoch, early[0].in.Epoch), cmp.Compare(id.Number, early[0].in.Number)) < 0:
		return nil, nil // it is a repeat of one that has committed
	}
	return nil, r.drop(id.Run, ErrCancelled)
}

// execute makes a try that has its slot, and then starts the next step if it may.
func (r *Runner) execute(ctx context.Context, t *task) {
	defer close(t.done)
	check := &haltCheck{workflows: r.workflows, run: t.in.Run, at: time.Now()}
	result, err := r.try(context.WithValue(ctx, haltCheckKey{}, check), t)
	committed := err == nil && !result.Repeated
	leadsOn := committed && result.LeadsOn() && !check.halted(ctx)
	r.mu.Lock()
	defer r.mu.Unlock()
	t.result, t.err = result, err
	if !committed || ctx.Err() != nil {
		return
	}
	if t.cancel == nil {
		r.drop(t.in.Run, ErrAbandoned) // they were of a removed run with this id
	}
	t.leadsOn = leadsOn
	r.follow(t)
}

// try frees the step's slot. It turns a panic into an error, as Temporal does for an activity, since that must not end other runs.
func (r *Runner) try(ctx context.Context, t *task) (_ step.Result, err error) {
	defer func() {
		if r.needsSlot(t) {
			<-r.slots
		}
		if problem := recover(); problem != nil {
			err = fmt.Errorf("panic: %v\n%s", problem, debug.Stack())
		}
	}()
	return r.steps.Step(ctx, t.kind, t.in)
}

// follow starts the step after one, unless something stands against that. The caller holds the mutex.
func (r *Runner) follow(last *task) {
	id := last.in.ID
	if !last.leadsOn || r.stopped || len(r.early[id.Run]) >= maxAhead {
		return
	}
	last.leadsOn = false
	if r.slots != nil {
		select {
		case r.slots <- struct{}{}:
		default:
			return // it takes its turn behind those that wait
		}
	}
	id.Number++
	ctx, cancel := context.WithCancelCause(context.Background())
	t := &task{kind: last.result.Next.Kind, in: step.Input{ID: id}, done: make(chan struct{}), cancel: cancel, unwatched: make(chan struct{})}
	r.early[id.Run] = append(r.early[id.Run], t)
	go r.execute(ctx, t)
	go r.watch(t)
}

// watch does for an early step what heartbeats do for an activity.
func (r *Runner) watch(t *task) {
	state, deadline := step.Unknown, time.Now().Add(step.HeartbeatTimeout)
	for state != step.Halted && time.Now().Before(deadline) {
		select {
		case <-t.unwatched:
			return
		case <-time.After(r.lookInterval()):
		}
		ctx, cancel := context.WithDeadline(context.Background(), deadline)
		state = r.workflows.State(ctx, t.in.Run)
		cancel()
		if state == step.Behind {
			deadline = time.Now().Add(step.HeartbeatTimeout)
		}
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if slices.Contains(r.early[t.in.Run], t) {
		r.drop(t.in.Run, ErrAbandoned)
	}
}

func (r *Runner) lookInterval() time.Duration {
	r.mu.Lock()
	defer r.mu.Unlock()
	return min(max(lookEvery, time.Duration(len(r.early))*lookGap), step.HeartbeatTimeout/3)
}

// remove takes the first n from a run's early steps. The caller holds the mutex.
func (r *Runner) remove(run string, n int) {
	for _, t := range r.early[run][:n] {
		close(t.unwatched)
	}
	r.early[run] = r.early[run][n:]
	if len(r.early[run]) == 0 {
		delete(r.early, run)
	}
}

// drop cancels a run's early steps, and returns them. The caller holds the mutex.
func (r *Runner) drop(run string, cause error) []*task {
	early := r.early[run]
	for _, t := range early {
		t.cancel(cause)
	}
	r.remove(run, len(early))
	return early
}

func wait(tasks []*task) {
	for _, t := range tasks {
		<-t.done
	}
}

// Stop starts no more steps early, and returns once each that is at work has an activity or has
// been cut short. Call it while the worker still takes activities, so that those drain like the rest.
func (r *Runner) Stop(ctx context.Context) {
	r.mu.Lock()
	r.stopped = true
	var all []*task
	for _, early := range r.early {
		all = append(all, early...)
	}
	r.mu.Unlock()

	ctx, cancel := context.WithTimeout(ctx, lookEvery)
	defer cancel()
	for _, t := range all {
		select {
		case <-t.unwatched:
		case <-ctx.Done():
		}
	}
	var dropped []*task
	r.mu.Lock()
	for run := range r.early {
		dropped = append(dropped, r.drop(run, ErrStopping)...)
	}
	r.mu.Unlock()
	wait(dropped)
}
