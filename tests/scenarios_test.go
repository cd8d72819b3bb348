package tests

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"time"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/model/scripted"
	"github.com/belay/belay/internal/testkit"
)

// A scenario is a user's day. Between them, the scenarios reach every crash point.
type scenario struct {
	name string
	play func(user)
}

// A user plays a scenario, and gives again any command that is killed.
type user struct{ *world }

func (u user) do(code int, args ...string) {
	u.Helper()
	o := u.try(args...)
	for o.code < 0 {
		o = u.try(args...)
	}
	if o.code != code {
		u.Fatalf("belay %q: exit code %d, want %d\n%s%s", args, o.code, code, o.stdout, o.stderr)
	}
}

// order gives a command only once. Killed after it has recorded its order, it must have its effect all the same.
func (u user) order(args ...string) {
	u.Helper()
	if o := u.try(args...); o.code > 0 {
		u.Fatalf("belay %q: exit code %d\n%s%s", args, o.code, o.stdout, o.stderr)
	}
}

// run starts a run, and waits for it. Each command appends, so that one which is lost or made twice shows.
func (u user) run(code int, prompt string, flags ...string) {
	u.Helper()
	u.do(0, append([]string{"run", prompt, "--id", "r", "--detach", "--environment", "sandbox"}, flags...)...)
	u.do(code, "wait", "r")
}

var scenarios = []scenario{
	{"tools", func(u user) {
		// A step that is over within one batch of events would reach the point "streaming" only at times.
		u.profile("p", "setup: [echo setup >> log; sleep 0.1]\non_interrupt: rerun\nverify: echo verify >> log; sleep 0.1\npermissions: {ask: [bash(rm *)]}")
		u.run(3, "tools", "--profile", "p")
		u.do(0, "approve", "r", "--request", u.show("r").Requests[0].ID)
		u.do(0, "wait", "r")
		u.do(0, "send", "r", "more", "--key", "k")
		u.do(0, "wait", "r")
	}},
	{"compaction", func(u user) {
		u.configure("models: {anthropic/test: {window: 5000}}\n")
		u.run(0, "long")
	}},
	{"family", func(u user) { u.run(0, "family") }},
	{"attempts", func(u user) {
		u.run(0, "try", "--attempt-models", "anthropic/test,anthropic/better", "--verify", "cat verdict")
	}},
	{"agent", func(u user) {
		u.profile("p", "agent: shell\nagents: {shell: {protocol: command, command: sh}}")
		u.run(0, "echo x >> log; echo half; sleep 0.1; echo y >> log", "--profile", "p")
	}},
	{"fork", func(u user) {
		u.run(0, "files")
		u.do(0, "fork", "r", "more", "--turn", "1", "--id", "f", "--detach")
		u.do(0, "wait", "f")
	}},
	{"cancel", func(u user) {
		u.run(3, "question")
		u.do(0, "cancel", "r")
		u.until("r", belay.Cancelled)
	}},
	{"steering", func(u user) {
		u.do(0, "run", "stall", "--id", "r", "--detach", "--environment", "sandbox")
		await[belay.TextDelta](u.world, "r", 1, nil)
		u.order("pause", "r")
		u.order("retry", "r", "--model", "anthropic/better")
		u.do(3, "wait", "r")
		u.order("resume", "r")
		u.until("r", belay.Completed)
		u.do(0, "checkpoint", "r", "mark")
		u.do(0, "send", "r", "more", "--key", "k")
		u.do(0, "wait", "r")
		u.order("rewind", "r", "more", "--turn", "mark")
		u.do(0, "wait", "r")
	}},
	{"visit", func(u user) {
		u.run(3, "question")
		// A command whose worker is killed fails, and may have been recorded.
		for done := false; !done; u.do(3, "wait", "r") {
			done = u.try("exec", "r", "--live", "--", "sh", "-c", "grep -q person log || echo person >> log").code == 0
		}
		u.do(0, "answer", "r", "this", "--request", u.show("r").Requests[0].ID)
		u.do(0, "wait", "r")
	}},
	{"rm", func(u user) {
		u.run(0, "family")
		u.do(0, "rm", "r")
	}},
	{"apply", func(u user) {
		u.run(0, "files")
		u.do(0, "apply", "r")
		applied := testkit.Read(u, u.dir)
		u.do(0, "apply", "r", "--undo")
		testkit.Equal(u, "the files after undoing", describe(testkit.Read(u, u.dir)), describe(scenarioFiles()))
		u.do(0, "apply", "r")
		testkit.Equal(u, "the files after applying again", describe(testkit.Read(u, u.dir)), describe(applied))
		u.do(0, "fork", "r", "large", "--id", "f")
		u.do(0, "rm", "f")
		u.do(0, "gc")
	}},
	{"machines", func(u user) {
		machines := testkit.NewMachines(u)
		u.configure("environments: {box: {" + machines.Entry() + "}}\n")
		u.run(0, "files", "--environment", "box")
		testkit.Equal(u, "the machines that were made", machines.Made(), []string{"r"})
		testkit.Equal(u, "the machines that are left", machines.Live(), nil)
	}},
}

// scenarioFiles has one that is too large for the database.
func scenarioFiles() testkit.Tree {
	large := make([]byte, 1<<19)
	_, _ = rand.NewChaCha8([32]byte{}).Read(large)
	return testkit.Tree{"log": "start\n", "old": "", "sub/large": string(large)}
}

// scenarioModel decides by the conversation alone, so it answers the same after any crash.
func scenarioModel(r scripted.Request) scripted.Reply {
	const twice = "echo x >> log; echo half; sleep 0.1; echo y >> log"
	done := scripted.Say("Done.")
	switch {
	case r.Prompt == "long" || len(r.Tools) == 0:
		reply := scripted.Reply{Text: "The summary.", Pace: 20 * time.Millisecond}
		if steps := strings.Count(r.LastResult(), "step"); len(r.Tools) > 0 && steps < 4 {
			reply = scripted.Bash("echo step >> log; cat log; seq 1000")
			reply.Calls[0].ID, reply.Usage.Input = fmt.Sprint("call_", steps), len(r.Body)/4
		}
		return reply
	case r.Prompt == "stall" && r.Model == "test":
		return hanging()
	case r.LastSaid() == "large" && r.TurnsSinceSaid == 0:
		return scripted.Bash("head -c 600000 /dev/urandom > noise")
	case r.LastSaid() == "more" && r.TurnsSinceSaid == 0:
		return scripted.Bash("echo more >> log")
	}
	slowly := scripted.Bash(twice, "echo second >> log").Saying("I will begin.")
	slowly.Pace = 20 * time.Millisecond
	return scripted.Turns(append(map[string][]scripted.Reply{
		"tools":    {slowly, scripted.Bash("rm old")},
		"family":   {delegating("", "child"), scripted.Bash("echo parent >> log")},
		"child":    {scripted.Bash(twice)},
		"stall":    {scripted.Bash(twice)},
		"try":      {scripted.Bash(fmt.Sprintf(`echo %s >> log; echo '{"score": %d}' > verdict`, r.Model, len(r.Model)))},
		"files":    {scripted.Bash("echo a >> log; rm old; mkdir new; echo b >> new/file; cp sub/large copy; echo c >> copy")},
		"cluster":  {scripted.Bash("echo a >> log; echo b >> sub/large", twice).Saying("I will begin."), slowly},
		"question": {scripted.Use("ask_user_question", "question", "Which?")},
	}[r.Prompt], done)...)(r)
}
