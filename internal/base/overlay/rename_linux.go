package overlay

import (
	"cmp"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"sync"
	"time"

	"golang.org/x/sys/unix"
)

// amd64Rename is a system call that arm64 does not have.
const amd64Rename = 82

// HelpRenames lets the children of this thread, which must stay locked, rename the directories of the overlay at top.
//
// Without privilege, the kernel refuses that for any directory of the lower layer, with EXDEV. Few
// programs but mv expect that: git mv and Python's os.rename both fail. So this process
// does their renames of directories, and moves such a one to the upper layer first.
func HelpRenames(top string) error {
	numbers := []uint32{unix.SYS_RENAMEAT2, unix.SYS_RENAMEAT}
	if runtime.GOARCH == "amd64" {
		numbers = append(numbers, amd64Rename)
	}
	var mounted unix.Stat_t
	if err := unix.Stat(top, &mounted); err != nil {
		return err
	}
	l, err := intercept(numbers)
	if err == nil {
		go l.serve(renamer{mounted.Dev}.rename)
	}
	return err
}

// moving is held during the rename of a directory.
var moving sync.Mutex

// AwaitRenames returns once no directory is half moved, as one may be when its caller has been killed.
func AwaitRenames() {
	moving.Lock()
	defer moving.Unlock()
}

type renamer struct{ device uint64 }

func (r renamer) rename(c call) (done bool, _ error) {
	args := [5]uint64(c.args[:5])
	if cwd := int64(unix.AT_FDCWD); runtime.GOARCH == "amd64" && c.number == amd64Rename {
		args = [5]uint64{uint64(cwd), args[0], uint64(cwd), args[1], 0}
	} else if c.number == unix.SYS_RENAMEAT {
		args[4] = 0
	}
	fromPath, toPath, flags := c.path(int32(args[0]), args[1]), c.path(int32(args[2]), args[3]), uint(uint32(args[4]))
	swapsDir := flags&unix.RENAME_EXCHANGE != 0 && r.isDir(toPath)
	if !r.isDir(fromPath) && !swapsDir {
		return false, nil
	}
	// The caller's own directory may be one that moves.
	from, fromErr := openPlace(fromPath)
	defer from.close()
	to, toErr := openPlace(toPath)
	defer to.close()
	if cmp.Or(fromErr, toErr) != nil || !r.isDir(to.dir()+"/.") {
		return false, nil
	}
	moving.Lock()
	defer moving.Unlock()
	rename := func() error { return unix.Renameat2(from.parent, from.name, to.parent, to.name, flags) }
	if err := rename(); !errors.Is(err, unix.EXDEV) {
		return true, err
	}
	err := from.copyUp()
	if err == nil && swapsDir {
		err = to.copyUp()
	}
	if err != nil {
		return true, err
	}
	return true, rename()
}

// isDir reports whether a path names a directory of the overlay.
func (r renamer) isDir(path string) bool {
	var st unix.Stat_t
	return unix.Lstat(strings.TrimRight(path, "/"), &st) == nil && st.Mode&unix.S_IFMT == unix.S_IFDIR && st.Dev == r.device
}

// A place is a name in an open directory.
type place struct {
	parent int
	name   string
}

func openPlace(path string) (place, error) {
	dir, name := filepath.Split(strings.TrimRight(path, "/"))
	parent, err := unix.Open(dir, unix.O_PATH|unix.O_DIRECTORY|unix.O_CLOEXEC, 0)
	return place{parent, name}, err
}

func (p place) close()      { _ = unix.Close(p.parent) }
func (p place) dir() string { return fmt.Sprint("/proc/self/fd/", p.parent) }

// copyUp makes a directory anew, with all that it has, so that none of it is in the lower layer. Its open files stay open.
func (p place) copyUp() error {
	dir, aside := p.dir()+"/"+p.name, p.dir()+"/.belay-rename-"+rand.Text()
	if info, err := os.Lstat(dir); err != nil || !info.IsDir() {
		return err
	}
	if err := moveTree(dir, aside); err != nil {
		_ = moveTree(aside, dir) // which takes no more room
		return err
	}
	return unix.Rename(aside, dir)
}

// moveTree moves all that one directory has into another, which it makes like it, and removes the first.
func moveTree(from, to string) (err error) {
	info, err := os.Lstat(from)
	if err != nil {
		return err
	}
	_ = os.Mkdir(to, 0o700) // it may be there, and otherwise the next line fails
	if err := cmp.Or(os.Chmod(to, 0o700), os.Chmod(from, 0o700)); err != nil {
		return err
	}
	defer func() { err = cmp.Or(err, os.Chmod(to, info.Mode()), os.Chtimes(to, time.Time{}, info.ModTime())) }()
	entries, err := os.ReadDir(from)
	for i := 0; err == nil && i < len(entries); i++ {
		name := "/" + entries[i].Name()
		err = unix.Rename(from+name, to+name)
		if err != nil && !errors.Is(err, unix.EBUSY) && entries[i].IsDir() { // a busy one has something mounted on it
			err = moveTree(from+name, to+name)
		}
	}
	if err != nil {
		return err
	}
	return unix.Rmdir(from)
}
