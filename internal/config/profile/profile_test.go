package profile_test

import (
	"encoding/json"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/config/profile"
	"github.com/belay/belay/internal/testkit"
)

// expand reads task.yaml, which lies in the given folder of a tree.
func expand(t *testing.T, tree testkit.Tree, folder string, task belay.Task, trust bool) (belay.Task, string, error) {
	t.Helper()
	tree["repo/.git/"] = ""
	root := tree.Dir(t)
	task.File, task.Dir = filepath.Join(root, folder, "task.yaml"), filepath.Join(root, "repo")
	task, err := profile.Library{Dir: filepath.Join(root, "profiles"), Trust: trust}.Expand(task)
	return task, root, err
}

func TestLayers(t *testing.T) {
	task, root, err := expand(t, testkit.Tree{
		"profiles/Base.YML": "extends: read-only\ninstructions: Be brief.\nnetwork: true\ntools: [bash]\nsecrets: [A]\nenv: {X: base, Y: base}\nlimits: {turns: 1, time: 8h}\n",
		"mine/task.yaml": "\ufeff\r\n# yaml-language-server: $schema=task.json\r\n---\r\nprofile: base\r\nprompt: |\r\n  Do it.\r\nnetwork: false\r\nenvironment: Sandbox\r\n" +
			"tools: [read]\r\nsecrets: [B]\r\nenv: &shared {X: 1.10, Z: true}\r\nmetadata: *shared\r\nskills: [../skills]\r\nlimits: {turns: 2, cost_usd: 3}\r\n" +
			"output_schema: {type: object, required: [a]}\r\nmodel: a/file\r\n",
	}, "mine", belay.Task{Profile: belay.Profile{Model: "a/flag"}, Limits: belay.Limits{Turns: 3}}, false)
	testkit.Check(t, err)
	got := task.Profile
	testkit.Contains(t, got.Instructions, "find something out", "Be brief.")
	var schema struct{ Required []string }
	testkit.Check(t, json.Unmarshal(got.OutputSchema, &schema))
	testkit.Equal(t, "prompt and schema", []string{task.Prompt, schema.Required[0]}, []string{"Do it.\n", "a"})
	testkit.Equal(t, "profile", got, belay.Profile{
		Name: "base", Model: "a/flag", ReadOnly: true, Environment: "sandbox", Tools: []string{"read"}, Secrets: []string{"A", "B"},
		Env: map[string]string{"X": "1.10", "Y": "base", "Z": "true"}, Metadata: map[string]string{"X": "1.10", "Z": "true"},
		Skills: []string{filepath.Join(root, "skills")}, Limits: belay.Limits{Turns: 3, CostUSD: 3, Time: 8 * time.Hour},
		Description: got.Description, Instructions: got.Instructions, OutputSchema: got.OutputSchema,
	})
}

func TestMistakesAreLocated(t *testing.T) {
	for yaml, want := range map[string]string{
		"prompt: a\n\nmdel: b":                     `task.yaml:3: unknown key "mdel"; the nearest valid one is "model"`,
		"Model: b":                                 `task.yaml:1: unknown key "Model"; the nearest valid one is "model"`,
		"limits:\n  max_turns: 3":                  `task.yaml:2: unknown key "max_turns"; the nearest valid one is "turns"`,
		"mcp_servers:\n  a:\n    inherit-env: [A]": `task.yaml:3: unknown key "inherit-env"; the nearest valid one is "inherit_env"`,
		"limits:\n\tturns: 3":                      "task.yaml:2: the line is indented with a tab",
		"limits:\n  turns: 3\n  \ttime: 1h":        "task.yaml:3: the line is indented with a tab",
		"limits:\n  turns: 1.5":                    "task.yaml:2: turns must be a whole number",
		"limits: {time: 30}":                       "task.yaml:1: time must be a duration",
		"\nnetwork: yes":                           "task.yaml:2: network must be true or false",
		"setup: npm ci":                            "task.yaml:1: setup must be a list",
		"setup:\n- echo a: b":                      "task.yaml:2: each item of setup must be text; put quotes",
		"hooks: {finish: [make]}":                  "task.yaml:1: each item of finish must be a mapping, with keys out of run, host",
		"just words":                               "task.yaml:1: the file must be a mapping",
		"model: a\nmodel: b":                       "task.yaml:2:",
		"model: a\n---\nmodel: b":                  "task.yaml:3: a second document",
		"setup: &a [x]\ntools: &b [*a, *a]":        "task.yaml:2: an anchored value cannot hold an alias",
		"secrets: [TOKEN=hunter2]":                 `"TOKEN"… is not the bare name`,
		"secrets:\n- A\n- {name: B, host: [a]}":    `task.yaml:3: unknown key "host"; the nearest valid one is "hosts"`,
		"secrets: [{name: B}]":                     "the secret B: its hosts are empty",
		"secrets: [{name: B, hosts: [packages]}]":  "every registry",
		"secret_hosts: {B: [a]}":                   "bind a secret under secrets",
		"allow: ['https://a.test']":                "allow: the host",
		"resources: {memory: 4}":                   "write it like 4GiB",
		"resources: {memory: lots}":                "task.yaml:1: memory: \"lots\" is not a size",
		"services: {db: {ready: x}}":               "the service db needs a command line",
		"profile: nope":                            "the profiles are default, loop, plan, read-only, ui-audit",
		"profile: loop":                            "extends itself",
		"permissions: {deny: [rm -rf]}":            "TOOL(PATTERN)",
		"files: [{path: ../x}]":                    "inside the workspace",
		"mcp_servers: {a: {command: npx -y a}}":    "put the rest under args",
		"output_schema: {type: 3}":                 "not a JSON Schema",
		"env: " + strings.Repeat("[", 500_000):     "brackets",
	} {
		_, _, err := expand(t, testkit.Tree{"task.yaml": yaml, "profiles/loop.yaml": "extends: loop"}, ".", belay.Task{}, false)
		testkit.Fails(t, err, want)
	}
}

