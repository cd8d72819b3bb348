package tests

import (
	"bufio"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/belay/belay/internal/model/scripted"
	"github.com/belay/belay/internal/testkit"
)

// BenchmarkLargeContext takes 100 turns that each print 5 KB, after a prompt of 800 KB.
//
// With PEERS naming an installed kit of other runtimes, it measures those too,
// and Belay against the very model that they are given.
func BenchmarkLargeContext(b *testing.B) {
	besidePeers(b, workload{"w2", prose(800_000), "head -c 3750 /dev/urandom | base64 -w0", 0})
}

// BenchmarkSmallContext is the same with a short prompt, and a command that does nothing.
func BenchmarkSmallContext(b *testing.B) { besidePeers(b, workload{"w1", "Go.", "true", 0}) }

// BenchmarkSlowModel is that with a model which takes 200 ms. A turn's time leaves those out.
func BenchmarkSlowModel(b *testing.B) {
	besidePeers(b, workload{"w1", "Go.", "true", 200 * time.Millisecond})
}

type workload struct {
	// name is the kit's.
	name, prompt, command string
	thinking              time.Duration
}

func besidePeers(b *testing.B, work workload) {
	b.Helper()
	const turns = 100
	for b.Loop() {
		w := newWorld(b, tenFiles(), func(r scripted.Request) scripted.Reply {
			time.Sleep(work.thinking)
			if r.Turn > turns {
				return scripted.Say("done")
			}
			return scripted.Bash(work.command)
		})
		w.configure("max_repeats: -1\n")
		prompt, perTurn := work.prompt, func() time.Duration { return median(gaps(w.model.Requests())) }
		kit := os.Getenv("PEERS")
		if kit != "" {
			var url string
			url, prompt, perTurn = kitModel(b, kit, work)
			w = w.with("OPENAI_BASE_URL=" + url + "/v1")
		}
		w.belay("server", "start")
		run := w.command("run", "-", "--id", "r", "--model", "openai/test", "--environment", "sandbox", "--detach")
		run.Stdin = strings.NewReader(prompt)
		whole := timed(func() {
			run.start().finish()
			w.belay("wait", "r")
		})
		testkit.Equal(b, "turns", w.show("r").Turns, turns+1)
		took := perTurn() - work.thinking
		b.ReportMetric(0, "ns/op")
		b.ReportMetric(took.Seconds()*1000, "ms/belay")
		b.ReportMetric(whole.Seconds()*1000, "ms/whole-belay")
		b.ReportMetric(float64(stored(b, testkit.StoreIn(b, w.home.Store().Dir), w.home.Store().Dir))/1e6, "MB/belay-store")
		b.ReportMetric(float64(w.history("r").Size())/1e6, "MB/belay-history")
		w.belay("server", "stop")

		if kit == "" {
			continue
		}
		for _, name := range []string{"bare", "langgraph", "dbos", "temporal-tuned"} {
			peer := measurePeer(b, kit, name, work)
			compare(b, "belay", took, name, time.Duration(peer.Median*float64(time.Millisecond))-work.thinking)
			compare(b, "whole-belay", whole, "whole-"+name, peer.Whole)
			b.ReportMetric(peer.Bytes/1e6, "MB/"+name)
			b.ReportMetric(peer.Requests, "calls/"+name)
		}
	}
}

type peerResult struct {
	Requests, Bytes float64
	Median          float64 `json:"median_ms"`
	// Whole is from the start of its process to the end.
	Whole time.Duration
}

// measurePeer runs the kit with a model that takes its time, in a network of its own since the kit's ports are fixed.
func measurePeer(b *testing.B, kit, peer string, work workload) peerResult {
	b.Helper()
	cmd := exec.CommandContext(b.Context(), "unshare", "-n", "python3", "-B", "-c", `
import contextlib, json, pathlib, subprocess, sys, tempfile, time, run
peer, workload, thinking = sys.argv[1:]
store, bash = run.store, run.bash
@contextlib.contextmanager
def timed(peer, work, out):
    with store(peer, work, out):
        began = time.monotonic_ns()
        yield
        out["whole"] = time.monotonic_ns() - began
run.store, run.bash = timed, lambda *commands, **options: time.sleep(float(thinking)) or bash(*commands, **options)
subprocess.run(["ip", "link", "set", "lo", "up"], check=True)
with tempfile.TemporaryDirectory() as work:
    print(json.dumps(run.measure(peer, workload, pathlib.Path(work))))`, peer, work.name, fmt.Sprint(work.thinking.Seconds()))
	cmd.Dir, cmd.Stderr, cmd.Env = kit, os.Stderr, []string{"PATH=" + os.Getenv("PATH"), "OPENAI_API_KEY=dummy", "TEMPORAL_VERSION_CHECK_DISABLED=1"}
	output, err := cmd.Output()
	testkit.Check(b, err)
	return decode[peerResult](b, string(output))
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
func kitModel(b *testing.B, kit string, work workload) (url, prompt string, perTurn func() time.Duration) {
	b.Helper()
	cmd := exec.CommandContext(b.Context(), "python3", "-B", "-c", `
import json, statistics, sys, time, model, run
prompt, turns, commands = run.WORKLOADS[sys.argv[1]]
m = model.Model(lambda r: time.sleep(float(sys.argv[2])) or (model.bash(*commands) if r.turn <= turns else model.say("done")))
print(json.dumps([m.url, prompt]), flush=True)
sys.stdin.read()
print(statistics.median(b.at - a.at for a, b in zip(m.requests, m.requests[1:])))`, work.name, fmt.Sprint(work.thinking.Seconds()))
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
