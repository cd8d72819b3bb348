package tests

import (
	"cmp"
	"context"
	"database/sql"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"

	"go.temporal.io/api/enums/v1"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/config/home"
	"github.com/belay/belay/internal/model/scripted"
	"github.com/belay/belay/internal/testkit"
)

func progress(line string) func(belay.ToolProgress) bool {
	return func(p belay.ToolProgress) bool { return p.Line == line }
}

// Its gates need mounts, which another machine lacks. [TestMatrixRemote] has the kills there.
func TestKillsChangeNothing(t *testing.T) {
	t.Parallel()
	testkit.EachEnvironmentHere(t, func(t *testing.T, environment string) {
		sleep, mark := testkit.Sleeper()
		half, second := testkit.NewGate(t), testkit.NewGate(t)
		var disturbed atomic.Bool
		turns := scripted.Turns(
			scripted.Bash("echo start > log").Saying("I will begin."),
			scripted.Bash(sleep+" & echo x >> log; echo half; "+half.WaitQuietly()+"; echo y >> log; kill $!; wait"),
			scripted.Bash("echo a >> log", "echo b >> log; "+second.WaitQuietly(), "cat log"),
			scripted.Say("All done."),
		)
		w := newWorld(t, testkit.Tree{"README": "hello"}, func(r scripted.Request) scripted.Reply {
			reply := turns(r)
			if r.Turn == 1 && disturbed.CompareAndSwap(true, false) {
				reply.Midway = func(ctx context.Context) { <-ctx.Done() }
			}
			return reply
		})
		run := []string{"run", "work", "--json", "--environment", environment}
		if environment == "local" {
			run = append(run, "--on-interrupt", "rerun")
		} else {
			w.profile("default", testkit.Mounts(half, second))
		}
		half.Open(t)
		second.Open(t)
		w.belay(append(run, "--id", "calm")...)

		half.Shut(t)
		second.Shut(t)
		disturbed.Store(true)
		viewer := w.command(append(run, "--id", "rough")...).start()
		await[belay.TextDelta](w, "rough", 1, nil)
		w.crash() // mid-stream
		await(w, "rough", 1, progress("half"))
		doomed := testkit.Processes(t, mark)
		w.crash() // mid-command
		await(w, "rough", 2, progress("half"))
		testkit.Equal(t, "background processes before the kill", len(doomed), 1)
		testkit.Equal(t, "the killed try's process lives", syscall.Kill(doomed[0], 0) == nil, false)
		half.Open(t)
		await[belay.ToolResult](w, "rough", 3, nil)
		w.crash() // after the first call of three
		second.Open(t)

		seen := viewer.finish()
		testkit.Equal(t, "exit code", seen.code, 0)
		testkit.Contains(t, seen.stderr, "the server is back")
		events := w.events("rough")
		testkit.Equal(t, "what the attached viewer saw", w.parseLog(seen.stdout), events)
		testkit.Equal(t, "folded log", fold(events), fold(w.events("calm")))
		testkit.Equal(t, "files", w.files("rough"), testkit.Tree{"README": "hello", "log": "start\nx\ny\na\nb\n"})
		testkit.Equal(t, "files", w.files("rough"), w.files("calm"))
		testkit.Equal(t, "model calls", w.asked()[4:], []int{1, 1, 2, 3, 4})
		testkit.Equal(t, "processes left", testkit.Processes(t, mark), nil)
		testkit.Equal(t, "the user's directory", testkit.Read(t, w.dir), testkit.Tree{"README": "hello"})
	})
}

// lockEngine keeps Temporal from recording anything.
func (w *world) lockEngine() (unlock func()) {
	w.Helper()
	engine, err := sql.Open("sqlite", filepath.Join(w.home.Engine(), "temporal.db")+"?_txlock=immediate&_pragma=busy_timeout(60000)")
	testkit.Check(w, err)
	lock, err := engine.BeginTx(w.Context(), nil)
	testkit.Check(w, err)
	return func() { testkit.Check(w, cmp.Or(lock.Rollback(), engine.Close())) }
}

// goingAhead returns a run whose first call has ended while Temporal was locked. More calls follow that.
func goingAhead(t *testing.T, more ...string) (_ *world, unlock func()) {
	t.Helper()
	g := testkit.NewGate(t)
	w := newWorld(t, testkit.Tree{}, scripted.Turns(scripted.Bash(append([]string{g.Wait() + "; echo a >> log"}, more...)...), scripted.Say("Done.")))
	w.belay("run", "work", "--detach", "--id", "r")
	await(w, "r", 1, progress("at the gate"))
	testkit.Until(t, "the call has its activity", func() bool {
		described, err := w.temporal().DescribeWorkflowExecution(t.Context(), "r", "")
		pending := described.GetPendingActivities()
		return err == nil && len(pending) == 1 && pending[0].GetActivityType().GetName() == "tool" && pending[0].GetState() == enums.PENDING_ACTIVITY_STATE_STARTED
	})
	unlock = w.lockEngine()
	g.Open(t)
	return w, unlock
}

