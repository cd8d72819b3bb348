package daemon

import (
	"context"
	"errors"
	"os"
	"syscall"
	"time"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/files/snapshot"
	"github.com/belay/belay/internal/providers/local"
)

// exitTimeout is how long a daemon has to end its processes, before it is killed.
const exitTimeout = 15 * time.Second

// takeOver ends the daemon that has a workspace, if any, and returns the lock that makes it this process's.
// It is a record lock, because the kernel says who holds one of those.
func takeOver(dir layout) (*os.File, error) {
	f, err := os.OpenFile(dir.workspace("daemon.lock"), os.O_RDWR|os.O_CREATE, 0o600)
	if err != nil {
		return nil, err
	}
	for began := time.Now(); ; time.Sleep(10 * time.Millisecond) {
		lock := syscall.Flock_t{Type: syscall.F_WRLCK}
		err := syscall.FcntlFlock(f.Fd(), syscall.F_SETLK, &lock)
		if err == nil {
			return f, nil
		}
		if !errors.Is(err, syscall.EAGAIN) && !errors.Is(err, syscall.EACCES) || time.Since(began) > 2*exitTimeout {
			return nil, errors.Join(errors.New("take the workspace from its last supervisor"), err, f.Close())
		}
		if syscall.FcntlFlock(f.Fd(), syscall.F_GETLK, &lock) != nil || lock.Type == syscall.F_UNLCK || lock.Pid <= 0 {
			continue
		}
		signal := syscall.SIGTERM
		if time.Since(began) > exitTimeout {
			signal = syscall.SIGKILL
		}
		_, _ = syscall.Kill(int(lock.Pid), signal), syscall.Kill(int(lock.Pid), syscall.SIGCONT) // it may have just ended
	}
}

// endLeftovers ends the processes of a daemon that was killed, as opening its workspace does.
func endLeftovers(dir layout) error {
	ctx, cancel := context.WithTimeout(context.Background(), exitTimeout)
	defer cancel()
	w, err := local.Environment{}.Open(ctx, belay.WorkspaceSpec{Files: snapshot.Open(nil, dir.workspace("files"), snapshot.Options{}), Scratch: dir.workspace("scratch")})
	if err != nil {
		return err
	}
	return w.Close()
}

// isWiped reports whether a workspace has been deleted under the holder of its lock. What
// is left of its files must then never become a snapshot, and another daemon could take it unopposed.
func isWiped(lock *os.File) bool {
	held, heldErr := lock.Stat()
	named, err := os.Stat(lock.Name())
	return heldErr != nil || err != nil || !os.SameFile(held, named)
}
