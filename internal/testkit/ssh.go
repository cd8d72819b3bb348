package testkit

import (
	"fmt"
	"net"
	"os"
	"os/exec"
	"os/user"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/belay/belay/internal/base/disk"
)

// SSH is Debian's sshd. For root it has one user, who exists only there and cannot see a test's files. Anyone else logs in as themselves.
type SSH struct {
	*Service
	// Home is a directory that its user can write to.
	Home string
	user string
	key  string
}

// StartSSH starts one.
func StartSSH(tb testing.TB) SSH {
	tb.Helper()
	const sshd = "/usr/sbin/sshd"
	NeedHeavy(tb, sshd, "ssh", "ssh-keygen", "unshare")
	home, err := os.MkdirTemp("", "far-") //nolint:usetesting // another user must be able to reach it
	Check(tb, err)
	tb.Cleanup(func() { Check(tb, disk.RemoveAll(home)) })
	me, err := user.Current()
	Check(tb, err)
	keys, port := tb.TempDir(), FreePort(tb)
	s := SSH{&Service{Address: "127.0.0.1:" + port, tb: tb, crash: syscall.SIGKILL}, home, me.Username, filepath.Join(keys, "id")}
	Shell(tb, keys, "ssh-keygen -qt ed25519 -N '' -f id; ssh-keygen -qt ed25519 -N '' -f host; cp id.pub "+home+"/authorized")
	start := fmt.Sprintf("exec %s -D -e -f /dev/null -p %s -h %s/host -o ListenAddress=127.0.0.1 -o AuthorizedKeysFile=%s/authorized -o StrictModes=no -o PidFile=none -o MaxStartups=100",
		sshd, port, keys, home)
	args := []string{"sh", "-ec", start}
	if os.Getuid() == 0 {
		const id = "54321"
		s.user = "far"
		Shell(tb, keys, "chown -R "+id+":"+id+" "+home+"; echo 'far:*:"+id+":"+id+"::"+home+":/bin/bash' | cat /etc/passwd - >passwd")
		args = []string{"unshare", "--mount", "sh", "-ec", "mount --bind " + keys + "/passwd /etc/passwd; mount -t tmpfs -o mode=755 run /run; mkdir /run/sshd; " + start}
	}
	s.command = func() *exec.Cmd { return exec.Command(args[0], args[1:]...) } //nolint:noctx // clean-ups need it
	s.ready = func() bool {
		conn, err := new(net.Dialer).DialContext(tb.Context(), "tcp", s.Address)
		return err == nil && conn.Close() == nil
	}
	serve(s.Service)
	return s
}

// Destination returns one for ssh, by way of an address that leads to the server.
func (s SSH) Destination(address string) string { return "ssh://" + s.user + "@" + address }

// Args returns the arguments with which ssh gets in.
func (s SSH) Args() []string {
	return []string{"-F", "/dev/null", "-i", s.key, "-o", "UserKnownHostsFile=/dev/null", "-o", "StrictHostKeyChecking=no", "-o", "LogLevel=error"}
}

// Entry returns the keys of an environment on the server, for a mapping in YAML's flow style.
func (s SSH) Entry(address string) string {
	return fmt.Sprintf("ssh: %q, ssh_args: [%s], dir: %s/belay", s.Destination(address), strings.Join(s.Args(), ", "), s.Home)
}
