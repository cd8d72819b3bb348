package tests

import (
	"fmt"
	"testing"
	"time"

	"github.com/belay/belay/internal/testkit"
)

// resident returns the memory that the server has to itself, in MB.
func (w *world) resident() float64 { return kilobytes(w.server().PID, "status", "RssAnon") / 1024 }

// BenchmarkLongRun takes 5,000 turns of 1 KB each in a window of 32,000 tokens,
// and compares its end with its start.
func BenchmarkLongRun(b *testing.B) {
	const turns, sample = 5000, 500
	for b.Loop() {
		w := newWorld(b, tenFiles(), longJob(turns, 1000))
		w.configure("models: {anthropic/test: {window: 32000}}\n")
		w.belay("run", "work", "--id", "r", "--environment", "sandbox", "--detach")
		s := testkit.StoreIn(b, w.home.Store().Dir)
		var memory []float64
		var sizes []int64
		for turn := sample; turn <= turns; turn += sample {
			testkit.Until(b, fmt.Sprint("turn ", turn), func() bool {
				run, _ := s.Run(b.Context(), "r")
				return run.Turns >= turn
			})
			memory, sizes = append(memory, w.resident()), append(sizes, stored(b, s, w.home.Store().Dir))
		}
		w.belay("wait", "r")
		times, n := gaps(w.model.Requests()), len(sizes)
		w.exits(3, "run", "short", "--id", "s", "--max-turns", "10")
		api := w.api()
		compare(b, "long-page", api.timeOf("GET /runs/r"), "short-page", api.timeOf("GET /runs/s"))
		compare(b, "long-overview", api.timeOf("GET /runs/r/overview"), "short-overview", api.timeOf("GET /runs/s/overview"))
		compare(b, "last-turns", median(times[len(times)-sample:]), "first-turns", median(times[:sample]))
		b.ReportMetric(memory[1], "MB/turn-1000")
		b.ReportMetric(memory[n/2-1], "MB/turn-2500")
		b.ReportMetric(memory[n-1], "MB/turn-5000")
		b.ReportMetric(float64(sizes[1]-sizes[0])/sample, "B-stored/early-turn")
		b.ReportMetric(float64(sizes[n-1]-sizes[n-2])/sample, "B-stored/late-turn")
	}
}

// timeOf returns the median time that a route takes to answer.
func (p program) timeOf(route string) time.Duration {
	var times []time.Duration
	for range 51 {
		times = append(times, timed(func() { p.call(200, route, "") }))
	}
	return median(times)
}
