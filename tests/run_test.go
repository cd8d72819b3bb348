package tests

import (
	"io"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/model/scripted"
	"github.com/belay/belay/internal/run"
	"github.com/belay/belay/internal/run/step"
	"github.com/belay/belay/internal/testkit"
)

func TestRunFromASubdirectory(t *testing.T) {
	t.Parallel()
	var system string
	turns := scripted.Turns(
		scripted.Reply{Text: "Looking \x1b]0;owned\a.", Calls: []scripted.Call{
			{Name: "nope", Arguments: "{}"}, {Name: "bash", Arguments: "{}"}, {Name: "bash", Arguments: `{"command": "cat ../top; env; echo new > file"}`},
		}},
		scripted.Say("It is done."),
	)
	w := newWorld(t, testkit.Tree{
		".git/": "", "top": "from the top\n", ".env": "A=1", ".BelayIgnore": "\ufeff# big\r\n\r\ndata/\r\n", "data/big": "x",
		"CLAUDE.md": "\ufeffUse tabs.\r\n", "AGENTS.md": "-> CLAUDE.md", "sub/agents.md": "Be kind.",
	}, func(r scripted.Request) scripted.Reply {
		system = r.System
		return turns(r)
	})
	w.dir = filepath.Join(w.dir, "sub")
	run := w.command("run", "-", "--model", "anthropic/claude-sonnet-5-5", "--id", "first")
	run.Stdin = strings.NewReader("\ufeffdo it\r\n")
	o := run.start().finish()

	testkit.Equal(t, "exit code", o.code, 0)
	testkit.Equal(t, "output", o.stdout, "It is done.\n")
	testkit.Contains(t, o.stderr, "hold credentials: .env;", "▸ bash: cat ../top", "added  sub/file", "200 tokens in, 20 out, $0.0006", "belay diff first")
	testkit.Equal(t, "has an escape code", strings.Contains(o.stderr, "\x1b"), false)
	testkit.Contains(t, system, "from AGENTS.md:\n\nUse tabs.\n\n", "from sub/agents.md:\n\nBe kind.")

	events := w.events("fi")
	results := all[belay.ToolResult](events)
	testkit.Equal(t, "failures", []bool{results[0].Failed, results[1].Failed, results[2].Failed}, []bool{true, true, false})
	testkit.Contains(t, results[2].Output, "from the top")
	testkit.Equal(t, "prompt", all[belay.Message](events), []belay.Message{{Text: "do it\n", By: w.show("fi").Owner, Via: "cli"}})
	testkit.Equal(t, "last event", events[len(events)-1].Data, belay.EventData(belay.RunFinished{Status: belay.Completed, Output: "It is done."}))
	testkit.Equal(t, "events after a cursor", strings.Count(w.belay("logs", "first", "--json", "--follow", "--after", "3"), "\n"), len(events)-3)
	testkit.Equal(t, "the key is in the log", strings.Contains(w.belay("logs", "first", "--json"), apiKey), false)
	_, copied := w.files("first")["data/big"]
	testkit.Equal(t, "an ignored file was copied", copied, false)

	again := w.exits(0, "run", "again", "--json")
	testkit.Equal(t, "notes on a second run", again.stderr, "note: left out, as they hold credentials: .env; `secret_files` in a profile gives commands one\nnote: the agent gets AGENTS.md, sub/agents.md\n")
	testkit.Equal(t, "cost at an unknown price", w.show(w.parseLog(again.stdout)[0].Run).Usage.CostUSD, nil)
	w.belay("server", "stop")
	for path, content := range testkit.Read(t, w.home.String()) {
		if strings.Contains(content, apiKey) {
			t.Errorf("the key is in %s", path)
		}
	}
}

func TestSameIDIsOneRun(t *testing.T) {
	t.Parallel()
	w := newWorld(t, testkit.Tree{}, scripted.Turns(scripted.Say("Done.")))
	var racers []*process
	for range 4 {
		racers = append(racers, w.command("run", "work", "--id", "once").start())
	}
	for _, racer := range racers {
		o := racer.finish()
		testkit.Equal(t, "output, after "+o.stderr, o.stdout, "Done.\n")
	}
	testkit.Equal(t, "id", w.belay("run", "work", "--id", "once", "--detach", "--model", "anthropic/test"), "once\n")
	w.refuses("belongs to another task", "run", "other work", "--id", "once")
	testkit.Equal(t, "model calls", w.asked(), []int{1})
}

func TestCancel(t *testing.T) {
	t.Parallel()
	eachEnvironment(t, func(t *testing.T, environment string) {
		sleep, mark := testkit.Sleeper()
		w := newWorld(t, testkit.Tree{}, scripted.Turns(scripted.Bash("touch kept", "touch lost; trap '' TERM; "+sleep+" & wait", "touch never")))
		viewer := w.command("run", "work", "--id", "r", "--environment", environment).start()
		w.busy("r", mark, "--environment", environment)
		testkit.Check(t, viewer.Process.Signal(syscall.SIGINT))
		detached := viewer.finish()
		testkit.Equal(t, "exit code", detached.code, 130)
		testkit.Contains(t, detached.stderr, "belay logs r --follow", "belay cancel r")
		testkit.Equal(t, "status", w.show("r").Status, belay.Running)

		testkit.Equal(t, "output", w.belay("cancel", "r"), "run r is cancelled\n")
		testkit.Equal(t, "processes left", testkit.Processes(t, mark), nil)
		w.exits(1, "wait", "r")
		w.belay("cancel", "r")
		testkit.Equal(t, "files", w.files("r"), testkit.Tree{"kept": ""})
		events := w.events("r")
		testkit.Equal(t, "results", len(all[belay.ToolResult](events)), 3)
		testkit.Equal(t, "discards", all[belay.StepDiscarded](events), []belay.StepDiscarded{{Reason: "it was cancelled"}})
		testkit.Equal(t, "endings", len(all[belay.RunFinished](events)), 1)
	})
}

