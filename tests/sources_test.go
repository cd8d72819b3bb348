package tests

import (
	"path/filepath"
	"strings"
	"testing"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/testkit"
)

// results returns the output of each of a run's calls, none of which may fail.
func (w *world) results(id string) (outputs []string) {
	w.Helper()
	for _, result := range all[belay.ToolResult](w.events(id)) {
		if result.Failed {
			w.Fatalf("a call failed: %s", result.Output)
		}
		outputs = append(outputs, result.Output)
	}
	return outputs
}

func TestRepo(t *testing.T) {
	t.Parallel()
	testkit.NeedSandbox(t)
	w := newRepo(t)
	commit := strings.TrimSpace(testkit.Shell(t, w.dir, `git tag v1; git checkout -qb topic; echo topic > f; git commit -qam topic
		git checkout -q --detach; echo pull > f; git commit -qam pull; git update-ref refs/pull/1/head HEAD; git checkout -q main; git rev-parse topic`))
	for ref, want := range map[string]string{"": "1", "v1": "1", "topic": "topic", commit: "topic", "refs/pull/1/head": "pull"} {
		id := strings.TrimSpace(w.belay("run", "pwd; head -n1 f; git status --short", "--repo", "file://"+w.dir, "--ref", ref, "--environment", "sandbox", "--detach"))
		w.belay("wait", id)
		testkit.Equal(t, "at "+ref, w.results(id), []string{"/workspace\n" + want + "\n"})
	}
	w.refuses("nope", "run", "work", "--repo", w.dir, "--ref", "nope")
	w.refuses("does not exist", "run", "work", "--repo", "absent")
	w.refuses("needs a repository", "run", "work", "--ref", "main")

	w.belay("run", "echo 10 >> f", "--repo", ".", "--id", "r")
	w.refuses("pass --dir", "apply", "r")
	w.belay("apply", "r", "--dir", ".")
	testkit.Equal(t, "applied", testkit.Shell(t, w.dir, "tail -n1 f"), "10\n")
}

func TestLinkedWorktreeAndSubmoduleAreSelfContained(t *testing.T) {
	t.Parallel()
	eachEnvironment(t, func(t *testing.T, environment string) {
		w := newRepo(t)
		main, other := w.dir, testkit.TempDir(t)
		testkit.Shell(t, main, `git clone -q . `+other+`/lib; git -c protocol.file.allow=always submodule -q add `+other+`/lib lib; git commit -qm lib
			git worktree add -q `+other+`/linked -b side; cd `+other+`/linked; git -c protocol.file.allow=always submodule -q update --init; echo staged > s; git add s`)
		before := testkit.Exactly(t, main)

		const commit = "git -c user.name=a -c user.email=a@b commit -q --allow-empty -m agent"
		for dir, c := range map[string][2]string{
			other + "/linked": {"git status -sb; " + commit + "; cd lib; " + commit + "; git log --format=%s", "## side\nA  s\nagent\nfirst\n"},
			main + "/lib":     {commit + "; git status -s; git log --format=%s", "agent\nfirst\n"},
		} {
			id := filepath.Base(dir)
			w.belay("run", c[0], "--dir", dir, "--id", id, "--environment", environment)
			testkit.Equal(t, id, w.results(id), []string{c[1]})
			testkit.Equal(t, "diff", w.belay("diff", id), "")
		}
		testkit.Equal(t, "the user's repository", testkit.Exactly(t, main), before)
	})
}

func TestSetup(t *testing.T) {
	t.Parallel()
	testkit.NeedSandbox(t)
	w := newWorld(t, testkit.Tree{}, obeys)
	g := testkit.NewGate(t)
	w.profile("gated", testkit.Mounts(g))
	// Only a sandbox with the network has a route, by which the proxy takes the connection and refuses it. Neither has this machine's loopback.
	reach := "(: < /dev/tcp/198.18.9.9/80) 2>/dev/null && echo online >> log || echo offline >> log; " +
		"! (: < /dev/tcp/" + strings.ReplaceAll(strings.TrimPrefix(w.url, "http://"), ":", "/") + ") 2>/dev/null || echo loopback >> log"
	w.belay("run", reach, "--id", "r", "--profile", "gated", "--environment", "sandbox", "--detach", "--setup", reach, "--setup", "echo second >> log; "+g.Wait())
	await(w, "r", 1, progress("at the gate"))
	w.crash()
	g.Open(t)
	w.belay("wait", "r")
	testkit.Equal(t, "files", w.files("r"), testkit.Tree{"log": "online\nsecond\noffline\n"})
	w.belay("fork", "r", "echo fork >> log", "--turn", "0", "--id", "fork")
	testkit.Equal(t, "the fork's files", w.files("fork"), testkit.Tree{"log": "online\nsecond\nfork\n"})

	asked := len(w.asked())
	testkit.Contains(t, w.exits(1, "run", "work", "--setup", "echo no such package; false").stderr, "failed: no such package [exit status 1]")
	testkit.Equal(t, "model calls", len(w.asked()), asked)
}
