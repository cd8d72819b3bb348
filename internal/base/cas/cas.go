// Package cas is the contract of content-addressed storage, which Belay's store
// keeps, and so does the cache on another machine.
package cas

import (
	"context"
	"errors"

	"github.com/belay/belay/internal/base/digest"
)

// ErrDamaged means that an object is missing, or does not match its hash.
var ErrDamaged = errors.New("the store is damaged")

// A Reader reads objects, from many goroutines.
type Reader interface {
	// Get returns an object's content, verified against its hash, or else [ErrDamaged].
	Get(ctx context.Context, h digest.Hash) ([]byte, error)
}

// A Writer writes objects, from many goroutines.
type Writer interface {
	// Put adds an object unless it is stored already. It does not keep data.
	Put(ctx context.Context, data []byte) (digest.Hash, error)
	// Flush makes readable the object of every Put that has returned.
	Flush(ctx context.Context) error
}

// A Store holds objects.
type Store interface {
	Reader
	NewWriter() Writer
	// Has reports whether an object is stored, without reading it.
	Has(ctx context.Context, h digest.Hash) (bool, error)
	// Generation returns a number that changes whenever objects are deleted, and that
	// no other store has. Knowledge that an object is stored is good for one generation.
	Generation(ctx context.Context) (int64, error)
}
