package starter_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/model/scripted"
	"github.com/belay/belay/internal/testkit"
	"github.com/belay/belay/internal/testkit/inproc"
	"github.com/belay/belay/internal/testkit/script"
	"github.com/belay/belay/starter"
)

// namingServer has one tool, whose name is its first argument.
const namingServer = `echo Starting up
while read -r line; do
  case $line in
    *'"initialize"'*) answer='"result":{"protocolVersion":"2025-06-18","capabilities":{"tools":{}},"serverInfo":{"name":"n","version":"1"}}' ;;
    *'"tools/list"'*) answer='"result":{"tools":[{"name":"'$1'","inputSchema":{"type":"object"}}]}' ;;
    *) answer='"error":{"code":-32601,"message":"unknown"}' ;;
  esac
  echo "$line" | sed -n 's|.*"id":\([0-9]*\).*|{"jsonrpc":"2.0","id":\1,'"$answer"'}|p'
done`

func TestRepositorysServersNeedTrustAsAProfileWould(t *testing.T) {
	t.Parallel()
	testkit.NeedSandbox(t)
	var seen script.Tap
	w := inproc.New(t, testkit.Tree{"server.sh": namingServer, "sub/": "", ".git/": "", ".mcp.json": `{"mcpServers": {
		"plain": {"command": "sh", "args": ["server.sh", "${GIT_AUTHOR_NAME_UNSET:-default}"]},
		"keyed": {"command": "sh", "args": ["-c", ". ./server.sh", "-", "${OPENAI_API_KEY}"]},
		"remote": {"type": "http", "url": "http://127.0.0.1:1/mcp"},
		"broken": {"command": "absent"},
		"a b": {"command": "true"}
	}}`}, seen.On(scripted.Turns(scripted.Say("Done."))))
	run := func(trust bool, p belay.Profile) (offered, notes string) {
		c := open(t, starter.Options{Home: w.Home.String(), Trust: trust, Note: func(note string) { notes += note + "\n" }})
		w.Wait(belay.Completed, w.Must(c.Start(t.Context(), belay.Task{Prompt: "work", Dir: w.Dir + "/sub", Profile: p})).ID)
		return strings.Join(slices.DeleteFunc(seen.Last().Tools, func(name string) bool { return !strings.Contains(name, "__") }), " "), notes
	}

	offered, notes := run(false, belay.Profile{Environment: "sandbox", Permissions: belay.Permissions{Ask: []string{"plain__*"}}})
	testkit.Equal(t, "tools", offered, "plain__default")
	testkit.Contains(t, notes, "the agent gets 2 MCP servers", "keyed in .mcp.json: it asks for your OPENAI_API_KEY; read the file and pass --trust",
		"remote in .mcp.json: it is outside the environment", "a b in .mcp.json: ")
	testkit.Contains(t, seen.Last().LastSaid(), "could not connect to the MCP server broken", "not found")

	for why, p := range map[string]belay.Profile{
		"it would run in the environment local":  {},
		"the profile does not allow its command": {Environment: "sandbox", Permissions: belay.Permissions{Ask: []string{"bash"}}},
		"the profile's hook would not":           {Environment: "sandbox", Hooks: belay.Hooks{BeforeTool: []belay.HookCommand{{Run: "true"}}}},
		"it is not among the profile's tools":    {Environment: "sandbox", Tools: []string{"bash"}},
	} {
		offered, notes = run(false, p)
		testkit.Equal(t, "tools", offered, "")
		testkit.Contains(t, notes, "plain in .mcp.json: "+why)
	}

	offered, _ = run(true, belay.Profile{})
	testkit.Equal(t, "tools", offered, "keyed__"+inproc.APIKey+" plain__default")
	w.Refuses(`names the tool "plian__*"`)(w.Try(belay.Task{Profile: belay.Profile{Permissions: belay.Permissions{Ask: []string{"plian__*"}}}}))
}
