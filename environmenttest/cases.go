package environmenttest

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/base/text"
)

var cases = map[string]func(*workspace){
	"runs in the working directory of a copy":            runsInACopy,
	"takes input, and keeps errors apart":                takesInput,
	"gives a terminal":                                   givesATerminal,
	"reports signals and missing programs":               reportsSignals,
	"delivers all the output":                            deliversAllOutput,
	"gives commands only the variables of the spec":      givesOnlyItsVariables,
	"keeps a background process that goes on printing":   keepsBackground,
	"survives a careless kill":                           survivesAKill,
	"cancelling ends every descendant, and nothing else": cancels,
	"restoring ends processes and undoes changes":        restores,
	"closing ends processes":                             closes,
	"file operations see what commands see":              readsAndWrites,
	"reads what a background process has written":        readsFresh,
	"no path leads a file operation to the worker":       staysInside,
	"shows secret files, and snapshots none":             showsSecretFiles,
	"hides files, and keeps them":                        hides,
	"says which limit has ended a command":               limits,
	"listens and dials":                                  listensAndDials,
	"reaches the network through the proxy":              usesTheProxy,
	"makes one machine for a key":                        makesOneMachine,
	"a second opening ends the processes of the first":   fences,
	"patching spares processes":                          patches,
	"moves an agent's state":                             movesAgentState,
}

func runsInACopy(w *workspace) {
	output, exit := w.run(bash("cat file ../top; echo 3 >&2; cat; echo 4 | tee file; exit 7"))
	equal(w, "output", output, "2\n1\n3\n4\n")
	equal(w, "exit", exit, belay.Exit{Code: 7})
	equal(w, "the original", w.onWorker(w.spec.Path, "sub", "file"), "2\n")
}

func (w *workspace) onWorker(path ...string) string {
	w.Helper()
	content, err := os.ReadFile(filepath.Join(path...))
	w.check(err)
	return string(content)
}

func takesInput(w *workspace) {
	var stderr bytes.Buffer
	cmd := bash("wc -c | tr -d ' '; echo oops >&2")
	cmd.Stdin, cmd.Stderr = bytes.NewReader(make([]byte, 10_000_000)), &stderr
	output, _ := w.run(cmd)
	equal(w, "output and errors", [2]string{output, stderr.String()}, [2]string{"10000000\n", "oops\n"})
}

func givesATerminal(w *workspace) {
	cmd := bash("read line; stty size < /dev/tty; echo $TERM got $line; sleep 99 &")
	cmd.Stdin, cmd.Terminal = strings.NewReader("hi\n"), &belay.Terminal{Type: "vt100", Columns: 90, Rows: 30}
	output, _ := w.run(cmd)
	equal(w, "output", strings.TrimPrefix(output, "hi\r\n"), "30 90\r\nvt100 got hi\r\n")
}

func reportsSignals(w *workspace) {
	_, exit := w.run(bash("kill -9 $$"))
	equal(w, "exit", exit.Code, 137)
	_, err := w.Workspace.Run(w.Context(), belay.Command{Args: []string{"no-such-program"}})
	equal(w, "is ErrNotExist", errors.Is(err, fs.ErrNotExist), true)
}

func deliversAllOutput(w *workspace) {
	equal(w, "bytes", len(w.sh("head -c 5000000 /dev/zero")), 5_000_000)
}

func givesOnlyItsVariables(w *workspace) {
	w.check(os.Setenv("BELAY_TEST_WITHHELD", "s3cret")) // not Setenv of the test, which may run in parallel
	w.spec.Granted = []string{"GRANTED=a b", "LANG=granted"}
	w.open()
	cmd := bash("echo $GRANTED,$LANG,$OWN,$BELAY_TEST_WITHHELD")
	cmd.Env = []string{"OWN=c"}
	output, _ := w.run(cmd)
	equal(w, "variables", output, "a b,granted,c,\n")
}

func keepsBackground(w *workspace) {
	w.sh("mkfifo ask answer; (while read line < ask; do head -c 200000 /dev/zero; echo pong > answer; done) &")
	equal(w, "answer", w.sh("echo ping > ask; cat answer"), "pong\n")
}

func survivesAKill(w *workspace) {
	equal(w, "output", w.sh("kill -TERM $PPID; echo a")+w.sh("echo b"), "a\nb\n")
}

func cancels(w *workspace) {
	server := w.background()
	sleep, mark := sleeper()
	ctx, cancel := context.WithCancel(w.Context())
	defer cancel()
	done := make(chan error)
	go func() {
		cmd := bash(fmt.Sprintf("trap '' TERM; (setsid env -i %[1]s &); %[1]s & %[1]s; true", sleep))
		cmd.Stdin = bytes.NewReader(make([]byte, 20<<20)) // which nothing reads
		_, err := w.Workspace.Run(ctx, cmd)
		done <- err
	}()
	w.await(mark, 3)
	cancel()
	equal(w, "is Canceled", errors.Is(<-done, context.Canceled), true)
	equal(w, "processes left", w.processes(mark), 0)
	equal(w, "earlier processes", w.processes(server), 1)
}

func (w *workspace) snapshot() string {
	w.Helper()
	taken, err := w.Snapshot(w.Context())
	w.check(err)
	return taken
}

