package project_test

import (
	"os/exec"
	"strings"
	"testing"

	"github.com/belay/belay/internal/files/project"
	"github.com/belay/belay/internal/testkit"
)

func TestOnlyReferencesAreExpandedInAServersCommand(t *testing.T) {
	servers, err := project.ParseServers(`{"mcpServers": {"s": {"command": "sh", "env": {"A": "${KEY}-${UNSET:-$(id) \"x\" 'y'}"},
		"args": ["-c", "printf '%s|' \"$A\" \"$@\"", "-", "$(id) 'a' $KEY *", "${CLAUDE_PROJECT_DIR}/x", ""]}}}`, "/")
	testkit.Check(t, err)
	s := servers["s"]
	cmd := exec.CommandContext(t.Context(), s.Command, s.Args...)
	cmd.Env = append(cmd.Environ(), "KEY=a b")
	output, err := cmd.CombinedOutput()
	testkit.Check(t, err)
	testkit.Equal(t, "words", string(output), `a b-$(id) "x" 'y'|$(id) 'a' $KEY *|//x||`)
	testkit.Equal(t, "variables", [][]string{s.InheritEnv, s.Needs}, [][]string{{"KEY", "UNSET"}, {"KEY"}})
}

func TestServersAsPeopleWriteThem(t *testing.T) {
	p, _ := open(t, testkit.Tree{
		".MCP.json": "\ufeff{\r\n" + `"mcpservers": {"web": {"url": "${BASE_UNSET:-https://a.example}/mcp", "headers": {"X": "${KEY}"}}, "near": {}, "off": {"command": "x", "disabled": true},
			"old": {"type": "sse", "url": "https://a.example"}, "odd": {"command": "x", "args": [1]}}}`,
		"a/.mcp.json": "{\n\"mcpServers\": {},\n}", "a/b/.mcp.json": `{"mcpServers": {"near": {"command": "x"}}}`, "a/b/c/.mcp.json": `{"servers": {}}`,
	}, "a/b/c")
	servers, skipped, err := p.Servers(t.Context())
	testkit.Check(t, err)
	testkit.Contains(t, strings.Join(skipped, "\n"), "skipped a/.mcp.json: line 3: ", "skipped a/b/c/.mcp.json: it has no object named mcpServers")
	testkit.Equal(t, "servers", len(servers), 4)
	testkit.Equal(t, "web", servers["web"].URL+" "+servers["web"].Headers["X"], "https://a.example/mcp ${KEY}")
	testkit.Equal(t, "near", servers["near"].Args[1], "cd '..' && exec 'x'")
	testkit.Contains(t, servers["old"].Unusable+servers["odd"].Unusable, "not sse", "must hold strings")
}
