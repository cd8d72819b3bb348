package config_test

import (
	"testing"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/config"
	"github.com/belay/belay/internal/testkit"
)

func loadEnvironments(t *testing.T, entries string) (map[string]config.Environment, error) {
	t.Helper()
	settings, err := config.Load(testkit.Tree{"config": "environments:\n  " + entries}.Dir(t) + "/config")
	return settings.Remotes(), err
}

func TestEnvironmentEntries(t *testing.T) {
	all, err := loadEnvironments(t, `Pod: {command: [kubectl, exec, "a b", $BELAY_MACHINE/x, $HOME], sandbox: None}
  farm: {capacity: 2, hosts: [{ssh: a}, {ssh: b, capacity: 8}]}
  podman: {image: debian}
  docker: {command: docker exec -i mine}`)
	testkit.Check(t, err)
	testkit.Equal(t, "a list of words", all["pod"].Command, `'kubectl' 'exec' 'a b' ''"$BELAY_MACHINE"'/x' '$HOME'`)
	testkit.Equal(t, "it confines", all["pod"].Capabilities().Isolated, false)
	testkit.Equal(t, "hosts", all["farm"].AllHosts(), []config.Host{{Name: "a", SSH: "a", Capacity: 2}, {Name: "b", SSH: "b", Capacity: 8}})
	testkit.Equal(t, "a preset with a change", [2]string{all["podman"].Image, string(all["podman"].Sandbox)}, [2]string{"debian", string(belay.SandboxContainer)})
	testkit.Equal(t, "a preset that is replaced makes machines", all["docker"].Capabilities().Creates, false)

	for entry, want := range map[string]string{
		"box: {}":                            "needs either ssh or command",
		"box: {ssh: a, command: b}":          "needs either ssh or command",
		"box: {ssh: -p 22 a}":                "put options under ssh_args",
		"box: {ssh: a, create: b}":           "all of create, status, list and destroy",
		"box: {ssh: a, sandbox: container}":  "for machines that create makes",
		"box: {ssh: a, sandbox: off}":        "sandbox must be bubblewrap, container or none",
		"box: {hosts: [{ssh: a}, {ssh: a}]}": `the host "a" twice`,
		"box: {ssh: a, hosts: [{ssh: b}]}":   "with hosts, it cannot",
		"box: {ssh: a, timeout: 5}":          "config:2: timeout must be a duration",
		"box: {shh: a}":                      `the nearest valid one is "ssh"`,
		"box: {command: [[a]]}":              "must be text",
		"local: {ssh: a}":                    "that name is taken",
		"box: {ssh: a}\n  Box: {ssh: b}":     "twice",
	} {
		_, err := loadEnvironments(t, entry)
		testkit.Fails(t, err, want)
	}
}
