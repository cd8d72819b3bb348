// Package store keeps runs, their logs and their content. It decides nothing: to change
// a run, it has package run work out the changes, and writes them in one transaction.
//
// Every write is durable when it returns. A Store may be used from many
// goroutines, and many processes may open the same one.
package store

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"sync"

	"github.com/belay/belay/internal/run"
	"github.com/belay/belay/internal/store/database"
	"github.com/belay/belay/internal/store/objects"
)

// A Location says where a store is: in a directory, or on a cluster's servers.
type Location struct {
	Dir string
	// Database is the URL of PostgreSQL, and Bucket that of S3.
	Database, Bucket string
}

// A Store holds runs.
type Store struct {
	// Objects holds the content that runs refer to.
	Objects    *objects.Store
	Queues     Queues
	Placements Placements
	Users      Users
	// OnWake, if set before use, is told of each run whose workflow needs a nudge
	// because of a change to another run of its family.
	OnWake func(context.Context, run.Record)

	db *database.DB
	// changes holds a chan struct{} for each run that somebody is watching.
	changes sync.Map
}

// Open opens a store, creating or migrating it as needed.
func Open(ctx context.Context, at Location) (*Store, error) {
	name := "PostgreSQL"
	if at.Database == "" {
		name, at.Bucket = at.Dir, ""
	}
	s, err := open(ctx, at)
	if err != nil {
		return nil, fmt.Errorf("open the store in %s: %w", name, err)
	}
	return s, nil
}

func open(ctx context.Context, at Location) (*Store, error) {
	if at.Database != "" && at.Bucket == "" {
		return nil, errors.New("it needs a bucket too; set BELAY_S3_URL")
	}
	db, err := database.Open(ctx, at.Dir, at.Database)
	if err != nil {
		return nil, err
	}
	content, err := objects.Open(ctx, db, filepath.Join(at.Dir, "objects"), at.Bucket)
	s := &Store{Objects: content, Queues: Queues{db}, Placements: Placements{db}, Users: Users{db}, db: db}
	if err == nil {
		err = s.indexOld(ctx)
	}
	if err != nil {
		return nil, errors.Join(err, db.Close())
	}
	return s, nil
}

// Close releases the database.
func (s *Store) Close() error { return s.db.Close() }

// Probe makes a write that changes nothing, to see that writing works.
func (s *Store) Probe(ctx context.Context) error {
	return cmp.Or(s.db.Exec(ctx, `UPDATE facts SET generation = generation`), s.Objects.CheckBlobs(ctx))
}

// Shrink gives the database's free space back to the file system. With rewrite,
// it also makes sure that the file has no bytes of what was deleted.
func (s *Store) Shrink(ctx context.Context, rewrite bool) error {
	filter := Busy()
	filter.Limit = 1
	busy, err := s.Runs(ctx, filter)
	if err != nil {
		return err
	}
	return s.db.Shrink(ctx, rewrite, len(busy) > 0)
}
