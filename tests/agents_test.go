package tests

import (
	"bytes"
	"context"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/model/scripted"
	"github.com/belay/belay/internal/testkit"
	"github.com/belay/belay/worker"
)

// An outsider is a real agent. It runs only in the sandbox with no network,
// since otherwise it would call home.
type outsider struct {
	name, program, model string
	// format and path are those of the model's service.
	format, path string
	// shell is its tool for commands, and arguments are that tool's around a command.
	shell, arguments string
}

// outsiders returns OpenCode and Claude, and with rest Codex and Gemini too.
func outsiders(rest bool) []outsider {
	all := []outsider{
		{"opencode", "opencode", "openai/test", "chat", "/v1", "bash", `{"command": %s, "description": "A command"}`},
		{"claude", "claude-agent-acp", "anthropic/test", "anthropic", "", "Bash", `{"command": %s}`},
		{"codex", "codex-acp", "responses/gpt-5.4", "responses", "/v1", "exec_command", `{"cmd": %s, "yield_time_ms": 30000}`},
		{"gemini", "gemini", "gemini/gemini-2.5-flash", "chat", "/v1beta/openai", "run_shell_command", `{"command": %s}`},
	}
	if !rest {
		return all[:2]
	}
	return all
}

// eachAgent runs a test with OpenCode and Claude, and with ALL_AGENTS set with Codex and Gemini too.
func eachAgent(t *testing.T, test func(t *testing.T, o outsider)) {
	t.Helper()
	t.Parallel()
	for _, o := range outsiders(os.Getenv("ALL_AGENTS") != "") {
		t.Run(o.name, func(t *testing.T) {
			testkit.NeedSandbox(t)
			testkit.Need(t, o.program)
			test(t, o)
		})
	}
}

func (o outsider) flags(more ...string) []string {
	return append([]string{"run", "do the work", "--id", "r", "--agent", o.name, "--model", o.model, "--environment", "sandbox"}, more...)
}

func (o outsider) runs(command string) scripted.Reply {
	quoted, _ := json.Marshal(command)
	return scripted.UseJSON(o.shell, fmt.Sprintf(o.arguments, quoted))
}

// bridged calls one of the run's tools, under whatever name the agent gives it.
func bridged(r scripted.Request, tool, arguments string) scripted.Reply {
	i := slices.IndexFunc(r.Tools, func(name string) bool { return strings.Contains(name, "belay") && strings.HasSuffix(name, tool) })
	if i < 0 {
		return scripted.Status(400, fmt.Sprint("no tool ", tool, " among ", r.Tools))
	}
	return scripted.UseJSON(r.Tools[i], arguments)
}

// knows reports whether the model has been told something, in a result or a message.
func knows(r scripted.Request, words string) bool {
	return strings.Contains(strings.Join(slices.Concat(r.Results, r.Said), "\n"), words)
}

// world returns one whose script sees only the requests that offer tools.
func (o outsider) world(tb testing.TB, script scripted.Script) *world {
	tb.Helper()
	w := newWorld(tb, testkit.Tree{"README": "hello\n"}, func(r scripted.Request) scripted.Reply {
		if len(r.Tools) == 0 {
			return scripted.Say("A title")
		}
		reply := script(r)
		for i := range reply.Calls {
			reply.Calls[i].ID = "call_" + rand.Text()
		}
		return reply
	})
	tb.Cleanup(func() {
		if tb.Failed() {
			tb.Log(w.try("logs", "r").stdout)
		}
	})
	return w.with("GEMINI_API_KEY="+apiKey, "GOOGLE_GEMINI_BASE_URL="+w.url)
}

// inTurn makes each command once, and then reports.
func (o outsider) inTurn(commands ...string) scripted.Script {
	return func(r scripted.Request) scripted.Reply {
		for i, command := range commands {
			// Gemini's recap has the call, and not its output.
			if !knows(r, fmt.Sprint("did-", i)) && !knows(r, fmt.Sprintf("d\"\"id-%d\n→ [no output]", i)) {
				return o.runs(fmt.Sprintf(`%s; echo d""id-%d`, command, i)).Saying("Next.")
			}
		}
		return scripted.Say("All done.")
	}
}

