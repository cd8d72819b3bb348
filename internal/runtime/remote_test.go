package runtime_test

import (
	"cmp"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/model/scripted"
	"github.com/belay/belay/internal/testkit"
	"github.com/belay/belay/internal/testkit/inproc"
	"github.com/belay/belay/internal/testkit/internet"
	"github.com/belay/belay/internal/testkit/script"
)

// unconfined returns an entry with hosts that each have a directory of their own.
func unconfined(t *testing.T, capacity int, hosts ...string) (yaml, dir string) {
	t.Helper()
	dir = testkit.TempDir(t)
	for i, name := range hosts {
		hosts[i] = fmt.Sprintf("{name: %s, command: 'test ! -e %s/%[1]s.down && XDG_CACHE_HOME=%[2]s/%[1]s'}", name, dir)
	}
	return fmt.Sprintf("environments: {Box: {sandbox: none, capacity: %d, hosts: [%s]}}", capacity, strings.Join(hosts, ", ")), dir
}

var onBox = belay.Profile{Environment: "box"}

func TestWorkMovesToAMachineAndBack(t *testing.T) {
	t.Parallel()
	w := inproc.New(t, testkit.Tree{"log": ""}, script.Obeys)
	w.Run(belay.Completed, belay.Task{ID: "r", Prompt: "echo here >>log"})
	yaml, dir := unconfined(t, 0, "a")
	w.Configure(yaml)
	there := w.Fork(belay.Completed, inproc.Point{Run: "r"}, inproc.Changes{Environment: "BOX", Prompt: "echo there >>log; pwd"})
	testkit.Equal(t, "where it was", [2]string{there.Environment, there.Machine}, [2]string{"box", "a"})
	testkit.Contains(t, testkit.Outputs(w.Events(there.ID))[0], dir+"/a/belay/workspaces/")
	testkit.Equal(t, "its log", fmt.Sprint(testkit.All[belay.MachineAcquired](w.Events(there.ID)), testkit.All[belay.MachineReleased](w.Events(there.ID))), "[{box a}] [{a the run has ended}]")
	left, _ := filepath.Glob(dir + "/a/belay/workspaces/*")
	testkit.Equal(t, "workspaces left there", left, nil)

	w.Send(there.ID, inproc.Message{Text: "pwd"})
	w.Wait(belay.Completed, there.ID)
	testkit.Equal(t, "its path once it is placed anew", testkit.Outputs(w.Events(there.ID))[1], testkit.Outputs(w.Events(there.ID))[0])

	back := w.Fork(belay.Completed, inproc.Point{Run: there.ID}, inproc.Changes{Environment: "local", Prompt: "echo back >>log"})
	testkit.Equal(t, "its machine", back.Machine, "")
	testkit.Equal(t, "the files", w.Files(back.ID), testkit.Tree{"log": "here\nthere\nback\n"})
	w.Refuses(`"box" cannot hold commands to an allow-list`)(w.Try(belay.Task{Profile: belay.Profile{Environment: "box", Allow: []string{"example.com"}}}))
	w.Refuses("needs an image")(w.Try(belay.Task{Profile: belay.Profile{Environment: "docker"}}))
}

func TestChildrenSpreadOverHostsAndWaitForRoom(t *testing.T) {
	t.Parallel()
	gate := testkit.NewGate(t)
	task := func(name string) string { return gate.Wait() + "; touch " + name }
	w := inproc.Options{Patient: true}.New(t, testkit.Tree{}, script.Family(scripted.Turns(script.Delegating("", task("x"), task("y"), task("z")), scripted.Bash("ls"), scripted.Say("Done."))))
	yaml, _ := unconfined(t, 1, "a", "b")
	w.Configure(yaml)
	w.Start(belay.Task{ID: "r", Profile: onBox})
	testkit.Until(t, "two are placed, and one waits", func() bool {
		var places []string
		for _, child := range w.Children("r") {
			places = append(places, child.Machine+child.Reason)
		}
		slices.Sort(places)
		return slices.Equal(places, []string{"a", "b", "waiting for room in box, where every host is at its capacity"})
	})
	gate.Open(t)
	w.Wait(belay.Completed, "r")
	testkit.Equal(t, "what the parent finds", testkit.Outputs(w.Events("r"))[3], "x\ny\nz\n")
}

