// Package store keeps runs, their logs and their content, and makes steps
// idempotent. It schedules nothing.
//
// Every write is durable when it returns. A Store may be used from many
// goroutines, and many processes may open the same directory.
package store

import (
	"context"
	"database/sql"
	"embed"
	"errors"
	"fmt"
	"io/fs"
	"net/url"
	"os"
	"path/filepath"
	"runtime"
	"sync"
	"syscall"

	"github.com/pressly/goose/v3"
	"modernc.org/sqlite"
	sqlitecode "modernc.org/sqlite/lib"

	"github.com/belay/belay/internal/lockfile"
)

//go:embed migrations/*.sql
var migrations embed.FS

// A Store is a SQLite database and a directory of large objects.
type Store struct {
	// Stir, if set before use, is told of each run whose workflow needs a nudge
	// because of a change to another run of its family.
	Stir func(context.Context, Run)

	dir string
	// SQLite takes one writer at a time. A pool of one makes ours queue in Go
	// instead of polling for the database's lock.
	writer, reader       *sql.DB
	getObject, hasObject *sql.Stmt
	// changes holds a chan struct{} for each run that somebody is watching.
	changes sync.Map
}

// Open opens the store in dir, creating or migrating it as needed.
func Open(ctx context.Context, dir string) (*Store, error) {
	s := &Store{dir: dir}
	if err := s.open(ctx); err != nil {
		_ = s.Close()
		return nil, fmt.Errorf("open the store in %s: %w", dir, err)
	}
	return s, nil
}

func (s *Store) open(ctx context.Context) (err error) {
	if err := os.MkdirAll(s.dir, 0o700); err != nil {
		return err
	}
	settings := "_txlock=immediate&_pragma=journal_mode(wal)&_pragma=synchronous(full)"
	// Setting this is a write, which a reader on a full disk cannot afford.
	if info, err := os.Stat(s.file()); err != nil || info.Size() == 0 {
		settings += "&_pragma=auto_vacuum(incremental)"
	}
	if s.writer, err = s.connect(1, settings); err != nil {
		return err
	}
	if err := s.migrate(ctx); err != nil {
		return err
	}
	if s.reader, err = s.connect(2*runtime.GOMAXPROCS(0), "_pragma=query_only(true)"); err != nil {
		return err
	}
	if s.getObject, err = s.reader.PrepareContext(ctx, `SELECT data FROM objects WHERE hash = $1`); err != nil {
		return err
	}
	s.hasObject, err = s.reader.PrepareContext(ctx, `SELECT count(*) FROM objects WHERE hash = $1`)
	return err
}

func (s *Store) file() string { return filepath.Join(s.dir, "store.db") }

func (s *Store) connect(conns int, settings string) (*sql.DB, error) {
	dsn := url.URL{Scheme: "file", Path: s.file(), RawQuery: "_pragma=busy_timeout(60000)&" + settings}
	db, err := sql.Open("sqlite", dsn.String())
	if err != nil {
		return nil, err
	}
	db.SetMaxOpenConns(conns)
	db.SetMaxIdleConns(conns)
	return db, nil
}

func (s *Store) migrate(ctx context.Context) error {
	lock, err := lockfile.Wait(ctx, filepath.Join(s.dir, "migrate.lock"), lockfile.Exclusive)
	if err != nil {
		return err
	}
	defer lock.Close()

	files, err := fs.Sub(migrations, "migrations")
	if err != nil {
		return err
	}
	migrator, err := goose.NewProvider(goose.DialectSQLite3, s.writer, files, goose.WithDisableGlobalRegistry(true))
	if err != nil {
		return err
	}
	current, known, err := migrator.GetVersions(ctx)
	switch {
	case err != nil:
		return err
	case current > known:
		return fmt.Errorf("it has format %d, and this belay reads up to %d; upgrade belay", current, known)
	case current < known:
		_, err = migrator.Up(ctx)
	}
	return err
}

// Close releases the database.
func (s *Store) Close() error {
	var errs []error
	for _, db := range []*sql.DB{s.reader, s.writer} {
		if db != nil {
			errs = append(errs, db.Close())
		}
	}
	return errors.Join(errs...)
}

// transact runs fn in a write transaction. Once begun it ignores ctx, so that
// an error always means that nothing was written.
func (s *Store) transact(ctx context.Context, fn func(context.Context, *sql.Tx) error) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	ctx = context.WithoutCancel(ctx)
	tx, err := s.writer.BeginTx(ctx, nil)
	if err != nil {
		return err
	}
	if err := fn(ctx, tx); err != nil {
		_ = tx.Rollback()
		return err
	}
	return tx.Commit()
}

// Probe makes a write that changes nothing, to see that writing works.
func (s *Store) Probe(ctx context.Context) error {
	return s.transact(ctx, func(ctx context.Context, tx *sql.Tx) error {
		_, err := tx.ExecContext(ctx, `UPDATE sweeps SET generation = generation`)
		return err
	})
}

// IsFull reports whether err came of a full disk.
func IsFull(err error) bool {
	if failure, ok := errors.AsType[*sqlite.Error](err); ok {
		return failure.Code() == sqlitecode.SQLITE_FULL
	}
	return errors.Is(err, syscall.ENOSPC) || errors.Is(err, syscall.EDQUOT)
}

// A querier is the pool of readers, or a transaction.
type querier interface {
	QueryContext(ctx context.Context, query string, args ...any) (*sql.Rows, error)
}

// collect runs a query and scans each of its rows.
func collect[T any](ctx context.Context, q querier, scan func(*sql.Rows) (T, error), query string, args ...any) ([]T, error) {
	rows, err := q.QueryContext(ctx, query, args...)
	if err != nil {
		return nil, err
	}
	defer rows.Close()
	var all []T
	for rows.Next() {
		item, err := scan(rows)
		if err != nil {
			return nil, err
		}
		all = append(all, item)
	}
	return all, rows.Err()
}

// scanValue scans a row of one column.
func scanValue[T any](rows *sql.Rows) (value T, err error) {
	err = rows.Scan(&value)
	return value, err
}