func TestReconciler(t *testing.T) {
	t.Parallel()
	sleep, mark := testkit.Sleeper()
	w := newWorld(t, testkit.Tree{}, scripted.Turns(scripted.Bash(sleep)))
	w.busy("terminated", mark)
	testkit.Check(t, w.temporal().TerminateWorkflow(t.Context(), "terminated", "", "by an operator"))
	testkit.Contains(t, w.exits(1, "wait", "terminated").stdout, "cancelled: its workflow was terminated")
	testkit.Equal(t, "processes left", testkit.Processes(t, mark), nil)

	// A run as a starter leaves it if it dies before it reaches Temporal.
	s := testkit.StoreIn(t, w.home.Store().Dir)
	twin, err := s.Run(t.Context(), "terminated")
	testkit.Check(t, err)
	first := all[belay.Checkpoint](w.events("terminated"))[0]
	_, err = s.Create(t.Context(), run.Record{
		Run: belay.Run{ID: "orphan", Queue: twin.Queue}, Spec: twin.Spec, Head: step.Result{State: first.State, Next: step.CallModel(1)},
	}, nil, nil)
	testkit.Check(t, err)
	await[belay.ToolCall](w, "orphan", 1, nil)
}

func TestBadInput(t *testing.T) {
	t.Parallel()
	w := newWorld(t, testkit.Tree{}, nil)
	keyless := w.with("ANTHROPIC_API_KEY=", "OPENAI_API_KEY=")
	keyless.with("BELAY_MODEL=").refuses("export ANTHROPIC_API_KEY or OPENAI_API_KEY", "run", "work")
	keyless.refuses("ANTHROPIC_API_KEY is not set", "run", "work")
	w.with("ANTHROPIC_BASE_URL=localhost:1").refuses("ANTHROPIC_BASE_URL is not an http", "run", "work")
	w.refuses("the prompt is empty", "run")
	w.refuses("put quotes around it", "run", "fix", "it")
	w.refuses("does not exist", "run", "work", "--dir", "absent")
	w.refuses("cannot be negative", "run", "work", "--max-turns", "-1")
	w.refuses("unknown flag", "run", "work", "--nope")
	w.refuses("unknown command", "nope")
	w.refuses("unknown command", "server", "nope")
	for _, command := range []string{"show", "logs", "wait", "cancel", "diff"} {
		w.refuses(`no such run: "nope"`, command, "nope")
	}
	w.configure("\ncolour: x\n")
	w.refuses(`config.yaml:2: unknown key "colour"`, "run", "work")
	w.configure("")
	w.exits(1, "server", "status")
	testkit.Equal(t, "the home in JSON", decode[struct{ Home string }](w, w.exits(1, "server", "status", "--json").stdout).Home, w.home.String())

	w.with("PATH=/absent").belay("server", "start")
	w.refuses("the known ones are docker, local, podman, remote, sandbox", "run", "work", "--environment", "absent")
	testkit.Contains(t, w.exits(2, "run", "work", "--environment", "sandbox").stderr, "bubblewrap", "--environment local")
	testkit.Equal(t, "runs left behind", w.belay("ls", "--json"), "[]\n")
}

// The other build is deleted once it has run, as under `go run`.
func TestServerOfAnotherBuild(t *testing.T) {
	t.Parallel()
	g := testkit.NewGate(t)
	w := newWorld(t, testkit.Tree{}, scripted.Turns(scripted.Bash(g.Wait()+"; touch done"), scripted.Say("Done.")))
	other := filepath.Join(t.TempDir(), "belay")
	testkit.Shell(t, ".", "go build -ldflags '-s -w' -o "+other+" ../cmd/belay")
	start := w.command("run", "work", "--id", "r", "--detach", "--on-interrupt", "rerun")
	start.Path = other
	testkit.Equal(t, "output", start.start().finish().stdout, "r\n")
	testkit.Check(t, os.Remove(other))

	w.crash()
	g.Open(t)
	w.belay("wait", "r")
	testkit.Equal(t, "files", w.files("r"), testkit.Tree{"done": ""})
	w.refuses("another build of belay", "run", "work")
	testkit.Equal(t, "runs", len(decode[[]belay.Run](t, w.belay("ls", "--json"))), 1)
}

func TestStuckViewerChangesNothing(t *testing.T) {
	t.Parallel()
	w := newWorld(t, testkit.Tree{}, counting("seq %d 9000"))
	unread, stdout, err := os.Pipe()
	testkit.Check(t, err)
	defer unread.Close()
	viewer := w.command("run", "work", "--id", "r", "--max-turns", "10", "--json")
	viewer.Stdout = stdout
	viewer.start()
	testkit.Check(t, stdout.Close())
	await[belay.RunFinished](w, "r", 1, nil)

	// The log is several times what a pipe holds, so the viewer is still stuck.
	seen, err := io.ReadAll(unread)
	testkit.Check(t, err)
	testkit.Equal(t, "what it sees in the end", w.parseLog(string(seen)), w.events("r"))
	testkit.Equal(t, "exit code", viewer.finish().code, 3)
}

func TestNameOfAFileIsNoPrompt(t *testing.T) {
	t.Parallel()
	w := newWorld(t, testkit.Tree{"task.yaml": "prompt: work", "PLAN.md": "Work."}, nil)
	w.refuses("belay run -f task.yaml", "run", "task.yaml")
	w.refuses("belay run -f tsak.YML", "run", "tsak.YML")
	w.refuses("- < PLAN.md", "run", "PLAN.md")
	w.refuses("no such run", "answer", "r", "task.yaml")
}
