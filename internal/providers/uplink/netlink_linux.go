package uplink

import (
	"context"
	"encoding/binary"
	"slices"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/belay/belay/internal/runtime/supervisor"
)

// A message is a request in netlink, the kernel's protocol for setting up a network.
// The libraries for it make their own sockets, and ours must come from inside the sandbox.
type message struct {
	kind, flags uint16
	body        []byte
}

func create(kind uint16, parts ...[]byte) message {
	return message{kind, unix.NLM_F_CREATE | unix.NLM_F_ACK, slices.Concat(parts...)}
}

func replace(kind uint16, parts ...[]byte) message {
	m := create(kind, parts...)
	m.flags |= unix.NLM_F_REPLACE
	return m
}

func attribute(kind uint16, value []byte) []byte {
	header := binary.NativeEndian.AppendUint16(binary.NativeEndian.AppendUint16(nil, uint16(unix.SizeofNlAttr+len(value))), kind)
	return slices.Concat(header, value, make([]byte, -len(value)&3))
}

func nested(kind uint16, attributes ...[]byte) []byte {
	return attribute(kind|unix.NLA_F_NESTED, slices.Concat(attributes...))
}

func number(kind uint16, n int32) []byte {
	return attribute(kind, binary.BigEndian.AppendUint32(nil, uint32(n)))
}

// sendNetlink sends messages to the kernel, and returns the first error in its answers.
func sendNetlink(ctx context.Context, network supervisor.Network, protocol int, messages []message) error {
	socket, err := network.Socket(ctx, unix.AF_NETLINK, unix.SOCK_RAW, protocol)
	if err != nil {
		return err
	}
	defer socket.Close()
	var packet []byte
	for i, m := range messages {
		header := unix.NlMsghdr{Len: uint32(unix.SizeofNlMsghdr + len(m.body)), Type: m.kind, Flags: unix.NLM_F_REQUEST | m.flags, Seq: uint32(i)}
		packet, _ = binary.Append(packet, binary.NativeEndian, header) // its size is fixed
		packet = append(packet, m.body...)
	}
	// With the address spelled out, the kernel asks for the privilege of the sender alone, and not of the socket's maker.
	fd := int(socket.Fd())
	if err := unix.Sendto(fd, packet, 0, &unix.SockaddrNetlink{Family: unix.AF_NETLINK}); err != nil {
		return err
	}
	// The kernel has answered by the time that the call returns.
	for buf := make([]byte, 8<<10); ; {
		n, _, err := unix.Recvfrom(fd, buf, unix.MSG_DONTWAIT)
		if err != nil {
			return nil // there are no more answers
		}
		answers, err := syscall.ParseNetlinkMessage(buf[:n])
		if err != nil {
			return err
		}
		for _, answer := range answers {
			if code := -int32(binary.NativeEndian.Uint32(answer.Data)); answer.Header.Type == unix.NLMSG_ERROR && code != 0 {
				return unix.Errno(code)
			}
		}
	}
}
