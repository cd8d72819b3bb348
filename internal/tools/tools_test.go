package tools_test

import (
	"encoding/json"
	"fmt"
	"os"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/base/hostenv"
	"github.com/belay/belay/internal/base/secret"
	"github.com/belay/belay/internal/files/snapshot"
	"github.com/belay/belay/internal/model"
	"github.com/belay/belay/internal/providers/local"
	"github.com/belay/belay/internal/testkit"
	"github.com/belay/belay/internal/tools"
)

func scopeIn(t *testing.T, dir string) tools.Scope {
	t.Helper()
	w, err := local.Environment{}.Open(t.Context(), belay.WorkspaceSpec{
		Files: snapshot.Open(nil, dir, snapshot.Options{}), Scratch: t.TempDir(), Path: dir, Env: hostenv.Capture(),
	})
	testkit.Check(t, err)
	t.Cleanup(func() { _ = w.Close() })
	return tools.Scope{Scope: belay.Scope{Workspace: w, Progress: func(string) {}}, Offline: true}
}

func call(t *testing.T, scope tools.Scope, name, arguments string) tools.Result {
	t.Helper()
	_, bound, err := append(tools.Builtin(), tools.Patch()).Bind(model.Call{Name: name, Arguments: arguments})
	if err != nil {
		return tools.Failf("%v", err)
	}
	result, err := bound.Run(t.Context(), scope)
	testkit.Check(t, err)
	return result
}

func TestResultsSayWhetherTheyFailed(t *testing.T) {
	scope := scopeIn(t, testkit.Tree{"f": "one\ntwo\ntwo\n", "bin": "\x00\x01", "empty": "", "aaa": "aaa"}.Dir(t))
	for _, c := range []struct {
		name, arguments, want string
		failed                bool
	}{
		{"bash", `{"command": "printf '\\e[31mred\\e[0m'", "timeout_s": null}`, "red", false},
		{"bash", `{"command": "true"}`, "[no output]", false},
		{"bash", `{"command": "echo out; exit 3"}`, "out\n[exit status 3]", true},
		{"bash", `{"command": "printf a; echo b >&2; printf c; false"}`, "ac\n[stderr]\nb\n[exit status 1]", true},
		{"bash", `{"command": "sleep 99", "timeout_s": 0.05}`, "[timed out after 50ms", true},
		{"bash", `{"command": "echo Could not resolve host: x; false"}`, "[this environment has no network]", true},
		{"bash", `{"command": "a\u0000b"}`, "NUL", true},
		{"bash", `{"command": "` + strings.Repeat("#", 200_000) + `"}`, "Write it to a file", true},
		{"bash", `{"command": "true", "timeout_s": 1e30}`, "must be between", true},
		{"bash", `{"command": 1}`, "invalid arguments for bash", true},
		{"bash", `{"command": "echo judged", "Command": "echo other", "Command": null}`, "judged", false},
		{"bash", `{"cmd": "true"}`, "cmd", true},
		{"bash", ``, "command", true},
		{"bash", `["true"]`, "not a JSON object", true},
		{"grep", `{}`, `no tool named "grep"; the tools are bash, read, write, edit`, true},
		{"read", `{"path": "f", "offset": 2, "limit": 1}`, "2\ttwo\n[lines 2 to 2 of 3; read on with offset 3]", false},
		{"read", `{"path": "f", "offset": 9}`, "only 3 lines", true},
		{"read", `{"path": "empty"}`, "empty", false},
		{"read", `{"path": "bin"}`, "binary", true},
		{"read", `{"path": "absent"}`, `Could not read "absent": no such file or directory.`, true},
		{"write", `{"path": "f/x", "content": ""}`, "Could not write", true},
		{"edit", `{"path": "f", "old": "three", "new": ""}`, "No match", true},
		{"edit", `{"path": "f", "old": "two", "new": ""}`, "first on line 2 and last on line 3", true},
		{"edit", `{"path": "aaa", "old": "aa", "new": ""}`, "Ambiguous", true},
		{"edit", `{"path": "f", "old": "", "new": "x"}`, "old is empty", true},
	} {
		result := call(t, scope, c.name, c.arguments)
		testkit.Contains(t, result.Output, c.want)
		testkit.Equal(t, "failure of "+c.want, result.Failed, c.failed)
	}
}