func TestAgentSurvivesAKillAndForks(t *testing.T) {
	eachAgent(t, func(t *testing.T, o outsider) {
		sleep, mark := testkit.Sleeper()
		g := testkit.NewGate(t)
		pause := sleep + " & " + g.WaitQuietly() + "; kill $!"
		w := o.world(t, func(r scripted.Request) scripted.Reply {
			if knows(r, "another way") {
				return o.inTurn("echo a >> log", "echo forked >> log")(r)
			}
			return o.inTurn("echo a >> log; env > variables", "echo x >> log; "+pause+"; echo y >> log", "cat log; (exit 3)")(r)
		})
		w.profile("default", testkit.Mounts(g))
		w.belay(o.flags("--detach")...)
		testkit.Until(t, "the command is half done", func() bool {
			log, _ := os.ReadFile(w.home.Workspace("r").Files() + "/log")
			changed, _ := os.ReadFile(w.home.Workspace("r").Files() + "/../overlay/upper/log")
			return string(log)+string(changed) == "a\nx\n"
		})
		await[belay.Usage](w, "r", len(w.asked()), nil)
		w.crash()
		g.Open(t)
		testkit.Contains(t, w.belay("wait", "r"), "All done.")
		testkit.Equal(t, "log", w.files("r")["log"], "a\nx\ny\n")
		testkit.Equal(t, "processes left", testkit.Processes(t, mark), nil)

		story := strings.Join(fold(w.events("r")), "\n")
		testkit.Contains(t, story, "1 text.delta Next.", `"name":"bash"`, "1 checkpoint 2", "2 checkpoint 1", "4 text.delta All done.")
		testkit.Equal(t, "calls and results that stand", [2]int{strings.Count(story, " tool.call "), strings.Count(story, " tool.result ")}, [2]int{3, 3})
		testkit.Equal(t, "usage", w.show("r").Usage, belay.Usage{InputTokens: int64(100 * len(w.asked())), OutputTokens: int64(10 * len(w.asked())), CostUSD: w.show("r").Usage.CostUSD})

		parent := testkit.Exactly(t, string(w.home.Workspace("r")))
		w.belay("fork", "r", "Try another way.", "--turn", "1", "--id", "f")
		testkit.Equal(t, "the fork's log", w.files("f")["log"], "a\nforked\n")
		testkit.Equal(t, "the parent's directories", testkit.Exactly(t, string(w.home.Workspace("r"))), parent)
		testkit.Equal(t, "the user's directory", testkit.Read(t, w.dir), testkit.Tree{"README": "hello\n"})
		w.belay("gc")
		w.belay("check")
		w.belay("send", "r", "Anything else?")
		w.belay("wait", "r")
		testkit.Equal(t, "log after a further message", w.files("r")["log"], "a\nx\ny\n")
		testkit.Equal(t, "files that have the key", holding(t, w.home.String(), apiKey), nil)
	})
}

func TestAgentObeysRulesAndPeople(t *testing.T) {
	eachAgent(t, func(t *testing.T, o outsider) {
		var forbidden atomic.Bool
		w := o.world(t, func(r scripted.Request) scripted.Reply {
			switch {
			case forbidden.CompareAndSwap(false, true):
				return o.runs("rm README")
			case !knows(r, "denies it"):
				return scripted.Status(400, "it was not told why")
			case knows(r, "leave it"):
				return scripted.Say("Left.")
			}
			return o.inTurn("touch soon", "touch late", "touch never")(r)
		})
		w.profile("careful", "permissions: {deny: [bash(rm *)], ask: [bash(touch *)]}")
		testkit.Contains(t, w.exits(3, o.flags("--profile", "careful")...).stderr, "denies it", "touch soon")
		w.belay("approve", "r")
		testkit.Contains(t, w.exits(3, "wait", "r").stdout, "touch late")
		testkit.Equal(t, "it was started again for a prompt answer", strings.Contains(w.belay("logs", "r"), "The user has approved"), false)

		w.crash() // as after a long wait, the agent is gone
		w.belay("approve", "r")
		testkit.Contains(t, w.exits(3, "wait", "r").stdout, "touch never")
		w.belay("deny", "r", "leave it")
		testkit.Contains(t, w.belay("wait", "r"), "Left.")
		testkit.Equal(t, "files", w.files("r"), testkit.Tree{"README": "hello\n", "soon": "", "late": ""})
		events := w.events("r")
		testkit.Equal(t, "results", len(all[belay.ToolResult](events)), len(all[belay.ToolCall](events)))
	})
}

