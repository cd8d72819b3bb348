package uplink

import (
	"context"
	"errors"
	"net"
	"strings"

	"golang.org/x/net/dns/dnsmessage"

	"github.com/belay/belay"
)

// maxLookups is how many lookups of a sandbox are under way at once.
const maxLookups = 64

// serveDNS answers a sandbox's lookups until conn is closed.
func serveDNS(ctx context.Context, conn net.PacketConn, proxy belay.Proxy) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	slots := make(chan struct{}, maxLookups)
	for {
		packet := make([]byte, 1500)
		n, from, err := conn.ReadFrom(packet)
		if errors.Is(err, net.ErrClosed) {
			return
		}
		var query dnsmessage.Message
		if err != nil || query.Unpack(packet[:n]) != nil || query.Response || len(query.Questions) != 1 {
			continue
		}
		slots <- struct{}{}
		go func() {
			if packet, err := answer(ctx, query, proxy).Pack(); err == nil {
				_, _ = conn.WriteTo(packet, from) // the client asks again
			}
			<-slots
		}()
	}
}

// answer knows only IPv4 addresses. The proxy reaches a host by IPv6 all the same.
func answer(ctx context.Context, query dnsmessage.Message, proxy belay.Proxy) *dnsmessage.Message {
	question := query.Questions[0]
	reply := &dnsmessage.Message{
		Header:    dnsmessage.Header{ID: query.ID, Response: true, RecursionDesired: query.RecursionDesired, RecursionAvailable: true},
		Questions: query.Questions,
	}
	if question.Type != dnsmessage.TypeA {
		return reply
	}
	name := strings.ToLower(strings.TrimSuffix(question.Name.String(), "."))
	addr, err := loopback, error(nil)
	if !strings.HasSuffix("."+name, ".localhost") {
		addr, err = proxy.Resolve(ctx, name)
	}
	switch lookup, ok := errors.AsType[*net.DNSError](err); {
	case ok && !lookup.IsNotFound:
		reply.RCode = dnsmessage.RCodeServerFailure
	case err != nil:
		reply.RCode = dnsmessage.RCodeNameError
	default:
		header := dnsmessage.ResourceHeader{Name: question.Name, Class: dnsmessage.ClassINET, TTL: 60}
		reply.Answers = []dnsmessage.Resource{{Header: header, Body: &dnsmessage.AResource{A: addr.As4()}}}
	}
	return reply
}
