package cli

import (
	"context"
	"fmt"
	"net"
	"strconv"

	"github.com/spf13/cobra"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/base/duplex"
	"github.com/belay/belay/internal/cli/view"
)

func forwardCommand(a *app) *cobra.Command {
	return &cobra.Command{
		Use:   "forward ID PORT",
		Short: "Show a server that runs in a run's environment on this machine",
		Long: `Show a server that runs in a run's environment on this machine, until Ctrl-C.

It prints the address, which has the same port if that is free here. On a
terminal it also opens your browser.`,
		Args: cobra.ExactArgs(2),
		RunE: a.withLocalClient(func(ctx context.Context, args []string) error {
			port, err := strconv.Atoi(args[1])
			if err != nil {
				return belay.Invalid("the port %.20q is not a number", args[1])
			}
			// This starts the run's services, and finds a mistake before a browser does.
			first, err := a.local.Dial(ctx, args[0], port)
			if err != nil {
				return err
			}
			_ = first.Close()
			listener, err := new(net.ListenConfig).Listen(ctx, "tcp", fmt.Sprint("127.0.0.1:", port))
			if err != nil {
				listener, err = new(net.ListenConfig).Listen(ctx, "tcp", "127.0.0.1:0")
			}
			if err != nil {
				return err
			}
			defer context.AfterFunc(ctx, func() { _ = listener.Close() })()
			if err := announceForward(ctx, a, "http://"+listener.Addr().String()); err != nil {
				return err
			}
			for {
				conn, err := listener.Accept()
				if ctx.Err() != nil {
					return nil // Ctrl-C is how it ends
				} else if err != nil {
					return err
				}
				go forward(ctx, a, conn, args[0], port)
			}
		}),
	}
}

func announceForward(ctx context.Context, a *app, url string) error {
	if a.json {
		return printJSON(struct {
			URL string `json:"url"`
		}{url})
	}
	fmt.Println(url)
	if a.out.IsTerminal() {
		browse(ctx, url)
		a.log.Printf(view.Dim, "forwarding until Ctrl-C")
	}
	return nil
}

func forward(ctx context.Context, a *app, conn net.Conn, id string, port int) {
	defer conn.Close()
	server, err := a.local.Dial(ctx, id, port)
	if err != nil {
		a.note(err.Error())
		return
	}
	_ = duplex.Join(conn, conn, server) // either side may hang up
}