// hasProcess reports whether some process was started with a variable.
func hasProcess(tb testing.TB, variable string) bool {
	tb.Helper()
	paths, _ := filepath.Glob("/proc/[0-9]*/environ")
	return slices.ContainsFunc(paths, func(path string) bool {
		variables, _ := os.ReadFile(path)
		return bytes.Contains(variables, []byte(variable+"\x00"))
	})
}

func TestAgentHasTheRunsTools(t *testing.T) {
	eachAgent(t, func(t *testing.T, o outsider) {
		w := o.world(t, func(r scripted.Request) scripted.Reply {
			switch {
			case knows(r, "child's task") && !knows(r, "do the work"):
				return o.inTurn("echo child > theirs")(r)
			case !knows(r, "weighs 7"):
				return bridged(r, "weigh", `{}`)
			case !knows(r, "ultramarine"):
				return bridged(r, "ask_user_question", `{"question": "Colour?"}`)
			case !knows(r, "were merged"):
				return bridged(r, "delegate", `{"task": "the child's task"}`)
			}
			return scripted.Say("All done.")
		})
		w.profile("default", "env: {AGENT_OF: "+t.Name()+"}")
		seen := make(chan struct{})
		w.work(worker.Options{Tools: []belay.Tool{worker.NewTool("weigh", "Weigh it.", func(_ context.Context, scope belay.Scope, _ noArguments) (string, error) {
			err := scope.Emit("weighing", true)
			<-seen
			return "it weighs 7", err
		})}})
		// That worker has none of the variables that lead to the model.
		service, _, _ := strings.Cut(o.model, "/")
		testkit.Check(t, os.WriteFile(w.home.Config(), fmt.Appendf(nil, "linger: 3s\nproviders: {%s: {format: %s, base_url: '%s%s'}}", service, o.format, w.url, o.path), 0o600))
		w.belay(o.flags("--detach", "--queue", "mine")...)

		await[belay.Custom](w, "r", 1, nil) // while the tool is still running
		close(seen)
		w.exits(3, "wait", "r")
		testkit.Until(t, "the agent is stopped before it gives up on the call", func() bool { return !hasProcess(t, "AGENT_OF="+t.Name()) })
		w.belay("answer", "r", "ultramarine")
		testkit.Contains(t, w.belay("wait", "r"), "All done.")
		testkit.Equal(t, "files", w.files("r"), testkit.Tree{"README": "hello\n", "theirs": "child\n"})
		var calls []string
		for _, call := range all[belay.ToolCall](w.events("r")) {
			calls = append(calls, call.Name)
		}
		testkit.Equal(t, "calls", calls, []string{"weigh", "ask_user_question", "delegate"})
	})
}

func TestAgentIsSteered(t *testing.T) {
	eachAgent(t, func(t *testing.T, o outsider) {
		sleep, mark := testkit.Sleeper()
		var requests atomic.Int64
		w := o.world(t, func(r scripted.Request) scripted.Reply {
			switch n := requests.Add(1); {
			case n == 1:
				return scripted.Status(429, "{}", "Retry-After", "1")
			case n == 2:
				return scripted.Reply{Text: "Half a", Broken: true}
			case n == 3:
				return hanging()
			case knows(r, "once more"):
				return o.runs(sleep)
			case knows(r, "No such file"):
				return o.inTurn("(exit 0)", "touch ok")(r)
			case knows(r, "stop sleeping") && !knows(r, "did-0") && !knows(r, "exit 3"):
				return o.runs(`echo d""id-0; exit 3 # d""id-0`)
			case knows(r, "stop sleeping"):
				return scripted.Say("Awake.")
			}
			return o.runs("touch half; " + sleep)
		})
		w.belay(o.flags("--detach", "--verify", "ls ok")...)
		testkit.Until(t, "the model hangs", func() bool { return requests.Load() == 3 })
		w.belay("retry", "r")
		w.running(mark, 1)
		w.belay("send", "r", "stop sleeping", "--interrupt")
		testkit.Contains(t, w.belay("wait", "r"), "All done.")
		testkit.Contains(t, w.belay("logs", "r"), "rate limited", "broke off", "retried on request", "a message interrupted it")
		testkit.Equal(t, "files", w.files("r"), testkit.Tree{"README": "hello\n", "ok": ""})
		testkit.Equal(t, "failure of the command that exits with 3", all[belay.ToolResult](w.events("r"))[0].Failed, o.name != "gemini")

		w.belay("send", "r", "once more")
		w.running(mark, 1)
		w.belay("cancel", "r")
		testkit.Equal(t, "processes left", testkit.Processes(t, mark), nil)
	})
}

