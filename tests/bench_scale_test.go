package tests

import (
	"fmt"
	"math/rand/v2"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/base/text"
	"github.com/belay/belay/internal/model/scripted"
	"github.com/belay/belay/internal/testkit"
)

// kilobytes returns a figure like VmHWM from a file of /proc.
func kilobytes(pid int, file, name string) float64 {
	status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/%s", pid, file))
	var kB float64
	if _, after, found := strings.Cut(string(status), "\n"+name+":"); found {
		_, _ = fmt.Sscan(after, &kB)
	}
	return kB
}

// BenchmarkConcurrent starts 100 runs over ten seconds, each of six turns with a
// model that takes ten seconds. A turn's added time is all that is not the model's.
func BenchmarkConcurrent(b *testing.B) {
	testkit.NeedSandbox(b)
	const runs, turns, thinking = 100, 6, 10 * time.Second
	for b.Loop() {
		var mu sync.Mutex
		answered := map[string]time.Time{}
		var added []time.Duration
		w := newWorld(b, tenFiles(), func(r scripted.Request) scripted.Reply {
			mu.Lock()
			if last, ok := answered[r.Prompt]; ok {
				added = append(added, r.At.Sub(last))
			}
			answered[r.Prompt] = r.At.Add(thinking)
			mu.Unlock()
			if time.Sleep(time.Until(r.At.Add(thinking))); r.Turn == turns {
				return scripted.Say("Done.")
			}
			return scripted.Bash(fmt.Sprintf("echo %d >> log", r.Turn))
		})
		api, began := w.api(), time.Now()
		for i := range runs {
			time.Sleep(time.Until(began.Add(time.Duration(i) * thinking / runs)))
			api.call(201, "POST /v1/runs", fmt.Sprintf(`{"id": "r%02d", "prompt": "%[1]d", "dir": %q, "environment": "sandbox"}`, i, w.dir))
		}
		time.Sleep(time.Until(began.Add((turns - 1) * thinking)))
		var sandboxes float64
		for _, pid := range testkit.Processes(b, w.dir) {
			sandboxes += kilobytes(pid, "smaps_rollup", "Pss")
			children, _ := os.ReadFile(fmt.Sprintf("/proc/%d/task/%[1]d/children", pid))
			for child := range strings.FieldsSeq(string(children)) {
				supervisor, _ := strconv.Atoi(child)
				sandboxes += kilobytes(supervisor, "smaps_rollup", "Pss")
			}
		}
		for i := range runs {
			testkit.Equal(b, "status", api.run(200, fmt.Sprintf("GET /v1/runs/r%02d?wait=60", i), "").Status, belay.Completed)
		}
		slices.Sort(added)
		compare(b, "p99-added", added[len(added)*99/100], "model", thinking)
		b.ReportMetric(median(added).Seconds()*1000, "ms/median-added")
		b.ReportMetric(kilobytes(w.server().PID, "status", "VmHWM")/1024, "MB/server-peak")
		b.ReportMetric(sandboxes/1024, "MB/all-sandboxes")
	}
}

// BenchmarkWaiting measures the server's time on the CPU in a minute, with 1,000
// runs that wait for a person, beside that with none.
func BenchmarkWaiting(b *testing.B) {
	const runs = 1000
	for b.Loop() {
		w := newWorld(b, testkit.Tree{}, scripted.Turns(scripted.Use("ask_user_question", "question", "Which?")))
		api, pid := w.api(), w.server().PID
		used := func() time.Duration {
			stat, _ := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid))
			user, _ := strconv.Atoi(strings.Fields(string(stat))[13])
			system, _ := strconv.Atoi(strings.Fields(string(stat))[14])
			return time.Duration(user+system) * 10 * time.Millisecond
		}
		minute := func() time.Duration {
			time.Sleep(40 * time.Second) // for the timers of the last steps to pass
			before := used()
			time.Sleep(time.Minute)
			return used() - before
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

// BenchmarkClusterTurn is the turn of [BenchmarkTurn] in a cluster on this machine,
// with Temporal's default settings beside those of the compose file.
func BenchmarkClusterTurn(b *testing.B) {
	testkit.NeedSandbox(b)
	turn := func(flags ...string) time.Duration {
		f := newWorld(b, tenFiles(), counting("true %d")).fleet(flags...)
		f.up("worker-1")
		f.exits(3, "run", "work", "--max-turns", "100", "--environment", "sandbox")
		return median(gaps(f.model.Requests()))
	}
	for b.Loop() {
		compare(b, "default", turn(), "tuned", turn(tuned(b)...))
	}
}
