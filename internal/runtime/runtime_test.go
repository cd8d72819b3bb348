package runtime_test

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/model/scripted"
	"github.com/belay/belay/internal/providers/local"
	"github.com/belay/belay/internal/testkit"
	"github.com/belay/belay/internal/testkit/inproc"
)

func TestMain(m *testing.M) { inproc.Main(m) }

// eachFormat runs a test with a model of each wire format, in parallel.
func eachFormat(t *testing.T, test func(t *testing.T, model string)) {
	t.Helper()
	for _, model := range []string{"anthropic/test", "openai/test", "responses/test"} {
		t.Run(model, func(t *testing.T) {
			t.Parallel()
			test(t, model)
		})
	}
}

// taskFor returns a task whose id is also its prompt.
func taskFor(model, id string) belay.Task {
	return belay.Task{ID: id, Prompt: id, Profile: belay.Profile{Model: model}}
}

// await waits until the run has logged n events of a type that satisfy ok.
func await[T belay.EventData](t *testing.T, w *inproc.World, id string, n int, ok func(T) bool) {
	t.Helper()
	testkit.Until(t, fmt.Sprintf("run %s logs %d of %T", id, n, *new(T)), func() bool {
		return len(slices.DeleteFunc(testkit.All[T](w.Events(id)), func(data T) bool { return ok != nil && !ok(data) })) >= n
	})
}

// running waits until exactly n processes bear a mark.
func running(t *testing.T, mark string, n int) {
	t.Helper()
	testkit.Until(t, fmt.Sprint(n, " commands run"), func() bool { return len(testkit.Processes(t, mark)) == n })
}

// discards returns why each step of the run "r" was discarded, one to a line.
func discards(w *inproc.World) (reasons string) {
	for _, discarded := range testkit.All[belay.StepDiscarded](w.Events("r")) {
		reasons += discarded.Reason + "\n"
	}
	return reasons
}

// said returns all the text of a run's model, that of discarded steps too.
func said(w *inproc.World, id string) (text string) {
	for _, delta := range testkit.All[belay.TextDelta](w.Events(id)) {
		text += delta.Text
	}
	return text
}

// stands reports whether a run's folded log has some text.
func stands(w *inproc.World, id, text string) bool {
	return strings.Contains(strings.Join(testkit.Fold(w.Events(id)), ""), text)
}

// resultsOfTurn returns the output of a turn's calls, joined.
func resultsOfTurn(t *testing.T, w *inproc.World, id, number string) (outputs string) {
	t.Helper()
	turn, err := w.Client.Turn(t.Context(), inproc.Point{Run: id, Turn: number})
	testkit.Check(t, err)
	for _, call := range turn.Calls {
		outputs += call.Output
	}
	return outputs
}

// stalls is a reply that stops in the middle, until its request is dropped.
var stalls = scripted.Reply{Text: "A little", Midway: func(ctx context.Context) { <-ctx.Done() }}

func TestFilesArePutInPlaceWhileTheModelAnswers(t *testing.T) {
	t.Parallel()
	asked, answer := make(chan struct{}, 2), make(chan struct{})
	env := heldEnvironment{restoring: make(chan struct{}, 9), release: make(chan struct{})}
	w := inproc.Options{Environments: map[string]belay.Environment{"held": env}}.New(t, testkit.Tree{"a": "text"}, func(r scripted.Request) scripted.Reply {
		if r.Turn > 1 {
			return scripted.Say("Done.")
		}
		asked <- struct{}{}
		<-answer
		return scripted.Bash("cat a")
	})
	w.Start(belay.Task{ID: "r", Profile: belay.Profile{Environment: "held"}})
	// Neither has ended, so neither waits for the other.
	<-asked
	<-env.restoring
	close(answer)
	close(env.release)
	w.Wait(belay.Completed, "r")
	testkit.Equal(t, "the output", testkit.Outputs(w.Events("r")), []string{"text"})
	testkit.Equal(t, "later restores", len(env.restoring), 0)
}

// A heldEnvironment is the local one, with restores that wait.
type heldEnvironment struct {
	local.Environment
	restoring, release chan struct{}
}

func (e heldEnvironment) Open(ctx context.Context, spec belay.WorkspaceSpec) (belay.Workspace, error) {
	w, err := e.Environment.Open(ctx, spec)
	return heldWorkspace{w, e}, err
}

type heldWorkspace struct {
	belay.Workspace
	env heldEnvironment
}

func (w heldWorkspace) Restore(ctx context.Context, snapshot string) error {
	w.env.restoring <- struct{}{}
	<-w.env.release
	return w.Workspace.Restore(ctx, snapshot)
}