func TestHostThatIsDown(t *testing.T) {
	t.Parallel()
	w := inproc.New(t, testkit.Tree{}, script.Obeys)
	yaml, dir := unconfined(t, 0, "a", "b")
	w.Configure(yaml)
	testkit.Tree{"a.down": ""}.In(t, dir)
	testkit.Equal(t, "the host that is used", w.Run(belay.Completed, belay.Task{Prompt: "true", Profile: onBox}).Machine, "b")

	// A run that has never reached a machine fails soon, and has cost nothing.
	testkit.Tree{"b.down": ""}.In(t, dir)
	asked := len(w.Asked())
	testkit.Contains(t, w.Run(belay.Failed, belay.Task{Prompt: "true", Profile: onBox}).Reason, "environment box, on ", "cannot be reached")
	attempts := belay.Task{Prompt: "true", Attempts: 2, Profile: belay.Profile{Environment: "box", Verify: "true"}}
	w.Run(belay.Failed, attempts)
	testkit.Equal(t, "model calls", len(w.Asked()), asked)
	left, err := testkit.StoreIn(t, w.Home.Store().Dir).Placements.All(t.Context())
	testkit.Check(t, err)
	testkit.Equal(t, "placements left", left, nil)
}

func TestMachineThatVanishesIsMadeAgain(t *testing.T) {
	t.Parallel()
	testkit.NeedSandbox(t)
	w, machines := inproc.New(t, testkit.Tree{}, script.Obeys), testkit.NewMachines(t)
	w.Configure("environments: {box: {" + machines.Entry() + "}}")
	p := belay.Profile{Environment: "box", Permissions: belay.Permissions{Ask: []string{"bash(cat *)"}}}
	w.Run(belay.Waiting, belay.Task{ID: "r", Prompt: "echo kept >log; sleep 600 & ;; cat log", Profile: p})
	testkit.Check(t, os.Rename(machines.Live()[0], testkit.TempDir(t)+"/gone"))
	w.Must(w.Client.Approve(t.Context(), "r", ""))
	w.Wait(belay.Completed, "r")
	testkit.Contains(t, testkit.Outputs(w.Events("r"))[1], "kept\n", "background")
	testkit.Equal(t, "machines made, and left", [2]int{len(machines.Made()), len(machines.Live())}, [2]int{2, 0})
	testkit.Equal(t, "why the first went", testkit.All[belay.MachineReleased](w.Events("r"))[0].Reason, "it is gone")
}

func TestRulesAndSecretsStayOnTheWorker(t *testing.T) {
	testkit.Need(t, "curl")
	if !internet.Enter(t) {
		return
	}
	const token = "ghp_0123456789abcdef"
	t.Setenv("TOKEN", token)
	internet.Serve(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		fmt.Fprintln(w, "it is the real one:", r.Header.Get("Authorization") == token)
	}))
	w := inproc.New(t, testkit.Tree{}, script.Obeys)
	p := belay.Profile{Environment: "remote", Allow: []string{"example.com"}, Secrets: []string{"TOKEN"}, SecretHosts: map[string][]string{"TOKEN": {"api.example.com"}}}
	tryAll(t, w, p,
		try{curl + `-H "Authorization: $TOKEN" https://api.example.com`, "the real one: true"},
		try{curl + `-H "Authorization: $TOKEN" https://example.com`, "the real one: false"},
		try{curl + "https://other.example.com", "other.example.com was refused"},
		try{curl + internet.Public, internet.Public + ":80 was refused"},
	)
	testkit.Equal(t, "files there that have it", testkit.Shell(t, w.Home.String()+"/remote", "grep -rl "+token+" . || true"), "")
}

func TestSkillsAreThereToo(t *testing.T) {
	t.Parallel()
	testkit.EachEnvironment(t, func(t *testing.T, environment string) {
		skill := testkit.Tree{"greet/SKILL.md": "---\nname: greet\ndescription: Greets.\n---\nRun it.", "greet/run.sh": "echo hello"}.Dir(t)
		w := inproc.New(t, testkit.Tree{}, func(r scripted.Request) scripted.Reply {
			folder := regexp.MustCompile(`/\S+/greet`).FindString(r.LastResult())
			return scripted.Turns(scripted.Use("skill", "name", "greet"), scripted.Bash("sh "+folder+"/run.sh"), scripted.Say("Done."))(r)
		})
		w.Run(belay.Completed, belay.Task{ID: "r", Profile: belay.Profile{Environment: environment, Skills: []string{skill + "/greet"}}})
		testkit.Equal(t, "what its script says", testkit.Outputs(w.Events("r"))[1], "hello\n")
	})
}

