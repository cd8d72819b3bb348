package database

import (
	"context"
	"database/sql"
	"sync"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/belay/belay/internal/base/clock"
)

const (
	// channel is where changes to runs are announced.
	channel = "belay_runs"
	// announceTimeout bounds how long an outage holds up the end of a process.
	announceTimeout = 2 * time.Second
)

// A notifier tells the processes of a cluster of each other's changes. It may lose some, which is why watchers also poll.
type notifier struct {
	config *pgx.ConnConfig
	pool   *sql.DB

	listening     sync.Once
	stopListening context.CancelFunc
	running       sync.WaitGroup

	mu sync.Mutex
	// pending holds the runs to announce next, and sending says that a goroutine will.
	pending []string
	sending bool
}

// Announce leaves NOTIFY to a transaction of its own, since PostgreSQL commits all that
// have one in single file. That needs no sync, and takes all that have changed meanwhile.
func (n *notifier) Announce(run string) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.pending = append(n.pending, run)
	if !n.sending {
		n.sending = true
		n.running.Go(n.send)
	}
}

func (n *notifier) send() {
	for runs := n.takePending(); runs != nil; runs = n.takePending() {
		ctx, cancel := context.WithTimeout(context.Background(), announceTimeout)
		_, _ = n.pool.ExecContext(ctx, `SELECT pg_notify($1, run) FROM unnest($2::text[]) AS run`, channel, runs)
		cancel()
	}
}

func (n *notifier) takePending() []string {
	n.mu.Lock()
	defer n.mu.Unlock()
	runs := n.pending
	n.pending, n.sending = nil, runs != nil
	return runs
}

// stop returns once all has been announced.
func (n *notifier) stop() {
	n.listening.Do(func() {})
	n.stopListening()
	n.running.Wait()
}

// Listen misses what is announced while it connects.
func (n *notifier) Listen(changed func(run string)) time.Duration {
	n.listening.Do(func() {
		var ctx context.Context
		ctx, n.stopListening = context.WithCancel(context.Background())
		n.running.Go(func() {
			for {
				n.receive(ctx, changed)
				if clock.Sleep(ctx, time.Second) != nil {
					return
				}
			}
		})
	})
	return time.Second
}

// receive passes announcements on for as long as one connection lasts.
func (n *notifier) receive(ctx context.Context, changed func(run string)) {
	conn, err := pgx.ConnectConfig(ctx, n.config)
	if err != nil {
		return
	}
	defer conn.Close(ctx)
	if _, err := conn.Exec(ctx, `LISTEN `+channel); err != nil {
		return
	}
	for {
		notification, err := conn.WaitForNotification(ctx)
		if err != nil {
			return
		}
		changed(notification.Payload)
	}
}
