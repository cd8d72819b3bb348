package environmenttest

import (
	"os"
	"path/filepath"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/base/text"
)

func (w *workspace) remote() belay.RemoteWorkspace {
	w.Helper()
	w.needs("the capability Remote", w.env.Capabilities().Remote)
	return w.Workspace.(belay.RemoteWorkspace)
}

func makesOneMachine(w *workspace) {
	w.remote()
	ctx, machines, m := w.Context(), w.env.(belay.Machines), w.spec.Remote.Machine
	again, err := machines.Create(ctx, w.machineSpec())
	w.check(err)
	equal(w, "the machine of a second call", again, m.ID)
	running, err := machines.Running(ctx, m)
	w.check(err)
	equal(w, "it runs", running, true)

	mark := w.background()
	w.check(machines.Destroy(ctx, m))
	if w.opts.Processes != nil {
		equal(w, "processes left", w.processes(mark), 0)
	}
	running, err = machines.Running(ctx, m)
	w.check(err)
	equal(w, "it runs afterwards", running, !w.env.Capabilities().Creates)
}

func fences(w *workspace) {
	first, mark := w.remote(), w.background()
	second, err := w.env.Open(w.Context(), w.spec)
	w.check(err)
	defer second.Close()
	w.Workspace = second
	w.check(w.Restore(w.Context(), w.first))
	equal(w, "processes left", w.processes(mark), 0)
	_, err = first.Run(w.Context(), bash("echo late > file"))
	equal(w, "the first is refused, and lost", err != nil && first.Lost(), true)
	equal(w, "the file", w.sh("cat file"), "2\n")
}

func patches(w *workspace) {
	remote, files := w.remote(), w.spec.Files
	w.sh("exec 3>>file; mkfifo go done; (read <go; echo open >&3; echo >done) & echo meanwhile >other")
	w.check(files.Restore(w.Context(), w.first))
	w.check(os.WriteFile(filepath.Join(files.Dir(), "sub", "file"), []byte("patched\n"), 0o644))
	w.check(os.Rename(filepath.Join(files.Dir(), "top"), filepath.Join(files.Dir(), "moved")))
	to, err := files.Snapshot(w.Context())
	w.check(err)
	w.check(remote.Patch(w.Context(), w.first, to))
	equal(w, "the files", w.sh("echo >go; read <done; cat file other; ls .."), "patched\nopen\nmeanwhile\nmoved\nsub\n")
}

func movesAgentState(w *workspace) {
	w.remote()
	dir := w.TempDir()
	w.spec.Remote.Agent = dir
	w.open()
	w.check(os.WriteFile(filepath.Join(dir, "sent"), []byte("there\n"), 0o600))
	w.check(w.remote().SendAgent(w.Context()))
	w.sh("cd " + text.ShellWord(w.remote().Paths().Agent) + " && echo back | cat sent - >made && rm sent && touch cache")
	w.check(w.remote().FetchAgent(w.Context(), "cache"))
	entries, err := os.ReadDir(dir)
	w.check(err)
	equal(w, "files on the worker", len(entries), 1)
	equal(w, "the state", w.onWorker(dir, "made"), "there\nback\n")
}
