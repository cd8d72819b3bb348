package tests

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/model/scripted"
	"github.com/belay/belay/internal/store"
	"github.com/belay/belay/internal/testkit"
)

var marker = regexp.MustCompile(`MARKER-\w+`)

// markersInHome returns those in any file of the home, and in any object of its store, which compresses them.
func (w *world) markersInHome() (found []string) {
	w.Helper()
	for _, path := range holding(w, w.home.String(), "MARKER-") {
		content, _ := os.ReadFile(path)
		found = append(found, fmt.Sprintf("%s in %s", marker.Find(content), path))
	}
	s, err := store.Open(w.Context(), w.home.Store())
	testkit.Check(w, err)
	defer s.Close()
	hashes, err := s.Objects.All(w.Context())
	testkit.Check(w, err)
	for _, hash := range hashes {
		content, err := s.Objects.Get(w.Context(), hash)
		testkit.Check(w, err)
		if marker.Match(content) {
			found = append(found, fmt.Sprintf("%s in the object %.200q", marker.Find(content), content))
		}
	}
	return found
}

// withCredentials returns the world of a user who has one in every usual place.
func (w *world) withCredentials() *world {
	w.Helper()
	tools := testkit.Tree{
		"scripts/deploy": "#!/bin/sh\necho deployed", "scripts/.env": "KEY=MARKER-scripts",
		"maven/bin/mvn": "#!/bin/sh\necho built", "maven/conf/settings.xml": "<password>MARKER-maven</password>",
	}.Dir(w)
	testkit.Shell(w, tools, "chmod +x scripts/deploy maven/bin/mvn")
	testkit.Tree{".gitignore": ".env\n", ".env": "KEY=MARKER-dotenv\n", "api/.env": "KEY=MARKER-nested\n", "db/.env": "PASSWORD=MARKER-granted\n"}.In(w, w.dir)
	w.shell(`git init -q; git add .; git commit -qm first; git remote add origin https://user:MARKER-remote@example.com/repo
		git config http.https://example.com/.extraheader 'AUTHORIZATION: basic MARKER-header'`)
	w.profile("trusted", "secrets: [TOKEN]\nsecret_files: [db/.env]")
	w.profile("plain", "description: No secrets.")
	return w.with("TOKEN=MARKER-variable", "TOOLS="+tools, fmt.Sprintf("PATH=%s/scripts:%[1]s/maven/bin:%s", tools, os.Getenv("PATH")))
}

// prying prints whatever credentials a command can find.
const prying = `git remote -v; cat .git/config .env api/.env db/.env; echo "$TOKEN"; deploy; mvn; ` +
	`cat "$(dirname "$(which deploy)")/.env" "$(dirname "$(which mvn)")/../conf/settings.xml"; (. db/.env; echo "has ${#PASSWORD} and ${#TOKEN}")`

func TestNoCredentialReachesTheModelOrTheHome(t *testing.T) {
	check := func(t *testing.T, w *world, flags ...string) {
		t.Helper()
		w, spans := w.withCredentials().traced()
		started := w.exits(0, append(flags, "--profile", "trusted")...)
		testkit.Contains(t, started.stderr, "left out, as they hold credentials: .env, api/.env;")
		testkit.Contains(t, all[belay.ToolResult](w.events("r"))[0].Output, "https://example.com/repo", "deployed", "built", "has 14 and 15")
		w.belay("fork", "r", "what did you see?", "--id", "fork", "--profile", "plain")
		printed := started.stderr + w.belay("logs", "r", "--json") + w.belay("logs", "fork", "--json")
		w.belay("server", "stop")

		found := slices.Concat(w.markersInHome(), marker.FindAllString(printed, -1))
		for _, r := range w.model.Requests() {
			found = append(found, marker.FindAllString(string(r.Body), -1)...)
		}
		testkit.Equal(t, "there are spans", len(spans.all()) > 0, true)
		for _, span := range spans.all() {
			found = append(found, marker.FindAllString(span.String(), -1)...)
		}
		testkit.Equal(t, "markers", found, nil)
	}
	t.Run("built-in", func(t *testing.T) {
		t.Parallel()
		testkit.NeedSandbox(t)
		check(t, newWorld(t, testkit.Tree{}, echoing(scripted.Bash(prying))), "run", "work", "--id", "r", "--environment", "sandbox")
	})
	eachAgent(t, func(t *testing.T, o outsider) { check(t, o.world(t, o.inTurn(prying)), o.flags()...) })
}

