package inproc

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"net"
	"os"
	"sync"
	"testing"
	"time"

	"go.temporal.io/api/workflowservice/v1"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials"

	"github.com/belay/belay/internal/base/clock"
	"github.com/belay/belay/internal/config/home"
	"github.com/belay/belay/internal/run"
	"github.com/belay/belay/internal/run/step"
	"github.com/belay/belay/internal/runtime"
	"github.com/belay/belay/internal/runtime/ahead"
	"github.com/belay/belay/internal/store"
	"github.com/belay/belay/internal/testkit"
)

// Why a step was cut short, in the words of package activities.
// workflows stands in for Temporal. It answers the three calls with which a client starts and steers a run.
type workflows struct {
	workflowservice.UnimplementedWorkflowServiceServer
	runner  *ahead.Runner
	store   *store.Store
	patient bool
	// ctx ends with the test.
	ctx   context.Context //nolint:containedctx // workflows outlive the calls that start them
	loops sync.WaitGroup

	// mu guards latest, and the fields of every workflow.
	mu     sync.Mutex
	latest map[string]*workflow
}

// A workflow is what one run's loop has been told.
type workflow struct {
	epoch            step.Epoch
	terminate        context.CancelCauseFunc
	woken, cancelled bool
	// told has an element once either of those may have changed.
	told chan struct{}
	// number is the step in flight, and interrupt cuts it short.
	number    int
	interrupt context.CancelCauseFunc
	// interrupted is the latest step that a nudge has asked to cut short.
	interrupted int
}

// serveWorkflows makes this process the home's server for the rest of the test.
func serveWorkflows(tb testing.TB, dir home.Dir, s *store.Store, r *runtime.Runtime, patient bool) {
	tb.Helper()
	ws := &workflows{store: s, patient: patient, ctx: tb.Context(), latest: map[string]*workflow{}}
	ws.runner = ahead.New(r, ws, 0)
	s.OnWake = func(_ context.Context, rec run.Record) { ws.nudgeIfDue(rec) }
	claim, err := dir.Claim(tb.Context())
	testkit.Check(tb, err)
	testkit.Check(tb, dir.Credential().Make(tb.Context()))
	certificate, err := credentials.NewServerTLSFromFile(dir.Credential().Cert(), dir.Credential().Key())
	testkit.Check(tb, err)
	listener, err := new(net.ListenConfig).Listen(tb.Context(), "tcp", "127.0.0.1:0")
	testkit.Check(tb, err)
	server := grpc.NewServer(grpc.Creds(certificate), grpc.WaitForHandlers(true))
	workflowservice.RegisterWorkflowServiceServer(server, ws)
	ws.loops.Go(func() { _ = server.Serve(listener) }) // until it is stopped
	tb.Cleanup(func() {
		server.Stop()
		ws.loops.Wait()
		ws.runner.Stop(ws.ctx)
		testkit.Check(tb, claim.Release())
	})
	testkit.Check(tb, claim.Describe(home.Server{PID: os.Getpid(), Ready: true, Temporal: listener.Addr().String()}))
}

func (*workflows) GetSystemInfo(context.Context, *workflowservice.GetSystemInfoRequest) (*workflowservice.GetSystemInfoResponse, error) {
	return &workflowservice.GetSystemInfoResponse{}, nil
}

func (ws *workflows) StartWorkflowExecution(_ context.Context, req *workflowservice.StartWorkflowExecutionRequest) (*workflowservice.StartWorkflowExecutionResponse, error) {
	var launch step.Launch
	err := errors.Join(
		json.Unmarshal(req.GetInput().GetPayloads()[0].GetData(), &launch.Start),
		json.Unmarshal(req.GetMemo().GetFields()[step.EpochMemo].GetData(), &launch.Epoch),
	)
	if err != nil {
		return nil, err
	}
	ws.start(launch)
	return &workflowservice.StartWorkflowExecutionResponse{}, nil
}

func (ws *workflows) SignalWorkflowExecution(_ context.Context, req *workflowservice.SignalWorkflowExecutionRequest) (*workflowservice.SignalWorkflowExecutionResponse, error) {
	var nudge step.Nudge
	if err := json.Unmarshal(req.GetInput().GetPayloads()[0].GetData(), &nudge); err != nil {
		return nil, err
	}
	ws.nudge(req.GetWorkflowExecution().GetWorkflowId(), nudge)
	return &workflowservice.SignalWorkflowExecutionResponse{}, nil
}

