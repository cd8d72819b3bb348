// Package database is the SQL under the store: SQLite on one machine, and PostgreSQL in a cluster.
// It has the schema, transactions and locks, and hides how the two differ.
package database

import (
	"cmp"
	"context"
	"database/sql"
	"embed"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"math/rand/v2"
	"slices"
	"strings"
	"time"

	"github.com/pressly/goose/v3"

	"github.com/belay/belay/internal/base/crash"
	"github.com/belay/belay/internal/base/text"
)

// A backend is all that SQLite and PostgreSQL do differently.
type backend interface {
	pools() (writer, reader *sql.DB)
	// translate rewrites a migration, which is written for SQLite.
	translate(migration string) (goose.Dialect, string)
	// Search returns a query for the runs that have a word starting with each of some, which are only letters and digits.
	Search(words []string, bind func(any) string) string
	// begin begins a transaction that writes. Unless it is synced, its commit need not wait for the disk.
	begin(ctx context.Context, conn *sql.Conn, synced bool) (*sql.Tx, error)
	// lock waits for a lock among all who have the store open.
	lock(ctx context.Context, name lockName, exclusive bool) (lease, error)
	// LockFamily serializes the transactions that change a root run or any of its descendants.
	LockFamily(ctx context.Context, tx *sql.Tx, run string) error
	// Announce tells other processes of a change to a run that has been committed.
	Announce(run string)
	// Listen calls changed for each announcement from now on, and returns how often a watcher
	// should still poll. It may be called again.
	Listen(changed func(run string)) (pollEvery time.Duration)
	// Shrink gives free space back to the file system. With rewrite it also rids
	// the file of deleted bytes, unless that would hold up runs that are busy for long.
	Shrink(ctx context.Context, rewrite, busy bool) error
	Close() error
}

// A DB is an open database. It may be used from many goroutines.
type DB struct {
	backend
	// Reader is the pool for queries outside a transaction.
	Reader, writer *sql.DB
}

// Open connects to PostgreSQL at a URL or, if that is empty, opens SQLite in dir.
// It creates or migrates the database as needed.
func Open(ctx context.Context, dir, url string) (_ *DB, err error) {
	db := &DB{}
	if url == "" {
		db.backend, err = openSQLite(dir)
	} else {
		db.backend, err = openPostgres(ctx, url)
	}
	if err != nil {
		return nil, err
	}
	db.writer, db.Reader = db.pools()
	if err := db.migrate(ctx); err != nil {
		_ = db.Close()
		return nil, err
	}
	return db, nil
}

// Transact runs fn in a write transaction, and again if the database drops that
// before its commit. Once begun, a transaction ignores ctx.
func (db *DB) Transact(ctx context.Context, fn func(context.Context, *sql.Tx) error) error {
	return db.transact(ctx, true, fn)
}

// TransactUnsynced is [DB.Transact] for a change that a power cut may lose, though only with all later ones.
func (db *DB) TransactUnsynced(ctx context.Context, fn func(context.Context, *sql.Tx) error) error {
	return db.transact(ctx, false, fn)
}

func (db *DB) transact(ctx context.Context, synced bool, fn func(context.Context, *sql.Tx) error) error {
	var commitErr error // is not retried, since the commit may have taken effect
	err := Retry(ctx, func(ctx context.Context) error {
		conn, err := db.writer.Conn(ctx)
		if err != nil {
			return err
		}
		defer conn.Close()
		tx, err := db.begin(ctx, conn, synced)
		if err != nil {
			return err
		}
		defer tx.Rollback() //nolint:errcheck // it does nothing after a commit
		if err = fn(ctx, tx); err == nil {
			err = CheckLease(ctx)
		}
		if err == nil {
			commitErr = classify(tx.Commit())
		}
		return err
	})
	return cmp.Or(err, commitErr)
}

// Exec runs one statement in a transaction.
func (db *DB) Exec(ctx context.Context, statement string, args ...any) error {
	return db.Transact(ctx, func(ctx context.Context, tx *sql.Tx) error {
		_, err := tx.ExecContext(ctx, statement, args...)
		return err
	})
}

// A Querier is the pool of readers, or a transaction.
type Querier interface {
	QueryContext(ctx context.Context, query string, args ...any) (*sql.Rows, error)
}

// Collect runs a query and scans each of its rows.
func Collect[T any](ctx context.Context, q Querier, scan func(*sql.Rows) (T, error), query string, args ...any) (all []T, err error) {
	read := func(ctx context.Context) error {
		rows, err := q.QueryContext(ctx, query, args...)
		if err != nil {
			return err
		}
		defer rows.Close()
		all = nil
		for rows.Next() {
			item, err := scan(rows)
			if err != nil {
				return err
			}
			all = append(all, item)
		}
		return rows.Err()
	}
	if _, inTransaction := q.(*sql.Tx); inTransaction {
		err = read(ctx)
	} else {
		err = Retry(ctx, read)
	}
	if err != nil {
		return nil, err
	}
	return all, nil
}