func TestSetupInstallsIntoTheRootOnce(t *testing.T) {
	t.Parallel()
	testkit.NeedSandbox(t)
	for _, environment := range []string{"sandbox", "remote", "podman"} {
		t.Run(environment, func(t *testing.T) {
			t.Parallel()
			base := testkit.PodmanImage(t)
			files := testkit.Tree{"Dockerfile": "FROM " + base + "\nRUN chown dev /opt\nENV PLACE=image\nUSER dev\n"}
			const look = "id -un; echo $HOME $PLACE; cat ~/greeting ~/more; ls /opt; cat /opt/tool"
			w := inproc.New(t, files, script.Family(scripted.Turns(scripted.Bash(look), script.Delegating("", "cat /opt/tool"), scripted.Say("Done."))))
			p := belay.Profile{Environment: environment, Image: w.Dir + "/Dockerfile", Setup: []string{"echo $RANDOM$RANDOM | tee random >/opt/tool; rm /opt/old", "echo more >~/more"}}
			w.Run(belay.Completed, belay.Task{ID: "r", Profile: p})
			random := w.Files("r")["random"]
			want := "dev\n/home/dev image\nhello\nmore\ntool\n" + random
			testkit.Equal(t, "what a command finds", testkit.Outputs(w.Events("r"))[2], want)
			testkit.Contains(t, testkit.Outputs(w.Events("r"))[3], "I got "+random[:len(random)-1])

			_, err := w.Client.Collect(t.Context(), time.Time{})
			testkit.Check(t, err)
			fork := w.Fork(belay.Completed, inproc.Point{Run: "r", Turn: "0"}, inproc.Changes{})
			testkit.Equal(t, "what a fork finds", testkit.Outputs(w.Events(fork.ID))[0], want)
			other := map[string]string{"podman": "sandbox"}[environment]
			w.Refuses("setup has installed into")(w.Client.Fork(t.Context(), inproc.Point{Run: "r"}, "", inproc.Changes{Environment: cmp.Or(other, "podman")}))
		})
	}
}

func TestSetupIsRootAndStoresNoSecret(t *testing.T) {
	testkit.NeedSandbox(t)
	t.Setenv("TOKEN", "s3cret-0123456789")
	base := testkit.PodmanImage(t)
	for _, environment := range []string{"sandbox", "podman"} {
		w := inproc.New(t, testkit.Tree{"Dockerfile": "FROM " + base}, script.Obeys)
		setup := "echo $TOKEN >~/token && id -u >/opt/installer && chown 5:5 /opt/installer"
		p := belay.Profile{Environment: environment, Image: w.Dir + "/Dockerfile", Secrets: []string{"TOKEN"}, Setup: []string{setup}}
		w.Run(belay.Completed, belay.Task{ID: "r", Prompt: "true", Profile: p})
		fork := w.Fork(belay.Completed, inproc.Point{Run: "r"}, inproc.Changes{Prompt: "cat /opt/installer; ls ~"})
		testkit.Equal(t, "what was stored in "+environment, testkit.Outputs(w.Events(fork.ID)), []string{"0\n"})
	}
}

func TestRunsOnAMachineShareTheirFiles(t *testing.T) {
	t.Parallel()
	testkit.NeedOverlay(t)
	w, dir := inproc.New(t, testkit.Tree{"log": "", "deps/file": "shared"}, script.Obeys), testkit.TempDir(t)
	w.Configure(fmt.Sprintf("overlay: always\nenvironments: {box: {command: 'XDG_CACHE_HOME=%s'}}", dir))
	const command = "stat -f -c %T .; echo more >>log; cat deps/file"
	w.Run(belay.Completed, belay.Task{ID: "r", Prompt: command, Profile: onBox})
	fork := w.Fork(belay.Completed, inproc.Point{Run: "r"}, inproc.Changes{Prompt: command})
	testkit.Equal(t, "what the fork sees", testkit.Outputs(w.Events(fork.ID)), []string{"overlayfs\nshared"})
	testkit.Equal(t, "its files", w.Files(fork.ID), testkit.Tree{"log": "more\nmore\n", "deps/file": "shared"})
	bases, _ := filepath.Glob(dir + "/belay/bases/*/files/deps/file")
	testkit.Equal(t, "copies there", len(bases), 1)
}