func (ws *workflows) RequestCancelWorkflowExecution(_ context.Context, req *workflowservice.RequestCancelWorkflowExecutionRequest) (*workflowservice.RequestCancelWorkflowExecutionResponse, error) {
	ws.tell(req.GetWorkflowExecution().GetWorkflowId(), func(w *workflow) {
		w.cancelled = true
		w.interrupt(ahead.ErrCancelled)
	})
	return &workflowservice.RequestCancelWorkflowExecutionResponse{}, nil
}

// State implements [ahead.Workflows].
func (ws *workflows) State(context.Context, string) step.WorkflowState {
	if ws.ctx.Err() != nil {
		return step.Halted
	}
	return step.Unknown
}

// Nudge implements [ahead.Workflows].
func (ws *workflows) Nudge(ctx context.Context, id string) {
	if rec, err := ws.store.Run(ctx, id); err == nil {
		ws.nudgeIfDue(rec)
	}
}

func (ws *workflows) nudgeIfDue(rec run.Record) {
	if nudge, due := rec.Nudge(); due {
		ws.nudge(rec.ID, nudge)
	}
}

func (ws *workflows) nudge(id string, nudge step.Nudge) {
	ws.tell(id, func(w *workflow) {
		w.woken = true
		w.interrupted = cmp.Or(nudge.Interrupt, w.interrupted)
		if nudge.Interrupt == w.number {
			w.interrupt(ahead.ErrCancelled)
		}
	})
}

func (ws *workflows) tell(id string, change func(*workflow)) {
	ws.mu.Lock()
	defer ws.mu.Unlock()
	if w := ws.latest[id]; w != nil {
		change(w)
		select {
		case w.told <- struct{}{}:
		default:
		}
	}
}

// start gives a run's epoch its one workflow, and terminates that of an earlier epoch.
func (ws *workflows) start(launch step.Launch) {
	start := launch.Start
	ws.mu.Lock()
	defer ws.mu.Unlock()
	if earlier := ws.latest[start.Run]; earlier != nil {
		if earlier.epoch.Created.Equal(launch.Epoch.Created) && earlier.epoch.Number >= launch.Epoch.Number {
			return
		}
		earlier.terminate(ahead.ErrAbandoned)
	}
	ctx, terminate := context.WithCancelCause(ws.ctx)
	w := &workflow{epoch: launch.Epoch, terminate: terminate, told: make(chan struct{}, 1), interrupt: func(error) {}}
	ws.latest[start.Run] = w
	ws.loops.Go(func() { ws.loop(ctx, w, start) })
}

// loop is the run workflow of package workflows.
func (ws *workflows) loop(ctx context.Context, w *workflow, start step.Start) {
	for last := start.From; ctx.Err() == nil; {
		for _, child := range last.Children {
			ws.start(child)
		}
		last.Children = nil
		if last.Next.Kind == "" {
			return
		}
		stepCtx := ws.advance(ctx, w, &last)
		if last.Next.Kind == step.Wait {
			select {
			case <-w.told:
			case <-ctx.Done():
			}
			continue
		}
		in := step.Input{ID: step.ID{Run: start.Run, Epoch: start.Epoch, Number: last.Number}, Ending: last.Next.Ending}
		switch result, err := ws.execute(stepCtx, last.Next.Kind, in); {
		case err == nil:
			last = result
		case errors.Is(err, step.ErrStale):
			return
		}
	}
}

// advance applies what the workflow has been told to its next step. Unless that
// is a wait, it numbers the step, and returns the context to execute it in.
func (ws *workflows) advance(ctx context.Context, w *workflow, last *step.Result) context.Context {
	ws.mu.Lock()
	defer ws.mu.Unlock()
	last.Next = last.Next.After(w.cancelled, w.woken)
	if last.Next.Kind == step.Wait {
		return ctx
	}
	last.Number++
	w.number, w.woken = last.Number, false
	if last.Next.Kind != step.Finish { // which nothing interrupts
		ctx, w.interrupt = context.WithCancelCause(ctx)
	}
	if w.interrupted == w.number {
		w.interrupt(ahead.ErrCancelled)
	}
	return ctx
}

// execute tries a step until it has a result, is stale, or is interrupted.
func (ws *workflows) execute(ctx context.Context, kind step.Kind, in step.Input) (step.Result, error) {
	for {
		result, err := ws.runner.Step(ctx, kind, in, nil)
		if err == nil || errors.Is(err, step.ErrStale) {
			return result, err
		}
		delay := time.Millisecond
		if retry, ok := errors.AsType[*step.RetryError](err); ok && ws.patient {
			delay = retry.After
		}
		if err := clock.Sleep(ctx, delay); err != nil {
			return step.Result{}, err
		}
	}
}