func TestAnyOutputIsValidAndBounded(t *testing.T) {
	scope := scopeIn(t, t.TempDir())
	for _, body := range []string{"seq 1000000", "head -c 30000 /dev/zero", "head -c 9000000 /dev/urandom", "yes é | head -c 100001", "timeout 0.3 yes"} {
		body = "(" + body + ") | tee /dev/stderr"
		arguments, err := json.Marshal(map[string]string{"command": "echo first; " + body + "; (echo; echo last) >&2"})
		testkit.Check(t, err)
		output := call(t, scope, "bash", string(arguments)).Output
		if !utf8.ValidString(output) || strings.ContainsAny(output, "\x00\x1b") || len(output) > 33<<10 ||
			!strings.HasPrefix(output, "first\n") || !strings.HasSuffix(output, "last\n") {
			t.Errorf("%s gave %d bytes: %.40q … %q", body, len(output), output, output[len(output)-40:])
		}
	}
}

func TestProgressIsTheLastLine(t *testing.T) {
	dir := t.TempDir()
	scope := scopeIn(t, dir)
	var lines []string
	scope.Progress = func(line string) {
		lines = append(lines, line)
		if strings.HasPrefix(line, "é") {
			testkit.Tree{"seen": ""}.In(t, dir)
		}
	}
	call(t, scope, "bash", `{"command": "seq 50000; printf '10%%\\r%s\\n\\n  \\n' `+strings.Repeat("é", 500)+`; until [ -e seen ]; do sleep 0.01; done"}`)
	testkit.Equal(t, "last line", lines[len(lines)-1], strings.Repeat("é", 159)+"…")
	if len(lines) > 100 {
		t.Errorf("got %d lines of progress, want them throttled", len(lines))
	}
}

func TestProgressMarksStandardError(t *testing.T) {
	dir := t.TempDir()
	scope := scopeIn(t, dir)
	var lines []string
	scope.Progress = func(line string) {
		lines = append(lines, line)
		testkit.Tree{fmt.Sprint("seen", len(lines)): ""}.In(t, dir)
	}
	call(t, scope, "bash", `{"command": "w() { until [ -e $1 ]; do sleep 0.01; done; }; echo a >&2; w seen1; echo b; w seen2"}`)
	testkit.Equal(t, "progress", lines, []string{"[stderr] a", "b"})
}

func TestCutOutputIsKeptInAFile(t *testing.T) {
	t.Setenv("KEY", "sesame-key")
	scope := scopeIn(t, t.TempDir())
	scope.Temp, scope.Mask = t.TempDir(), secret.MaskFor(belay.Profile{Secrets: []string{"KEY"}})
	kept := func(output, where string) string {
		t.Helper()
		testkit.Contains(t, output, where)
		_, name, _ := strings.Cut(output, where)
		name, _, _ = strings.Cut(name, "]")
		content, err := os.ReadFile(name)
		testkit.Check(t, err)
		return string(content)
	}
	const command = `{"command": "{ seq 20000; echo sesame-key; seq 20000; } >&2"}`
	output := call(t, scope, "bash", command).Output
	testkit.Contains(t, kept(output, "search all of it in "), "20000\n***\n1\n")
	testkit.Equal(t, "the result of the same call", call(t, scope, "bash", command).Output, output)
	testkit.Equal(t, "size", len(kept(call(t, scope, "bash", `{"command": "yes | head -c 9000000"}`).Output, "search its first 8 MiB in ")), 8<<20)

	for i := range 25 {
		long := strings.Repeat(fmt.Sprint(i), 40_000)
		testkit.Equal(t, "a tool's output", kept(scope.BoundAndKeep(t.Context(), long), "search all of it in "), long)
	}
	testkit.Equal(t, "files", len(testkit.Read(t, scope.Temp+"/belay-output")), 20)
}
