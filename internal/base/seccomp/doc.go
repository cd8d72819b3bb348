// Package seccomp has Linux treat some system calls of a thread and its children specially. It is empty on other systems.
package seccomp
