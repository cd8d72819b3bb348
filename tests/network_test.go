package tests

import (
	"bufio"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/model/scripted"
	"github.com/belay/belay/internal/testkit"
	"github.com/belay/belay/internal/testkit/internet"
	"github.com/belay/belay/internal/testkit/script"
)

func TestInstallThatIsKilledRunsAgain(t *testing.T) {
	t.Parallel()
	testkit.NeedSandbox(t)
	testkit.Need(t, "npm")
	var armed atomic.Bool
	downloading := make(chan struct{})
	mirror := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if strings.HasPrefix(r.URL.Path, "/right/-/") && armed.Swap(false) {
			close(downloading)
			<-r.Context().Done()
			return
		}
		internet.Registry(w, r)
	}))
	defer mirror.Close()
	install := func(kill bool) testkit.Tree {
		w := newWorld(t, testkit.Tree{"package.json": `{"name": "app"}`}, script.Obeys).with("NPM_CONFIG_REGISTRY=" + mirror.URL)
		armed.Store(kill)
		w.belay("run", "echo once >>log; npm install left right", "--id", "r", "--detach", "--environment", "sandbox", "--allow", "packages")
		if kill {
			<-downloading
			w.crash()
		}
		w.answer("r")
		testkit.Contains(t, testkit.Outputs(w.events("r"))[0], "added 2 packages")
		return w.files("r")
	}
	testkit.Equal(t, "the files", install(true), install(false))
}

func TestCommandThatHasPostedIsNotRepeated(t *testing.T) {
	t.Parallel()
	testkit.NeedSandbox(t)
	testkit.Need(t, "curl")
	var posts atomic.Int32
	service := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { posts.Add(1) }))
	defer service.Close()
	host := strings.Replace(service.URL, "http://127.0.0.1", "localhost", 1)
	before, after := testkit.NewGate(t), testkit.NewGate(t)
	w := newWorld(t, testkit.Tree{}, script.Obeys)
	w.profile("p", "environment: sandbox\n"+testkit.Mounts(before, after))
	command := fmt.Sprintf("echo x >>log; %s; curl -sd order %s; echo posted; %s", before.Wait(), host, after.WaitQuietly())
	w.belay("run", command, "--id", "r", "--detach", "--profile", "p", "--allow", host)
	await[belay.ToolProgress](w, "r", 1, nil)
	w.crash() // it has made no connection yet, so it runs again
	before.Open(t)
	await(w, "r", 1, func(p belay.ToolProgress) bool { return p.Line == "posted" })
	w.crash()
	after.Open(t)
	w.answer("r")
	testkit.Contains(t, testkit.Outputs(w.events("r"))[0], "elsewhere is unknown", "It had connected to "+host)
	testkit.Equal(t, "posts", posts.Load(), 1)
	testkit.Equal(t, "files", w.files("r"), testkit.Tree{})
	testkit.Contains(t, w.belay("show", "r"), "reached      "+host)
}

func TestPersonGetsIntoARun(t *testing.T) {
	t.Parallel()
	testkit.NeedSandbox(t)
	testkit.Need(t, "python3")
	for _, environment := range []string{"sandbox", "remote"} {
		t.Run(environment, func(t *testing.T) { getIntoARun(t, environment) })
	}
}

func getIntoARun(t *testing.T, environment string) {
	t.Helper()
	w := newWorld(t, testkit.Tree{"page": "first\n"}, script.Echoing(scripted.Use("ask_user_question", "question", "Right?"), scripted.Bash("in/put/tool")))
	w.profile("p", "environment: "+environment+"\nservices:\n  web: {run: python3 -m http.server 8000, ready: ': </dev/tcp/localhost/8000'}")
	w.exits(3, "run", "work", "--id", "r", "--profile", "p")
	w.crash()

	forward := w.command("forward", "r", "8000")
	printed, output := io.Pipe()
	forward.Stdout = output
	forward.start()
	url, err := bufio.NewReader(printed).ReadString('\n')
	testkit.Check(t, err)
	page := program{world: w, url: strings.TrimSpace(url), http: http.DefaultClient}
	testkit.Equal(t, "the page", page.call(200, "GET /page", ""), "first\n")
	testkit.Equal(t, "a command's output", w.exits(7, "exec", "r", "--live", "--", "sh", "-c", "echo second | tee page; exit 7").stdout, "second\n")
	testkit.Equal(t, "the page after that", page.call(200, "GET /page", ""), "second\n")
	testkit.Check(t, forward.Process.Signal(syscall.SIGINT))
	forward.finish()
	w.refuses("nothing in run r listens on port 8001", "forward", "r", "8001")

	mine := testkit.Tree{"tool": "#!/bin/sh\necho mine"}.Dir(t)
	testkit.Shell(t, mine, "chmod +x tool")
	w.belay("cp", filepath.Join(mine, "tool"), "r:in/put/")
	w.crash() // what the command has confirmed is kept
	w.belay("cp", "r:/tmp/web.log", mine)
	w.refuses("No such file", "cp", "r:nothing", mine)
	w.refuses("ID:PATH", "cp", "a", "b")
	w.belay("answer", "r", "yes")
	testkit.Contains(t, w.answer("r"), "ran sh -c echo second", "copied tool to in/put/")
	testkit.Equal(t, "what the agent ran", testkit.Outputs(w.events("r"))[1], "mine\n")
	w.belay("cp", "r:.", filepath.Join(mine, "all"))
	testkit.Equal(t, "the files of the ended run", testkit.Read(t, filepath.Join(mine, "all")), testkit.Tree{"page": "second\n", "in/put/tool": "#!/bin/sh\necho mine"})
}
