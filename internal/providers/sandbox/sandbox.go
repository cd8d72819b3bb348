// Package sandbox runs commands under bubblewrap.
//
// A command sees the workspace at the path of the user's directory, and the
// system and the user's toolchains read-only. It sees no other file of the
// user's, no other process, and no network but what a proxy lets through.
package sandbox

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/files/workdir"
	"github.com/belay/belay/internal/providers/uplink"
	"github.com/belay/belay/internal/runtime/supervisor"
)

// Environment is the environment named "sandbox".
type Environment struct {
	// Hidden is a directory that must stay out of sight even if it lies in one
	// that is shown: Belay's home.
	Hidden string
}

// Capabilities implements [belay.Environment].
func (Environment) Capabilities() belay.Capabilities {
	return belay.Capabilities{Isolated: true, Network: true, Images: true, Mounts: true, Proxy: true, Hides: true, Resources: true}
}

// TakesOverlays implements [workdir.Environment].
func (Environment) TakesOverlays() {}

// isolation works with bubblewrap 0.6 and later. Every process dies with the
// worker only given both a PID namespace and --die-with-parent.
var isolation = []string{"--unshare-all", "--unshare-user", "--die-with-parent", "--as-pid-1", "--cap-drop", "ALL", "--clearenv"}

// Check implements [belay.Environment]. It runs bubblewrap, because some
// systems have it installed and forbid the namespaces that it needs.
func (Environment) Check(ctx context.Context) error {
	bwrap, err := findBubblewrap()
	if err != nil {
		return err
	}
	args := slices.Concat(isolation, currentUser().args(), append(kernelMounts(), systemMounts()...).args(), []string{"/bin/sh", "-c", ":"})
	if output, err := exec.CommandContext(ctx, bwrap, args...).CombinedOutput(); err != nil {
		resolved, _ := filepath.EvalSymlinks(bwrap)
		return fmt.Errorf("bubblewrap cannot create user namespaces (%w: %s); %s", err, bytes.TrimSpace(output), allowNamespaces(os.DirFS("/proc/sys"), resolved, string(output)))
	}
	return nil
}

func findBubblewrap() (string, error) {
	if runtime.GOOS != "linux" {
		return "", errors.New("the sandbox needs bubblewrap, which runs only on Linux; use a Linux machine")
	}
	path, err := exec.LookPath("bwrap")
	if err != nil {
		return "", errors.New("bubblewrap is not installed; install it (apt install bubblewrap, dnf install bubblewrap)")
	}
	return path, nil
}

// Open implements [belay.Environment].
func (e Environment) Open(ctx context.Context, spec belay.WorkspaceSpec) (belay.Workspace, error) {
	return supervisor.OpenIsolated(ctx, spec, func() (supervisor.Launch, error) { return e.launch(spec) })
}

func (e Environment) launch(spec belay.WorkspaceSpec) (supervisor.Launch, error) {
	bwrap, err := findBubblewrap()
	if err != nil {
		return supervisor.Launch{}, err
	}
	v, err := newView(spec, e.Hidden)
	if err == nil {
		err = v.mounts.prepare(v.owns)
	}
	if err != nil {
		return supervisor.Launch{}, err
	}
	covers, err := v.mounts.denied(spec.Hidden)
	if !spec.WritableRoot {
		covers = append(covers, "--remount-ro", "/")
	}
	l := supervisor.Launch{
		Dir: filepath.Join(spec.Path, spec.WorkDir), Env: v.env, PretendOwnership: spec.WritableRoot,
		Connect: func(ctx context.Context, network supervisor.Network) (func(), error) {
			return uplink.Connect(ctx, network, spec)
		},
	}
	if files, ok := spec.Files.(*workdir.Dir); ok {
		var path string
		l.Wrapper, path = files.Enter()
		v.mounts.replace(files.Dir(), path)
	}
	if l.Wrapper != nil {
		l.Overlay = spec.Path
	}
	l.Wrapper = slices.Concat(l.Wrapper, []string{bwrap}, isolation, v.user.args(), v.mounts.args(), covers, v.loader)
	return l, err
}

// allowNamespaces says how to let bubblewrap make user namespaces, given the
// kernel's settings in /proc/sys and what bubblewrap has said.
func allowNamespaces(settings fs.FS, bwrap, stderr string) string {
	is := func(name, value string) bool {
		found, _ := fs.ReadFile(settings, name)
		return strings.TrimSpace(string(found)) == value
	}
	set := func(setting string) string {
		return fmt.Sprintf("allow them with: echo %s | sudo tee /etc/sysctl.d/60-userns.conf && sudo sysctl --system", setting)
	}
	switch {
	case is("kernel/unprivileged_userns_clone", "0"):
		return set("kernel.unprivileged_userns_clone=1")
	case is("user/max_user_namespaces", "0"):
		return set("user.max_user_namespaces=15000")
	case is("kernel/apparmor_restrict_unprivileged_userns", "1"), strings.Contains(stderr, "RTM_NEWADDR"), strings.Contains(stderr, "uid map"):
		return fmt.Sprintf("AppArmor keeps it from them, so give it a profile with: "+
			"echo 'abi <abi/4.0>, profile bwrap %s flags=(unconfined) { userns, }' | sudo tee /etc/apparmor.d/bwrap && sudo apparmor_parser -r /etc/apparmor.d/bwrap", bwrap)
	}
	return "in a container, allow them with: --security-opt seccomp=unconfined --security-opt apparmor=unconfined --security-opt systempaths=unconfined"
}
