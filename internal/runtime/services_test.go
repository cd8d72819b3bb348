package runtime_test

import (
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/model/scripted"
	"github.com/belay/belay/internal/testkit"
	"github.com/belay/belay/internal/testkit/inproc"
	"github.com/belay/belay/internal/testkit/script"
)

func TestDatabaseIsThereInARunAndItsFork(t *testing.T) {
	t.Parallel()
	testkit.NeedSandbox(t)
	bin := testkit.PostgresBin(t)
	w := inproc.New(t, testkit.Tree{".gitignore": "db/\n"}, script.Obeys)
	psql := filepath.Join(bin, "psql") + " -h localhost postgres -Atc "
	p := belay.Profile{
		Setup:    []string{bin + "/initdb --no-sync db"},
		Services: map[string]belay.Service{"db": {Run: bin + "/postgres -D db -k /tmp", Ready: bin + "/pg_isready -h localhost"}},
	}
	run := tryAll(t, w, p, try{psql + "'create table t as select 42'", "SELECT 1"})
	// The checkpoint has the files of a live database, with its lock file.
	fork := w.Fork(belay.Completed, inproc.Point{Run: run.ID, Turn: "1"}, inproc.Changes{Prompt: psql + "'table t'"})
	testkit.Equal(t, "what the fork finds", testkit.Outputs(w.Events(fork.ID)), []string{"42\n"})
	testkit.Equal(t, "its log", testkit.All[belay.ServiceStarted](w.Events(fork.ID)), []belay.ServiceStarted{{Name: "db"}})
}

func TestModelHearsOfAServiceThatFails(t *testing.T) {
	t.Parallel()
	testkit.EachEnvironment(t, func(t *testing.T, environment string) {
		w := inproc.New(t, testkit.Tree{".gitignore": "*"}, script.Obeys)
		run := tryAll(t, w, belay.Profile{Environment: environment, Services: map[string]belay.Service{
			"app":  {Run: "cat settings && echo $$ >pid && exec sleep 600", Ready: "test -s pid"},
			"slow": {Run: "sleep 600", Ready: "false", Timeout: 300 * time.Millisecond},
		}},
			try{"touch settings", "[the service app exited with status 1 (cat: settings: No such file or directory)]\n[the service slow was not ready after 300ms"},
			try{"p=$(cat pid); rm pid; kill $p; while kill -0 $p 2>/dev/null; do sleep 0.01; done; echo killed", "killed"},
			try{"kill -0 $(cat pid) && echo runs", "runs\n[the service app exited with status 143, and was started again]"},
		)
		w.Send(run.ID, inproc.Message{Text: "echo again"})
		w.Wait(belay.Completed, run.ID)
		testkit.Equal(t, "the model is told of lost processes", strings.Contains(testkit.Outputs(w.Events(run.ID))[3], "background"), false)
	})
}

func TestDaemonThatHasDiedIsStartedAgain(t *testing.T) {
	t.Parallel()
	w := inproc.New(t, testkit.Tree{".gitignore": "*"}, script.Obeys)
	tryAll(t, w, belay.Profile{Environment: "local", Services: map[string]belay.Service{"db": {Run: "setsid sleep 600 & echo $! >pid", Ready: "sleep 0.05; kill -0 $(cat pid)"}}},
		try{"kill $(cat pid); while kill -0 $(cat pid) 2>/dev/null; do sleep 0.01; done; echo killed", "killed"},
		try{"kill -0 $(cat pid) && echo runs", "runs\n[the service db was no longer ready, and was started again]"},
	)
}

func TestCheckSparesTheServerWhoseLogItFills(t *testing.T) {
	t.Parallel()
	testkit.EachEnvironment(t, func(t *testing.T, environment string) {
		const (
			server  = "mkfifo requests; (while read line; do echo $line; echo $line >>new.log; done <>requests >>log 2>&1 & echo $! >pid)"
			request = "n=$(cat log new.log | wc -l); echo request >requests; until [ $(cat log new.log | wc -l) -ge $((n + 2)) ]; do sleep 0.01; done"
		)
		w := inproc.New(t, testkit.Tree{"log": "old\n"}, scripted.Turns(
			scripted.Bash(server), scripted.Say("Done."), scripted.Bash("kill -0 $(cat pid) && cat log && touch mended"), scripted.Say("Done."),
		))
		w.Run(belay.Completed, belay.Task{ID: "r", Profile: belay.Profile{Environment: environment, Verify: "test -e pid || exit 1; " + request + "; test -e mended"}})
		testkit.Contains(t, testkit.Outputs(w.Events("r"))[1], "old\n")
		files := w.Files("r")
		delete(files, "pid")
		testkit.Equal(t, "files", files, testkit.Tree{"log": "old\n", "mended": ""})
	})
}

func TestModelWaitsForAJobInOneTurn(t *testing.T) {
	t.Parallel()
	testkit.EachEnvironment(t, func(t *testing.T, environment string) {
		w := inproc.New(t, testkit.Tree{}, func(r scripted.Request) scripted.Reply {
			wait := func(more string) scripted.Call {
				return scripted.Call{Name: "wait", Arguments: `{"pid": ` + r.Results[0] + more + `}`}
			}
			switch r.Turn {
			case 1:
				return scripted.Bash("(until [ -e go ]; do sleep 0.01; done; sleep 0.3; echo built >out) & echo $!")
			case 2:
				return scripted.Reply{Calls: []scripted.Call{wait(`, "timeout_s": 0.05`), scripted.Bash("touch go").Calls[0], wait("")}}
			}
			return scripted.Say("Done.")
		})
		w.Run(belay.Completed, belay.Task{ID: "r", Profile: belay.Profile{Environment: environment}})
		testkit.Contains(t, testkit.Outputs(w.Events("r"))[1], "still running after 50ms")
		testkit.Equal(t, "files", w.Files("r"), testkit.Tree{"go": "", "out": "built\n"})
	})
}
