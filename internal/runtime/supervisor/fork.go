package supervisor

import (
	"math/rand/v2"
	"os"
	"runtime"
	"sync"
	"syscall"

	"github.com/belay/belay/internal/base/overlay"
)

// A forker starts every command from one thread. A child inherits the cgroups and the processors of
// the thread that forks it, so commands are limited from their first instruction, and the supervisor is not.
type forker chan func()

func newForker(s settings) (forker, error) {
	f, ready := make(forker), make(chan error)
	go func() {
		runtime.LockOSThread()
		for fd := firstCgroupFD; fd < firstCgroupFD+s.Cgroups; fd++ {
			_, _ = syscall.Write(fd, []byte("0")) // the worker has checked that it may
			_ = syscall.Close(fd)
		}
		if s.Limits.CPUs > 0 {
			keepToCPUs(s.Limits.CPUs)
		}
		if s.PretendOwnership {
			pretendOwnership()
		}
		if s.Overlay != "" {
			ready <- overlay.HelpRenames(s.Overlay)
		}
		close(ready)
		for do := range f {
			do()
		}
	}()
	return f, <-ready
}

func (f forker) forkExec(program string, args []string, attr *syscall.ProcAttr) (pid int, err error) {
	done := make(chan struct{})
	f <- func() {
		defer close(done)
		if pid, err = syscall.ForkExec(program, args, attr); err == nil {
			killFirst(pid, commandOOMScore)
		}
	}
	<-done
	return pid, err
}

// When memory runs out, the kernel kills commands first, then supervisors, and only then the worker.
const (
	commandOOMScore    = 1000
	supervisorOOMScore = 300
)

// skipPIDs uses up some process ids of a sandbox, once. Each sandbox counts from 1, so the lock file
// that a killed database has left would often name a live process, and keep it from starting again.
var skipPIDs = sync.OnceFunc(func() {
	if os.Getpid() != 1 {
		return
	}
	for range 32 + rand.N(256) {
		ended := make(chan struct{})
		go func() {
			runtime.LockOSThread() // so the thread ends with the goroutine, and the next has a new id
			close(ended)
		}()
		<-ended
	}
})
