package config

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/base/yamlfile"
	"github.com/belay/belay/internal/run/step"
)

// An Environment is an entry under `environments`. It has SSH, Command or Hosts.
type Environment struct {
	// SSH is a destination for the user's ssh, and SSHArgs holds more arguments for that.
	SSH     string   `json:"ssh"`
	SSHArgs []string `json:"ssh_args"`
	// Command runs on the machine the program that is appended to it.
	Command yamlfile.Command `json:"command"`
	// Capacity is how many runs it takes at once, or each of Hosts does. The default is no limit.
	Capacity int    `json:"capacity"`
	Hosts    []Host `json:"hosts"`

	// With these four, each run gets a machine of its own.
	Create  yamlfile.Command `json:"create"`
	Status  yamlfile.Command `json:"status"`
	List    yamlfile.Command `json:"list"`
	Destroy yamlfile.Command `json:"destroy"`
	// Image is what a machine is made from if the task names none. The default is that of the project's devcontainer.json.
	Image string `json:"image"`
	// Builder is the program that builds a Dockerfile for those machines, such as docker.
	Builder string `json:"builder"`

	// Sandbox defaults to bubblewrap.
	Sandbox belay.Sandbox `json:"sandbox"`
	// Arch is amd64 or arm64, and chooses among the builds of an image. The default is the worker's.
	Arch string `json:"arch"`
	// Dir is Belay's directory on the machine. The default is ~/.cache/belay.
	Dir string `json:"dir"`
	// Timeout is how long the link may be down before commands are ended. The default is 2 minutes.
	Timeout time.Duration `json:"timeout"`
	// Idle is how long a run that waits keeps its machine. The default is [DefaultIdle].
	Idle time.Duration `json:"idle"`
}

// DefaultIdle is the default of [Environment.Idle].
const DefaultIdle = 10 * time.Minute

// A Host is one of several machines, with SSH or Command as in an [Environment].
type Host struct {
	// Name defaults to SSH.
	Name     string           `json:"name"`
	SSH      string           `json:"ssh"`
	Command  yamlfile.Command `json:"command"`
	Capacity int              `json:"capacity"`
}

// RemoteCapabilities returns those of an environment on other machines.
func RemoteCapabilities(sandbox belay.Sandbox, creates bool, arch string) belay.Capabilities {
	confined := sandbox != belay.SandboxNone
	return belay.Capabilities{
		Isolated: confined, Network: true, Images: confined || creates, Proxy: confined, Hides: true, Resources: true, Remote: true, Creates: creates, Arch: arch,
	}
}

// Capabilities returns what the entry can do.
func (e Environment) Capabilities() belay.Capabilities {
	return RemoteCapabilities(e.Sandbox, e.Create != "", e.Arch)
}

// UsesImage reports whether the entry makes its machines from one.
func (e Environment) UsesImage() bool { return strings.Contains(string(e.Create), "BELAY_IMAGE") }

// AllHosts returns the entry's hosts, of which there is at least one. Each has a name, unless machines are made.
func (e Environment) AllHosts() []Host {
	hosts := slices.Clone(e.Hosts)
	if len(hosts) == 0 {
		hosts = []Host{{SSH: e.SSH, Command: e.Command}}
	}
	for i := range hosts {
		h := &hosts[i]
		h.Capacity = cmp.Or(h.Capacity, e.Capacity)
		if e.Create == "" {
			h.Name = cmp.Or(h.Name, h.SSH, strings.NewReplacer("'", "", "\n", " ").Replace(strings.TrimSpace(string(h.Command))))
		}
	}
	return hosts
}

// containerEngine returns the preset for docker, or a program that takes the same arguments.
// The first process of a container only adopts orphans. A container's memory leaves room for the supervisor.
func containerEngine(program string) Environment {
	return Environment{
		Command: yamlfile.Command(program + ` exec --interactive --user 0 "$BELAY_MACHINE"`),
		Create: yamlfile.Command(program + ` run --detach --name "$BELAY_KEY" --label belay.run="$BELAY_RUN" --network none --cap-add NET_ADMIN --cap-add SYS_PTRACE ` +
			`${BELAY_MEMORY:+--memory $((BELAY_MEMORY + 268435456))} ${BELAY_CPUS:+--cpus $BELAY_CPUS} --entrypoint sh -- "$BELAY_IMAGE" ` +
			`-c 'trap exit TERM; while :; do sleep 3600 & wait; done' >/dev/null && echo "$BELAY_KEY"`),
		Status:  yamlfile.Command(program + ` container inspect --format '{{.State.Status}}' "$BELAY_MACHINE"`),
		List:    yamlfile.Command(program + ` ps --all --filter label=belay.run --format '{{.Names}}'`),
		Destroy: yamlfile.Command(program + ` rm --force --volumes "$BELAY_MACHINE"`),
		Builder: program, Sandbox: belay.SandboxContainer, Dir: "/var/cache/belay",
	}
}

