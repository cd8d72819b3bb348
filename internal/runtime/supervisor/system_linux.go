package supervisor

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"os"
	"runtime"
	"strconv"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/belay/belay/internal/base/seccomp"
)

// openSelf opens the running executable, even if it has been deleted or
// replaced, and returns the path by which a child that inherits it can run it.
func openSelf() (*os.File, string, error) {
	f, err := os.Open("/proc/self/exe")
	return f, "/proc/self/fd/" + strconv.Itoa(selfFD), err
}

// becomeSupervisor adopts orphans, and keeps commands away from this process's
// pipes and executable in /proc.
func becomeSupervisor() error {
	_ = os.WriteFile("/proc/self/comm", []byte("belay-superv"), 0) // only a label for ps
	killFirst(os.Getpid(), supervisorOOMScore)
	const setChildSubreaper = 36
	for option, value := range map[uintptr]uintptr{setChildSubreaper: 1, syscall.PR_SET_DUMPABLE: 0} {
		if _, _, errno := syscall.RawSyscall(syscall.SYS_PRCTL, option, value, 0); errno != 0 {
			return fmt.Errorf("prctl: %w", errno)
		}
	}
	return nil
}

func pids() (all []int) {
	entries, _ := os.ReadDir("/proc")
	for _, entry := range entries {
		if pid, err := strconv.Atoi(entry.Name()); err == nil {
			all = append(all, pid)
		}
	}
	return all
}

func processes() []process {
	var all []process
	for _, pid := range pids() {
		// The line is "pid (name) state parent group session ...", and the name
		// can hold anything.
		stat, _ := os.ReadFile("/proc/" + strconv.Itoa(pid) + "/stat")
		head, rest := stat[:max(0, bytes.LastIndexByte(stat, ')'))], stat[bytes.LastIndexByte(stat, ')')+1:]
		if fields := bytes.Fields(rest); len(fields) > 21 {
			_, name, _ := bytes.Cut(head, []byte("("))
			parent, _ := strconv.Atoi(string(fields[1]))
			session, _ := strconv.Atoi(string(fields[3]))
			pages, _ := strconv.ParseInt(string(fields[21]), 10, 64)
			all = append(all, process{pid, parent, session, string(name), pages * int64(os.Getpagesize())})
		}
	}
	return all
}

// environment returns the NUL-separated variables that a process started with.
func environment(pid int) []byte {
	variables, _ := os.ReadFile("/proc/" + strconv.Itoa(pid) + "/environ")
	return variables
}

// proportional returns the memory of some processes, with what they share counted once.
func proportional(ps []process) (total int64) {
	for _, p := range ps {
		summary, _ := os.ReadFile("/proc/" + strconv.Itoa(p.pid) + "/smaps_rollup")
		_, rest, _ := bytes.Cut(summary, []byte("\nPss:"))
		kib := p.resident >> 10 // stays for a process that cannot be looked into
		_, _ = fmt.Sscan(string(rest), &kib)
		total += kib << 10
	}
	return total
}

// killFirst moves a process up the kernel's list of those to kill when memory runs out.
func killFirst(pid, score int) {
	_ = os.WriteFile("/proc/"+strconv.Itoa(pid)+"/oom_score_adj", []byte(strconv.Itoa(score)), 0) // it may have exited
}

// keepToCPUs has this thread and its children use only n processors. Runs get different ones by chance.
func keepToCPUs(n int) {
	var usable, chosen unix.CPUSet
	_ = unix.SchedGetaffinity(0, &usable)
	for _, cpu := range rand.Perm(1024) {
		if usable.IsSet(cpu) && chosen.Count() < n {
			chosen.Set(cpu)
		}
	}
	_ = unix.SchedSetaffinity(0, &chosen) // an empty set is refused, and leaves all
}

// pretendOwnership has the kernel skip the system calls that change an owner, for this thread and its children.
func pretendOwnership() {
	skipped := []uint32{
		unix.SYS_FCHOWN, unix.SYS_FCHOWNAT, unix.SYS_SETGROUPS,
		unix.SYS_SETUID, unix.SYS_SETREUID, unix.SYS_SETRESUID, unix.SYS_SETGID, unix.SYS_SETREGID, unix.SYS_SETRESGID,
	}
	if runtime.GOARCH == "amd64" {
		const chown, lchown = 92, 94 // which arm64 does not have
		skipped = append(skipped, chown, lchown)
	}
	// Without the filter, those calls fail and say so.
	_, _ = seccomp.Filter(skipped, unix.SECCOMP_RET_ERRNO, 0)
}