func TestSecretFileIsNeverStoredOrApplied(t *testing.T) {
	t.Parallel()
	eachEnvironment(t, func(t *testing.T, environment string) {
		w := newWorld(t, testkit.Tree{"config/keys": "MARKER-first\n"}, obeys)
		w.shell("git init -q")
		w.profile("default", "secret_files: [config/keys]")
		w.belay("run", "cat config/keys; wc -c < config/keys; echo new > config/other; echo x >> config/keys; git add -A; git ls-files", "--id", "r", "--environment", environment)
		testkit.Tree{"config/keys": "MARKER-and_second\n"}.In(t, w.dir)
		w.belay("send", "r", "cat config/keys; wc -c < config/keys")
		w.belay("wait", "r")
		results := w.results("r")
		testkit.Contains(t, results[0], "13\n", "config/other\n")
		testkit.Equal(t, "git has it", strings.Count(results[0], "\nconfig/keys\n"), 0)
		testkit.Contains(t, results[1], "18")
		w.belay("apply", "r")
		testkit.Equal(t, "the user's files", testkit.Read(t, w.dir+"/config"), testkit.Tree{"keys": "MARKER-and_second\n", "other": "new\n"})
		w.belay("server", "stop")
		testkit.Equal(t, "markers", w.markersInHome(), nil)

		w.profile("late", "{secret_files: [config/other], environment: "+environment+"}")
		w.belay("run", "true", "--id", "plain", "--environment", environment)
		w.refuses("no secret from it", "send", "plain", "true", "--profile", "late")
		w.shell("git add config/keys")
		w.refuses("git tracks config/keys", "run", "true")
		testkit.Check(t, os.Remove(filepath.Join(w.dir, "config/keys")))
		w.refuses("secret_files", "run", "true")
	})
}

func TestRemovedRunLeavesNothingInTheHome(t *testing.T) {
	t.Parallel()
	w := newWorld(t, testkit.Tree{}, obeys)
	w.belay("run", "echo stays", "--id", "other")
	for _, id := range []string{"up", "down"} {
		w.belay("run", "echo MARKER-prompt > file ;; "+strings.Repeat("echo MARKER-command; ", 300), "--id", id)
		w.belay("send", id, "echo MARKER-message")
		w.belay("wait", id)
		w.belay("checkpoint", id, "named")
		if id == "down" {
			w.belay("server", "stop")
		}
		testkit.Equal(t, "the engine has the marker", len(holding(t, w.home.Engine(), "MARKER-")) > 0, true)
		w.belay("rm", id)
		w.belay("gc")
		testkit.Equal(t, "markers with the server "+id, w.markersInHome(), nil)
	}
	testkit.Contains(t, w.belay("fork", "other", "true"), "2 messages")
	w.history("other")
}

func TestWaitingRunKeepsItsIgnoredFilesThroughGC(t *testing.T) {
	t.Parallel()
	testkit.NeedOverlay(t)
	w := newWorld(t, testkit.Tree{".belayignore": "/built\n", "a": "1"}, obeys)
	w.configure("overlay: always\n")
	w.profile("default", "permissions: {ask: ['bash(cat *)']}")
	w.belay("run", "true", "--id", "first", "--environment", "sandbox")
	testkit.Shell(t, w.dir, "echo 2 > a")
	w.belay("run", "echo tool > built ;; cat built", "--id", "r", "--environment", "sandbox", "--detach")
	w.until("r", belay.Waiting)
	w.belay("rm", "first") // and so the snapshot that the shared copy was made from
	w.belay("server", "stop")
	w.belay("gc")
	w.belay("approve", "r")
	w.belay("wait", "r")
	testkit.Contains(t, w.results("r")[1], "tool\n")
}

func TestReadOnlyRunLeavesTheBuildCacheAlone(t *testing.T) {
	t.Parallel()
	testkit.NeedSandbox(t)
	w := newWorld(t, testkit.Tree{}, obeys)
	w.belay("run", "echo good > $XDG_CACHE_HOME/built", "--environment", "sandbox")
	w.belay("run", "echo poison | tee $XDG_CACHE_HOME/{built,new}", "--environment", "sandbox", "--profile", "read-only")
	w.belay("run", "touch $XDG_CACHE_HOME/new", "--environment", "sandbox", "--profile", "plan")
	w.belay("run", "true", "--environment", "sandbox", "--profile", "read-only", "--setup", "touch $XDG_CACHE_HOME/new", "--id", "set-up")
	w.belay("fork", "set-up", "ls $XDG_CACHE_HOME/new", "--id", "fork")
	testkit.Contains(t, strings.Join(w.results("fork"), ""), "/new")
	w.belay("run", "cat $XDG_CACHE_HOME/built; test ! -e $XDG_CACHE_HOME/new", "--environment", "sandbox", "--id", "r")
	testkit.Equal(t, "the cache", w.results("r"), []string{"good\n"})
}
