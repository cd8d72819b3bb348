// Package container runs commands in the container that this process is root in, which was made for one run.
//
// The container is the sandbox. It must have no network device, so that commands reach the network
// only through the proxy. They run as the user of its first process, who is the image's.
package container

import (
	"cmp"
	"context"
	"net"
	"os"
	"os/user"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/base/git"
	"github.com/belay/belay/internal/base/hostenv"
	"github.com/belay/belay/internal/providers/local"
	"github.com/belay/belay/internal/providers/uplink"
	"github.com/belay/belay/internal/runtime/supervisor"
)

// Check returns an error if this process is not in such a container.
func Check() error {
	if os.Getuid() != 0 {
		return belay.Invalid("`sandbox: container` needs a command that enters the container as root")
	}
	devices, err := net.Interfaces()
	for _, device := range devices {
		if device.Flags&net.FlagUp != 0 && device.Flags&net.FlagLoopback == 0 {
			return belay.Invalid("`sandbox: container` needs a container with no network, and this one has %s", device.Name)
		}
	}
	return err
}

// User returns who commands are.
func User() (*syscall.Credential, error) {
	status, err := os.ReadFile("/proc/1/status")
	if err != nil {
		return nil, err
	}
	ids := func(key string) (all []uint32) {
		_, rest, _ := strings.Cut(string(status), "\n"+key+":")
		line, _, _ := strings.Cut(rest, "\n")
		for field := range strings.FieldsSeq(line) {
			id, _ := strconv.ParseUint(field, 10, 32) // the kernel wrote it
			all = append(all, uint32(id))
		}
		return all
	}
	return &syscall.Credential{Uid: ids("Uid")[0], Gid: ids("Gid")[0], Groups: ids("Groups")}, nil
}

// Account returns a user's name and home.
func Account(of *syscall.Credential) *user.User {
	account, err := user.LookupId(strconv.Itoa(int(of.Uid)))
	if err != nil || account.HomeDir == "" || account.HomeDir == "/" {
		return &user.User{Username: "belay", HomeDir: "/home/belay"}
	}
	return account
}

// Open opens a workspace whose files are at the spec's Path.
func Open(ctx context.Context, spec belay.WorkspaceSpec, as *syscall.Credential) (belay.Workspace, error) {
	account := Account(as)
	// The container's own variables are the image's, and those of root.
	env := slices.Concat(git.Anonymous.Variables(), hostenv.Env(os.Environ()).Without("TERM", "PWD", "OLDPWD"), spec.Env,
		[]string{"HOME=" + account.HomeDir, "USER=" + account.Username, "LOGNAME=" + account.Username})
	bundle, _ := os.ReadFile(uplink.SystemBundle) // an image need not have one
	files, env, err := uplink.Settings(spec, env, string(bundle))
	for path, content := range files {
		err = cmp.Or(err, os.MkdirAll(filepath.Dir(path), 0o755), os.WriteFile(path, []byte(content), 0o644))
	}
	if _, missing := os.Stat(account.HomeDir); missing != nil {
		err = cmp.Or(err, MakeDir(account.HomeDir, as))
	}
	if err := cmp.Or(err, MakeDir(spec.Path, as)); err != nil {
		return nil, err
	}
	spec.Env = env
	return local.Environment{Adjust: func(l *supervisor.Launch) {
		l.Root, l.User = "", as
		l.Connect = func(ctx context.Context, network supervisor.Network) (func(), error) {
			return uplink.Connect(ctx, network, spec)
		}
	}}.Open(ctx, spec)
}

// MakeDir makes a directory that belongs to a user, who can get to it even if it lies in /root.
func MakeDir(path string, owner *syscall.Credential) error {
	err := cmp.Or(os.MkdirAll(path, 0o755), os.Chown(path, int(owner.Uid), int(owner.Gid)))
	for above := filepath.Dir(path); err == nil && above != "/" && owner.Uid != 0; above = filepath.Dir(above) {
		if info, statErr := os.Stat(above); statErr == nil && info.Mode()&0o001 == 0 {
			err = os.Chmod(above, info.Mode()|0o001)
		}
	}
	return err
}