func TestFileInARepositoryGrantsItselfNothing(t *testing.T) {
	tree := func(folder, yaml string) testkit.Tree {
		return testkit.Tree{
			folder + "/task.yaml": yaml, folder + "/other.yaml": "network: true", folder + "/link": "-> ../key", "key": "secret", "profiles/admin.yaml": "secrets: [A]",
			"profiles/default.yaml": "permissions: {ask: [bash]}",
		}
	}
	for _, yaml := range []string{
		"secrets: [A]", "secrets: [{name: A, hosts: [a.test]}]", "allow: [packages]", "network: true", "setup: [curl x]", "environment: LOCAL", "mounts: [{from: /etc}]", "notify: {url: 'http://x'}", "image: x",
		"hooks: {after_tool: [{run: x, host: true}]}", "mcp_servers: {a: {command: x}}", "mcp_servers: {a: {url: 'http://x'}}",
		"mcp_servers: {a: {command: x, workspace: true, inherit_env: [A]}}", "files: [{path: a, from: ../key}]", "files: [{path: a, from: link}]",
		"skills: [~/skills]", "attach: [link]", "profile: admin", "profile: other.yaml", "queue: q", "permissions: {allow: [bash(*)]}",
	} {
		_, _, err := expand(t, tree("repo", yaml), "repo", belay.Task{}, false)
		testkit.Fails(t, err, "cannot grant itself", "--trust")
		_, _, err = expand(t, tree("repo", yaml), "repo", belay.Task{}, true)
		testkit.Check(t, err)
		_, _, err = expand(t, tree("mine", yaml), "mine", belay.Task{}, false)
		testkit.Check(t, err)
	}

	harmless := "verify: make\nread_only: false\nhooks: {finish: [{run: x}]}\nmcp_servers: {a: {command: x, workspace: true}}\nfiles: [{path: a, from: other.yaml}]"
	task, _, err := expand(t, tree("repo", harmless), "repo", belay.Task{Profile: belay.Profile{Name: "read-only", Network: true}}, false)
	testkit.Check(t, err)
	testkit.Equal(t, "what the user asked for", [2]bool{task.Profile.ReadOnly, task.Profile.Network}, [2]bool{true, true})
}

func TestChildGetsNoMoreOfTheNetworkThanItsParent(t *testing.T) {
	parent, _, err := expand(t, testkit.Tree{"task.yaml": "model: a/b\r\nallow: ['*.a.test']\r\nresources: {memory: 1 GiB}\r\nsecrets: [PLAIN, {name: KEY, hosts: [k.test]}]"}, ".", belay.Task{}, false)
	testkit.Check(t, err)
	child, withheld := profile.Narrow(belay.Profile{
		Allow: []string{"x.a.test", "b.test"}, Resources: belay.Resources{Memory: 8 << 30},
		Secrets: []string{"PLAIN", "KEY"}, SecretHosts: map[string][]string{"PLAIN": {"c.test"}},
	}, parent.Profile)
	testkit.Equal(t, "its hosts", child.Allow, []string{"x.a.test"})
	testkit.Equal(t, "its secrets' hosts", child.SecretHosts, map[string][]string{"KEY": {"k.test"}, "PLAIN": {}})
	testkit.Equal(t, "its memory", child.Resources.Memory, 1<<30)
	testkit.Equal(t, "what it was told", withheld, []string{"the host b.test", "the host c.test"})
}
