package objects

import (
	"bytes"
	"context"
	"database/sql"
	"fmt"
	"slices"
	"sync"

	"github.com/belay/belay/internal/base/cas"
	"github.com/belay/belay/internal/base/digest"
	"github.com/belay/belay/internal/store/database"
)

const (
	// maxInline is the largest packed object kept in SQL. A file and an fsync
	// for each small object would be far too slow for a real repository.
	maxInline = 256 << 10
	// maxPending bounds a batch's memory, and how long it keeps other writers waiting.
	maxPending = 4 << 20
)

// A Batch writes objects. They are durable and readable once it is flushed, on
// its own or as part of a commit. It may be used from many goroutines, and not
// at all after an error.
type Batch struct {
	store *Store

	mu      sync.Mutex
	pending []object
	size    int
}

type object struct {
	hash   digest.Hash
	packed []byte // nil if the object is a blob
}

// NewBatch returns an empty batch. See [Store.Hold].
func (s *Store) NewBatch() *Batch { return &Batch{store: s} }

// NewWriter is [Store.NewBatch] for a [cas.Store].
func (s *Store) NewWriter() cas.Writer { return s.NewBatch() }

// Put adds an object unless it is stored already. It does not keep data.
func (b *Batch) Put(ctx context.Context, data []byte) (digest.Hash, error) {
	if err := ctx.Err(); err != nil {
		return digest.Hash{}, err
	}
	o := object{hash: digest.Of(data)}
	if stored, err := b.store.Has(ctx, o.hash); stored || err != nil {
		return o.hash, err
	}
	o.packed = Pack(data)
	if len(o.packed) > maxInline {
		if err := database.Retry(ctx, func(ctx context.Context) error {
			if err := b.store.CheckBlobs(ctx); err != nil {
				return err
			}
			return b.store.blobs.put(ctx, o.hash, o.packed)
		}); err != nil {
			return digest.Hash{}, fmt.Errorf("store object: %w", err)
		}
		o.packed = nil
	}

	b.mu.Lock()
	b.pending = append(b.pending, o)
	b.size += len(o.hash) + len(o.packed)
	full := b.size >= maxPending
	b.mu.Unlock()
	if full {
		return o.hash, b.Flush(ctx)
	}
	return o.hash, nil
}

// Flush makes durable the object of every Put that has returned, provided that
// no other Put is still running.
func (b *Batch) Flush(ctx context.Context) error {
	b.mu.Lock()
	objects := b.pending
	b.pending, b.size = nil, 0
	b.mu.Unlock()
	if len(objects) == 0 {
		return nil
	}
	err := b.store.db.Transact(ctx, func(ctx context.Context, tx *sql.Tx) error {
		return insertObjects(ctx, tx, objects)
	})
	if err != nil {
		return fmt.Errorf("store objects: %w", err)
	}
	return nil
}

// FlushIn is [Batch.Flush] as a part of the caller's transaction, which may take several tries.
func (b *Batch) FlushIn(ctx context.Context, tx *sql.Tx) error {
	b.mu.Lock()
	defer b.mu.Unlock()
	return insertObjects(ctx, tx, b.pending)
}

func insertObjects(ctx context.Context, tx *sql.Tx, objects []object) error {
	if len(objects) == 0 {
		return nil
	}
	insert, err := tx.PrepareContext(ctx, `INSERT INTO objects (hash, data) VALUES ($1, $2) ON CONFLICT DO NOTHING`)
	if err != nil {
		return err
	}
	defer insert.Close()
	// In one order, so that two writers of the same objects cannot deadlock.
	slices.SortFunc(objects, func(a, b object) int { return bytes.Compare(a.hash[:], b.hash[:]) })
	for _, o := range objects {
		if _, err := insert.ExecContext(ctx, o.hash, sql.Null[[]byte]{V: o.packed, Valid: o.packed != nil}); err != nil {
			return err
		}
	}
	return nil
}
