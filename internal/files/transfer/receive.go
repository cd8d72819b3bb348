package transfer

import (
	"cmp"
	"context"
	"crypto/rand"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/belay/belay/internal/base/cas"
	"github.com/belay/belay/internal/base/digest"
	"github.com/belay/belay/internal/base/wire"
	"github.com/belay/belay/internal/files/snapshot"
)

// The most that a snapshot can need beside the content of its files.
const (
	maxObjects      = 4 * snapshot.MaxEntries
	maxListingBytes = 1 << 30
)

// Receive stores what a sender that is trusted sends. With reread, an object
// that the store seems to have is read, and sent again if it is damaged.
func Receive(ctx context.Context, conn io.ReadWriter, into cas.Store, reread bool) error {
	r := receipt{store: into, has: into.Has, left: 1 << 62}
	if reread {
		r.has = func(ctx context.Context, h digest.Hash) (bool, error) {
			_, err := into.Get(ctx, h)
			return err == nil, nil
		}
	}
	return r.read(ctx, conn)
}

// A Verifier receives snapshots from a sender that is not trusted, one at a time.
//
// Such a sender must prove that it has whatever it does not send. Otherwise it
// could name any object of the store as one of its files, and be given that later.
type Verifier struct {
	store   cas.Store
	checker snapshot.Checker
}

// NewVerifier returns one for snapshots whose files have up to maxBytes.
func NewVerifier(into cas.Store, maxBytes int64) *Verifier {
	return &Verifier{into, snapshot.Checker{Store: into, MaxBytes: maxBytes}}
}

// Receive returns nil only if the store then has the whole snapshot, and that is within the limits.
// The bases must be whole, and the sender's to know.
func (v *Verifier) Receive(ctx context.Context, conn io.ReadWriter, tree digest.Hash, bases []digest.Hash) error {
	r := receipt{store: v.store, has: v.store.Has, left: v.checker.MaxBytes + maxListingBytes, challenge: []byte(rand.Text())}
	if err := r.read(ctx, conn); err != nil {
		return err
	}
	err := snapshot.Added(ctx, v.store, tree, bases, func(o snapshot.Object) error {
		if size, ok := r.sizes[o.Hash]; !ok || o.Exact && size != o.Size {
			return fmt.Errorf("object %.12s was not sent, or has another size", o.Hash)
		}
		return nil
	})
	if err == nil {
		err = v.checker.Check(ctx, tree)
	}
	if errors.Is(err, cas.ErrDamaged) { // it is not the store that is at fault
		return fmt.Errorf("the snapshot is malformed: %s", err.Error())
	}
	return err
}

// A receipt is one transfer, as its receiver sees it.
type receipt struct {
	store cas.Store
	has   func(context.Context, digest.Hash) (bool, error)
	// left is how many more bytes may come.
	left      int64
	challenge []byte

	wanted   []bool
	unwanted []digest.Hash
	// sizes holds the objects that the sender has shown that it has.
	sizes map[digest.Hash]int64
}

var errTooMuch = errors.New("more was sent than a snapshot can hold")

func (r *receipt) read(ctx context.Context, conn io.ReadWriter) error {
	writer := r.store.NewWriter()
	r.sizes = map[digest.Hash]int64{}
	for {
		m, err := wire.Receive[message](conn)
		if err == nil {
			err = cmp.Or(r.consider(ctx, m.Offered), r.put(ctx, writer, m.Objects))
		}
		if err == nil && m.Asks {
			err = wire.Send(conn, answer{r.wanted, r.challenge})
		}
		switch {
		case err != nil:
			return err
		case m.Last:
			return cmp.Or(writer.Flush(ctx), r.checkProof(ctx, m.Proof))
		case len(m.Offered)+len(m.Objects) == 0:
			return errors.New("a message is empty")
		}
	}
}

func (r *receipt) consider(ctx context.Context, offered []byte) error {
	if len(offered)%sha256.Size != 0 || len(r.wanted)+len(offered)/sha256.Size > maxObjects {
		return errTooMuch
	}
	for h := range slices.Chunk(offered, sha256.Size) {
		stored, err := r.has(ctx, digest.Hash(h))
		if err != nil {
			return err
		}
		r.wanted = append(r.wanted, !stored)
		if stored {
			r.unwanted = append(r.unwanted, digest.Hash(h))
		}
	}
	return nil
}

func (r *receipt) put(ctx context.Context, writer cas.Writer, objects [][]byte) error {
	for _, data := range objects {
		r.left -= int64(len(data)) + sha256.Size
		if r.left < 0 || len(r.sizes) >= maxObjects {
			return errTooMuch
		}
		h, err := writer.Put(ctx, data)
		if err != nil {
			return err
		}
		r.sizes[h] = int64(len(data))
	}
	return nil
}

func (r *receipt) checkProof(ctx context.Context, given digest.Hash) error {
	if r.challenge == nil || len(r.unwanted) == 0 {
		return nil
	}
	proof := sha256.New()
	proof.Write(r.challenge)
	for _, h := range r.unwanted {
		data, err := r.store.Get(ctx, h)
		r.left -= int64(len(data))
		if err != nil || r.left < 0 {
			return cmp.Or(err, errTooMuch)
		}
		proof.Write(data)
		r.sizes[h] = int64(len(data))
	}
	if digest.Hash(proof.Sum(nil)) != given {
		return errors.New("the sender offered objects that it does not have")
	}
	return nil
}
