package tests

import (
	"crypto/sha256"
	"fmt"
	"slices"
	"strings"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/testkit"
	"github.com/belay/belay/starter"
)

// An aftermath is all that a scenario leaves behind which no crash may change.
type aftermath struct {
	// Runs has each run's status, answer and log, and Files those of each of its checkpoints.
	Runs  map[string][]string
	Files map[string]string
	// Dir is the user's directory.
	Dir string
	// Calls counts the requests that the model has had, less those of steps that were discarded.
	calls, discarded int
}

// describe names each file with its content, or a hash of that.
func describe(files testkit.Tree) string {
	for name, content := range files {
		if len(content) > 1000 {
			files[name] = fmt.Sprintf("%x", sha256.Sum256([]byte(content)))
		}
	}
	return fmt.Sprintf("%q", files)
}

// aftermath reads it, and checks what must hold of any home.
func (w *world) aftermath() aftermath {
	w.Helper()
	runs := decode[[]belay.Run](w, w.belay("ls", "--json"))
	slices.Reverse(runs)
	a := aftermath{Runs: map[string][]string{}, Files: map[string]string{}, Dir: describe(testkit.Read(w, w.dir)), calls: len(w.asked())}

	// Random ids are replaced by what they stand for.
	logs, names := map[string][]belay.Event{}, []string{w.dir, "DIR"}
	for i, run := range runs {
		if logs[run.ID] = w.events(run.ID); len(run.ID) > 1 {
			names = append(names, run.ID, fmt.Sprint("run-", i))
		}
		for _, request := range all[belay.InputRequested](logs[run.ID]) {
			names = append(names, request.ID, "request")
		}
	}
	rename := strings.NewReplacer(names...).Replace
	for _, run := range runs {
		name, log := rename(run.ID), logs[run.ID]
		testkit.Equal(w, "ends of "+name, len(all[belay.RunFinished](log)), len(all[belay.RunStarted](log)))
		testkit.Equal(w, "the last event of "+name, log[len(log)-1].Type, "run.finished")
		a.Runs[name] = strings.Split(rename(strings.Join(append(fold(log), string(run.Status), run.Output), "\n")), "\n")
		a.discarded += len(all[belay.StepDiscarded](log))
		for _, e := range log {
			if e.Type == "checkpoint" {
				a.Files[fmt.Sprint(name, "@", e.Turn)] = describe(w.files(run.ID, "--turn", fmt.Sprint(e.Turn)))
			}
		}
	}
	testkit.Equal(w, "damage", decode[starter.Checked](w, w.belay("check", "--json")).Bad, 0)
	testkit.Until(w, "no sandbox is left", func() bool { return len(testkit.Processes(w, w.dir)) == 0 })
	return a
}

// check is the one checker of the crash matrix. It holds a disturbed world to an undisturbed one.
func (calm aftermath) check(w *world) {
	w.Helper()
	got := w.aftermath()
	testkit.Equal(w, "what was said and done", got.Runs, calm.Runs)
	testkit.Equal(w, "the files of every checkpoint", got.Files, calm.Files)
	testkit.Equal(w, "the user's directory", got.Dir, calm.Dir)
	if extra := got.calls - calm.calls; extra < 0 || extra > got.discarded {
		w.Fatalf("the model had %d more calls, and only %d steps were discarded", extra, got.discarded)
	}
}
