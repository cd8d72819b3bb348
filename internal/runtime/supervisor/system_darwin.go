package supervisor

import (
	"os"

	"golang.org/x/sys/unix"
)

// openSelf opens the running executable, and returns the path to run it by.
func openSelf() (*os.File, string, error) {
	path, err := os.Executable()
	if err != nil {
		return nil, "", err
	}
	f, err := os.Open(path)
	return f, path, err
}

// becomeSupervisor does nothing: macOS gives every orphan to launchd.
func becomeSupervisor() error { return nil }

func pids() (all []int) {
	for _, p := range processes() {
		all = append(all, p.pid)
	}
	return all
}

// processes lists as our own the orphans that bear our mark.
func processes() []process {
	table, _ := unix.SysctlKinfoProcSlice("kern.proc.all")
	mark := os.Getenv(markVariable)
	var all []process
	for _, entry := range table {
		p := process{pid: int(entry.Proc.P_pid), parent: int(entry.Eproc.Ppid), name: unix.ByteSliceToString(entry.Proc.P_comm[:])}
		p.session, _ = unix.Getsid(p.pid)
		if p.parent == 1 && mark != "" && marked(p.pid, mark) {
			p.parent = os.Getpid()
		}
		all = append(all, p)
	}
	return all
}

// environment returns the NUL-separated variables that a process started with.
func environment(pid int) []byte {
	variables, _ := unix.SysctlRaw("kern.procargs2", pid)
	return variables
}

// On macOS only the number of processes is limited.

func proportional([]process) int64 { return 0 }
func killFirst(int, int)           {}
func keepToCPUs(int)               {}
func pretendOwnership()            {}
