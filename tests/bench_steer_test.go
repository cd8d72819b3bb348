package tests

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/worker"
	"go.temporal.io/sdk/workflow"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/base/clock"
	"github.com/belay/belay/internal/model/scripted"
	"github.com/belay/belay/internal/run"
	"github.com/belay/belay/internal/run/step"
	"github.com/belay/belay/internal/testkit"
)

const samples = 200

// spread reports the median and the 99th percentile.
func spread(b *testing.B, name string, times []time.Duration) {
	b.Helper()
	slices.Sort(times)
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(median(times).Seconds()*1000, "ms/"+name+"-p50")
	b.ReportMetric(times[(len(times)*99-1)/100].Seconds()*1000, "ms/"+name+"-p99")
}

// settle leaves the engine idle for a moment, as it is when a person steers.
func settle() { time.Sleep(30*time.Millisecond + rand.N(30*time.Millisecond)) }

// BenchmarkSteer times a retry and a cancel, from the call in Go until the
// model's stream is dropped or the command is dead, beside a bare signal.
func BenchmarkSteer(b *testing.B) {
	testkit.NeedSandbox(b)
	fifo := filepath.Join(testkit.TempDir(b), "alive")
	testkit.Check(b, syscall.Mkfifo(fifo, 0o600))
	streaming, dropped := make(chan struct{}, 1), make(chan struct{}, 1)
	w := newWorld(b, testkit.Tree{}, func(r scripted.Request) scripted.Reply {
		if r.Prompt == "process" {
			return scripted.Bash("exec sleep 999 > /alive")
		}
		return scripted.Reply{Text: "Let me see.", Midway: func(ctx context.Context) {
			streaming <- struct{}{}
			<-ctx.Done()
			dropped <- struct{}{}
		}}
	})
	c, ctx := w.client(), b.Context()

	// Each waits for the work to begin, and returns what waits for its end.
	begun := map[string]func() func(){
		"stream": func() func() {
			<-streaming
			return func() { <-dropped }
		},
		"process": func() func() {
			pipe, err := os.Open(fifo)
			testkit.Check(b, err)
			return func() { _, _ = io.Copy(io.Discard, pipe); _ = pipe.Close() }
		},
	}
	for b.Loop() {
		for target, begin := range begun {
			var retries, cancels []time.Duration
			slowestSync := watchDisk(b)
			for range samples {
				run, err := c.Start(ctx, belay.Task{Prompt: target, Dir: w.dir, Profile: belay.Profile{
					Model: "keyless/test", Environment: "sandbox", Mounts: []belay.Mount{{From: fifo, To: "/alive", Writable: true}},
				}})
				testkit.Check(b, err)
				measure := func(steer func()) time.Duration {
					end := begin()
					settle()
					return timed(func() { steer(); end() })
				}
				retries = append(retries, measure(func() { _, err = c.Retry(ctx, run.ID, "") }))
				testkit.Check(b, err)
				cancels = append(cancels, measure(func() { _, err = c.Cancel(ctx, run.ID) }))
				testkit.Check(b, err)
				_, err = c.Wait(ctx, run.ID)
				testkit.Check(b, err)
			}
			spread(b, "retry-"+target, retries)
			spread(b, "cancel-"+target, cancels)
			b.ReportMetric(slowestSync().Seconds()*1000, "ms/slowest-sync-"+target)
		}
		spread(b, "bare-signal", bareSignals(w))
	}
}

// watchDisk syncs a file of its own every 20 ms, until slowest is called. An order waits for the same disk.
func watchDisk(b *testing.B) (slowest func() time.Duration) {
	b.Helper()
	f, err := os.OpenFile(filepath.Join(b.TempDir(), "synced"), os.O_WRONLY|os.O_CREATE|os.O_SYNC, 0o600)
	testkit.Check(b, err)
	ctx, stop := context.WithCancel(b.Context())
	result := make(chan time.Duration, 1)
	go func() {
		var longest time.Duration
		for clock.Sleep(ctx, 20*time.Millisecond) == nil {
			longest = max(longest, timed(func() { _, err = f.WriteAt([]byte{1}, 0) }))
		}
		result <- longest
	}()
	return func() time.Duration {
		stop()
		longest := <-result
		testkit.Check(b, errors.Join(err, f.Close()))
		return longest
	}
}

// bareSignals times a signal until a workflow that does nothing else has it.
func bareSignals(w *world) (times []time.Duration) {
	c, heard := w.temporal(), make(chan struct{}, 1)
	bare := worker.New(c, "bare", worker.Options{})
	bare.RegisterWorkflowWithOptions(func(ctx workflow.Context) error {
		for range samples {
			workflow.GetSignalChannel(ctx, "ping").Receive(ctx, nil)
			if !workflow.IsReplaying(ctx) {
				heard <- struct{}{}
			}
		}
		return nil
	}, workflow.RegisterOptions{Name: "bare"})
	testkit.Check(w, bare.Start())
	defer bare.Stop()
	run, err := c.ExecuteWorkflow(w.Context(), client.StartWorkflowOptions{TaskQueue: "bare"}, "bare")
	testkit.Check(w, err)
	for range samples {
		settle()
		times = append(times, timed(func() {
			testkit.Check(w, c.SignalWorkflow(w.Context(), run.GetID(), "", "ping", nil))
			<-heard
		}))
	}
	return times
}

// BenchmarkToken times a token from the model service to the output of
// `belay logs --follow`, beside the write of one event to a store.
func BenchmarkToken(b *testing.B) {
	tokens := make(chan string)
	w := newWorld(b, testkit.Tree{}, func(scripted.Request) scripted.Reply {
		return scripted.Reply{Raw: func(w http.ResponseWriter, _ *http.Request) {
			for token := range tokens {
				fmt.Fprintf(w, "data: {\"choices\":[{\"index\":0,\"delta\":{\"content\":%q}}]}\n\n", token)
				_ = http.NewResponseController(w).Flush()
			}
		}}
	})
	defer close(tokens)
	w.belay("run", "work", "--detach", "--id", "r", "--model", "openai/test")
	viewer := w.command("logs", "r", "--follow", "--json")
	viewer.Stdout = nil
	output, err := viewer.StdoutPipe()
	testkit.Check(b, err)
	viewer.start()
	lines := bufio.NewScanner(output)
	pass := func() {
		tokens <- "token"
		for lines.Scan() {
			if strings.Contains(lines.Text(), "text.delta") {
				return
			}
		}
	}
	pass()

	s := testkit.Store(b)
	_, err = s.Create(b.Context(), run.Record{Run: belay.Run{ID: "r"}}, nil, nil)
	testkit.Check(b, err)
	begun, err := s.Apply(b.Context(), "r", run.Begin{Step: step.ID{Epoch: 1, Number: 1}}, nil)
	testkit.Check(b, err)
	var seen, written []time.Duration
	for b.Loop() {
		for range 5 * samples {
			time.Sleep(rand.N(20 * time.Millisecond))
			seen = append(seen, timed(pass))
			written = append(written, timed(func() {
				_, err := s.Apply(b.Context(), "r", run.Append{Fence: begun.Step.Fence, Events: []belay.EventData{belay.TextDelta{Text: "token"}}}, nil)
				testkit.Check(b, err)
			}))
		}
	}
	spread(b, "token", seen)
	spread(b, "bare-write", written)
}
