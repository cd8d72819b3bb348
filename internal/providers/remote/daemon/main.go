// Package daemon is the side of a remote workspace that runs on the other machine.
//
// A daemon serves one workspace over one link. It outlives the connections that carry the link, each of
// which reaches it through a process that only passes bytes to its socket. When the link has been silent for its
// timeout, or another daemon takes the workspace, it ends the workspace's processes and exits.
package daemon

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"github.com/belay/belay/internal/base/digest"
	"github.com/belay/belay/internal/base/disk"
	"github.com/belay/belay/internal/providers/remote/protocol"
)

// serveCommand is how the program runs itself as the daemon: KEY TOKEN TIMEOUT, with the listener as its fourth file.
const serveCommand = "serve"

// Main runs one of the commands that package protocol names.
func Main(args []string) error {
	if len(args) < 2 || !filepath.IsLocal(args[1]) || strings.Contains(args[1], "/") {
		return errors.New("this program is for belay to run on other machines; keep it beside belay")
	}
	if args[0] == protocol.Install {
		if err := install(args[1]); err != nil {
			return err
		}
		return syscall.Exec(args[1], args[1:], os.Environ())
	}
	top, err := os.Getwd()
	if err == nil {
		top, err = filepath.EvalSymlinks(top)
	}
	if err != nil {
		return err
	}
	dir := layout{top, args[1]}
	switch command, args := args[0], args[2:]; {
	case command == protocol.Start && len(args) == 2:
		if err := start(dir, args[0], args[1]); err != nil {
			return err
		}
		return attach(dir.socket(args[0]))
	case command == protocol.Attach && len(args) == 1:
		return attach(dir.socket(args[0]))
	case command == serveCommand && len(args) == 2:
		timeout, err := time.ParseDuration(args[1])
		if err != nil {
			return err
		}
		return serve(dir, args[0], timeout)
	case command == protocol.Remove:
		if err := remove(dir); err != nil {
			return err
		}
		_, err := fmt.Println(protocol.Ready)
		return err
	}
	return fmt.Errorf("unknown command %q", args[0])
}

// install gives this copy of the program its name, which ends in the start of its hash.
func install(name string) error {
	content, err := os.ReadFile(os.Args[0])
	if err != nil {
		return err
	}
	if _, hash, _ := strings.Cut(name, "-"); !strings.HasPrefix(digest.Of(content).String(), hash) {
		return errors.Join(errors.New("the program was changed on its way here; the command must pass bytes as they are, with no terminal"), os.Remove(os.Args[0]))
	}
	return disk.Rename(os.Args[0], name)
}

// start starts a daemon, which listens before this returns.
func start(dir layout, token, timeout string) error {
	if err := cmp.Or(os.MkdirAll(dir.workspace(), 0o700), os.WriteFile(dir.workspace("key"), []byte(dir.key), 0o600)); err != nil {
		return err
	}
	listener, err := net.ListenUnix("unix", &net.UnixAddr{Name: dir.socket(token)})
	if err != nil {
		return err
	}
	listener.SetUnlinkOnClose(false)
	defer listener.Close()
	socket, socketErr := listener.File()
	log, logErr := os.Create(dir.workspace("daemon.log"))
	self, err := os.Executable()
	if err := cmp.Or(socketErr, logErr, err); err != nil {
		return err
	}
	defer socket.Close()
	defer log.Close()
	cmd := exec.Command(self, serveCommand, dir.key, token, timeout) //nolint:noctx // it outlives this process
	cmd.Stderr, cmd.ExtraFiles, cmd.SysProcAttr = log, []*os.File{socket}, &syscall.SysProcAttr{Setsid: true}
	return cmd.Start()
}

// attach joins standard input and output to a daemon, until either side ends.
func attach(socket string) error {
	conn, err := net.DialUnix("unix", nil, &net.UnixAddr{Name: socket})
	if err != nil {
		_, err := fmt.Println(protocol.Gone)
		return err
	}
	fmt.Println(protocol.Ready)
	ended := make(chan struct{}, 2)
	pass := func(to io.Writer, from io.Reader) {
		_, _ = io.Copy(to, from) // the link makes up for whatever is lost
		ended <- struct{}{}
	}
	go pass(conn, os.Stdin)
	go pass(os.Stdout, conn)
	<-ended
	return nil
}
