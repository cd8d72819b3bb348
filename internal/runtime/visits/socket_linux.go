package visits

import (
	"fmt"
	"net"
	"os"
	"path/filepath"
)

// atSocket calls use with the address of a socket. An address has room for only 107 bytes, so it names the directory by its descriptor.
func atSocket[T *net.UnixConn | *net.UnixListener](path string, use func(*net.UnixAddr) (T, error)) (T, error) {
	dir, err := os.Open(filepath.Dir(path))
	if err != nil {
		return nil, err
	}
	defer dir.Close()
	return use(&net.UnixAddr{Net: "unix", Name: fmt.Sprintf("/proc/self/fd/%d/%s", dir.Fd(), filepath.Base(path))})
}
