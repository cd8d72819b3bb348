package snapshot

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"sync"

	"github.com/restic/chunker"

	"github.com/belay/belay/internal/base/cas"
	"github.com/belay/belay/internal/base/digest"
)

// A file of up to maxWhole bytes is one object. A longer one is cut into chunks
// where its content says, so that an insertion or an append stores only the
// chunks that it touches, and its object is the list of their hashes.
const (
	maxWhole = 1 << 20 // readers go by this too, so it is a part of the format
	minChunk = 512 << 10
	maxChunk = 4 << 20
	// Another polynomial would cut elsewhere, and store every large file again.
	polynomial = chunker.Pol(0x3DA3358B4DC173)
)

var buffers = sync.Pool{New: func() any { return new([maxChunk]byte) }}

// putContent stores what r yields, and reports each stored piece's length to progress.
func putContent(ctx context.Context, b cas.Writer, r io.Reader, progress func(int64)) (_ digest.Hash, size int64, _ error) {
	buf := buffers.Get().(*[maxChunk]byte)
	defer buffers.Put(buf)

	n, err := io.ReadFull(r, buf[:maxWhole+1])
	if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
		progress(int64(n))
		hash, err := b.Put(ctx, buf[:n])
		return hash, int64(n), err
	}
	if err != nil {
		return digest.Hash{}, 0, err
	}

	var list []byte
	chunks := chunker.New(io.MultiReader(bytes.NewReader(bytes.Clone(buf[:n])), r), polynomial, chunker.WithBoundaries(minChunk, maxChunk))
	for {
		chunk, err := chunks.Next(buf[:])
		if errors.Is(err, io.EOF) {
			hash, err := b.Put(ctx, list)
			return hash, size, err
		}
		if err != nil {
			return digest.Hash{}, 0, err
		}
		hash, err := b.Put(ctx, chunk.Data)
		if err != nil {
			return digest.Hash{}, 0, err
		}
		list, size = append(list, hash[:]...), size+int64(len(chunk.Data))
		progress(int64(len(chunk.Data)))
	}
}

// Pieces returns the objects that hold a file's content, in order.
func Pieces(ctx context.Context, s cas.Reader, file Entry) ([]digest.Hash, error) {
	if file.Size <= maxWhole {
		return []digest.Hash{file.Hash}, nil
	}
	list, err := s.Get(ctx, file.Hash)
	if err != nil {
		return nil, err
	}
	d := decoder{rest: list}
	chunks := d.hashes()
	if d.failed {
		return nil, fmt.Errorf("%w: object %.12s is not a list of chunks", cas.ErrDamaged, file.Hash)
	}
	return chunks, nil
}

// Copy writes a file's content or a link's target to w, in bounded memory.
// Each piece is verified before it is written.
func Copy(ctx context.Context, s cas.Reader, w io.Writer, entry Entry) error {
	if entry.Kind != File {
		_, err := io.WriteString(w, entry.Target)
		return err
	}
	hashes, err := Pieces(ctx, s, entry)
	if err != nil {
		return err
	}
	left := entry.Size
	for _, hash := range hashes {
		data, err := s.Get(ctx, hash)
		if err != nil {
			return err
		}
		left -= int64(len(data))
		if left < 0 {
			return fmt.Errorf("%w: the file %.12s is longer than its directory says", cas.ErrDamaged, entry.Hash)
		}
		if _, err := w.Write(data); err != nil {
			return err
		}
	}
	return nil
}

// NewReader is [Copy] as a reader.
func NewReader(ctx context.Context, s cas.Reader, entry Entry) io.ReadCloser {
	r, w := io.Pipe()
	go func() { w.CloseWithError(Copy(ctx, s, w, entry)) }()
	return r
}

// Read is [Copy] into memory.
func Read(ctx context.Context, s cas.Reader, entry Entry) ([]byte, error) {
	var content bytes.Buffer
	err := Copy(ctx, s, &content, entry)
	return content.Bytes(), err
}
