package overlay

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"os"
	"runtime"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/belay/belay/internal/base/seccomp"
)

// A call is a system call that waits for an answer. It is the kernel's struct seccomp_notif.
type call struct {
	id     uint64
	pid, _ uint32
	number int32
	_      uint32
	_      uint64
	args   [6]uint64
}

// An answer is the kernel's struct seccomp_notif_resp.
type answer struct {
	id    uint64
	_     int64
	errno int32
	flags uint32
}

// A listener receives the system calls that a filter has stopped.
type listener uintptr

// intercept stops some system calls of this thread and its children, which must have no_new_privs set.
func intercept(numbers []uint32) (listener, error) {
	// Once a call has been received, no signal may make it start again.
	const flags = unix.SECCOMP_FILTER_FLAG_NEW_LISTENER | unix.SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV
	fd, err := seccomp.Filter(numbers, unix.SECCOMP_RET_USER_NOTIF, flags)
	if err != nil {
		return 0, fmt.Errorf("intercept renames, which takes Linux 5.19: %w", err)
	}
	return listener(fd), nil
}

// serve answers each call with what do returns. If that has not done it, the kernel does.
func (l listener) serve(do func(call) (done bool, _ error)) {
	for {
		var c call
		if _, _, errno := unix.Syscall(unix.SYS_IOCTL, uintptr(l), unix.SECCOMP_IOCTL_NOTIF_RECV, uintptr(unsafe.Pointer(&c))); errno != 0 {
			continue // a signal has come, to the caller or to us
		}
		go func() {
			a := answer{id: c.id}
			if done, err := do(c); !done {
				a.flags = unix.SECCOMP_USER_NOTIF_FLAG_CONTINUE
			} else if err != nil {
				errno, _ := errors.AsType[unix.Errno](err)
				a.errno = -int32(cmp.Or(errno, unix.EIO))
			}
			_, _, _ = unix.Syscall(unix.SYS_IOCTL, uintptr(l), unix.SECCOMP_IOCTL_NOTIF_SEND, uintptr(unsafe.Pointer(&a))) // the caller may have been killed
		}()
	}
}

// text returns the string that the caller has at an address, or "".
func (c call) text(address uint64) string {
	buf := make([]byte, unix.PathMax)
	// A piece that runs into unmapped memory is not read at all.
	first := min(len(buf), os.Getpagesize()-int(address%uint64(os.Getpagesize())))
	pieces := []unix.RemoteIovec{{Base: uintptr(address), Len: first}, {Base: uintptr(address) + uintptr(first), Len: len(buf) - first}}
	into := unix.Iovec{Base: &buf[0]}
	into.SetLen(len(buf))
	n, _ := unix.ProcessVMReadv(int(c.pid), []unix.Iovec{into}, pieces, 0)
	if found, _, ended := bytes.Cut(buf[:max(n, 0)], []byte{0}); ended {
		return string(found)
	}
	return ""
}

// path returns the path by which this process finds what the caller names, or "".
func (c call) path(dir int32, address uint64) string {
	switch name := c.text(address); {
	case name == "":
		return ""
	case name[0] == '/':
		return fmt.Sprintf("/proc/%d/root%s", c.pid, name)
	case dir == unix.AT_FDCWD:
		return fmt.Sprintf("/proc/%d/cwd/%s", c.pid, name)
	default:
		return fmt.Sprintf("/proc/%d/fd/%d/%s", c.pid, dir, name)
	}
}

// checkRenames tries a filter on a thread that then ends.
func checkRenames() error {
	result := make(chan error)
	go func() {
		runtime.LockOSThread()
		_ = unix.Prctl(unix.PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) // if this fails, so does the filter
		l, err := intercept(nil)
		if err == nil {
			err = unix.Close(int(l))
		}
		result <- err
	}()
	return <-result
}
