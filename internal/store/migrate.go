package store

import (
	"context"
	"database/sql"
	"embed"
	"errors"
	"fmt"
	"math/rand/v2"

	"github.com/pressly/goose/v3"

	"github.com/belay/belay/internal/crash"
)

//go:embed migrations/*.sql
var migrations embed.FS

// migrate brings the database to the latest format. It writes nothing to one
// that has that already, or a later one.
func (s *Store) migrate(ctx context.Context) error {
	l, err := s.db.lock(ctx, migrationLock, true)
	if err != nil {
		return err
	}
	defer l.release()

	migrator, err := s.migrator()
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
		if _, err := migrator.Up(ctx); err != nil {
			return err
		}
	}
	// With another bucket, old objects would seem lost and new ones would be.
	shelf, err := single[string](ctx, s.reader, `SELECT shelf FROM facts`)
	if errors.Is(err, sql.ErrNoRows) {
		_, err = s.writer.ExecContext(ctx, `INSERT INTO facts (generation, shelf) VALUES ($1, $2)`, rand.Int64(), s.shelf.name())
	} else if err == nil && shelf != s.shelf.name() {
		err = fmt.Errorf("its large objects are in the bucket %s, and not in %s", shelf, s.shelf.name())
	}
	return err
}

func (s *Store) migrator() (*goose.Provider, error) {
	files, err := migrations.ReadDir("migrations")
	if err != nil {
		return nil, err
	}
	var dialect goose.Dialect
	var all []*goose.Migration
	for i, file := range files {
		source, err := migrations.ReadFile("migrations/" + file.Name())
		if err != nil {
			return nil, err
		}
		var statements string
		dialect, statements = s.db.translate(string(source))
		all = append(all, goose.NewGoMigration(int64(i+1), &goose.GoFunc{RunTx: func(ctx context.Context, tx *sql.Tx) error {
			defer crash.Point(ctx, "migrating")
			_, err := tx.ExecContext(ctx, statements)
			return err
		}}, nil))
	}
	return goose.NewProvider(dialect, s.writer, nil, goose.WithGoMigrations(all...), goose.WithDisableGlobalRegistry(true))
}
