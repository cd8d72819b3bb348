package tests

import (
	"context"
	"encoding/pem"
	"fmt"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"
	"time"

	"go.temporal.io/sdk/activity"
	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/worker"
	"go.temporal.io/sdk/workflow"
	"google.golang.org/protobuf/proto"

	"github.com/belay/belay/internal/model/scripted"
	"github.com/belay/belay/internal/testkit"
	"github.com/belay/belay/internal/testkit/script"
)

func median(times []time.Duration) time.Duration {
	return slices.Sorted(slices.Values(times))[len(times)/2]
}

func timed(do func()) time.Duration {
	began := time.Now()
	do()
	return time.Since(began)
}

// compare reports a time, a reference from the same run, and their ratio.
func compare(b *testing.B, name string, got time.Duration, referenceName string, reference time.Duration) {
	b.Helper()
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(got.Seconds()*1000, "ms/"+name)
	b.ReportMetric(reference.Seconds()*1000, "ms/"+referenceName)
	b.ReportMetric(got.Seconds()/reference.Seconds(), name+"÷"+referenceName)
}

// gaps returns the time between each request of the model's and the next.
func gaps(requests []scripted.Request) (between []time.Duration) {
	for i := 1; i < len(requests); i++ {
		between = append(between, requests[i].At.Sub(requests[i-1].At))
	}
	return between
}

func tenFiles() testkit.Tree {
	files := testkit.Tree{}
	for i := range 10 {
		files[fmt.Sprint("file", i)] = strings.Repeat("line\n", 100*i)
	}
	return files
}

// BenchmarkRestart times kill -9 to the interrupted command running again,
// beside a start of the server on the same home.
func BenchmarkRestart(b *testing.B) {
	testkit.NeedSandbox(b)
	sleep, mark := testkit.Sleeper()
	w := newWorld(b, tenFiles(), scripted.Turns(scripted.Bash(sleep)))
	var boots, retries []time.Duration
	for i := 0; b.Loop(); i++ {
		for try := range 5 {
			id := fmt.Sprint("r", i, "-", try)
			w.busy(id, mark, "--environment", "sandbox")
			first := testkit.Processes(b, mark)
			retries = append(retries, timed(func() {
				w.crash()
				testkit.Until(b, "the command runs again", func() bool {
					now := testkit.Processes(b, mark)
					return len(now) > 0 && !slices.Equal(now, first)
				})
			}))
			w.belay("cancel", id)
			w.belay("server", "stop")
			start := w.command("server", "start", "--foreground")
			boots = append(boots, timed(func() {
				start.start()
				w.server()
			}))
			w.belay("server", "stop")
			start.finish()
		}
	}
	compare(b, "retry", median(retries), "boot", median(boots))
}

// BenchmarkTurn times a turn with one trivial command in the sandbox, beside
// two activities that do nothing on the same engine.
func BenchmarkTurn(b *testing.B) {
	testkit.NeedSandbox(b)
	w := newWorld(b, tenFiles(), counting("true %d"))
	var turns, pairs []time.Duration
	for b.Loop() {
		before := len(w.model.Requests())
		w.exits(3, "run", "work", "--environment", "sandbox", "--max-turns", "100", "--json")
		turns = append(turns, gaps(w.model.Requests()[before:])...)
		pairs = append(pairs, bareActivityPairs(w, w.temporal(), 100)...)
	}
	compare(b, "turn", median(turns), "two-activities", median(pairs))
}

func bareActivityPairs(w *world, c client.Client, n int) (pairs []time.Duration) {
	var starts []time.Time
	bare := worker.New(c, "bare", worker.Options{})
	bare.RegisterActivityWithOptions(func(context.Context) error {
		starts = append(starts, time.Now())
		return nil
	}, activity.RegisterOptions{Name: "nothing"})
	bare.RegisterWorkflowWithOptions(func(ctx workflow.Context) error {
		ctx = workflow.WithStartToCloseTimeout(ctx, time.Minute)
		for range 2*n + 1 {
			if err := workflow.ExecuteActivity(ctx, "nothing").Get(ctx, nil); err != nil {
				return err
			}
		}
		return nil
	}, workflow.RegisterOptions{Name: "bare"})
	testkit.Check(w, bare.Start())
	run, err := c.ExecuteWorkflow(w.Context(), client.StartWorkflowOptions{TaskQueue: "bare"}, "bare")
	testkit.Check(w, err)
	testkit.Check(w, run.Get(w.Context(), nil))
	bare.Stop()
	for i := 2; i < len(starts); i += 2 {
		pairs = append(pairs, starts[i].Sub(starts[i-2]))
	}
	return pairs
}

// BenchmarkHistory measures Temporal's history for each turn, with a small
// conversation and with a large one.
func BenchmarkHistory(b *testing.B) {
	const turns = 50
	w := newWorld(b, tenFiles(), func(r scripted.Request) scripted.Reply {
		if len(r.Prompt) > 100 {
			return scripted.Bash(fmt.Sprintf("seq %d 9000 # %s", r.Turn, strings.Repeat("long ", 1000)))
		}
		return scripted.Bash(fmt.Sprint("echo ", r.Turn))
	})
	for i := 0; b.Loop(); i++ {
		for size, prompt := range map[string]string{"small": "work", "large": strings.Repeat("Do this. ", 14_000)} {
			id := fmt.Sprint(size, i)
			w.exits(3, "run", prompt, "--id", id, "--max-turns", fmt.Sprint(turns))
			b.ReportMetric(float64(proto.Size(w.history(id)))/turns, "B/turn-"+size)
		}
	}
	b.ReportMetric(0, "ns/op")
}

// BenchmarkDownload times 512 MiB by curl through a sandbox's rules, beside curl on the host. A tunnel is
// passed on as it is, a mirror's requests are read, and the answers to a request with a secret are searched too.
func BenchmarkDownload(b *testing.B) {
	testkit.NeedSandbox(b)
	testkit.Need(b, "curl")
	const size, command = 512 << 20, "curl -sS -o /dev/null -w '%{time_total}' "
	piece := make([]byte, 1<<20)
	_, _ = rand.NewChaCha8([32]byte{}).Read(piece)
	server := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		for range size / len(piece) {
			_, _ = w.Write(piece)
		}
	}))
	defer server.Close()
	authority := testkit.Tree{"ca": string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw}))}.Dir(b) + "/ca"
	seconds := func(printed string) time.Duration {
		took, err := time.ParseDuration(printed + "s")
		testkit.Check(b, err)
		return took
	}
	host := server.Listener.Addr().String()
	for name, flag := range map[string]string{"tunnel": "--allow=" + host, "mirror": "--allow=packages", "secret": "--secret=TOKEN@" + host} {
		b.Run(name, func(b *testing.B) {
			w := newWorld(b, testkit.Tree{}, script.Obeys).with("SSL_CERT_FILE="+authority, "TOKEN=ghp_0123456789abcdef")
			if name == "mirror" {
				w = w.with("GOPROXY=" + server.URL)
			}
			var ruled, direct []time.Duration
			for b.Loop() {
				id := strings.TrimSpace(w.belay("run", command+server.URL, "--environment", "sandbox", "--detach", flag))
				w.answer(id)
				ruled = append(ruled, seconds(testkit.Outputs(w.events(id))[0]))
				direct = append(direct, seconds(testkit.Shell(b, w.dir, command+"--cacert "+authority+" "+server.URL)))
			}
			compare(b, "download", median(ruled), "direct", median(direct))
			b.ReportMetric(size/1e6/median(ruled).Seconds(), "MB/s")
		})
	}
}
