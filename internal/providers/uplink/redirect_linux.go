package uplink

import (
	"context"
	"encoding/binary"
	"fmt"
	"net"
	"net/netip"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/belay/belay/internal/runtime/supervisor"
)

// loopbackDevice is the index that Linux gives lo.
const loopbackDevice = 1

// redirect has the kernel send a sandbox's outgoing TCP connections to a port of its loopback. It does what these would:
//
//	ip address replace 198.18.0.1/32 dev lo
//	ip route replace default dev lo
//	nft add table belay
//	nft add chain belay out '{ type nat hook output priority -100; }'
//	nft flush chain belay out
//	nft add rule belay out ip protocol tcp ip daddr != 127.0.0.0/8 ip daddr != 198.18.0.1 redirect to :PORT
//
// They are no fence. With or without them, no packet has a device to leave by.
func redirect(ctx context.Context, network supervisor.Network, port uint16) error {
	if err := sendNetlink(ctx, network, unix.NETLINK_ROUTE, defaultRoute()); err != nil {
		return fmt.Errorf("add a route: %w", err)
	}
	if err := sendNetlink(ctx, network, unix.NETLINK_NETFILTER, redirectRule(port)); err != nil {
		return fmt.Errorf("add a rule: %w", err)
	}
	return nil
}

func defaultRoute() []message {
	device := binary.NativeEndian.AppendUint32(nil, loopbackDevice)
	address := []byte{unix.AF_INET, 32, 0, unix.RT_SCOPE_UNIVERSE}
	route := []byte{unix.AF_INET, 0, 0, 0, unix.RT_TABLE_MAIN, unix.RTPROT_BOOT, unix.RT_SCOPE_LINK, unix.RTN_UNICAST, 0, 0, 0, 0}
	return []message{
		replace(unix.RTM_NEWADDR, address, device, attribute(unix.IFA_LOCAL, ownAddress.AsSlice())),
		replace(unix.RTM_NEWROUTE, route, attribute(unix.RTA_OIF, device)),
	}
}

func redirectRule(port uint16) []message {
	const tables, protocolOffset, destinationOffset, priority = unix.NFNL_SUBSYS_NFTABLES, 9, 16, -100
	table, chain := []byte("belay\x00"), []byte("out\x00")
	batch, ipv4 := []byte{unix.AF_UNSPEC, 0, 0, tables}, []byte{unix.NFPROTO_IPV4, 0, 0, 0}
	return []message{
		{kind: unix.NFNL_MSG_BATCH_BEGIN, body: batch},
		create(tables<<8|unix.NFT_MSG_NEWTABLE, ipv4, attribute(unix.NFTA_TABLE_NAME, table)),
		create(tables<<8|unix.NFT_MSG_NEWCHAIN, ipv4, attribute(unix.NFTA_CHAIN_TABLE, table), attribute(unix.NFTA_CHAIN_NAME, chain),
			attribute(unix.NFTA_CHAIN_TYPE, []byte("nat\x00")),
			nested(unix.NFTA_CHAIN_HOOK, number(unix.NFTA_HOOK_HOOKNUM, unix.NF_INET_LOCAL_OUT), number(unix.NFTA_HOOK_PRIORITY, priority))),
		{tables<<8 | unix.NFT_MSG_DELRULE, unix.NLM_F_ACK, slices.Concat(ipv4, attribute(unix.NFTA_RULE_TABLE, table), attribute(unix.NFTA_RULE_CHAIN, chain))},
		create(tables<<8|unix.NFT_MSG_NEWRULE, ipv4, attribute(unix.NFTA_RULE_TABLE, table), attribute(unix.NFTA_RULE_CHAIN, chain),
			nested(unix.NFTA_RULE_EXPRESSIONS,
				compareHeader(protocolOffset, unix.NFT_CMP_EQ, unix.IPPROTO_TCP),
				compareHeader(destinationOffset, unix.NFT_CMP_NEQ, 127),
				compareHeader(destinationOffset, unix.NFT_CMP_NEQ, ownAddress.AsSlice()...),
				expression("immediate", number(unix.NFTA_IMMEDIATE_DREG, unix.NFT_REG_1),
					nested(unix.NFTA_IMMEDIATE_DATA, attribute(unix.NFTA_DATA_VALUE, binary.BigEndian.AppendUint16(nil, port)))),
				expression("redir", number(unix.NFTA_REDIR_REG_PROTO_MIN, unix.NFT_REG_1)))),
		{kind: unix.NFNL_MSG_BATCH_END, body: batch},
	}
}

// compareHeader returns the expressions that compare some bytes of a packet's IP header.
func compareHeader(offset, operator int32, with ...byte) []byte {
	return append(
		expression("payload", number(unix.NFTA_PAYLOAD_DREG, unix.NFT_REG_1), number(unix.NFTA_PAYLOAD_BASE, unix.NFT_PAYLOAD_NETWORK_HEADER),
			number(unix.NFTA_PAYLOAD_OFFSET, offset), number(unix.NFTA_PAYLOAD_LEN, int32(len(with)))),
		expression("cmp", number(unix.NFTA_CMP_SREG, unix.NFT_REG_1), number(unix.NFTA_CMP_OP, operator),
			nested(unix.NFTA_CMP_DATA, attribute(unix.NFTA_DATA_VALUE, with)))...)
}

func expression(name string, attributes ...[]byte) []byte {
	return nested(unix.NFTA_LIST_ELEM, attribute(unix.NFTA_EXPR_NAME, []byte(name+"\x00")), nested(unix.NFTA_EXPR_DATA, attributes...))
}

// originalAddress returns where a connection was going before it was redirected.
func originalAddress(conn *net.TCPConn) netip.AddrPort {
	to := localAddress(conn)
	if raw, err := conn.SyscallConn(); err == nil {
		_ = raw.Control(func(fd uintptr) {
			// Package unix has no getter for a sockaddr_in, and this type is large enough.
			if found, err := unix.GetsockoptIPv6Mreq(int(fd), unix.SOL_IP, unix.SO_ORIGINAL_DST); err == nil {
				to = netip.AddrPortFrom(netip.AddrFrom4([4]byte(found.Multiaddr[4:])), binary.BigEndian.Uint16(found.Multiaddr[2:]))
			}
		})
	}
	return to
}
