// Package objects keeps content by its hash: small objects in the database, and large ones in files or S3.
package objects

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"io/fs"
	"math/rand/v2"
	"sync"
	"sync/atomic"

	"github.com/klauspost/compress/zstd"

	"github.com/belay/belay/internal/base/cas"
	"github.com/belay/belay/internal/base/digest"
	"github.com/belay/belay/internal/store/database"
)

// A Store holds objects. It may be used from many goroutines.
type Store struct {
	// Elsewhere, if set before use, is asked for an object that is not stored here.
	Elsewhere cas.Reader

	db                   *database.DB
	blobs                blobs
	blobsChecked         atomic.Bool
	getObject, hasObject *sql.Stmt
}

// Open returns the objects of a database. The large ones are in a bucket or, if its URL is empty, in dir.
func Open(ctx context.Context, db *database.DB, dir, bucketURL string) (_ *Store, err error) {
	s := &Store{db: db, blobs: folder(dir)}
	s.blobsChecked.Store(bucketURL == "") // a folder is beside its database
	if bucketURL != "" {
		if s.blobs, err = openBucket(bucketURL); err != nil {
			return nil, err
		}
	}
	if s.getObject, err = db.Reader.PrepareContext(ctx, `SELECT data FROM objects WHERE hash = $1`); err != nil {
		return nil, err
	}
	s.hasObject, err = db.Reader.PrepareContext(ctx, `SELECT count(*) FROM objects WHERE hash = $1`)
	return s, err
}

// Hold keeps every object from being swept until release is called. Hold the store
// from before writing an object until a run refers to it, and write
// with the returned context, under which that fails if the hold was lost.
func (s *Store) Hold(ctx context.Context) (_ context.Context, release func(), _ error) {
	return s.db.LockObjects(ctx, false)
}

// Exclude waits until nobody holds the store, and keeps others from holding it
// until release is called. Meanwhile no run comes to refer to another object.
func (s *Store) Exclude(ctx context.Context) (_ context.Context, release func(), _ error) {
	return s.db.LockObjects(ctx, true)
}

// Get implements [cas.Reader].
func (s *Store) Get(ctx context.Context, h digest.Hash) ([]byte, error) {
	var packed []byte
	err := database.Retry(ctx, func(ctx context.Context) error {
		err := s.getObject.QueryRowContext(ctx, h).Scan(&packed)
		if err == nil && packed == nil {
			if err = s.CheckBlobs(ctx); err == nil {
				packed, err = s.blobs.get(ctx, h)
			}
		}
		return err
	})
	if errors.Is(err, sql.ErrNoRows) && s.Elsewhere != nil {
		return s.Elsewhere.Get(ctx, h)
	}
	if errors.Is(err, sql.ErrNoRows) || errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("%w: object %.12s is missing", cas.ErrDamaged, h)
	}
	if err != nil {
		return nil, fmt.Errorf("read object %.12s: %w", h, err)
	}
	data, err := Unpack(packed)
	if err != nil || digest.Of(data) != h {
		return nil, fmt.Errorf("%w: object %.12s does not match its hash", cas.ErrDamaged, h)
	}
	return data, nil
}

// Has implements [cas.Store].
func (s *Store) Has(ctx context.Context, h digest.Hash) (bool, error) {
	var n int
	err := database.Retry(ctx, func(ctx context.Context) error { return s.hasObject.QueryRowContext(ctx, h).Scan(&n) })
	return n > 0, err
}

// Generation implements [cas.Store].
func (s *Store) Generation(ctx context.Context) (int64, error) {
	return database.Single[int64](ctx, s.db.Reader, `SELECT generation FROM facts`)
}

// Forget begins a new generation.
func (s *Store) Forget(ctx context.Context) error { return s.db.Transact(ctx, newGeneration) }

func newGeneration(ctx context.Context, tx *sql.Tx) error {
	_, err := tx.ExecContext(ctx, `UPDATE facts SET generation = $1`, rand.Int64())
	return err
}

// Packed data starts with one byte that names its encoding.
const (
	packedPlain = 0
	packedZstd  = 1
)

// minCompressed is the size below which compression saves too little to try.
const minCompressed = 256

// maxUnpacked stops damaged data from asking for all memory.
const maxUnpacked = 1 << 30

// The constructors fail only on bad options.
var (
	encoder = sync.OnceValue(func() *zstd.Encoder {
		e, _ := zstd.NewWriter(nil, zstd.WithEncoderLevel(zstd.SpeedFastest), zstd.WithEncoderCRC(false), zstd.WithWindowSize(1<<20))
		return e
	})
	decoder = sync.OnceValue(func() *zstd.Decoder {
		d, _ := zstd.NewReader(nil, zstd.WithDecoderConcurrency(0), zstd.WithDecoderMaxMemory(maxUnpacked))
		return d
	})
)

// Pack encodes data for a column or a file, compressed if that makes it smaller.
func Pack(data []byte) []byte {
	if len(data) >= minCompressed {
		packed := encoder().EncodeAll(data, append(make([]byte, 0, len(data)/2), packedZstd))
		if len(packed) < len(data) {
			return packed
		}
	}
	return append([]byte{packedPlain}, data...)
}

// Unpack is the inverse of [Pack].
func Unpack(packed []byte) ([]byte, error) {
	switch {
	case len(packed) > 0 && packed[0] == packedPlain:
		return packed[1:], nil
	case len(packed) > 0 && packed[0] == packedZstd:
		return decoder().DecodeAll(packed[1:], nil)
	}
	return nil, errors.New("unknown encoding")
}
