package tests

import (
	"bufio"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/belay/belay/internal/scripted"
	"github.com/belay/belay/internal/testkit"
)

// resident returns the memory that the server has to itself, in MB.
func (w *world) resident() float64 {
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", w.server().PID))
	testkit.Check(w, err)
	kB, err := strconv.ParseFloat(string(regexp.MustCompile(`RssAnon:\s*(\d+)`).FindSubmatch(status)[1]), 64)
	testkit.Check(w, err)
	return kB / 1024
}

// BenchmarkLongRun takes 5,000 turns of 1 KB each in a window of 32,000 tokens,
// and compares its end with its start.
func BenchmarkLongRun(b *testing.B) {
	const turns, sample = 5000, 500
	for b.Loop() {
		w := newWorld(b, tenFiles(), longJob(turns, 1000))
		w.configure("models: {anthropic/test: {window: 32000}}\n")
		w.belay("run", "work", "--id", "r", "--environment", "sandbox", "--detach")
		s := testkit.StoreIn(b, w.home.Store())
		var memory []float64
		var sizes []int64
		for turn := sample; turn <= turns; turn += sample {
			testkit.Until(b, fmt.Sprint("turn ", turn), func() bool {
				run, _ := s.Run(b.Context(), "r")
				return run.Turns >= turn
			})
			memory, sizes = append(memory, w.resident()), append(sizes, stored(b, s, w.home.Store()))
		}
		w.belay("wait", "r")
		times, n := gaps(w.model.Requests()), len(sizes)
		w.exits(3, "run", "short", "--id", "s", "--max-turns", "25")
		api := w.api()
		opening := func(id string) time.Duration {
			var times []time.Duration
			for range 9 {
				times = append(times, timed(func() { api.call(200, "GET /runs/"+id, "") }))
			}
			return median(times)
		}
		compare(b, "long-page", opening("r"), "short-page", opening("s"))
		compare(b, "last-turns", median(times[len(times)-sample:]), "first-turns", median(times[:sample]))
		b.ReportMetric(memory[1], "MB/turn-1000")
		b.ReportMetric(memory[n/2-1], "MB/turn-2500")
		b.ReportMetric(memory[n-1], "MB/turn-5000")
		b.ReportMetric(float64(sizes[1]-sizes[0])/sample, "B-stored/early-turn")
		b.ReportMetric(float64(sizes[n-1]-sizes[n-2])/sample, "B-stored/late-turn")
	}
}

// BenchmarkLargeContext takes 100 turns that each print 5 KB, after a prompt of 800 KB.
//
// With PEERS naming an installed kit of other runtimes, it measures those too,
// and Belay against the very model that they are given.
func BenchmarkLargeContext(b *testing.B) {
	const turns = 100
	for b.Loop() {
		w := newWorld(b, tenFiles(), func(r scripted.Request) scripted.Reply {
			if r.Turn > turns {
				return scripted.Say("done")
			}
			return scripted.Bash("head -c 3750 /dev/urandom | base64 -w0")
		})
		prompt, perTurn := prose(800_000), func() time.Duration { return median(gaps(w.model.Requests())) }
		kit := os.Getenv("PEERS")
		if kit != "" {
			var url string
			url, prompt, perTurn = kitModel(b, kit)
			w = w.with("OPENAI_BASE_URL=" + url + "/v1")
		}
		w.belay("server", "start")
		run := w.command("run", "-", "--id", "r", "--model", "openai/test", "--environment", "sandbox", "--detach")
		run.Stdin = strings.NewReader(prompt)
		run.start().finish()
		w.belay("wait", "r")
		testkit.Equal(b, "turns", w.show("r").Turns, turns+1)
		took := perTurn()
		b.ReportMetric(0, "ns/op")
		b.ReportMetric(took.Seconds()*1000, "ms/belay")
		b.ReportMetric(float64(stored(b, testkit.StoreIn(b, w.home.Store()), w.home.Store()))/1e6, "MB/belay-store")
		b.ReportMetric(float64(w.history("r").Size())/1e6, "MB/belay-history")
		w.belay("server", "stop")

		if kit == "" {
			continue
		}
		for line := range strings.Lines(testkit.Shell(b, kit, "python3 run.py bare,langgraph,dbos,temporal-tuned w2")) {
			peer := decode[struct {
				Peer            string
				Requests, Bytes float64
				Median          float64 `json:"median_ms"`
			}](b, line)
			compare(b, "belay", took, peer.Peer, time.Duration(peer.Median*float64(time.Millisecond)))
			b.ReportMetric(peer.Bytes/1e6, "MB/"+peer.Peer)
			b.ReportMetric(peer.Requests, "calls/"+peer.Peer)
		}
	}
}

func prose(size int) string {
	var b strings.Builder
	for r := rand.New(rand.NewPCG(1, 1)); b.Len() < size; {
		b.WriteString(strconv.FormatUint(rand.NewPCG(r.Uint64N(5000), 0).Uint64()>>36, 36) + " ")
	}
	return b.String()
}

// kitModel starts the kit's own model, and returns its address, its prompt, and
// the function that ends it with the median gap between its requests.
func kitModel(b *testing.B, kit string) (url, prompt string, perTurn func() time.Duration) {
	b.Helper()
	cmd := exec.CommandContext(b.Context(), "python3", "-B", "-c", `
import json, statistics, sys, model, run
prompt, turns, commands = run.WORKLOADS["w2"]
m = model.Model(lambda r: model.bash(*commands) if r.turn <= turns else model.say("done"))
print(json.dumps([m.url, prompt]), flush=True)
sys.stdin.read()
print(statistics.median(b.at - a.at for a, b in zip(m.requests, m.requests[1:])))`)
	cmd.Dir, cmd.Stderr = kit, os.Stderr
	stdin, err := cmd.StdinPipe()
	testkit.Check(b, err)
	stdout, err := cmd.StdoutPipe()
	testkit.Check(b, err)
	testkit.Check(b, cmd.Start())
	answers := json.NewDecoder(bufio.NewReader(stdout))
	var ready [2]string
	testkit.Check(b, answers.Decode(&ready))
	return ready[0], ready[1], func() time.Duration {
		var seconds float64
		testkit.Check(b, stdin.Close())
		testkit.Check(b, answers.Decode(&seconds))
		testkit.Check(b, cmd.Wait())
		return time.Duration(seconds * float64(time.Second))
	}
}
