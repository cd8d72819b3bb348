package database

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"net"
	"strings"
	"sync"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/stdlib"
	"github.com/pressly/goose/v3"
)

const (
	// postgresConns bounds the pool of a store. It has two more connections, to lock and to listen.
	postgresConns = 8
)

// postgresDB is the database of a cluster.
type postgresDB struct {
	config *pgx.ConnConfig
	pool   *sql.DB
	*notifier

	mu sync.Mutex
	// shared has every shared lock of this store's.
	shared *session
}

func openPostgres(ctx context.Context, address string) (*postgresDB, error) {
	config, err := pgx.ParseConfig(address)
	if err != nil { // which may quote the password
		return nil, errors.New("its URL must be like postgres://user:password@host/database, with any special characters escaped")
	}
	// A server that vanishes must not keep a query waiting.
	config.DialFunc = (&net.Dialer{Timeout: 10 * time.Second, KeepAliveConfig: net.KeepAliveConfig{Enable: true, Idle: 10 * time.Second, Interval: 5 * time.Second, Count: 3}}).DialContext
	config.ConnectTimeout = cmp.Or(config.ConnectTimeout, 10*time.Second)
	// Or a worker that froze or vanished would keep its locks from the one that takes over.
	// These are not sent on connecting, where a pooler would refuse them.
	config.AfterConnect = func(ctx context.Context, conn *pgconn.PgConn) error {
		return conn.Exec(ctx, `SET idle_in_transaction_session_timeout = '20s'; SET tcp_keepalives_idle = 30; SET tcp_keepalives_interval = 5`).Close()
	}

	d := &postgresDB{config: config, pool: stdlib.OpenDB(*config)}
	d.notifier = &notifier{config: config, pool: d.pool, stopListening: func() {}}
	d.pool.SetMaxOpenConns(postgresConns)
	d.pool.SetMaxIdleConns(postgresConns)
	d.pool.SetConnMaxIdleTime(time.Minute)
	// Only a server that has once answered is waited for.
	if err := checkSessions(ctx, config); err != nil {
		_ = d.Close()
		return nil, err
	}
	return d, nil
}

func (d *postgresDB) pools() (writer, reader *sql.DB) { return d.pool, d.pool }

// begin always syncs, so that a failover cannot bring back an attempt that has been fenced off.
func (*postgresDB) begin(ctx context.Context, conn *sql.Conn, _ bool) (*sql.Tx, error) {
	return conn.BeginTx(ctx, nil)
}

func (d *postgresDB) Close() error {
	d.stop()
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.shared != nil {
		d.shared.close()
	}
	_ = d.pool.Close() // it fails only for connections that were gone already
	return nil
}

var postgresTypes = strings.NewReplacer("BLOB", "BYTEA", "INTEGER", "BIGINT", "TEXT", `TEXT COLLATE "C"`, " WITHOUT ROWID", "")

func (*postgresDB) translate(migration string) (goose.Dialect, string) {
	return goose.DialectPostgres, postgresTypes.Replace(migration)
}

func (*postgresDB) Search(words []string, bind func(any) string) string {
	return `SELECT run FROM words WHERE lexemes @@ ` + bind(`'`+strings.Join(words, `':* & '`)+`':*`) + `::text::tsquery`
}

// LockFamily takes one lock for a whole family. With one for each run, a parent
// that reaches down and a child that reaches up would deadlock.
func (*postgresDB) LockFamily(ctx context.Context, tx *sql.Tx, run string) error {
	_, err := tx.ExecContext(ctx, `SELECT pg_advisory_xact_lock($1, hashtext(coalesce((SELECT family FROM runs WHERE id = $2), $2)))`, int32(familyLocks), run)
	return err
}

// PostgreSQL vacuums by itself.
func (*postgresDB) Shrink(context.Context, bool, bool) error { return nil }

var errPooled = errors.New("its address is that of a pooler in transaction mode, such as PgBouncer, which cannot keep the locks that Belay takes; " +
	"use the database's own address, or set pool_mode = session")

// checkSessions refuses a pooler that hands one session of the server's to several clients.
func checkSessions(ctx context.Context, config *pgx.ConnConfig) error {
	ctx, cancel := context.WithTimeout(ctx, 20*time.Second)
	defer cancel()
	config = config.Copy()
	config.DefaultQueryExecMode = pgx.QueryExecModeSimpleProtocol // a prepared statement belongs to a session too
	session := func(conn *pgx.Conn) (pid uint32, err error) {
		err = conn.QueryRow(ctx, `SELECT pg_backend_pid()`).Scan(&pid)
		return pid, err
	}
	first, err := pgx.ConnectConfig(ctx, config)
	if err != nil {
		return err
	}
	defer first.Close(ctx)
	before, err := session(first)
	if err != nil || before == first.PgConn().PID() { // a pooler gives its clients ids of its own
		return err
	}

	second, err := pgx.ConnectConfig(ctx, config)
	if err != nil {
		return err
	}
	defer second.Close(ctx)
	if _, err := second.Exec(ctx, `BEGIN`); err != nil {
		return errors.Join(errPooled, err) // as in statement mode
	}
	other, otherErr := session(second)
	if other == before {
		return errPooled
	}
	after, err := session(first)
	if err == nil && after != before {
		return errPooled
	}
	return cmp.Or(otherErr, err)
}
