package tests

import (
	"fmt"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/base/text"
	"github.com/belay/belay/internal/model/scripted"
	"github.com/belay/belay/internal/testkit"
)

// BenchmarkWaiting measures the server's time on the CPU in a minute, with 1,000
// runs that wait for a person, beside that with none.
func BenchmarkWaiting(b *testing.B) {
	const runs = 1000
	for b.Loop() {
		w := newWorld(b, testkit.Tree{}, scripted.Turns(scripted.Use("ask_user_question", "question", "Which?")))
		api, pid := w.api(), w.server().PID
		minute := func() time.Duration {
			time.Sleep(40 * time.Second) // for the timers of the last steps to pass
			before := cpuTime(pid)
			time.Sleep(time.Minute)
			return cpuTime(pid) - before
		}
		idle := minute()
		for i := range runs {
			api.call(201, "POST /v1/runs", fmt.Sprintf(`{"id": "r%03d", "prompt": "work", "dir": %q}`, i, w.dir))
			api.call(200, fmt.Sprintf("GET /v1/runs/r%03d?wait=60", max(0, i-8)), "")
		}
		compare(b, "cpu-waiting", minute(), "cpu-idle", idle)
		b.ReportMetric(w.resident(), "MB/server")
		testkit.Contains(b, api.call(200, "GET /metrics", ""), fmt.Sprintf(`belay_runs{status="waiting"} %d`, runs))
	}
}

// BenchmarkList times `belay ls` over 10,000 runs, beside the same over 10. All are copies of one real run's record.
func BenchmarkList(b *testing.B) {
	w := newWorld(b, tenFiles(), scripted.Turns(scripted.Say("Done.")))
	w.belay("run", "make the tests pass", "--id", "r")
	s := testkit.StoreIn(b, w.home.Store().Dir)
	run, err := s.Run(b.Context(), "r")
	testkit.Check(b, err)
	listAfter := func(more int) time.Duration {
		for range more {
			run.ID = text.NewID()
			_, err := s.Create(b.Context(), run, []belay.EventData{belay.RunFinished{Status: belay.Completed}}, nil)
			testkit.Check(b, err)
		}
		var times []time.Duration
		for range 21 {
			times = append(times, timed(func() { w.belay("ls") }))
		}
		return median(times)
	}
	for b.Loop() {
		few := listAfter(9)
		compare(b, "10000-runs", listAfter(9990), "10-runs", few)
	}
}

// BenchmarkSearch times the web page's search over 10,000 runs, beside the same over 10. Each
// run has a task and an answer of 60 words, drawn from 5,000 of which a few are common.
func BenchmarkSearch(b *testing.B) {
	w := newWorld(b, tenFiles(), scripted.Turns(scripted.Say("Done.")))
	w.belay("run", "Fix the rounding bug in the invoice export", "--id", "r")
	s, api := testkit.StoreIn(b, w.home.Store().Dir), w.api()
	run, err := s.Run(b.Context(), "r")
	testkit.Check(b, err)
	word := rand.NewZipf(rand.New(rand.NewPCG(1, 1)), 1.1, 1, 5000)
	sentence := func() (words string) {
		for range 30 {
			words += fmt.Sprintf("w%dx ", word.Uint64())
		}
		return words
	}
	searchAfter := func(more int) (times [3]time.Duration) {
		for range more {
			run.ID = text.NewID()
			_, err := s.Create(b.Context(), run, []belay.EventData{belay.Message{Text: "Fix the " + sentence()}, belay.RunFinished{Status: belay.Completed, Output: sentence()}}, nil)
			testkit.Check(b, err)
		}
		testkit.Contains(b, api.call(200, "GET /?q=fix+rounding+invoice", ""), "invoice export")
		return [3]time.Duration{api.timeOf("GET /?q=rounding+invoice"), api.timeOf("GET /?q=fix+rounding+invoice"), api.timeOf("GET /?q=fix")}
	}
	for b.Loop() {
		few, many := searchAfter(9), searchAfter(9990)
		for i, words := range []string{"rare", "mixed", "common"} {
			compare(b, words+"-10000", many[i], words+"-10", few[i])
		}
	}
}
