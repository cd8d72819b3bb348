package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"
	"sync"
	"time"

	"mvdan.cc/sh/v3/syntax"

	"github.com/belay/belay/internal/base/clock"
	"github.com/belay/belay/internal/cli/view"
	"github.com/belay/belay/internal/config/home"
	"github.com/belay/belay/internal/server"
	"github.com/belay/belay/internal/server/auth"
)

// A serverControl starts, stops and watches the server of a home.
type serverControl struct {
	output
	home home.Dir
	// isRemote says that the command works with another server, so that there is nothing to say of the home's.
	isRemote bool
}

// start returns once the home's server is ready.
func (c serverControl) start(ctx context.Context) (home.Server, error) {
	if s, state := c.home.Server(); state == home.Ready {
		return s, nil
	}
	c.log.Flash("starting the server…")
	defer c.log.EndLine()
	return server.Start(ctx, c.home)
}

// ensure returns once runs can make progress, as in a cluster they always can.
func (c serverControl) ensure(ctx context.Context) (err error) {
	if !c.home.InCluster() {
		_, err = c.start(ctx)
	}
	return err
}

func (c serverControl) stop(ctx context.Context) error {
	found, err := server.Stop(ctx, c.home)
	switch {
	case err != nil:
	case found:
		c.log.Printf(view.Plain, "the server has stopped")
	default:
		c.log.Printf(view.Plain, "the server was not running")
	}
	return err
}

func (c serverControl) printStatus(context.Context) (err error) {
	s, state := c.home.Server()
	if state != home.Ready && state != home.Starting {
		s = home.Server{}
	}
	switch {
	case c.json:
		err = printJSON(struct {
			home.Server
			Home string `json:"home"`
		}{s, c.home.String()})
	case state == home.Ready:
		c.out.Printf(view.Plain, "the server is running, with pid %d, since %s", s.PID, s.Started.Local().Format(time.DateTime))
		c.out.Printf(view.Plain, "  page and API  %s (`belay ui` opens it)\n  Temporal      %s\n  home          %s", s.URL, cmp.Or(s.Temporal, "the cluster's"), c.home)
	case state == home.Starting:
		c.out.Printf(view.Plain, "the server is starting or stopping")
	default:
		c.out.Printf(view.Plain, "the server is not running; `belay server start` starts it")
	}
	if state != home.Ready {
		return exitFailed
	}
	if s.Build != server.Build() {
		c.note(otherBuild)
	}
	return err
}

func (c serverControl) printEnv(ctx context.Context) error {
	s, err := c.start(ctx)
	if err != nil {
		return err
	}
	credential := c.home.Credential()
	token, err := server.Token(c.home)
	if err != nil {
		return err
	}
	variables := map[string]string{
		"BELAY_URL": s.URL, "BELAY_TOKEN": token,
		"TEMPORAL_ADDRESS": s.Temporal, "TEMPORAL_NAMESPACE": home.Namespace, "TEMPORAL_TLS": "true", "TEMPORAL_TLS_SERVER_NAME": home.CertName,
		"TEMPORAL_TLS_CLIENT_CERT_PATH": credential.Cert(), "TEMPORAL_TLS_CLIENT_KEY_PATH": credential.Key(), "TEMPORAL_TLS_SERVER_CA_CERT_PATH": credential.Cert(),
	}
	if s.Temporal == "" { // the caller has those of its cluster
		maps.DeleteFunc(variables, func(name, _ string) bool { return strings.HasPrefix(name, "TEMPORAL_") })
	}
	if c.json {
		return printJSON(variables)
	}
	for _, name := range slices.Sorted(maps.Keys(variables)) {
		quoted, err := syntax.Quote(variables[name], syntax.LangPOSIX)
		if err != nil {
			return err
		}
		fmt.Printf("export %s=%s\n", name, quoted)
	}
	return nil
}

func (c serverControl) sayIfDown() {
	if _, state := c.home.Server(); state != home.Ready && !c.home.InCluster() && !c.isRemote {
		c.log.Printf(view.Dim, "the server is down, so no run is making progress; `belay server start` starts it")
	}
}

// link returns an address that signs a browser in with the home's token, and takes it to a path.
func (c serverControl) link(ctx context.Context, path string) (string, error) {
	address := strings.TrimRight(os.Getenv("BELAY_URL"), "/")
	if address == "" || !c.home.InCluster() {
		s, err := c.start(ctx)
		if err != nil {
			return "", err
		}
		address = s.URL
	}
	token, tokenErr := server.Token(c.home)
	signer, err := auth.NewSigner(address, token)
	if err := cmp.Or(tokenErr, err); err != nil {
		return "", err
	}
	return signer.HomeLink(path), nil
}

// watch says when the server goes and comes back, or its disk fills, until
// stop is called. With restart, it starts one that has crashed together with its watchdog.
func (c serverControl) watch(ctx context.Context, restart bool) (stop func()) {
	if c.home.InCluster() || c.isRemote {
		return func() {}
	}
	ctx, cancel := context.WithCancel(ctx)
	var watcher sync.WaitGroup
	last, state := c.home.Server()
	up, full := state == home.Ready, ""
	watcher.Go(func() {
		for clock.Sleep(ctx, pollEvery) == nil {
			now, state := c.home.Server()
			if up && (state != home.Ready || now.PID != last.PID) {
				up = false
				c.log.Printf(view.Yellow, "the server is down; the run goes on when it is back")
			}
			if !up && state == home.Ready {
				up, last = true, now
				c.log.Printf(view.Yellow, "the server is back")
			}
			was := full
			full = c.home.Full()
			if full != "" && full != was {
				c.log.Printf(view.Yellow, "%s", full)
			}
			if restart && server.Abandoned(c.home) {
				if _, err := server.Start(ctx, c.home); err != nil && !errors.Is(err, context.Canceled) {
					c.note(err.Error())
					restart = false
				}
			}
		}
	})
	return func() {
		cancel()
		watcher.Wait()
	}
}
