package tests

import (
	"bytes"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/model/scripted"
	"github.com/belay/belay/internal/testkit"
)

// holding returns the files below dir that have the text in them.
func holding(tb testing.TB, dir, text string) (paths []string) {
	tb.Helper()
	testkit.Check(tb, filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.Type().IsRegular() {
			if content, _ := os.ReadFile(path); bytes.Contains(content, []byte(text)) {
				paths = append(paths, path)
			}
		}
		return err
	}))
	return paths
}

func TestTaskFile(t *testing.T) {
	t.Parallel()
	testkit.NeedSandbox(t)
	mine := testkit.Tree{
		"task.yaml": `
prompt: work
id: r
environment: sandbox
system: You are terse.
instructions: Use the skill.
tools: [bash]
env: {COLOUR: blue}
metadata: {ticket: 42}
skills: [skills]
files: [{path: in/spec, content: the spec}, {path: in, from: fixtures}]
mounts: [{from: data, to: /data}, {from: out, to: /out, writable: true}]
`,
		"fixtures/one": "1", "data/big": "2", "out/": "",
		"skills/lint/SKILL.md": "---\r\nname: lint\r\ndescription: How to lint.\r\nlicense: MIT\r\n---\r\nRun run.sh.\r\n", "skills/lint/run.sh": "echo linted",
	}.Dir(t)
	w := newWorld(t, testkit.Tree{"in/old": "0"}, func(r scripted.Request) scripted.Reply {
		if r.Turn == 1 && (bytes.Contains(r.Body, []byte("Run run.sh")) || !bytes.Contains(r.Body, []byte("How to lint."))) {
			return scripted.Status(400, "the skill is not loaded on demand")
		}
		return scripted.Turns(
			scripted.Use("skill", "name", "lint"),
			scripted.Bash("sh /var/lib/belay/skills/lint/run.sh; echo $COLOUR; cat in/* /data/big; echo 3 > /out/made; ! touch /data/x 2>/dev/null"),
			scripted.Say(r.System[:14]+r.System[len(r.System)-14:]+strings.Join(r.Tools, " ")),
		)(r)
	})
	testkit.Equal(t, "output", w.belay("run", "-f", mine+"/task.yaml"), "You are terse.Use the skill.bash skill\n")
	got := outputs(w.events("r"))
	testkit.Contains(t, got[0], "Run run.sh.", "/var/lib/belay/skills/lint")
	testkit.Equal(t, "what the command saw", got[1], "linted\nblue\n01the spec2")
	testkit.Equal(t, "the writable mount", testkit.Read(t, mine+"/out"), testkit.Tree{"made": "3\n"})
	testkit.Equal(t, "diff", w.belay("diff", "r"), "")
	testkit.Equal(t, "metadata", w.show("r").Metadata, map[string]string{"ticket": "42"})

	testkit.Check(t, os.RemoveAll(mine+"/skills"))
	w.belay("gc")
	w.belay("check")
	w.belay("fork", "r", "--turn", "0", "--id", "f")
	testkit.Equal(t, "results of a fork", outputs(w.events("f")), got)
	w.refuses("cannot have mounts", "run", "-f", mine+"/task.yaml", "--id", "l", "--environment", "local")

	testkit.Tree{"task.yaml": "prompt: work\nnetwork: true\n"}.In(t, w.dir)
	w.refuses("cannot grant itself the network", "run", "-f", "task.yaml")
}

func TestSecrets(t *testing.T) {
	t.Parallel()
	eachEnvironment(t, func(t *testing.T, environment string) {
		const token = "tok-5f3a9c1e77d2b"
		w := newWorld(t, testkit.Tree{}, func(r scripted.Request) scripted.Reply {
			if bytes.Contains(r.Body, []byte(token[:8])) {
				return scripted.Status(400, "the model was shown the secret")
			}
			return scripted.Turns(scripted.Bash(
				`echo ${#TOKEN} $TOKEN ${OTHER-unset}`,
				`printf %s ${TOKEN:0:9}; sleep 0.5; echo ${TOKEN:9}`,
				`head -c 8183 /dev/zero | tr '\0' x; echo $TOKEN; seq 99999`,
			), scripted.Say("Done."))(r)
		})
		w.refuses("needs the secret TOKEN", "run", "work", "--secret", "TOKEN")
		w.belay("server", "start")
		w = w.with("TOKEN="+token, "OTHER=1")
		w.refuses("started before TOKEN was set", "run", "work", "--secret", "TOKEN")
		w.belay("server", "stop")
		w.exits(1, "run", "work", "--id", "r", "--secret", "TOKEN", "--environment", environment, "--verify", "echo belay:emit t $TOKEN; echo $TOKEN; false")

		testkit.Contains(t, w.show("r").Reason, "did not pass", "***")
		testkit.Equal(t, "results", outputs(w.events("r"))[:2], []string{"17 *** unset\n", "***\n"})
		testkit.Equal(t, "the log has it", strings.Contains(w.belay("logs", "r", "--json"), token[:8]), false)
		w.belay("server", "stop")
		testkit.Equal(t, "files that have it", holding(t, w.home.String(), token), nil)
	})
}

func TestConfidentialRunLeavesNoWordsInTemporal(t *testing.T) {
	t.Parallel()
	w := newWorld(t, testkit.Tree{"zebra/a": ""}, func(r scripted.Request) scripted.Reply {
		if r.Turn == 1 && r.Try == 1 {
			return scripted.Status(500, "zebra is down")
		}
		return scripted.Turns(scripted.Bash("echo zebra"), scripted.Use("ask_user_question", "question", "zebra?"), scripted.Say("zebra"))(r)
	})
	work := func(id, profile string) []string {
		w.profile("p", profile)
		w.exits(3, "run", "zebra "+id, "--id", id, "--dir", "zebra", "--profile", "p", "--setup", "true zebra", "--verify", "ls zebra")
		w.belay("send", id, "zebra")
		w.belay("answer", id, "zebra")
		w.exits(1, "wait", id)
		testkit.Contains(t, w.show(id).Reason, "ls zebra")
		w.belay("resume", id)
		w.exits(1, "wait", id)
		w.history(id)
		return holding(t, w.home.Engine(), "zebra")
	}
	testkit.Equal(t, "Temporal's files with words of a confidential run", work("r", "confidential: true"), nil)
	testkit.Equal(t, "Temporal has words of another run", len(work("s", "")) > 0, true)
	testkit.Equal(t, "status", w.show("r").Status, belay.Failed)
}

func TestProfilesAreListed(t *testing.T) {
	t.Parallel()
	w := newWorld(t, testkit.Tree{}, nil)
	w.profile("mine", "tools: [bash, edit]")
	testkit.Contains(t, w.belay("profiles"), "read-only", "mine")
}

func TestCommandTakesTheWordsAfterIt(t *testing.T) {
	t.Parallel()
	w := newWorld(t, testkit.Tree{".claude/commands/review.md": "Review $ARGUMENTS."}, func(r scripted.Request) scripted.Reply { return scripted.Say(r.Prompt) })
	testkit.Equal(t, "answer", w.belay("run", "/review", "a.go", "--id", "r", "and b.go"), "Review a.go and b.go.\n")
	testkit.Contains(t, w.exits(2, "run", "review", "a.go").stderr, "put quotes around it")
}