// Single runs a query that gives one value.
func Single[T any](ctx context.Context, q Querier, query string, args ...any) (value T, _ error) {
	found, err := Collect(ctx, q, ScanValue[T], query, args...)
	if err != nil || len(found) == 0 {
		return value, cmp.Or(err, sql.ErrNoRows)
	}
	return found[0], nil
}

// ScanValue scans a row of one column.
func ScanValue[T any](rows *sql.Rows) (value T, err error) {
	err = rows.Scan(&value)
	return value, err
}

// ScanJSON scans a row of one column that holds JSON.
func ScanJSON[T any](rows *sql.Rows) (value T, err error) {
	var encoded sql.RawBytes
	if err := rows.Scan(&encoded); err != nil {
		return value, err
	}
	err = json.Unmarshal(encoded, &value)
	return value, err
}

// A lockName is a number that other users of a database are unlikely to lock.
type lockName int32

const (
	objectsLock lockName = 0x62656c00 + iota
	migrationLock
	familyLocks
)

// A lease is a lock that has been taken. One on a server goes with its connection.
type lease interface {
	// check returns errLockLost if the lock has gone.
	check(context.Context) error
	release()
}

var errLockLost = errors.New("the connection that held the store was lost")

type leaseKey struct{}

// LockObjects takes the lock that keeps objects from being swept, shared or exclusive.
// A transaction under the returned context fails if the lock has been lost.
func (db *DB) LockObjects(ctx context.Context, exclusive bool) (_ context.Context, release func(), _ error) {
	var l lease
	err := Retry(ctx, func(context.Context) (err error) {
		l, err = db.lock(ctx, objectsLock, exclusive)
		return err
	})
	if err != nil {
		return ctx, nil, err
	}
	return context.WithValue(ctx, leaseKey{}, l), l.release, nil
}

// WithLockOf returns ctx under the lock that locked is the context of.
func WithLockOf(ctx, locked context.Context) context.Context {
	return context.WithValue(ctx, leaseKey{}, locked.Value(leaseKey{}))
}

// CheckLease returns an error if ctx is under a lock that has been lost.
func CheckLease(ctx context.Context) error {
	if l, ok := ctx.Value(leaseKey{}).(lease); ok {
		return l.check(ctx)
	}
	return nil
}

//go:embed migrations/*.sql
var migrations embed.FS

// migrate brings the database to the latest format. It writes nothing to one
// that has that already, or a later one.
func (db *DB) migrate(ctx context.Context) error {
	migrator, err := db.migrator()
	if err != nil {
		return err
	}
	known := int64(len(migrator.ListSources()))
	if current, err := Single[int64](ctx, db.Reader, `SELECT max(version_id) FROM goose_db_version`); err == nil && current == known {
		return nil
	}
	l, err := db.lock(ctx, migrationLock, true)
	if err != nil {
		return err
	}
	defer l.release()
	current, err := migrator.GetDBVersion(ctx)
	if err == nil && current > known {
		return fmt.Errorf("it has format %d, and this belay reads up to %d; upgrade belay", current, known)
	}
	if err == nil {
		_, err = migrator.Up(ctx)
	}
	return err
}

func (db *DB) migrator() (*goose.Provider, error) {
	files, err := migrations.ReadDir("migrations")
	if err != nil {
		return nil, err
	}
	// A migration that cannot be translated has a file for each database.
	dialect, _ := db.translate("")
	others := map[goose.Dialect]string{goose.DialectSQLite3: ".postgres.sql", goose.DialectPostgres: ".sqlite.sql"}[dialect]
	var all []*goose.Migration
	for i, file := range slices.DeleteFunc(files, func(f fs.DirEntry) bool { return strings.HasSuffix(f.Name(), others) }) {
		source, err := migrations.ReadFile("migrations/" + file.Name())
		if err != nil {
			return nil, err
		}
		_, statements := db.translate(string(source))
		all = append(all, goose.NewGoMigration(int64(i+1), &goose.GoFunc{RunTx: func(ctx context.Context, tx *sql.Tx) error {
			defer crash.Point(ctx, "migrating")
			_, err := tx.ExecContext(ctx, statements)
			if err == nil && i == 0 {
				_, err = tx.ExecContext(ctx, `INSERT INTO facts (generation, label) VALUES ($1, $2)`, rand.Int64(), text.NewID())
			}
			return err
		}}, nil))
	}
	return goose.NewProvider(dialect, db.writer, nil, goose.WithGoMigrations(all...), goose.WithDisableGlobalRegistry(true))
}
