package database

import (
	"context"
	"database/sql"
	"errors"
	"net/url"
	"os"
	"path/filepath"
	"runtime"
	"strconv"
	"strings"
	"time"

	"github.com/pressly/goose/v3"

	"github.com/belay/belay/internal/base/lockfile"
)

// PollEvery is the least time between a watcher's polls, which bounds what it costs.
const PollEvery = 15 * time.Millisecond

// sqliteDB is the database of one machine.
type sqliteDB struct {
	dir string
	// SQLite takes one writer at a time. A pool of one makes ours queue in Go
	// instead of polling for the database's lock.
	writer, reader *sql.DB
}

func openSQLite(dir string) (*sqliteDB, error) {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, err
	}
	file := filepath.Join(dir, "store.db")
	connect := func(conns int, settings string) (*sql.DB, error) {
		dsn := url.URL{Scheme: "file", Path: file, RawQuery: "_pragma=busy_timeout(60000)&" + settings}
		db, err := sql.Open("sqlite", dsn.String())
		if err == nil {
			db.SetMaxOpenConns(conns)
			db.SetMaxIdleConns(conns)
		}
		return db, err
	}
	settings := "_txlock=immediate&_pragma=journal_mode(wal)&_pragma=synchronous(full)&_pragma=secure_delete(on)"
	// Setting this is a write, which a reader on a full disk cannot afford.
	if info, err := os.Stat(file); err != nil || info.Size() == 0 {
		settings += "&_pragma=auto_vacuum(incremental)"
	}
	writer, writerErr := connect(1, settings)
	reader, readerErr := connect(2*runtime.GOMAXPROCS(0), "_pragma=query_only(true)")
	return &sqliteDB{dir, writer, reader}, errors.Join(writerErr, readerErr)
}

func (d *sqliteDB) pools() (writer, reader *sql.DB) { return d.writer, d.reader }

func (d *sqliteDB) Close() error { return errors.Join(d.reader.Close(), d.writer.Close()) }

func (*sqliteDB) translate(migration string) (goose.Dialect, string) {
	return goose.DialectSQLite3, migration
}

func (*sqliteDB) Search(words []string, bind func(any) string) string {
	return `SELECT run FROM words WHERE n IN (SELECT rowid FROM words_index WHERE words_index MATCH ` + bind(`"`+strings.Join(words, `"* "`)+`"*`) + `)`
}

// Every transaction has the whole database to itself, and watchers poll.
func (*sqliteDB) LockFamily(context.Context, *sql.Tx, string) error { return nil }
func (*sqliteDB) Announce(string)                                   {}
func (*sqliteDB) Listen(func(string)) time.Duration                 { return PollEvery }

func (d *sqliteDB) lock(ctx context.Context, name lockName, exclusive bool) (lease, error) {
	file, mode := map[lockName]string{objectsLock: "objects.lock", migrationLock: "migrate.lock"}[name], lockfile.Shared
	if exclusive {
		mode = lockfile.Exclusive
	}
	path := filepath.Join(d.dir, file)
	defer lockfile.ResumeHolder(func() int {
		written, _ := os.ReadFile(path)
		pid, _ := strconv.Atoi(string(written))
		return pid
	})()
	f, err := lockfile.Wait(ctx, path, mode)
	if err != nil {
		return nil, err
	}
	// An exclusive holder writes its process id. Without one, as on a full disk, others only wait.
	if info, err := f.Stat(); err == nil && info.Size() > 0 {
		_ = f.Truncate(0) // its last holder has died
	}
	if exclusive {
		_, _ = f.WriteAt([]byte(strconv.Itoa(os.Getpid())), 0)
	}
	return fileLease{f, exclusive}, nil
}

type fileLease struct {
	*os.File
	exclusive bool
}

func (fileLease) check(context.Context) error { return nil }

func (l fileLease) release() {
	if l.exclusive {
		_ = l.Truncate(0)
	}
	_ = l.Close()
}

// writeLockByte is where, in the index of its log, SQLite's one writer has a lock.
const writeLockByte = 120

func (d *sqliteDB) begin(ctx context.Context, conn *sql.Conn, synced bool) (*sql.Tx, error) {
	defer lockfile.ResumeHolder(func() int { return lockfile.RecordHolder(filepath.Join(d.dir, "store.db-shm"), writeLockByte) })()
	setting := `PRAGMA synchronous = normal`
	if synced {
		setting = `PRAGMA synchronous = full`
	}
	if _, err := conn.ExecContext(ctx, setting); err != nil {
		return nil, err
	}
	return conn.BeginTx(ctx, nil)
}

// maxRewritten is the size up to which the database is written anew even while runs have to wait for that.
const maxRewritten = 256 << 20

// Shrink frees a few pages at a time, so that other writers get their turns.
// What is deleted is overwritten, but SQLite may have left copies in moving rows
// about, and only writing the whole file anew is sure to leave none.
func (d *sqliteDB) Shrink(ctx context.Context, rewrite, busy bool) error {
	if info, err := os.Stat(filepath.Join(d.dir, "store.db")); err == nil && rewrite && (!busy || info.Size() <= maxRewritten) {
		if _, err := d.writer.ExecContext(ctx, `VACUUM`); err != nil && !IsFull(err) {
			return err
		}
	}
	for {
		// The pragma yields a row for each page, and frees it only when that is read.
		freed, err := Collect(ctx, d.writer, func(*sql.Rows) (bool, error) { return true, nil }, `PRAGMA incremental_vacuum(4096)`)
		if err != nil {
			return err
		}
		if len(freed) == 0 {
			// This keeps writers waiting while it waits for readers, one of whom may be suspended.
			_, err := d.writer.ExecContext(ctx, `PRAGMA busy_timeout(2000); PRAGMA wal_checkpoint(TRUNCATE); PRAGMA busy_timeout(60000)`)
			return err
		}
	}
}
