package ahead_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/belay/belay/internal/run/step"
	"github.com/belay/belay/internal/runtime/ahead"
	"github.com/belay/belay/internal/testkit"
)

// A worker's steps each take a second, and lead to a model call, unless a test says otherwise.
type worker struct {
	*testing.T
	*ahead.Runner
	takes       map[int]time.Duration
	results     map[int]step.Result
	errs        map[int]error
	commitTakes time.Duration

	mu    sync.Mutex
	log   []string
	state step.WorkflowState
}

func eachWorker(t *testing.T, concurrency int, tests map[string]func(*worker)) {
	t.Helper()
	for name, test := range tests {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				w := &worker{T: t, takes: map[int]time.Duration{}, results: map[int]step.Result{}, errs: map[int]error{}}
				w.Runner = ahead.New(steps{w}, w, concurrency)
				defer w.Stop(w.Context())
				test(w)
			})
		})
	}
}

var errPanic = errors.New("a bug")

type steps struct{ *worker }

func (w steps) Step(ctx context.Context, kind step.Kind, in step.Input) (step.Result, error) {
	w.note(fmt.Sprint(kind, " ", in.Number))
	result, special := w.results[in.Number]
	if !special && kind != step.Finish {
		result.Next.Kind = step.Model
	}
	result.Number = in.Number
	select {
	case <-time.After(max(time.Second, w.takes[in.Number])):
		if errors.Is(w.errs[in.Number], errPanic) {
			panic(errPanic)
		}
		ahead.Committing(ctx)
		time.Sleep(w.commitTakes)
		return result, w.errs[in.Number]
	case <-ctx.Done():
		time.Sleep(time.Millisecond) // to abort
		w.note(fmt.Sprint(in.Number, " ", context.Cause(ctx)))
		return step.Result{}, context.Cause(ctx)
	}
}

func (w *worker) Nudge(context.Context, string) { w.note("nudge") }

func (w *worker) State(context.Context, string) step.WorkflowState {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.state
}

func (w *worker) becomes(state step.WorkflowState) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.state = state
}

func (w *worker) note(what string) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.log = append(w.log, what)
}

func (w *worker) try(ctx context.Context, kind step.Kind, id step.ID) (step.Result, error) {
	return w.Step(ctx, kind, step.Input{ID: id}, func(slots chan<- struct{}) error {
		slots <- struct{}{}
		return nil
	})
}

// ask is Temporal asking for a step that succeeds.
func (w *worker) ask(kind step.Kind, number int) {
	w.Helper()
	result, err := w.try(w.Context(), kind, step.ID{Run: "r", Number: number})
	testkit.Check(w, err)
	testkit.Equal(w, "the step of the result", result.Number, number)
}

// after checks all that has happened, once some more time has passed.
func (w *worker) after(wait time.Duration, want string) {
	w.Helper()
	time.Sleep(wait)
	synctest.Wait()
	w.mu.Lock()
	defer w.mu.Unlock()
	testkit.Equal(w, "the steps", strings.Join(w.log, ", "), want)
}

func TestStepsRunOnceAndAtMostTwoAhead(t *testing.T) {
	eachWorker(t, 0, map[string]func(*worker){
		"a slow Temporal": func(w *worker) {
			w.ask(step.Tool, 1)
			w.after(10*time.Second, "tool 1, model 2, model 3")
			w.ask(step.Model, 2)
			w.after(10*time.Second, "tool 1, model 2, model 3, model 4")
		},
		"a quick Temporal": func(w *worker) {
			for number := range 3 {
				w.ask(step.Model, number+1)
			}
			w.after(0, "model 1, model 2, model 3, model 4")
		},
		"a step is passed over": func(w *worker) {
			w.ask(step.Tool, 1)
			w.after(1500*time.Millisecond, "tool 1, model 2, model 3")
			w.ask(step.Model, 3)
			w.after(0, "tool 1, model 2, model 3, model 4")
		},
		"a step is asked for twice": func(w *worker) {
			w.takes[2] = time.Hour
			w.ask(step.Tool, 1)
			w.after(0, "tool 1, model 2")
			w.results[1] = step.Result{Repeated: true, Next: step.Next{Kind: step.Model}}
			w.ask(step.Tool, 1)
			w.after(0, "tool 1, model 2, tool 1")
		},
		"an early step fails": func(w *worker) {
			w.errs[2] = errors.New("busy")
			w.ask(step.Tool, 1)
			w.after(5*time.Second, "tool 1, model 2")
			_, err := w.try(w.Context(), step.Model, step.ID{Run: "r", Number: 2})
			testkit.Fails(w, err, "busy")
			w.after(0, "tool 1, model 2")
		},
		"an early step panics": func(w *worker) {
			w.errs[2] = errPanic
			w.ask(step.Tool, 1)
			_, err := w.try(w.Context(), step.Model, step.ID{Run: "r", Number: 2})
			testkit.Fails(w, err, "panic: a bug")
		},
		"the workflow is terminated during a step": func(w *worker) {
			w.becomes(step.Halted)
			w.ask(step.Model, 1)
			w.after(time.Minute, "model 1")
		},
		"the workflow is terminated during a slow commit": func(w *worker) {
			w.commitTakes = time.Second
			time.AfterFunc(1500*time.Millisecond, func() { w.becomes(step.Halted) })
			w.ask(step.Model, 1)
			w.after(time.Minute, "model 1")
		},
		"an early step leads to a wait": func(w *worker) {
			w.results[2] = step.Result{Next: step.Next{Kind: step.Wait}}
			w.ask(step.Tool, 1)
			w.after(5*time.Second, "tool 1, model 2")
			w.ask(step.Model, 2)
			w.after(0, "tool 1, model 2, nudge")
		},
	})
}

