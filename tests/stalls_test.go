package tests

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/base/lockfile"
	"github.com/belay/belay/internal/model/scripted"
	"github.com/belay/belay/internal/testkit"
	"github.com/belay/belay/worker"
)

func TestEachRequestOfAChildSendsANotice(t *testing.T) {
	t.Parallel()
	told := filepath.Join(t.TempDir(), "told")
	w := newWorld(t, testkit.Tree{}, func(r scripted.Request) scripted.Reply {
		if r.Prompt == "work" {
			return echoing(delegating("", "echo one ;; echo two ;; echo three"))(r)
		}
		return obeys(r)
	})
	w.configure("notify: {command: 'echo \"$BELAY_REASON\" >> " + told + "'}\n")
	w.profile("default", "permissions: {ask: [bash]}")
	w.belay("run", "work", "--id", "r", "--detach")
	for _, word := range []string{"one", "two", "three"} {
		testkit.Until(t, "there is a notice of "+word, func() bool {
			notices, _ := os.ReadFile(told)
			return strings.Contains(string(notices), "echo "+word)
		})
		w.belay("approve", w.children("r")[0].ID)
	}
	w.until("r", belay.Completed)
}

// othersGoOn checks that one run can be paused and finished, and another started, while a client is suspended.
func (w *world) othersGoOn(g testkit.Gate, client *process) {
	w.Helper()
	watchdog := time.AfterFunc(45*time.Second, func() { _ = client.Process.Kill() })
	defer watchdog.Stop()
	w.belay("pause", "r")
	g.Open(w)
	w.belay("resume", "r")
	w.belay("wait", "r")
	w.belay("run", "true", "--dir", w.TempDir())
	_ = client.Process.Signal(syscall.SIGCONT) // it may have been let run to its end
	testkit.Equal(w, "how the suspended command ends", client.finish().code, 0)
}

func TestSuspendedClientHoldsUpNoRun(t *testing.T) {
	t.Parallel()
	begin := func(t *testing.T) (*world, testkit.Gate) {
		t.Helper()
		t.Parallel()
		w, g := newWorld(t, testkit.Tree{}, obeys), testkit.NewGate(t)
		w.belay("run", "seq 5000 > garbage", "--id", "old")
		w.belay("rm", "old")
		w.belay("run", g.Wait(), "--id", "r", "--detach")
		w.running(string(g), 1)
		return w, g
	}
	t.Run("storing files", func(t *testing.T) {
		w, g := begin(t)
		large := t.TempDir()
		testkit.Shell(t, large, "head -c 60M /dev/urandom | split -b 20k")
		client := w.command("run", "true", "--dir", large).start()
		writes := func() bool {
			return lockfile.RecordHolder(filepath.Join(w.home.Store().Dir, "store.db-shm"), 120) == client.Process.Pid
		}
		for caught := false; !caught; {
			testkit.Until(t, "the client writes", writes)
			testkit.Check(t, client.Process.Signal(syscall.SIGSTOP))
			testkit.Until(t, "the client is suspended", func() bool { return isFrozen(client.Process.Pid) })
			if caught = writes(); !caught {
				testkit.Check(t, client.Process.Signal(syscall.SIGCONT))
			}
		}
		w.othersGoOn(g, client)
	})
	for _, point := range []string{"gc.retired", "gc.deleting"} {
		t.Run(point, func(t *testing.T) {
			w, g := begin(t)
			m := newMinefield(t)
			m.arm(t, point+".freeze")
			gc := w.with(m.variable()).command("gc").start()
			testkit.Until(t, "gc is suspended", func() bool { return isFrozen(gc.Process.Pid) })
			w.othersGoOn(g, gc)
		})
	}
}

func TestSleepIsNotWork(t *testing.T) {
	t.Parallel()
	g := testkit.NewGate(t)
	w := newWorld(t, testkit.Tree{}, family(echoing(delegating("", g.Wait()+"; touch made"))))
	w.belay("server", "start")
	const limit = 15 * time.Second
	w.belay("run", "work", "--id", "r", "--detach", "--max-time", limit.String())
	w.running(string(g), 1)
	server := w.server().PID
	testkit.Check(t, syscall.Kill(server, syscall.SIGSTOP))
	time.Sleep(limit + time.Second) // the sleep itself
	testkit.Check(t, syscall.Kill(server, syscall.SIGCONT))
	g.Open(w)
	w.belay("wait", "r")
	testkit.Equal(t, "the child's work", w.files("r"), testkit.Tree{"made": ""})
}

func TestSlowTemporalInterruptsNoStep(t *testing.T) {
	t.Parallel()
	g, starts := testkit.NewGate(t), filepath.Join(t.TempDir(), "starts")
	w := newWorld(t, testkit.Tree{}, scripted.Turns(scripted.Bash("echo started >> "+starts+"; "+g.Wait()+"; echo ended"), scripted.Say("Done.")))
	w.work(worker.Options{})
	_, err := w.client().Start(t.Context(), w.task("r"))
	testkit.Check(t, err)
	w.running(string(g), 1)
	server := w.server().PID
	testkit.Check(t, syscall.Kill(server, syscall.SIGSTOP))
	time.Sleep(7 * time.Second) // for several heartbeats
	testkit.Check(t, syscall.Kill(server, syscall.SIGCONT))
	g.Open(w)
	w.belay("wait", "r")
	testkit.Equal(t, "the call's result", w.results("r"), []string{"at the gate\nended\n"})
	testkit.Equal(t, "its starts", testkit.Shell(t, ".", "cat "+starts), "started\n")
}

