package tests

import (
	"database/sql"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"testing"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/model/scripted"
	"github.com/belay/belay/internal/testkit"
)

// savedModel is the model of the runs in saved homes.
func savedModel(r scripted.Request) scripted.Reply {
	return scripted.Turns(append(map[string][]scripted.Reply{
		"ended":  {scripted.Bash("echo a >> log; yes ab | head -c 2000000 > long; mkdir d; ln -s ../log d/link; seq 2000")},
		"asking": {scripted.Bash("echo a >> log"), scripted.Use("ask_user_question", "question", "Which?"), scripted.Bash("echo b >> log")},
		"parent": {delegating("", "child"), scripted.Bash("echo parent >> log")},
		"child":  {scripted.Bash("echo x >> log; echo half; sleep 3; echo y >> log")},
	}[r.Prompt], scripted.Say("Heard "+r.LastSaid()))...)(r)
}

// leaveInFlight has one run that has ended, one that waits, and one whose child is
// in the middle of a command, with a message on its way.
func (w *world) leaveInFlight() {
	w.Helper()
	w.profile("default", "on_interrupt: rerun")
	api := w.api()
	for _, id := range []string{"ended", "asking", "parent"} {
		api.call(201, "POST /v1/runs", fmt.Sprintf(`{"id": %q, "prompt": %[1]q}`, id))
		if id != "parent" {
			w.try("wait", id)
		}
	}
	w.belay("checkpoint", "ended", "named")
	await[belay.ChildStarted](w, "parent", 1, nil)
	await(w, w.children("parent")[0].ID, 1, progress("half"))
	w.belay("send", "parent", "news")
}

// finishWhatWasLeft checks that all of that is whole, and goes on.
func (w *world) finishWhatWasLeft() {
	w.Helper()
	w.belay("check")
	testkit.Contains(w, w.belay("wait", "parent"), "Heard")
	testkit.Contains(w, w.belay("logs", "parent"), "news")
	testkit.Equal(w, "the parent's files", w.files("parent"), testkit.Tree{"log": "x\ny\nparent\n"})
	w.belay("answer", "asking", "this")
	w.belay("wait", "asking")
	testkit.Equal(w, "the files of the run that waited", w.files("asking"), testkit.Tree{"log": "a\nb\n"})
	testkit.Contains(w, all[belay.ToolResult](w.events("ended"))[0].Output, "1999\n2000")
	testkit.Contains(w, w.belay("fork", "ended", "again", "--turn", "named"), "Heard again")
	testkit.Equal(w, "the files of the run that had ended", w.belay("exec", "ended", "--", "sh", "-c", "cat d/link; wc -c < long"), "a\n2000000\n")
	w.belay("gc")
	w.belay("check")
}

// Each archive is a home that a release was killed in, longer ago than the hour that its child
// may take. Never record one again.
func TestSavedHomesAreFinished(t *testing.T) {
	t.Parallel()
	archives, _ := filepath.Glob("testdata/home-*.tar.gz")
	testkit.Equal(t, "there is one", len(archives) > 0, true)
	for _, archive := range archives {
		t.Run(filepath.Base(archive), func(t *testing.T) {
			w := newWorld(t, testkit.Tree{}, savedModel)
			testkit.Shell(t, ".", fmt.Sprintf("tar -xzf %s -C '%s'", archive, w.home))
			testkit.Equal(t, "the run that a search finds", w.runs("--search", "heard ended")[0].ID, "ended")
			w.finishWhatWasLeft()
		})
	}
}

// poisonedModel is the model of the runs in testdata/failed-v1.tar.gz.
func poisonedModel(r scripted.Request) scripted.Reply {
	if r.Prompt == "image" {
		return scripted.Turns(scripted.Use("read", "path", "tall.png"), scripted.Say("Saw "+r.LastResult()))(r)
	}
	reply := longJob(12, 4000)(r)
	reply.Thinks = true
	return reply
}

const poisonedWindow = "models: {anthropic/test: {window: 10000}}\n"

// The archive is a store in which the first release left one run failed on thinking
// that it kept through a compaction, and one on an image. Never record it again.
func TestRunsThatTheFirstReleaseLeftFailedGoOn(t *testing.T) {
	t.Parallel()
	w := newWorld(t, testkit.Tree{}, poisonedModel)
	w.configure(poisonedWindow)
	testkit.Shell(t, ".", fmt.Sprintf("tar -xzf testdata/failed-v1.tar.gz -C '%s'", w.home))
	for id, cause := range map[string]string{"thinking": "bound to a different conversation", "image": "8000 pixels"} {
		testkit.Contains(t, w.show(id).Reason, cause)
		w.belay("resume", id)
		w.belay("wait", id)
	}
	testkit.Equal(t, "files", w.files("thinking"), testkit.Tree{"last": "step 12\n"})
	testkit.Contains(t, w.show("image").Output, "Reading it again gives a smaller copy")
	testkit.Equal(t, "refusals", len(w.model.TakeRefusals()), 1)
}

// This is the procedure of docs/guides/operations.md.
func TestBackupAndRestore(t *testing.T) {
	t.Parallel()
	w, restored := newWorld(t, testkit.Tree{}, savedModel), newWorld(t, testkit.Tree{}, savedModel)
	w.leaveInFlight()
	w.belay("server", "stop")
	testkit.Shell(t, w.dir, fmt.Sprintf("tar -czf backup.tar.gz -C '%s' store profiles; tar -xzf backup.tar.gz -C '%s'", w.home, restored.home))
	restored.finishWhatWasLeft()
}

func TestNewerHomeIsRefusedUntouched(t *testing.T) {
	t.Parallel()
	w := newWorld(t, testkit.Tree{}, savedModel)
	w.exits(3, "run", "asking", "--id", "r")
	w.belay("server", "stop")

	stamp := filepath.Join(w.home.Engine(), "schema")
	testkit.Check(t, os.WriteFile(stamp, []byte("99+99"), 0o600))
	before := testkit.Read(t, w.home.Engine())
	testkit.Contains(t, w.exits(1, "server", "start").stderr, "schema 99+99", "a later one")
	testkit.Equal(t, "the engine's files are as they were", maps.Equal(testkit.Read(t, w.home.Engine()), before), true)

	db, err := sql.Open("sqlite", filepath.Join(w.home.Store().Dir, "store.db"))
	testkit.Check(t, err)
	_, err = db.ExecContext(t.Context(), `INSERT INTO goose_db_version (version_id, is_applied) VALUES (999, 1)`)
	testkit.Check(t, errors.Join(err, db.Close()))
	before = testkit.Read(t, w.home.String())
	for _, command := range [][]string{{"ls"}, {"run", "work"}, {"answer", "r", "x"}, {"gc"}, {"check"}, {"server", "start"}, {"server", "start", "--foreground"}, {"worker"}} {
		testkit.Contains(t, w.exits(1, command...).stderr, "format 999", "upgrade belay")
	}
	testkit.Equal(t, "the home's files are as they were", maps.Equal(testkit.Read(t, w.home.String()), before), true)
}