func TestKillWhileTemporalIsBehind(t *testing.T) {
	t.Parallel()
	w, unlock := goingAhead(t, "echo b >> log", "echo c >> log", "echo d >> log")
	await[belay.ToolResult](w, "r", 3, nil)
	testkit.Equal(t, "calls that Temporal has not heard of", len(all[belay.ToolResult](w.events("r"))), 3)
	w.crash()
	unlock()

	w.belay("wait", "r")
	testkit.Equal(t, "files", w.files("r"), testkit.Tree{"log": "a\nb\nc\nd\n"})
	testkit.Equal(t, "discarded steps", all[belay.StepDiscarded](w.events("r")), nil)
	testkit.Equal(t, "model calls", w.asked(), []int{1, 2})
}

func TestCallThatStartedEarlyObeysTemporal(t *testing.T) {
	t.Parallel()
	for name, stop := range map[string]func(*world) error{
		"cancel":    func(w *world) error { return w.temporal().CancelWorkflow(w.Context(), "r", "") },
		"terminate": func(w *world) error { return w.temporal().TerminateWorkflow(w.Context(), "r", "", "a test") },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			sleep, mark := testkit.Sleeper()
			w, unlock := goingAhead(t, "echo b >> log; echo begun; "+sleep)
			await(w, "r", 1, progress("begun"))
			unlock()
			testkit.Check(t, stop(w))
			w.until("r", belay.Cancelled)
			testkit.Equal(t, "processes left", testkit.Processes(t, mark), nil)
			testkit.Equal(t, "files", w.files("r"), testkit.Tree{"log": "a\n"})
		})
	}
}

func TestUnconfinedCallIsReportedAndNotRepeated(t *testing.T) {
	t.Parallel()
	outside := t.TempDir()
	sleep, mark := testkit.Sleeper()
	w := newWorld(t, testkit.Tree{}, scripted.Turns(
		scripted.Bash(sleep+" &", "echo sent >> "+outside+"/mail; echo x >> log; echo half; "+sleep), scripted.Say("Done.")))
	w.belay("run", "work", "--detach", "--id", "r")
	await(w, "r", 1, progress("half"))
	w.crash()
	w.belay("wait", "r")

	result := all[belay.ToolResult](w.events("r"))[1]
	testkit.Contains(t, result.Output, "ended its background processes", "rolled back", "unknown")
	testkit.Equal(t, "failed", result.Failed, true)
	testkit.Equal(t, "outside", testkit.Read(t, outside), testkit.Tree{"mail": "sent\n"})
	testkit.Equal(t, "files", w.files("r"), testkit.Tree{})
	testkit.Equal(t, "processes left", testkit.Processes(t, mark), nil)
}

func TestRunOutlivesTheServerAndItsKeeper(t *testing.T) {
	t.Parallel()
	g := testkit.NewGate(t)
	w := newWorld(t, testkit.Tree{}, scripted.Turns(scripted.Bash("echo x >> log; echo half; "+g.WaitQuietly()), scripted.Say("Done.")))
	w.belay("run", "work", "--detach", "--id", "r", "--on-interrupt", "rerun")
	await(w, "r", 1, progress("half"))
	keeper, err := os.ReadFile(w.home.WatchdogLock())
	testkit.Check(t, err)
	pid, err := strconv.Atoi(string(keeper))
	testkit.Check(t, err)
	testkit.Check(t, syscall.Kill(pid, syscall.SIGKILL))
	w.crash()

	down := w.exits(0, "ls")
	testkit.Contains(t, down.stdout+down.stderr, "running", "the server is down")
	w.belay("server", "start")
	await(w, "r", 2, progress("half"))
	w.belay("server", "stop")
	g.Open(t)
	_, state := w.home.Server()
	testkit.Equal(t, "state", state, home.Stopped)

	// A server without the key cannot go on, and says so.
	keyless := w.with("ANTHROPIC_API_KEY=")
	keyless.belay("server", "start")
	waiting := keyless.exits(3, "wait", "r")
	testkit.Contains(t, waiting.stdout, "waiting", "ANTHROPIC_API_KEY")
	w.belay("server", "stop")
	w.belay("wait", "r")
	testkit.Equal(t, "files", w.files("r"), testkit.Tree{"log": "x\n"})
}

func TestDemo(t *testing.T) {
	t.Parallel()
	w := newWorld(t, testkit.Tree{}, nil)
	temp := t.TempDir()
	output := w.with("ANTHROPIC_API_KEY=", "OPENAI_API_KEY=", "TMPDIR="+temp).belay("demo")
	testkit.Contains(t, output, "scripted", "kill -9", "rolled back", "completed", `+for n in "$@"; do`)
	testkit.Equal(t, "lines added to CHANGES.md", strings.Count(output, "\n+- Count the first"), 1)
	testkit.Equal(t, "files left", testkit.Exactly(t, temp), testkit.Tree{})
}