func restores(w *workspace) {
	equal(w, "the snapshot of what was restored", w.snapshot(), w.first)
	mark := w.background()
	const look = "ls -l new; readlink link; cat file new; cksum large; ls -d empty"
	changed := w.sh("echo changed > file; echo new > new; chmod 751 new; ln -s /nowhere link; mkdir empty; head -c 3000000 /dev/urandom > large; " + look)
	second := w.snapshot()
	w.check(w.Restore(w.Context(), w.first))
	equal(w, "processes left", w.processes(mark), 0)
	equal(w, "first", w.sh("cat *"), "2\n")
	w.check(w.Restore(w.Context(), second))
	equal(w, "second", w.sh(look), changed)
	// The store has all of it.
	w.check(w.spec.Files.Restore(w.Context(), second))
	equal(w, "bytes on the worker", len(w.onWorker(w.spec.Files.Dir(), "sub", "large")), 3_000_000)
}

func closes(w *workspace) {
	mark := w.background()
	w.check(w.Close())
	if w.opts.Processes == nil {
		w.Workspace = nil
		w.open()
	}
	equal(w, "processes left", w.processes(mark), 0)
}

func readsAndWrites(w *workspace) {
	ctx := w.Context()
	w.sh("chmod 750 file; mkfifo pipe; ln -s ../top link")
	w.check(w.WriteFile(ctx, "file", []byte("x")))
	w.check(w.WriteFile(ctx, strings.TrimSpace(w.sh("pwd"))+"/new/deep", []byte("y")))
	equal(w, "seen by a command", w.sh("cat file new/deep; ls -l file | cut -c1-10"), "xy-rwxr-x---\n")
	for _, content := range []string{"", strings.Repeat("0123456789", 2_000_000)} {
		w.check(w.WriteFile(ctx, "link", []byte(content)))
		data, err := w.ReadFile(ctx, "../top", int64(len(content)))
		w.check(err)
		equal(w, "it reads what was written", string(data) == content, true)
	}
	for path, want := range map[string]string{"absent": "no such file", "new": "is a directory", "pipe": "not a regular file", "link": "more than 1 bytes"} {
		_, err := w.ReadFile(ctx, path, 1)
		if _, isPathError := errors.AsType[*fs.PathError](err); !isPathError || !strings.Contains(err.Error(), want) {
			w.Errorf("read %s: got %#v, want a PathError that says %q", path, err, want)
		}
	}
}

func readsFresh(w *workspace) {
	read := func() string {
		data, err := w.ReadFile(w.Context(), "file", 1<<20)
		w.check(err)
		return string(data)
	}
	w.snapshot()
	equal(w, "at first", read(), "2\n")
	w.check(w.WriteFile(w.Context(), "file", []byte("3\n")))
	equal(w, "after a write", read(), "3\n")
	w.sh("while echo more >>file; do sleep 0.01; done &")
	w.snapshot()
	first := read()
	w.until("the file has grown", func() bool { return read() != first })
}

func staysInside(w *workspace) {
	outside := w.TempDir()
	w.check(os.WriteFile(outside+"/file", []byte("precious"), 0o644))
	w.sh("ln -s " + text.ShellWord(outside) + " out")
	for _, path := range []string{"out/file", outside + "/file", strings.Repeat("../", 20) + outside + "/file"} {
		if data, _ := w.ReadFile(w.Context(), path, 100); string(data) == "precious" {
			w.Errorf("it read %s", path)
		}
		_ = w.WriteFile(w.Context(), path, []byte("spoilt"))
	}
	equal(w, "outside", w.onWorker(outside, "file"), "precious")
}

func showsSecretFiles(w *workspace) {
	from := filepath.Join(w.TempDir(), "secret")
	w.check(os.WriteFile(from, []byte("s3cret"), 0o600))
	w.spec.SecretFiles = []belay.Mount{{From: from, To: "secret"}}
	w.open()
	equal(w, "the secret", w.sh("cat ../secret"), "s3cret")
	equal(w, "the snapshot", w.snapshot(), w.first)
}

func hides(w *workspace) {
	w.needs("the capability Hides", w.env.Capabilities().Hides)
	w.spec.Hidden = []string{w.spec.Path + "/top"}
	w.open()
	equal(w, "what is read", w.sh("cat ../top 2>/dev/null; cat file"), "2\n")
	taken := w.snapshot()
	w.check(w.Close())
	w.check(w.spec.Files.Restore(w.Context(), taken))
	equal(w, "the file in the snapshot", w.onWorker(w.spec.Files.Dir(), "top"), "1\n")
}

func limits(w *workspace) {
	_, says := w.Workspace.(interface{ Exceeded() []string })
	w.needs("the capability Resources, and Exceeded", w.env.Capabilities().Resources && says)
	w.spec.Resources.Processes = 20
	w.open()
	_, exit := w.run(bash("for i in $(seq 40); do sleep 60 & done; wait"))
	equal(w, "exit", exit.Code, 137)
	equal(w, "the limit is named", strings.Contains(strings.Join(w.Workspace.(interface{ Exceeded() []string }).Exceeded(), ""), "20 processes"), true)
}
