package seccomp

import (
	"runtime"
	"unsafe"

	"golang.org/x/sys/unix"
)

// Filter has the kernel take an action on the calls with some numbers, and allow all others.
// It returns a descriptor if the flags ask for a listener.
func Filter(numbers []uint32, action uint32, flags uintptr) (fd uintptr, _ error) {
	arch := uint32(unix.AUDIT_ARCH_AARCH64)
	if runtime.GOARCH == "amd64" {
		arch = unix.AUDIT_ARCH_X86_64
	}
	const load, equals, numberOffset, archOffset = unix.BPF_LD | unix.BPF_W | unix.BPF_ABS, unix.BPF_JMP | unix.BPF_JEQ | unix.BPF_K, 0, 4
	filter := []unix.SockFilter{{Code: load, K: archOffset}, {Code: equals, K: arch, Jf: uint8(len(numbers) + 1)}, {Code: load, K: numberOffset}}
	for i, number := range numbers {
		filter = append(filter, unix.SockFilter{Code: equals, K: number, Jt: uint8(len(numbers) - i)})
	}
	filter = append(filter, unix.SockFilter{Code: unix.BPF_RET, K: unix.SECCOMP_RET_ALLOW}, unix.SockFilter{Code: unix.BPF_RET, K: action})
	program := unix.SockFprog{Len: uint16(len(filter)), Filter: &filter[0]}
	fd, _, errno := unix.Syscall(unix.SYS_SECCOMP, unix.SECCOMP_SET_MODE_FILTER, flags, uintptr(unsafe.Pointer(&program)))
	if errno != 0 {
		return 0, errno
	}
	return fd, nil
}
