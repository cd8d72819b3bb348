// Package script has the model scripts that the tests of several packages share.
package script

import (
	"encoding/json"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/belay/belay/internal/model/scripted"
)

// Obeys is a model that runs the commands in the latest message, one for each
// turn and separated by " ;; ", and then says how many messages it has had.
func Obeys(r scripted.Request) scripted.Reply {
	commands := strings.Split(r.Said[len(r.Said)-1], " ;; ")
	if r.TurnsSinceSaid < len(commands) {
		return scripted.Bash(strings.Split(commands[r.TurnsSinceSaid], " || then ")...)
	}
	return scripted.Say(fmt.Sprintf("%s saw %d messages and %d results", r.Model, len(r.Said), len(r.Results)))
}

// Echoing answers with all that the user has said since the prompt, once it has made its calls.
func Echoing(calls ...scripted.Reply) scripted.Script {
	return func(r scripted.Request) scripted.Reply {
		if r.Turn <= len(calls) {
			return calls[r.Turn-1]
		}
		return scripted.Say("heard " + strings.Join(r.Said[1:], ", "))
	}
}

// Checked is a model that follows a script, but for the finish check. To that it gives the answer with
// the number of the turn that has just ended, or else the last.
func Checked(work scripted.Script, answers ...scripted.Reply) scripted.Script {
	return func(r scripted.Request) scripted.Reply {
		if last := r.Said[len(r.Said)-1]; r.TurnsSinceSaid == 0 && strings.HasPrefix(last, "Before this run ends") && !strings.Contains(last, "You answered") {
			return answers[min(r.Turn-1, len(answers))-1]
		}
		return work(r)
	}
}

// Counting is a model that runs a command with the turn's number in it, for ever.
func Counting(format string) scripted.Script {
	return func(r scripted.Request) scripted.Reply { return scripted.Bash(fmt.Sprintf(format, r.Turn)) }
}

// Once is a model that first gives the fault, and then finishes.
func Once(fault scripted.Reply) scripted.Script {
	return func(r scripted.Request) scripted.Reply {
		if r.Turn == 1 && r.Try == 1 {
			return fault
		}
		return scripted.Say("Done.")
	}
}

// Delegating is a reply that hands each task to a child. More holds further arguments as JSON.
func Delegating(more string, tasks ...string) (r scripted.Reply) {
	for _, task := range tasks {
		quoted, _ := json.Marshal(task)
		r.Calls = append(r.Calls, scripted.Call{Name: "delegate", Arguments: `{"task": ` + string(quoted) + more + `}`})
	}
	return r
}

// Family has the run whose prompt is "work" follow a script. Any other runs its
// prompt as a command, and then reports.
func Family(parent scripted.Script) scripted.Script {
	return func(r scripted.Request) scripted.Reply {
		switch {
		case r.Prompt == "work":
			return parent(r)
		case r.Prompt == "fail":
			return scripted.Status(400, "no such thing")
		case r.Turn == 1:
			return scripted.Bash(r.Prompt)
		}
		return scripted.Say(strings.Join(append([]string{"I got " + r.LastResult()}, r.Said[1:]...), " and heard "))
	}
}

// ByModel has each model run its own name as a command.
func ByModel(commands map[string]string) scripted.Script {
	return func(r scripted.Request) scripted.Reply {
		if r.Turn == 1 {
			return scripted.Bash(commands[r.Model])
		}
		return scripted.Say(r.Model + " made " + fmt.Sprint(len(r.Results), " call and heard ", r.Said[1:]))
	}
}

// Numbered finds the number of a step in a result of [LongJob].
var Numbered = regexp.MustCompile(`^step (\d+)`)

// LongJob is a model that takes the given steps, each with an output of size
// bytes. It knows where it is from the last result, so it survives compaction.
func LongJob(steps, size int) scripted.Script {
	return func(r scripted.Request) scripted.Reply {
		if len(r.Tools) == 0 {
			return scripted.Say("The summary so far.")
		}
		done := 0
		if found := Numbered.FindStringSubmatch(r.LastResult()); found != nil {
			done, _ = strconv.Atoi(found[1])
		}
		reply := scripted.Bash(fmt.Sprintf("echo step %d | tee last; head -c %d /dev/urandom | base64 -w0", done+1, size*3/4))
		reply.Calls[0].ID = fmt.Sprint("call_", done)
		if done == steps {
			reply = scripted.Say("Done.")
		}
		reply.Usage.Input = len(r.Body) / 4
		return reply
	}
}

// A Tap keeps the requests that a script gets.
type Tap struct {
	mu       sync.Mutex
	requests []scripted.Request
}

// On returns the script with the tap on it.
func (t *Tap) On(script scripted.Script) scripted.Script {
	return func(r scripted.Request) scripted.Reply {
		t.mu.Lock()
		t.requests = append(t.requests, r)
		t.mu.Unlock()
		return script(r)
	}
}

// Last returns the latest request.
func (t *Tap) Last() scripted.Request {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.requests[len(t.requests)-1]
}

// Requests returns every request so far, with its body.
func (t *Tap) Requests() []scripted.Request {
	t.mu.Lock()
	defer t.mu.Unlock()
	return slices.Clone(t.requests)
}