// Remotes returns the environments on other machines, by their names in lower case.
func (c Config) Remotes() map[string]Environment {
	all := map[string]Environment{"docker": containerEngine("docker"), "podman": containerEngine("podman")}
	for name, e := range c.Environments {
		name, e.Sandbox = strings.ToLower(name), belay.Sandbox(strings.ToLower(string(e.Sandbox)))
		// An entry that has a way in of its own, and makes no machine, owes the preset nothing.
		if preset := all[name]; e.SSH == "" && len(e.Hosts) == 0 && (e.Command == "" || e.Create != "") {
			e.Command, e.Builder, e.Sandbox, e.Dir = cmp.Or(e.Command, preset.Command), cmp.Or(e.Builder, preset.Builder), cmp.Or(e.Sandbox, preset.Sandbox), cmp.Or(e.Dir, preset.Dir)
			e.Create, e.Status, e.List, e.Destroy = cmp.Or(e.Create, preset.Create), cmp.Or(e.Status, preset.Status), cmp.Or(e.List, preset.List), cmp.Or(e.Destroy, preset.Destroy)
		}
		all[name] = e
	}
	return all
}

// EnvironmentNamed returns the name that an environment goes by. That of an entry may be typed in any case.
func (c Config) EnvironmentNamed(name string) string {
	if _, configured := c.Remotes()[strings.ToLower(name)]; configured {
		return strings.ToLower(name)
	}
	return name
}

// minTimeout leaves room for heartbeats.
const minTimeout = time.Second

func (e Environment) validate(name string) error {
	commands := []yamlfile.Command{e.Create, e.Status, e.List, e.Destroy}
	creates := slices.Max(commands) != ""
	switch {
	case name == "sandbox" || name == "local":
		return errors.New("that name is taken; choose another")
	case !step.ValidName(name):
		return errors.New(step.NameRule)
	case creates && slices.Contains(commands, ""):
		return errors.New("to make machines, it needs all of create, status, list and destroy")
	case len(e.Hosts) > 0 && (creates || e.SSH != "" || e.Command != ""):
		return errors.New("with hosts, it cannot have ssh, command or create too")
	case !creates && (e.Sandbox == belay.SandboxContainer || e.Image+e.Builder != ""):
		return errors.New("image, builder and `sandbox: container` are for machines that create makes")
	case !slices.Contains([]belay.Sandbox{"", belay.SandboxBubblewrap, belay.SandboxContainer, belay.SandboxNone}, e.Sandbox):
		return fmt.Errorf("sandbox must be %s, %s or %s", belay.SandboxBubblewrap, belay.SandboxContainer, belay.SandboxNone)
	case !slices.Contains([]string{"", "amd64", "arm64"}, e.Arch):
		return errors.New("arch must be amd64 or arm64")
	case e.Timeout != 0 && e.Timeout < minTimeout:
		return fmt.Errorf("timeout must be %s or more", minTimeout)
	}
	named := map[string]bool{}
	for _, h := range e.AllHosts() {
		switch {
		case (h.SSH == "") == (h.Command == ""):
			return errors.New("it, or each of its hosts, needs either ssh or command")
		case strings.HasPrefix(h.SSH, "-") || strings.ContainsAny(h.SSH, " \t\n"):
			return errors.New("ssh takes only a destination, like me@box or ssh://me@box:2222; put options under ssh_args")
		case h.Capacity < 0:
			return errors.New("a capacity cannot be negative")
		case named[h.Name]:
			return fmt.Errorf("it has the host %q twice", h.Name)
		}
		named[h.Name] = true
	}
	return nil
}