func TestDoctorStartsTheAgent(t *testing.T) {
	eachAgent(t, func(t *testing.T, o outsider) {
		w := o.world(t, scripted.Turns(scripted.Say("ok")))
		testkit.Contains(t, w.try("doctor", "--agent", o.name, "--model", o.model, "--environment", "sandbox").stdout, "ok            agent", "can use the run's tools")
	})
}

func TestAttemptsAndDelegatesAcrossAgents(t *testing.T) {
	t.Parallel()
	testkit.NeedSandbox(t)
	opencode, claude := outsiders(false)[0], outsiders(false)[1]
	testkit.Need(t, opencode.program, claude.program)
	w := claude.world(t, func(r scripted.Request) scripted.Reply {
		switch {
		case slices.Contains(r.Tools, claude.shell):
			return claude.inTurn(`echo '{"score": 2}' > verdict`)(r)
		case r.Prompt == "hand it over":
			return scripted.Turns(delegating(`, "profile": "other"`, "do the work"), scripted.Say("Done."))(r)
		}
		return opencode.inTurn(`echo '{"score": 1}' > verdict`)(r)
	})
	w.belay("run", "do the work", "--id", "r", "--environment", "sandbox", "--attempt-agents", "opencode,claude", "--verify", "cat verdict")
	attempts := w.children("r")
	testkit.Equal(t, "the attempts", fmt.Sprint(attempts[0].Agent, *attempts[0].Verdict.Score, attempts[1].Agent), "opencode1claude")
	testkit.Equal(t, "the winner's agent, which goes on", w.show("r").Agent, "claude")
	w.belay("send", "r", "Anything else?")
	testkit.Contains(t, w.belay("wait", "r"), "All done.")

	w.profile("other", "agent: claude")
	w.profile("default", "delegates: [other]")
	w.belay("run", "hand it over", "--id", "s", "--environment", "sandbox")
	testkit.Equal(t, "what the delegate wrote", w.files("s")["verdict"], "{\"score\": 2}\n")
}

func TestAgentsOwnFileToolsAreJudged(t *testing.T) {
	t.Parallel()
	testkit.NeedSandbox(t)
	for i, tool := range [][2]string{{"write", "filePath"}, {"Write", "file_path"}} {
		o := outsiders(false)[i]
		testkit.Need(t, o.program)
		var dir atomic.Value
		var calls atomic.Int64
		w := o.world(t, func(scripted.Request) scripted.Reply {
			if n := calls.Add(1); n <= 2 {
				return scripted.Use(tool[0], tool[1], fmt.Sprint(dir.Load(), []string{"/go.lock", "/notes"}[n-1]), "content", "x")
			}
			return scripted.Say("Done.")
		})
		dir.Store(w.dir)
		w.profile("p", "permissions: {deny: [write(*.lock)]}")
		testkit.Contains(t, w.exits(0, o.flags("--profile", "p")...).stderr, "edit: "+w.dir+"/go.lock", "denies it")
		testkit.Equal(t, "files", w.files("r"), testkit.Tree{"README": "hello\n", "notes": "x"})
	}
}

// codex returns that agent, whether or not ALL_AGENTS is set.
func codex(t *testing.T) outsider {
	t.Helper()
	o := outsiders(true)[2]
	testkit.NeedSandbox(t)
	testkit.Need(t, o.program)
	return o
}

