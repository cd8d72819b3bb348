package tests

import (
	"fmt"
	"log/slog"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/log"

	"github.com/belay/belay"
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

// cpuTime returns what a process has taken.
func cpuTime(pid int) time.Duration {
	stat, _ := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid))
	user, _ := strconv.Atoi(strings.Fields(string(stat))[13])
	system, _ := strconv.Atoi(strings.Fields(string(stat))[14])
	return time.Duration(user+system) * 10 * time.Millisecond
}

// A load is many runs with a slow model. They start evenly over the time of one answer.
type load struct {
	runs, calls int
	thinking    time.Duration

	mu       sync.Mutex
	answered map[string]time.Time
	// added holds the time from each answer to the run's next request, and repeats counts the requests that were made again.
	added   []time.Duration
	repeats int
}

func (l *load) answer(r scripted.Request) scripted.Reply {
	reply, due := scripted.Bash(fmt.Sprintf("echo %d >> log", r.Turn)), r.At.Add(l.thinking)
	if r.Turn > l.calls {
		reply, due = scripted.Say("Done."), r.At
	}
	l.mu.Lock()
	if r.Try > 1 {
		l.repeats++
	} else if r.Turn > 1 {
		l.added = append(l.added, r.At.Sub(l.answered[r.Prompt]))
	}
	l.answered[r.Prompt] = due
	l.mu.Unlock()
	time.Sleep(time.Until(due))
	return reply
}

// measure takes the runs to their ends, and reports on the time while all are at work. It names processes by their ids.
func (l *load) measure(b *testing.B, api program, dir string, processes map[string]int) {
	b.Helper()
	l.answered = map[string]time.Time{}
	began := time.Now()
	for i := range l.runs {
		time.Sleep(time.Until(began.Add(time.Duration(i) * l.thinking / time.Duration(l.runs))))
		api.call(201, "POST /v1/runs", fmt.Sprintf(`{"id": "r%04d", "prompt": "%[1]d", "dir": %q, "environment": "sandbox"}`, i, dir))
	}
	b.ReportMetric(time.Since(began).Seconds(), "s/starting")
	busy, before := time.Duration(l.calls-1)*l.thinking, map[string]time.Duration{}
	for name, pid := range processes {
		before[name] = cpuTime(pid)
	}
	time.Sleep(busy)
	for name, pid := range processes {
		b.ReportMetric((cpuTime(pid)-before[name]).Seconds()/busy.Seconds(), "cores/"+name)
		b.ReportMetric(kilobytes(pid, "status", "VmHWM")/1024, "MB/"+name)
	}
	b.ReportMetric(sandboxMemory(b, dir), "MB/all-sandboxes")
	for i := range l.runs {
		testkit.Equal(b, "status", api.run(200, fmt.Sprintf("GET /v1/runs/r%04d?wait=300", i), "").Status, belay.Completed)
	}
	slices.Sort(l.added)
	compare(b, "p99-added", l.added[len(l.added)*99/100], "model", l.thinking)
	b.ReportMetric(median(l.added).Seconds()*1000, "ms/median-added")
	b.ReportMetric(float64(l.repeats), "repeated-requests")
}

// sandboxMemory returns that of all the sandboxes on a directory, in MB.
func sandboxMemory(b *testing.B, dir string) float64 {
	b.Helper()
	var total float64
	for _, pid := range testkit.Processes(b, dir) {
		total += kilobytes(pid, "smaps_rollup", "Pss")
		children, _ := os.ReadFile(fmt.Sprintf("/proc/%d/task/%[1]d/children", pid))
		for child := range strings.FieldsSeq(string(children)) {
			supervisor, _ := strconv.Atoi(child)
			total += kilobytes(supervisor, "smaps_rollup", "Pss")
		}
	}
	return total / 1024
}

// BenchmarkConcurrent takes 100 runs through five calls each, with a model that takes ten seconds.
func BenchmarkConcurrent(b *testing.B) {
	testkit.NeedSandbox(b)
	for b.Loop() {
		l := &load{runs: 100, calls: 5, thinking: 10 * time.Second}
		w := newWorld(b, tenFiles(), l.answer)
		api := w.api()
		l.measure(b, api, w.dir, map[string]int{"server": w.server().PID})
	}
}

// BenchmarkClusterLoad takes 1,000 runs through two calls each, in a cluster on this machine, with a model that takes 100 seconds.
func BenchmarkClusterLoad(b *testing.B) {
	testkit.NeedSandbox(b)
	for b.Loop() {
		l := &load{runs: 1000, calls: 2, thinking: 100 * time.Second}
		f := newWorld(b, tenFiles(), l.answer).fleet(tuned(b)...)
		worker := f.up("worker-1", "--concurrency=0")
		l.measure(b, f.up("api").program, f.dir, map[string]int{"worker": worker.Process.Pid, "temporal": f.temporal.PID()})
	}
}

// BenchmarkClusterTurn is the turn of [BenchmarkTurn] in a cluster on this machine, with
// Temporal's default settings and with those of the compose file, beside the same with no cluster.
func BenchmarkClusterTurn(b *testing.B) {
	testkit.NeedSandbox(b)
	turn := func(w *world) time.Duration {
		w.exits(3, "run", "work", "--max-turns", "100", "--environment", "sandbox")
		return median(gaps(w.model.Requests()))
	}
	cluster := func(flags ...string) *fleet {
		f := newWorld(b, tenFiles(), counting("true %d")).fleet(flags...)
		f.up("worker-1")
		return f
	}
	for b.Loop() {
		alone, f := turn(newWorld(b, tenFiles(), counting("true %d"))), cluster(tuned(b)...)
		took := turn(f.world)
		c, err := client.Dial(client.Options{HostPort: f.temporal.Address, Logger: log.NewStructuredLogger(slog.New(slog.DiscardHandler))})
		testkit.Check(b, err)
		b.Cleanup(c.Close)
		compare(b, "tuned", took, "one-machine", alone)
		compare(b, "tuned", took, "two-activities", median(bareActivityPairs(f.world, c, 100)))
		compare(b, "default", turn(cluster().world), "one-machine", alone)
	}
}
