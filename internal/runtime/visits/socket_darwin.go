package visits

import "net"

// atSocket calls use with the address of a socket.
func atSocket[T *net.UnixConn | *net.UnixListener](path string, use func(*net.UnixAddr) (T, error)) (T, error) {
	return use(&net.UnixAddr{Net: "unix", Name: path})
}
