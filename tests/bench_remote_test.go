package tests

import (
	"crypto/rand"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/belay/belay/internal/model/scripted"
	"github.com/belay/belay/internal/testkit"
)

const roundTrip = 50 * time.Millisecond

// BenchmarkRemoteStart times a run on Go's src tree from its acceptance to the result of its first
// command, on a box that has never seen Belay. It then counts the bytes of a second run, from end to end.
func BenchmarkRemoteStart(b *testing.B) {
	testkit.Need(b, "rsync")
	dir := goSource(b, 1)
	w := newWorld(b, testkit.Tree{}, obeys).withBox(roundTrip, "")
	w.dir = dir
	w.belay("server", "start")
	var starts, copies []time.Duration
	var second int64
	for b.Loop() {
		testkit.Shell(b, w.sshd.Home, "rm -rf belay copy; sync")
		id := strings.TrimSpace(w.belay("run", "true", "--environment", "box", "--detach"))
		w.answer(id)
		requests := w.model.Requests()
		starts = append(starts, requests[len(requests)-1].At.Sub(w.events(id)[0].Time))

		w.relay.Bytes.Store(0)
		w.belay("run", "true", "--environment", "box")
		second = w.relay.Bytes.Load()

		testkit.Shell(b, ".", "sync")
		login, port, _ := strings.Cut(strings.TrimPrefix(w.sshd.Destination(w.relay.Address), "ssh://"), ":")
		copies = append(copies, timed(func() {
			testkit.Shell(b, w.dir, fmt.Sprintf("rsync -az -e 'ssh -p %s %s' . %s:%s/copy", port, strings.Join(w.sshd.Args(), " "), login, w.sshd.Home))
		}))
	}
	compare(b, "start", median(starts), "rsync", median(copies))
	b.ReportMetric(float64(second)/1000, "KB/second-run")
}

// BenchmarkRemoteTurn has each turn change one line of Go's src tree, on the box and in the sandbox.
func BenchmarkRemoteTurn(b *testing.B) {
	const turns, file = 30, "0/net/http/client.go"
	dir := goSource(b, 1)
	for tool, call := range map[string]func(line string) scripted.Reply{
		"bash": func(line string) scripted.Reply { return scripted.Bash("echo " + line + " >>" + file) },
		"edit": func(line string) scripted.Reply {
			return scripted.Use("edit", "path", file, "old", "\npackage http\n", "new", "\n"+line+"\npackage http\n")
		},
	} {
		b.Run(tool, func(b *testing.B) {
			var w farWorld
			var crossed [turns + 1]int64
			w = newWorld(b, testkit.Tree{}, func(r scripted.Request) scripted.Reply {
				crossed[r.Turn] = w.relay.Bytes.Load()
				return call("// " + rand.Text())
			}).withBox(roundTrip, "")
			w.dir = dir
			took := map[string][]time.Duration{}
			for b.Loop() {
				for _, environment := range []string{"sandbox", "box"} {
					before := len(w.model.Requests())
					w.exits(3, "run", "work", "--environment", environment, "--max-turns", fmt.Sprint(turns))
					requests := w.model.Requests()[before:]
					testkit.Equal(b, "the call failed", strings.Contains(requests[turns-1].LastResult(), "Not run"), false)
					took[environment] = append(took[environment], gaps(requests)...)
				}
			}
			compare(b, "remote", median(took["box"]), "local", median(took["sandbox"]))
			b.ReportMetric(float64(median(took["box"])-median(took["sandbox"]))/float64(roundTrip), "round-trips")
			b.ReportMetric(float64(crossed[turns]-crossed[2])/(turns-2)/1000, "KB/turn")
		})
	}
}
