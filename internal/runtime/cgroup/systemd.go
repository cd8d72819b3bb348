package cgroup

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/belay/belay/internal/base/hostenv"
)

// A manager is a systemd that gives this user scopes.
type manager struct {
	command, env []string
	// controllers names those that a scope gets. A user's often lack cpu.
	controllers []string
}

func (g *Group) useSystemd(l Limits) {
	m := findManager()
	if m.command == nil {
		return
	}
	g.Wrapper, g.Env = slices.Concat(m.command, properties(l), []string{"--"}), m.env
	g.Memory, g.CPUs = slices.Contains(m.controllers, "memory"), slices.Contains(m.controllers, "cpu")
}

func properties(l Limits) []string {
	all := []string{"--property=MemoryMax=" + strconv.FormatInt(l.Memory, 10), "--property=MemorySwapMax=0", "--property=TasksMax=" + strconv.Itoa(l.Tasks)}
	if l.CPUs > 0 {
		return append(all, fmt.Sprintf("--property=CPUQuota=%d%%", max(int(l.CPUs*100), 1)))
	}
	return append(all, "--property=CPUWeight=100")
}

// findManager tries a scope, once, and sees which controllers it has.
var findManager = sync.OnceValue(func() manager {
	program, err := exec.LookPath("systemd-run")
	if _, noV2 := os.Stat(filepath.Join(root, "cgroup.controllers")); err != nil || noV2 != nil {
		return manager{}
	}
	base := []string{program, "--scope", "--quiet", "--collect", "--no-ask-password", "--description=Belay workspace"}
	if os.Geteuid() != 0 {
		base = append(base, "--user")
	}
	// Later versions would expand variables in the command, and stop a whole scope when one process is
	// killed for memory. Earlier ones do neither, and refuse these options.
	const goOn, asItIs = "--property=OOMPolicy=continue", "--expand-environment=no"
	for _, options := range [][]string{{goOn, asItIs}, {goOn}, nil} {
		m := manager{command: slices.Concat(base, options), env: hostenv.Named([]string{"XDG_RUNTIME_DIR", "DBUS_SESSION_BUS_ADDRESS"})}
		if m.probe() == nil {
			return m
		}
	}
	return manager{}
})

func (m *manager) probe() error {
	ctx, cancel := context.WithTimeout(context.Background(), 5*time.Second)
	defer cancel()
	const script = `IFS=: read -r _ _ group < /proc/self/cgroup; read -r all < "/sys/fs/cgroup$group/cgroup.controllers"; echo $all`
	args := slices.Concat(m.command, properties(Limits{Memory: 1 << 30, Tasks: 64}), []string{"--", "/bin/sh"})
	cmd := exec.CommandContext(ctx, args[0], args[1:]...)
	cmd.Env, cmd.Stdin = m.env, strings.NewReader(script)
	listed, err := cmd.Output()
	m.controllers = strings.Fields(string(listed))
	return err
}
