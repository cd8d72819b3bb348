package runtime_test

import (
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/model/scripted"
	"github.com/belay/belay/internal/testkit"
	"github.com/belay/belay/internal/testkit/inproc"
	"github.com/belay/belay/internal/testkit/script"
	"github.com/belay/belay/starter"
)

// live runs a command line in the run r, and returns its output.
func live(t *testing.T, w *inproc.World, line string) string {
	t.Helper()
	var output strings.Builder
	_, err := w.Client.Exec(t.Context(), "r", starter.LiveCommand{Command: belay.Command{Args: []string{"sh", "-c", line}, Output: &output}, What: "ran " + line})
	testkit.Check(t, err)
	return output.String()
}

func awaitEdits(t *testing.T, w *inproc.World, n int) {
	t.Helper()
	testkit.Until(t, "the edit is taken", func() bool { return len(testkit.All[belay.Edited](w.Events("r"))) == n })
}

func TestPersonEditsARunThatWaits(t *testing.T) {
	t.Parallel()
	testkit.EachEnvironment(t, func(t *testing.T, environment string) {
		w := inproc.New(t, testkit.Tree{}, script.Echoing(scripted.Bash("echo agent >log"), scripted.Bash("cat log")))
		p := belay.Profile{Environment: environment, Permissions: belay.Permissions{Ask: []string{"bash(cat *)"}}}
		asked := w.Run(belay.Waiting, belay.Task{ID: "r", Profile: p}).Requests
		testkit.Equal(t, "a look", live(t, w, "cat log"), "agent\n")
		live(t, w, "echo person >>log")
		awaitEdits(t, w, 1)
		testkit.Equal(t, "the request afterwards", w.Wait(belay.Waiting, "r").Requests, asked)

		w.Must(w.Client.Pause(t.Context(), "r"))
		w.Must(w.Client.Approve(t.Context(), "r", asked[0].ID))
		live(t, w, "echo paused >>log")
		awaitEdits(t, w, 2)
		testkit.Equal(t, "why it waits", w.Wait(belay.Waiting, "r").Reason, "paused")
		w.Resume("r", inproc.Changes{})
		testkit.Contains(t, w.Wait(belay.Completed, "r").Output, "The user has worked in your environment:\n- ran echo person >>log\nThese files have changed: log.")
		testkit.Equal(t, "what the agent found", testkit.Outputs(w.Events("r"))[1], "agent\nperson\npaused\n")
		testkit.Equal(t, "the first edit", testkit.All[belay.Edited](w.Events("r"))[0], belay.Edited{What: "ran echo person >>log", By: "tester"})
		w.Refuses("no environment that is running")(w.Client.Exec(t.Context(), "r", starter.LiveCommand{Command: belay.Command{Args: []string{"ls"}}}))
	})
}

func TestEditDuringTheLastReplyKeepsTheRunOpen(t *testing.T) {
	t.Parallel()
	asked, answer := make(chan struct{}), make(chan struct{})
	hold := sync.OnceFunc(func() {
		close(asked)
		<-answer
	})
	w := inproc.New(t, testkit.Tree{}, func(r scripted.Request) scripted.Reply {
		hold()
		return script.Echoing()(r)
	})
	w.Start(belay.Task{ID: "r"})
	<-asked
	live(t, w, "echo person >log")
	close(answer)
	testkit.Contains(t, w.Wait(belay.Completed, "r").Output, "These files have changed: log.")
	testkit.Equal(t, "files", w.Files("r"), testkit.Tree{"log": "person\n"})
}

func TestPersonWorksBesideACallAndACheck(t *testing.T) {
	t.Parallel()
	w := inproc.New(t, testkit.Tree{}, script.Echoing(scripted.Bash("touch calling; until [ -e first ]; do sleep 0.01; done")))
	w.Start(belay.Task{ID: "r", Profile: belay.Profile{Verify: "test -e calling || exit 1; echo checking; until [ -e second ]; do sleep 0.01; done"}})
	live(t, w, "until [ -e calling ]; do sleep 0.01; done; touch first; sleep 0.1")
	testkit.Until(t, "the check runs", func() bool { return len(testkit.All[belay.HookCall](w.Events("r"))) > 1 })
	w.Must(w.Client.Pause(t.Context(), "r"))
	live(t, w, "touch second")
	w.Resume("r", inproc.Changes{})
	testkit.Contains(t, w.Wait(belay.Completed, "r").Output, "touch first", "touch second")
	testkit.Equal(t, "files", w.Files("r"), testkit.Tree{"calling": "", "first": "", "second": ""})
}

func TestPersonWhoReadsSlowlyHoldsUpNobody(t *testing.T) {
	t.Parallel()
	w := inproc.New(t, testkit.Tree{}, script.Obeys)
	w.Run(belay.Waiting, belay.Task{ID: "r", Prompt: "touch done", Profile: belay.Profile{Permissions: belay.Permissions{Ask: []string{"bash"}}}})
	unread, output := io.Pipe()
	defer unread.Close()
	go w.Client.Exec(t.Context(), "r", starter.LiveCommand{Command: belay.Command{Args: []string{"yes"}, Output: output}}) //nolint:errcheck // the run's end cuts it short
	_, err := unread.Read(make([]byte, 1))
	testkit.Check(t, err)
	w.Must(w.Client.Approve(t.Context(), "r", ""))
	w.Wait(belay.Completed, "r")
}

func TestCancelKeepsAnEditThatWasConfirmed(t *testing.T) {
	t.Parallel()
	asked, answer := make(chan struct{}), make(chan struct{})
	defer close(answer)
	w := inproc.New(t, testkit.Tree{}, func(scripted.Request) scripted.Reply {
		close(asked)
		<-answer
		return scripted.Say("Too late.")
	})
	w.Start(belay.Task{ID: "r"})
	<-asked
	live(t, w, "echo person >log")
	w.Must(w.Client.Cancel(t.Context(), "r"))
	w.Wait(belay.Cancelled, "r")
	testkit.Equal(t, "files", w.Files("r"), testkit.Tree{"log": "person\n"})
}

func TestServiceThatSendsDuringAnEditStopsNoCall(t *testing.T) {
	t.Parallel()
	testkit.NeedSandbox(t)
	server := httptest.NewServer(http.HandlerFunc(greet))
	defer server.Close()
	_, port, _ := net.SplitHostPort(server.Listener.Addr().String())
	w := inproc.New(t, testkit.Tree{}, script.Echoing(scripted.Bash("true"), scripted.Bash("cat log")))
	w.Run(belay.Waiting, belay.Task{ID: "r", Profile: belay.Profile{
		Environment: "sandbox", Allow: []string{"localhost:" + port}, Permissions: belay.Permissions{Ask: []string{"bash(cat *)"}},
		Services: map[string]belay.Service{"poll": {Run: "while :; do echo >/dev/tcp/127.0.0.1/" + port + "; sleep 0.002; done"}},
	}})
	live(t, w, "echo person >log; mkdir many; cd many; seq 500 | xargs touch")
	awaitEdits(t, w, 1)
	w.Must(w.Client.Approve(t.Context(), "r", ""))
	w.Wait(belay.Completed, "r")
	testkit.Equal(t, "the call's result", testkit.Outputs(w.Events("r"))[1], "person\n")
}