// withSystemd returns the world with stand-ins for systemd's commands, and the function that returns what they were told.
func (w *world) withSystemd() (_ *world, told func() string) {
	w.Helper()
	bin := testkit.Tree{
		"systemctl": `#!/bin/sh
echo "systemctl $*" >> "$0.log"
[ "$2" = start ] || exit 0
unit="$XDG_CONFIG_HOME/systemd/user/$3.service"
eval "exec env -i $(sed -n 's/^Environment=//p' "$unit") $(sed -n 's/^ExecStart=//p' "$unit")" > /dev/null 2>&1 &`,
		"loginctl":        "#!/bin/sh\necho \"loginctl $*\" >> \"$(dirname \"$0\")/systemctl.log\"",
		"systemd-inhibit": "#!/bin/sh\nlog=$(dirname \"$0\")/systemctl.log\necho \"inhibit $1\" >> \"$log\"; shift 3; \"$@\"; echo released >> \"$log\"",
	}.Dir(w)
	testkit.Shell(w, bin, "chmod +x *")
	return w.with("XDG_CONFIG_HOME="+w.TempDir(), fmt.Sprintf("PATH=%s:%s", bin, os.Getenv("PATH"))), func() string {
		log, _ := os.ReadFile(filepath.Join(bin, "systemctl.log"))
		return string(log)
	}
}

func TestMachineStaysAwakeWhileARunIsAtWork(t *testing.T) {
	t.Parallel()
	g := testkit.NewGate(t)
	w, told := newWorld(t, testkit.Tree{}, obeys).withSystemd()
	w.belay("run", g.Wait(), "--id", "r", "--detach")
	w.running(string(g), 1)
	testkit.Until(t, "sleep is inhibited", func() bool { return told() == "inhibit --what=idle\n" })
	g.Open(w)
	testkit.Until(t, "sleep is allowed", func() bool { return strings.HasSuffix(told(), "released\n") })
}

func TestRunGoesOnAfterAReboot(t *testing.T) {
	t.Parallel()
	g := testkit.NewGate(t)
	w, told := newWorld(t, testkit.Tree{}, obeys).withSystemd()
	keyless := w.with("ANTHROPIC_API_KEY=")
	testkit.Contains(t, w.exits(0, "run", g.Wait(), "--id", "r", "--detach", "--on-interrupt", "rerun").stderr, "belay server install")
	testkit.Equal(t, "it is mentioned again", strings.Contains(w.exits(0, "run", "true", "--detach").stderr, "install"), false)
	w.running(string(g), 1)
	w.belay("server", "stop")
	testkit.Equal(t, "the status with no server", w.show("r").Status, belay.Waiting)
	keyless.refuses("ANTHROPIC_API_KEY", "wait", "r")
	testkit.Equal(t, "the server is still down", w.home.ServerIsDown(), true)

	testkit.Contains(t, w.belay("server", "install"), "ANTHROPIC_API_KEY")
	testkit.Contains(t, told(), "systemctl --user enable belay-", "loginctl enable-linger")
	w.belay("server", "stop")
	g.Open(w)
	// As at boot. Systemd would repeat a start that fails, and the stand-in does not, so the test does.
	testkit.Until(t, "the run is completed", func() bool {
		if w.home.ServerIsDown() {
			keyless.shell(`systemctl --user start "$(basename "$XDG_CONFIG_HOME"/systemd/user/* .service)"`)
		}
		return w.show("r").Status == belay.Completed
	})
	testkit.Equal(t, "files of the home with the key", holding(t, w.home.String(), apiKey), nil)
	testkit.Equal(t, "who can read the keys", w.shell(`stat -c %a "$XDG_CONFIG_HOME"/belay/*`), "600\n")

	w.belay("server", "uninstall")
	testkit.Equal(t, "what is left", w.shell(`find "$XDG_CONFIG_HOME" -type f`), "")
}

func TestPoolerInTransactionModeIsRefused(t *testing.T) {
	t.Parallel()
	f := newWorld(t, testkit.Tree{}, obeys).fleet()
	refused := f.with("BELAY_DATABASE_URL=" + f.postgres.Pool("transaction").URL("belay"))
	testkit.Contains(t, refused.exits(1, "worker").stderr, "pooler in transaction mode", "pool_mode = session")
	worker := f.up("worker-1", "BELAY_DATABASE_URL="+f.postgres.Pool("session").URL("belay"))
	f.belay("run", "true")

	testkit.Check(t, worker.Process.Kill())
	testkit.Contains(t, worker.finish().stderr, "Temporal asks for no credential")
}
