// Package overlay mounts Linux's overlay file system without any privilege.
//
// Such a mount exists only in a user and a mount namespace of its own. A Go program
// cannot enter those, so it reaches the files through /proc, and starts commands there with nsenter.
package overlay

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"

	"github.com/belay/belay/internal/base/disk"
	"github.com/belay/belay/internal/base/text"
)

// Layers names the directories of an overlay, by paths from one directory that have no comma or colon.
type Layers struct {
	// Lower is only read. Changes go to Upper, and Work is the kernel's own.
	Lower, Upper, Work string
	// At is where the files appear.
	At string
}

// A Mount lasts until it is closed and its commands have ended.
type Mount struct {
	// The first two are the namespaces, and dir is the layers' directory as it is in those.
	user, mounts, dir *os.File
	at                string
}

// mountScript stays alive until its namespaces have been opened. With volatile, unmounting does not sync the whole disk.
// With the last two options, the upper layer can go onto a new copy of the lower.
const mountScript = `mount -n -t overlay -o "userxattr,volatile,index=off,xino=off,$0" overlay "$1" && echo && read -r _`

// Open mounts the layers in dir, and makes those that are missing. After a power cut, the upper one may have lost what was written last.
func Open(ctx context.Context, dir string, l Layers) (*Mount, error) {
	err := disk.RemoveAll(filepath.Join(dir, l.Work))
	for _, name := range []string{l.Upper, l.Work, l.At} {
		err = cmp.Or(err, os.MkdirAll(filepath.Join(dir, name), 0o777))
	}
	options := fmt.Sprintf("lowerdir=%s,upperdir=%s,workdir=%s", l.Lower, l.Upper, l.Work)
	cmd := exec.CommandContext(ctx, "unshare", "--user", "--map-root-user", "--mount", "--propagation", "unchanged", "sh", "-c", mountScript, options, l.At)
	var stderr bytes.Buffer
	cmd.Dir, cmd.Stderr = dir, &stderr
	stdin, stdinErr := cmd.StdinPipe()
	stdout, stdoutErr := cmd.StdoutPipe()
	if err := cmp.Or(err, stdinErr, stdoutErr); err != nil {
		return nil, err
	}
	if err := cmd.Start(); err != nil {
		return nil, fmt.Errorf("mount an overlay: %w", err)
	}
	m := &Mount{at: l.At}
	if _, err = stdout.Read(make([]byte, 1)); err == nil {
		err = m.hold(fmt.Sprint("/proc/", cmd.Process.Pid))
	}
	_, _ = stdin.Close(), cmd.Wait() // it ends with an error, for want of a line
	if err != nil {
		m.Close()
		return nil, fmt.Errorf("mount an overlay: %s", cmp.Or(text.Line(stderr.String(), 300), err.Error()))
	}
	return m, nil
}

func (m *Mount) hold(process string) error {
	var errs [3]error
	m.user, errs[0] = os.Open(process + "/ns/user")
	m.mounts, errs[1] = os.Open(process + "/ns/mnt")
	m.dir, errs[2] = os.Open(process + "/cwd")
	return cmp.Or(errs[:]...)
}

func pathOf(f *os.File) string { return fmt.Sprintf("/proc/%d/fd/%d", os.Getpid(), f.Fd()) }

// Path returns where this process finds the files. It has a link that must not be resolved as text; see [RealPath].
func (m *Mount) Path() string { return filepath.Join(pathOf(m.dir), m.at) }

// Wrapper returns the start of a command line, whose rest finds the files where they were mounted.
func (m *Mount) Wrapper() []string {
	return []string{"nsenter", "--user=" + pathOf(m.user), "--mount=" + pathOf(m.mounts), "--preserve-credentials"}
}

// Close lets go of the mount.
func (m *Mount) Close() {
	_, _, _ = m.dir.Close(), m.mounts.Close(), m.user.Close() // nothing was written to them
}

// checkScript does what needs more of a file system than mounting does.
const checkScript = `cd "$0" && echo more >> dir/file && rm -r dir && mkdir dir && test ! -e dir/file`

// Check returns an error unless overlays work in a directory, with [HelpRenames].
func Check(ctx context.Context, parent string) error {
	if err := checkRenames(); err != nil {
		return err
	}
	dir, err := os.MkdirTemp(parent, "check-")
	if err != nil {
		return err
	}
	defer disk.RemoveAll(dir) //nolint:errcheck // it is small, and lies in a cache
	if err := cmp.Or(os.MkdirAll(dir+"/lower/dir", 0o700), os.WriteFile(dir+"/lower/dir/file", nil, 0o600)); err != nil {
		return err
	}
	m, err := Open(ctx, dir, Layers{"lower", "upper", "work", "files"})
	if err != nil {
		return err
	}
	defer m.Close()
	args := append(m.Wrapper(), "sh", "-c", checkScript, dir+"/files")
	if output, err := exec.CommandContext(ctx, args[0], args[1:]...).CombinedOutput(); err != nil {
		return fmt.Errorf("use an overlay: %s", cmp.Or(text.Line(string(output), 300), err.Error()))
	}
	return nil
}
