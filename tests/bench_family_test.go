package tests

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/belay/belay/internal/model/scripted"
	"github.com/belay/belay/internal/testkit"
	"github.com/belay/belay/starter"
)

// BenchmarkChild times a delegation, from the parent's reply until the child's
// first command has run, beside a fork from the call in Go until the same.
func BenchmarkChild(b *testing.B) {
	testkit.NeedSandbox(b)
	moments := make(chan time.Time, 2)
	w := newWorld(b, tenFiles(), func(r scripted.Request) scripted.Reply {
		switch {
		case r.LastSaid() == "work" && r.Turn == 1:
			return scripted.Bash("true") // so that the start of the parent's sandbox is not counted
		case r.LastSaid() == "work" && r.Turn == 2:
			moments <- time.Now()
			return delegating("", "begin")
		case r.LastSaid() == "begin" && r.TurnsSinceSaid == 0:
			return scripted.Bash("true")
		case r.LastSaid() == "begin":
			moments <- time.Now()
		}
		return scripted.Say("Done.")
	})
	c := w.client()
	var children, forks []time.Duration
	for i := 0; b.Loop(); i++ {
		for try := range 30 {
			id := fmt.Sprint("r", i, "-", try)
			w.belay("run", "work", "--id", id, "--environment", "sandbox", "--model", "keyless/test")
			began := <-moments
			children = append(children, (<-moments).Sub(began))

			began = time.Now()
			fork, err := c.Fork(b.Context(), starter.Point{Run: id}, "", starter.Changes{Prompt: "begin"})
			testkit.Check(b, err)
			forks = append(forks, (<-moments).Sub(began))
			w.belay("wait", fork.ID)
		}
	}
	compare(b, "child", median(children), "fork", median(forks))
}

// BenchmarkChildren times a turn that delegates, for each child. Each adds a file, which is merged.
func BenchmarkChildren(b *testing.B) {
	testkit.NeedSandbox(b)
	for _, n := range []int{1, 5, 10, 20} {
		b.Run(fmt.Sprint(n), func(b *testing.B) {
			moments := make(chan time.Time, 2)
			w := newWorld(b, tenFiles(), family(func(r scripted.Request) scripted.Reply {
				moments <- time.Now()
				return scripted.Turns(delegating("", slices.Repeat([]string{"mktemp -p ."}, n)...), scripted.Say("Done."))(r)
			}))
			var turns []time.Duration
			for b.Loop() {
				for range 5 {
					w.belay("wait", strings.TrimSpace(w.belay("run", "work", "--detach", "--environment", "sandbox")))
					began := <-moments
					turns = append(turns, (<-moments).Sub(began))
				}
			}
			b.ReportMetric(0, "ns/op")
			b.ReportMetric(median(turns).Seconds()*1000/float64(n), "ms/child")
		})
	}
}
