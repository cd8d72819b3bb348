// Package transfer moves a snapshot from one store to another, over a stream. Only what the receiver lacks crosses it.
//
// The sender works out which objects the snapshot adds to some bases that both have. If those are small,
// it sends them at once. Otherwise it offers their hashes, and the receiver says which it wants.
package transfer

import (
	"context"
	"crypto/sha256"
	"errors"
	"io"
	"slices"

	"github.com/belay/belay/internal/base/cas"
	"github.com/belay/belay/internal/base/digest"
	"github.com/belay/belay/internal/base/wire"
	"github.com/belay/belay/internal/files/snapshot"
)

const (
	// A message has up to maxOffered hashes, or objects until they have batchSize bytes.
	maxOffered = 1 << 16
	batchSize  = 1 << 20
)

// A message is what the sender says. After its offers, one that Asks gets an answer.
type message struct {
	Offered []byte // hashes
	Asks    bool
	Objects [][]byte
	// Last ends the transfer. Proof is then the SHA-256 of the answer's challenge and each object that was not wanted.
	Last  bool
	Proof digest.Hash
}

type answer struct {
	// Wanted has an element for each object that was offered.
	Wanted    []bool
	Challenge []byte
}

// Send sends what a snapshot adds to some bases, which the receiver must have whole.
// It sends up to maxUnasked bytes without an offer, which would cost a round trip.
func Send(ctx context.Context, conn io.ReadWriter, from cas.Reader, tree digest.Hash, bases []digest.Hash, maxUnasked int64) error {
	var added []digest.Hash
	var size int64
	listed := map[digest.Hash]bool{}
	err := snapshot.Added(ctx, from, tree, bases, func(o snapshot.Object) error {
		if !listed[o.Hash] {
			listed[o.Hash], added, size = true, append(added, o.Hash), size+o.Size
		}
		return nil
	})
	reply := answer{Wanted: slices.Repeat([]bool{true}, len(added))}
	if err == nil && size > maxUnasked {
		reply, err = offer(conn, added)
	}
	if err != nil {
		return err
	}

	proof := sha256.New()
	proof.Write(reply.Challenge)
	var batch message
	size = 0
	for i, h := range added {
		if !reply.Wanted[i] && reply.Challenge == nil {
			continue
		}
		data, err := from.Get(ctx, h)
		if err != nil {
			return err
		}
		if !reply.Wanted[i] {
			proof.Write(data)
			continue
		}
		batch.Objects, size = append(batch.Objects, data), size+int64(len(data))
		if size >= batchSize {
			if err := wire.Send(conn, batch); err != nil {
				return err
			}
			batch, size = message{}, 0
		}
	}
	batch.Last, batch.Proof = true, digest.Hash(proof.Sum(nil))
	return wire.Send(conn, batch)
}

func offer(conn io.ReadWriter, hashes []digest.Hash) (answer, error) {
	for left := hashes; len(left) > 0; {
		var m message
		for _, h := range left[:min(len(left), maxOffered)] {
			m.Offered, left = append(m.Offered, h[:]...), left[1:]
		}
		m.Asks = len(left) == 0
		if err := wire.Send(conn, m); err != nil {
			return answer{}, err
		}
	}
	reply, err := wire.Receive[answer](conn)
	if err == nil && len(reply.Wanted) != len(hashes) {
		err = errors.New("the answer does not fit the offer")
	}
	return reply, err
}
