package tests

import (
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/cli/machines"
	"github.com/belay/belay/internal/model/scripted"
	"github.com/belay/belay/internal/run/step"
	"github.com/belay/belay/internal/testkit"
)

// A farWorld has the environment box, which is an sshd behind a relay.
type farWorld struct {
	*world
	sshd  testkit.SSH
	relay *testkit.Relay
}

func (w *world) withBox(roundTrip time.Duration, more string) farWorld {
	w.Helper()
	testkit.NeedSandbox(w)
	sshd := testkit.StartSSH(w)
	relay := testkit.StartRelay(w, sshd.Address, roundTrip)
	w.configure("environments: {box: {" + sshd.Entry(relay.Address) + more + "}}\n")
	return farWorld{w, sshd, relay}
}

// there returns the paths in every workspace on the box that match a pattern.
func (w farWorld) there(pattern string) []string {
	paths, _ := filepath.Glob(filepath.Join(w.sshd.Home, "belay/workspaces/*", pattern))
	return paths
}

func (w farWorld) signalDaemon(signal syscall.Signal) {
	w.Helper()
	daemons := testkit.Processes(w, "serve\x00"+filepath.Base(w.there(".")[0])+"-")
	testkit.Equal(w, "daemons", len(daemons), 1)
	testkit.Check(w, syscall.Kill(daemons[0], signal))
}

// TestMatrixRemote disturbs a command on the box while it is half done.
func TestMatrixRemote(t *testing.T) {
	t.Parallel()
	const short, long = ", timeout: 5m", ", timeout: 4s"
	// waitOut returns once both sides have given the link up.
	waitOut := func(w farWorld, mark string) {
		testkit.Until(w, "the run is paused", func() bool { return strings.Contains(w.show("r").Reason, "cannot be reached") })
		testkit.Until(w, "the box has ended the command", func() bool { return len(testkit.Processes(w, mark)) == 0 })
		w.relay.Mend()
	}
	for _, fault := range []struct {
		name, timeout string
		befall        func(w farWorld, mark string)
	}{
		{"worker-killed", short, func(w farWorld, _ string) { w.crash() }},
		{"link-cut-briefly", short, func(w farWorld, _ string) {
			w.relay.Cut()
			time.Sleep(time.Second) // the length of the outage
			w.relay.Mend()
		}},
		{"link-stalled-briefly", short, func(w farWorld, _ string) {
			w.relay.Stall()
			time.AfterFunc(time.Second, w.relay.Mend)
		}},
		{"link-cut", long, func(w farWorld, mark string) {
			w.relay.Cut()
			waitOut(w, mark)
		}},
		{"link-stalled", long, func(w farWorld, mark string) {
			w.relay.Stall()
			waitOut(w, mark)
		}},
		{"supervisor-killed", short, func(w farWorld, _ string) { w.signalDaemon(syscall.SIGKILL) }},
		{"supervisor-frozen", long, func(w farWorld, _ string) { w.signalDaemon(syscall.SIGSTOP) }},
		{"disk-wiped", short, func(w farWorld, _ string) { testkit.Shell(w, w.sshd.Home, "rm -rf belay") }},
	} {
		t.Run(fault.name, func(t *testing.T) {
			t.Parallel()
			sleep, mark := testkit.Sleeper()
			w := newWorld(t, scenarioFiles(), obeys).withBox(0, fault.timeout)
			command := "echo x >>log; " + sleep + " & echo half; until [ -e /tmp/go ]; do sleep 0.01; done; echo y >>log; echo whole"
			w.belay("run", "echo a >>log; rm old ;; "+command, "--id", "r", "--environment", "box", "--detach")
			await(w.world, "r", 1, progress("half"))
			fault.befall(w, mark)

			// A first try that had lived on would now go through the gate beside the second.
			tries := map[bool]int{true: 1, false: 2}[strings.HasSuffix(fault.name, "briefly")]
			await(w.world, "r", tries, progress("half"))
			testkit.Check(t, os.WriteFile(w.there("scratch/tmp")[0]+"/go", nil, 0o644))
			w.answer("r")
			want := scenarioFiles()
			delete(want, "old")
			want["log"] += "a\nx\ny\n"
			testkit.Equal(t, "the files", describe(w.files("r")), describe(want))
			testkit.Contains(t, strings.Join(fold(w.events("r")), "\n"), `half\nwhole\n`)
			testkit.Equal(t, "tries that were discarded", len(all[belay.StepDiscarded](w.events("r"))) > 0, tries > 1)
			testkit.Equal(t, "workspaces left", w.there("."), nil)
			testkit.Until(t, "no process is left", func() bool {
				return len(testkit.Processes(t, mark))+len(testkit.Processes(t, w.sshd.Home+"/belay")) == 0
			})
			w.belay("check")
		})
	}
}