func patch(change string) string { return "*** Begin Patch\n" + change + "\n*** End Patch" }

func TestCodexAsksAboutEveryCommandAndEdit(t *testing.T) {
	t.Parallel()
	o := codex(t)
	edits := func(change string) scripted.Reply { return o.runs("apply_patch <<'END'\n" + patch(change) + "\nEND") }
	denied := []scripted.Reply{
		o.runs(`rm 'README' "$NOTHING"`), // the adapter would pass mixed quotes on as one word
		o.runs("cat README"),             // and announces this as a read
		edits("*** Add File: go.lock\n+x"),
		edits("*** Update File: README\n*** Move to: old.lock\n@@\n-hello\n+bye"),
	}
	replies := append(slices.Clone(denied),
		scripted.UseJSON(o.shell, `{"cmd": "touch terminal", "tty": true}`), edits("*** Add File: notes\n+x"), o.runs("ls"), scripted.Say("Done."))
	var requests atomic.Int64
	w := o.world(t, func(scripted.Request) scripted.Reply { return replies[min(int(requests.Add(1)), len(replies))-1] })
	w.profile("p", "permissions: {deny: [bash(rm *), bash(cat *), write(*.lock)]}")
	testkit.Equal(t, "the answer", w.belay(o.flags("--profile", "p")...), "Done.\n")
	testkit.Equal(t, "files", w.files("r"), testkit.Tree{"README": "hello\n", "notes": "x\n"})
	results := all[belay.ToolResult](w.events("r"))
	testkit.Equal(t, "results", len(results), len(denied)+2)
	for _, result := range results[:len(denied)] {
		testkit.Contains(t, result.Output, "denies it")
	}
	testkit.Contains(t, results[len(results)-1].Output, "README\nnotes")
}

// evaluates is a reply that has Codex run JavaScript.
func evaluates(code string) scripted.Reply {
	return scripted.Reply{Raw: func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "text/event-stream")
		fmt.Fprintf(w, `data: {"type": "response.output_item.done", "item": {"type": "custom_tool_call", "name": "exec", "call_id": %q, "input": %q}}`+"\n\n", rand.Text(), code)
		fmt.Fprint(w, `data: {"type": "response.completed", "response": {"id": "r", "usage": {"input_tokens": 1, "output_tokens": 1, "total_tokens": 2}}}`+"\n\n")
	}}
}

// Most of OpenAI's models call Codex's tools from JavaScript.
func TestCodexInCodeModeIsJudgedAndHasTurns(t *testing.T) {
	t.Parallel()
	o := codex(t)
	o.model = "responses/gpt-6.2-sol"
	replies := []scripted.Reply{
		evaluates(`await tools.exec_command({cmd: "rm README"})`),
		evaluates(fmt.Sprintf(`await tools.apply_patch(%q)`, patch("*** Add File: go.lock\n+x"))),
		evaluates(fmt.Sprintf(`await tools.apply_patch(%q)`, patch("*** Add File: notes\n+x"))),
		evaluates(`text(await tools.mcp__belay__ask_user_question({question: "Colour?"}))`),
	}
	var requests atomic.Int64
	w := newWorld(t, testkit.Tree{"README": "hello\n"}, func(r scripted.Request) scripted.Reply {
		if n := int(requests.Add(1)); n <= len(replies) {
			return replies[n-1]
		}
		return scripted.Say(fmt.Sprint("Answered: ", bytes.Contains(r.Body, []byte("ultramarine"))))
	})
	w.profile("p", "permissions: {deny: [bash(rm *), write(*.lock)]}")
	testkit.Contains(t, w.exits(3, o.flags("--profile", "p")...).stderr, "Colour?")
	w.belay("answer", "r", "ultramarine")
	testkit.Contains(t, w.belay("wait", "r"), "Answered: true")
	testkit.Equal(t, "files", w.files("r"), testkit.Tree{"README": "hello\n", "notes": "x\n"})
	testkit.Equal(t, "turns", w.show("r").Turns, len(replies)+1)
}