func TestOnlyTemporalStartsSomeSteps(t *testing.T) {
	tests := map[string]func(*worker){}
	for name, result := range map[string]step.Result{
		"the last":       {Next: step.Next{Kind: step.Finish}},
		"after children": {Next: step.Next{Kind: step.Model}, Children: []step.Launch{{}}},
		"after a repeat": {Next: step.Next{Kind: step.Model}, Repeated: true},
	} {
		tests[name] = func(w *worker) {
			w.results[1] = result
			w.ask(step.Tool, 1)
			w.after(time.Minute, "tool 1")
		}
	}
	eachWorker(t, 0, tests)
}

func TestEarlyStepIsStopped(t *testing.T) {
	tests := map[string]func(*worker){
		"by its activity": func(w *worker) {
			ctx, cancel := context.WithTimeoutCause(w.Context(), time.Minute, ahead.ErrCancelled)
			defer cancel()
			_, err := w.try(ctx, step.Model, step.ID{Run: "r", Number: 2})
			testkit.Fails(w, err, "cancelled")
			w.after(0, "tool 1, model 2, 2 it was cancelled")
		},
		"by the last step": func(w *worker) {
			w.ask(step.Finish, 2)
			w.after(0, "tool 1, model 2, 2 it was cancelled, finish 2")
		},
		"by a retry": func(w *worker) {
			w.ask(step.Model, 3)
			w.after(0, "tool 1, model 2, 2 it was cancelled, model 3, model 4")
		},
		"by a later epoch": func(w *worker) {
			_, err := w.try(w.Context(), step.Finish, step.ID{Run: "r", Epoch: 1, Number: 1})
			testkit.Check(w, err)
			w.after(0, "tool 1, model 2, 2 it was cancelled, finish 1")
		},
		"by the end of its workflow": func(w *worker) {
			w.becomes(step.Halted)
			w.after(3*time.Second, "tool 1, model 2, 2 its workflow no longer waits for it")
		},
		"by Temporal's silence": func(w *worker) {
			w.after(step.HeartbeatTimeout-time.Second, "tool 1, model 2")
			w.after(4*time.Second, "tool 1, model 2, 2 its workflow no longer waits for it")
		},
		"by no Temporal that is only behind": func(w *worker) {
			w.becomes(step.Behind)
			w.after(10*time.Minute, "tool 1, model 2")
			w.becomes(step.Unknown)
			w.after(step.HeartbeatTimeout+2*time.Second, "tool 1, model 2, 2 its workflow no longer waits for it")
		},
		"by its worker": func(w *worker) {
			w.Stop(w.Context())
			w.after(0, "tool 1, model 2, 2 its worker was stopped")
		},
		"by no worker that can drain it": func(w *worker) {
			go w.Stop(w.Context())
			synctest.Wait()
			w.ask(step.Model, 2)
			w.after(time.Minute, "tool 1, model 2")
		},
	}
	for name, test := range tests {
		tests[name] = func(w *worker) {
			w.takes[2] = time.Hour
			w.ask(step.Tool, 1)
			synctest.Wait()
			test(w)
		}
	}
	eachWorker(t, 0, tests)
}

func TestEarlyStepsKeepToTheSlots(t *testing.T) {
	eachWorker(t, 1, map[string]func(*worker){
		"alone": func(w *worker) {
			w.ask(step.Tool, 1)
			w.after(5*time.Second, "tool 1, model 2, model 3")
		},
		"another run waits": func(w *worker) {
			w.results[9] = step.Result{}
			time.AfterFunc(time.Millisecond, func() { _, _ = w.try(w.Context(), step.Tool, step.ID{Run: "other", Number: 9}) })
			w.ask(step.Tool, 1)
			w.after(5*time.Second, "tool 1, tool 9")
		},
	})
}