// TestMatrixProviderCommands kills the worker while a provider is at work. The scenario "machines" has the points around that.
func TestMatrixProviderCommands(t *testing.T) {
	t.Parallel()
	testkit.NeedSandbox(t)
	for _, command := range []string{"create", "destroy"} {
		t.Run(command, func(t *testing.T) {
			t.Parallel()
			w, provider := newWorld(t, testkit.Tree{}, obeys), testkit.NewMachines(t)
			w.configure("environments: {box: {" + provider.Entry() + "}}\n")
			testkit.Tree{"slow-" + command: ""}.In(t, string(provider))
			w.belay("run", "echo once >>log", "--id", "r", "--environment", "box", "--detach")
			testkit.Until(t, "the provider is at work", func() bool { return !os.IsNotExist(statError(string(provider) + "/busy")) })
			w.crash()
			w.answer("r")
			testkit.Equal(t, "files", w.files("r"), testkit.Tree{"log": "once\n"})
			testkit.Equal(t, "machines made, and left", [2]int{len(provider.Made()), len(provider.Live())}, [2]int{1, 0})
		})
	}
}

func statError(path string) error {
	_, err := os.Stat(path)
	return err
}

func TestMachinesAreListedAndReleased(t *testing.T) {
	t.Parallel()
	testkit.NeedSandbox(t)
	w, provider := newWorld(t, testkit.Tree{}, echoing(scripted.Bash("echo kept >log"), scripted.Use("ask_user_question", "question", "Which?"), scripted.Bash("cat log"))), testkit.NewMachines(t)
	configure := func(more string) { w.configure("environments: {box: {" + provider.Entry() + more + "}}\n") }
	w.belay("server", "start") // which needs no restart for a new entry
	configure("")
	w.exits(3, "run", "work", "--id", "r", "--environment", "box")
	id := filepath.Base(provider.Live()[0])
	testkit.Contains(t, w.belay("show", "r"), "environment  box\nmachine      "+id)
	testkit.Contains(t, w.belay("env", "ls"), "a machine for each run", "this machine", id+"  running  r")
	testkit.Equal(t, "the run's machine", decode[machines.Listing](t, w.belay("env", "show", "r", "--json")).Machines[0].ID, id)
	answer, err := w.temporal().QueryWorkflow(t.Context(), "r", "", step.ProgressQuery)
	testkit.Check(t, err)
	var progress step.Progress
	testkit.Check(t, answer.Get(&progress))
	testkit.Equal(t, "the progress query", progress.Environment+" "+progress.Machine, "box "+id)

	testkit.Equal(t, "a throwaway copy", w.belay("exec", "r", "--", "cat", "log"), "kept\n")
	testkit.Contains(t, w.belay("doctor"), "box         it ran a command")
	testkit.Equal(t, "machines after those", len(provider.Live()), 1)
	w.refuses("nothing is named", "env", "rm", "other")
	w.belay("env", "rm", id)
	testkit.Equal(t, "machines after rm", provider.Live(), nil)

	w.belay("exec", "r", "--live", "--", "sh", "-c", "echo person >>log")
	w.exits(3, "wait", "r")
	configure(", idle: 1s")
	w.crash() // which ends the visit's session
	testkit.Until(t, "the machine of a run that waits is released", func() bool { return len(provider.Live()) == 0 })
	w.belay("answer", "r", "this")
	w.answer("r")
	testkit.Equal(t, "what the agent finds", outputs(w.events("r"))[2], "kept\nperson\n")
	testkit.Contains(t, w.belay("logs", "r"), "running in box, on "+id, "a person removed it", "the run has waited for 1s", "the run has ended")
}

func TestAgentGoesOnWhenItsMachineIsLost(t *testing.T) {
	eachAgent(t, func(t *testing.T, o outsider) {
		w := o.world(t, o.inTurn("echo a >>log", "echo x >>log; touch /tmp/half; until [ -e /tmp/go ]; do sleep 0.01; done; echo y >>log"))
		far := farWorld{world: w, sshd: testkit.SSH{Home: testkit.TempDir(t)}}
		w.configure("environments: {box: {command: env, dir: " + far.sshd.Home + "/belay}}\n")
		w.belay(o.flags("--detach", "--environment", "box")...)
		halfDone := func() bool { return far.there("scratch/tmp/half") != nil }
		testkit.Until(t, "the command is half done", halfDone)
		testkit.Check(t, os.Rename(far.sshd.Home+"/belay", far.sshd.Home+"/lost"))
		testkit.Until(t, "it is half done again", halfDone)
		testkit.Check(t, os.WriteFile(far.there("scratch/tmp")[0]+"/go", nil, 0o644))
		testkit.Contains(t, w.belay("wait", "r"), "All done.")
		testkit.Equal(t, "log", w.files("r")["log"], "a\nx\ny\n")
		requests := w.model.Requests()
		testkit.Equal(t, "it went on with its own conversation, and no recap", requests[len(requests)-1].Turn >= 3, true)
		testkit.Equal(t, "files there that have the key", holding(t, far.sshd.Home, apiKey), nil)
	})
}