func TestDoctorAndRunSayWhyCodexDidNotStart(t *testing.T) {
	t.Parallel()
	o := codex(t)
	w := o.world(t, scripted.Turns(scripted.Say("ok")))
	w.profile("default", `agents: {codex: {env: {RUST_BACKTRACE: full}, files: {config.toml: 'approval_policy = "untrusted"'}}}`)
	const cause = `approval_policy = "untrusted" is no longer supported; remove this setting`
	testkit.Contains(t, w.exits(1, "doctor", "--agent", o.name, "--model", o.model, "--environment", "sandbox").stdout, cause)
	w.exits(1, o.flags()...)
	testkit.Contains(t, w.show("r").Reason, cause)
}

// Left to themselves, agents search without asking. Claude and Codex do it with commands.
func TestAgentsSearchIsJudged(t *testing.T) {
	eachAgent(t, func(t *testing.T, o outsider) {
		search, rule := o.runs("grep 'hel*o' README"), "bash(grep *)"
		if tool, has := map[string]string{"opencode": "grep", "gemini": "grep_search"}[o.name]; has {
			search, rule = scripted.Use(tool, "pattern", "hel+o"), "read"
		}
		if o.name == "opencode" {
			testkit.Need(t, "rg")
		}
		var searched atomic.Bool
		w := o.world(t, func(r scripted.Request) scripted.Reply {
			if searched.CompareAndSwap(false, true) {
				return search
			}
			return scripted.Say(fmt.Sprint("Found: ", knows(r, "hello")))
		})
		w.profile("p", "permissions: {deny: ["+rule+"]}")
		got := w.exits(0, o.flags("--profile", "p")...)
		testkit.Contains(t, got.stderr+got.stdout, "Found: false", "denies it")
	})
}

func TestAgentIsAskedAboutOneCallOfSeveral(t *testing.T) {
	eachAgent(t, func(t *testing.T, o outsider) {
		w := o.world(t, func(r scripted.Request) scripted.Reply {
			if len(r.Results) > 0 {
				return scripted.Say("Done.")
			}
			return scripted.Reply{Calls: slices.Concat(o.runs("sleep 1; echo a > a").Calls, o.runs("touch b").Calls, o.runs("echo c > c").Calls)}
		})
		w.profile("careful", "permissions: {ask: [bash(touch *)]}")
		w.belay(o.flags("--profile", "careful", "--detach")...)
		w.until("r", belay.Waiting)
		w.belay("approve", "r")
		w.until("r", belay.Completed)
		testkit.Equal(t, "files", w.files("r"), testkit.Tree{"README": "hello\n", "a": "a\n", "b": "", "c": "c\n"})
	})
}

func TestAgentKeepsASecretFromTheModelAndTheLog(t *testing.T) {
	eachAgent(t, func(t *testing.T, o outsider) {
		const value = "hunter2-hunter2"
		w := o.world(t, func(r scripted.Request) scripted.Reply {
			if bytes.Contains(r.Body, []byte(value)) {
				return scripted.Status(400, "the model was sent the secret")
			}
			return o.inTurn(`echo "is $PASSPHRASE"`)(r)
		}).with("PASSPHRASE=" + value)
		testkit.Contains(t, w.belay(o.flags("--secret", "PASSPHRASE")...), "All done.")
		testkit.Equal(t, "the log has the secret", strings.Contains(w.belay("logs", "r", "--json"), value), false)
	})
}

func TestAgentsCallThatNeverClosesHoldsUpNoTurn(t *testing.T) {
	t.Parallel()
	o := codex(t)
	sleep, _ := testkit.Sleeper()
	w := o.world(t, func(r scripted.Request) scripted.Reply {
		if len(r.Results) == 0 {
			return scripted.UseJSON(o.shell, fmt.Sprintf(`{"cmd": %q, "yield_time_ms": 300}`, sleep))
		}
		return o.runs(fmt.Sprint("touch ", len(r.Results)))
	})
	testkit.Contains(t, w.exits(3, o.flags("--max-turns", "3")...).stderr, "in the background", "3 turns")
}

