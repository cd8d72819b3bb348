// Package starter is the one client of Belay: it starts runs, watches them,
// steers them and reads their files.
//
// Wherever a method takes a run's id, any unique prefix will do. Methods that
// only read work from the store, whether or not the server is up.
//
// With BELAY_DATABASE_URL set, a client works with that cluster in place of its home's server.
package starter

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/user"
	"sync"
	"time"

	"go.temporal.io/api/serviceerror"
	"go.temporal.io/sdk/client"
	"go.uber.org/zap"

	"github.com/belay/belay/internal/access"
	"github.com/belay/belay/internal/base/clock"
	"github.com/belay/belay/internal/config/home"
	"github.com/belay/belay/internal/forge"
	"github.com/belay/belay/internal/run"
	"github.com/belay/belay/internal/store"
	"github.com/belay/belay/internal/store/database"
	"github.com/belay/belay/internal/temporal/dispatch"
)

var (
	// ErrServerDown means that an operation needs the server, and none is running.
	ErrServerDown = dispatch.ErrServerDown

	// ErrWrongState matches the error for what cannot be done to a run as it is
	// now, such as pausing one that has ended. That matches [belay.ErrInvalid] too.
	ErrWrongState = run.ErrWrongState
)

// IsUnavailable reports whether err came of the server, Temporal or the store
// being down, so that the same call may succeed later.
func IsUnavailable(err error) bool {
	_, temporal := errors.AsType[*serviceerror.Unavailable](err)
	return temporal || errors.Is(err, ErrServerDown) || database.IsDown(err)
}

// Options configure a client. All are optional.
type Options struct {
	// Home is where state lives. The default is BELAY_HOME, or else the
	// platform's usual place.
	Home string
	// Serve is called before an operation that needs the server, once its input
	// has been checked. It returns when the server is ready. Without it, such
	// an operation fails with [ErrServerDown] unless the server is up.
	Serve func(context.Context) error
	// Trust lets a task file or a profile that lies in a repository grant itself
	// secrets, the network and commands on the host.
	Trust bool
	// User owns the runs that the client starts, and is who the log names for what it does. The default is the user of this process.
	User string
	// Note is told what a person should know, such as that a file was skipped.
	Note func(string)
	// Progress is told, from many goroutines, how far a long operation has come.
	Progress func(done, total int64)
}

// A Client works with the runs of one home. It may be used from many goroutines.
type Client struct {
	*shared
	opts   Options
	caller access.Caller
}

// shared is what the clients of all callers have in common.
type shared struct {
	home  home.Dir
	store *store.Store

	// forges remembers their answers and their limits.
	forges forge.Client
	// seenIssues holds, by URL, when each issue that asks for nothing was last changed.
	seenIssues sync.Map

	mu       sync.Mutex
	temporal client.Client // nil until it is needed
}

// Open returns a client.
func Open(ctx context.Context, opts Options) (*Client, error) {
	if opts.Serve == nil {
		opts.Serve = func(context.Context) error { return nil }
	}
	if opts.User == "" {
		opts.User = currentUser()
	}
	if opts.Note == nil {
		opts.Note = func(string) {}
	}
	if opts.Progress == nil {
		opts.Progress = func(int64, int64) {}
	}
	dir, err := home.Open(opts.Home)
	if err != nil {
		return nil, err
	}
	s, err := store.Open(ctx, dir.Store())
	if err != nil {
		return nil, err
	}
	c := &Client{&shared{home: dir, store: s}, opts, access.Operator(opts.User, "go")}
	s.OnWake = dispatch.Nudger(c.connect)
	return c, nil
}

// For is for Belay's own front ends. It returns the client of a caller, which refuses what
// their role does not allow, and gives its notes to a function unless that is nil. It need not be closed.
func (c *Client) For(caller access.Caller, note func(string)) *Client {
	other := &Client{c.shared, c.opts, caller}
	if note != nil {
		other.opts.Note = note
	}
	return other
}

// Caller is for Belay's own front ends. It says whose client this is.
func (c *Client) Caller() access.Caller { return c.caller }

// Store is for Belay's own front ends, which keep their users there and move its objects between machines.
func (c *Client) Store() *store.Store { return c.store }

// Close releases the client. Runs go on.
func (c *Client) Close() error {
	if c.temporal != nil {
		c.temporal.Close()
	}
	return c.store.Close()
}

// Ping returns nil if the store and Temporal both answer.
func (c *Client) Ping(ctx context.Context) error {
	t, err := c.connect(ctx)
	if err == nil {
		_, err = t.CheckHealth(ctx, nil)
	}
	if err == nil {
		_, err = c.store.Objects.Generation(ctx)
	}
	return err
}

// connect returns a connection to Temporal. It tries a few times, since the
// home's server may die, and be started again, meanwhile.
func (c *Client) connect(ctx context.Context) (client.Client, error) {
	for tries := 5; ; tries-- {
		if err := c.opts.Serve(ctx); err != nil {
			return nil, err
		}
		t, err := c.dial(ctx)
		if err == nil || c.home.InCluster() || tries == 1 || clock.Sleep(ctx, 50*time.Millisecond) != nil {
			return t, err
		}
	}
}

func (c *Client) dial(ctx context.Context) (_ client.Client, err error) {
	if _, state := c.home.Server(); state != home.Ready && !c.home.InCluster() {
		return nil, ErrServerDown
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.temporal == nil {
		c.temporal, err = dispatch.Connect(ctx, c.home, zap.NewNop())
	}
	return c.temporal, err
}

func currentUser() string {
	if u, err := user.Current(); err == nil {
		return u.Username
	}
	return fmt.Sprint("user ", os.Getuid())
}