func TestClaudesReadAndSubagentAreJudged(t *testing.T) {
	t.Parallel()
	testkit.NeedSandbox(t)
	o := outsiders(false)[1]
	testkit.Need(t, o.program)
	replies := []scripted.Reply{
		scripted.Use("Read", "file_path", "README"),
		// It names no type of sub-agent, and has the title of a bridged call.
		scripted.Use("Agent", "description", "mcp__belay__delegate", "prompt", "the small part"),
		scripted.Say("Done."),
	}
	var requests atomic.Int64
	w := o.world(t, func(scripted.Request) scripted.Reply { return replies[min(int(requests.Add(1)), len(replies))-1] })
	w.profile("p", "permissions: {deny: [read, subagent]}")
	testkit.Contains(t, w.exits(0, o.flags("--profile", "p")...).stderr, `"read" denies it`, `"subagent" denies it`)
}

func TestAgentsSubagentWaitsOutARateLimit(t *testing.T) {
	t.Parallel()
	testkit.NeedSandbox(t)
	o := outsiders(false)[1]
	testkit.Need(t, o.program)
	var refusals atomic.Int64
	w := o.world(t, func(r scripted.Request) scripted.Reply {
		switch {
		case knows(r, "do the work") && len(r.Results) > 0:
			return scripted.Say("Done.")
		case knows(r, "do the work"):
			return scripted.Use("Agent", "description", "Help", "prompt", "the small part", "subagent_type", "general-purpose")
		case knows(r, "did-0") && refusals.Add(1) < 3:
			return scripted.Status(429, "{}", "Retry-After", "1")
		}
		return o.inTurn("echo once >> log")(r)
	})
	w.belay(o.flags()...)
	testkit.Equal(t, "requests after the call", refusals.Load(), 3)
	testkit.Equal(t, "steps that were made again", all[belay.StepDiscarded](w.events("r")), nil)
}

func TestAgentFallsBackAfterARefusal(t *testing.T) {
	eachAgent(t, func(t *testing.T, o outsider) {
		w := o.world(t, func(r scripted.Request) scripted.Reply {
			if !strings.HasSuffix(r.Model, "-spare") && knows(r, "did-0") {
				return scripted.Reply{Refusal: "cyber"}
			}
			return o.inTurn("echo a >> log", "echo b >> log")(r)
		})
		w.configure(fmt.Sprintf("models: {%s: {price: {input: 0, output: 0}}, %[1]s-spare: {price: {input: 0, output: 0, tiers: [{above: 50, input: 10000, output: 0}]}}}\n", o.model))
		seen := w.exits(0, o.flags("--fallback", o.model+"-spare")...)
		testkit.Contains(t, seen.stderr, "the model refused to go on", "trying "+o.model+"-spare", "All done.")
		testkit.Equal(t, "log", w.files("r")["log"], "a\nb\n")
		// After a change of model, Claude may leave the first model's thinking out of one request and send
		// it again in the next. The service refuses that, and Claude drops the thinking by itself.
		for _, refusal := range w.model.TakeRefusals() {
			testkit.Contains(t, o.name+": "+refusal, "claude: ", "Invalid `signature` in `thinking` block")
		}
		spares := slices.DeleteFunc(w.model.Requests(), func(r scripted.Request) bool { return !strings.Contains(r.Model, "-spare") })
		testkit.Equal(t, "cost, at a dollar for each call in the fallback's tier", *w.show("r").Usage.CostUSD, float64(len(spares)))
	})
}

func TestAgentsRefusedConversationStartsAgain(t *testing.T) {
	eachAgent(t, func(t *testing.T, o outsider) {
		w := o.world(t, func(r scripted.Request) scripted.Reply {
			switch {
			case knows(r, "Do not repeat what caused that"):
				return scripted.Say("All done.")
			case knows(r, "did-0"):
				return scripted.Status(400, `{"error": {"message": "Something in it will not do"}}`)
			}
			return o.inTurn("echo a >> log")(r)
		})
		testkit.Equal(t, "the answer", w.belay(o.flags()...), "All done.\n")
		testkit.Equal(t, "repairs", changes(w.events("r")), []string{"started the agent's conversation again from a recap"})
		testkit.Equal(t, "log", w.files("r")["log"], "a\n")
	})
}
