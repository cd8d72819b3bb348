package image

import (
	"archive/tar"
	"context"
	"errors"
	"fmt"
	"io"
	"path"
	"strings"

	v1 "github.com/google/go-containerregistry/pkg/v1"

	"github.com/belay/belay/internal/base/digest"
	"github.com/belay/belay/internal/files/snapshot"
	"github.com/belay/belay/internal/store/objects"
)

// The limits of an image, over all its layers.
const (
	maxBytes   = snapshot.MaxImageBytes
	maxEntries = 2 * snapshot.MaxEntries
)

// A layer deletes a name below it, or all of a directory, with these files.
const (
	whiteout = ".wh."
	opaque   = ".wh..wh..opq"
)

// A flattener lays an image's layers over each other in a snapshot. No file
// touches the disk, so no name or link in a layer can lead anywhere.
type flattener struct {
	builder        *snapshot.Builder
	entries, bytes int64
	// inLayer holds the paths that the current layer has written, and those above them.
	inLayer map[string]bool
}

func flatten(ctx context.Context, s *objects.Store, img v1.Image, progress func(done, total int64)) (digest.Hash, error) {
	layers, err := img.Layers()
	if err != nil {
		return digest.Hash{}, err
	}
	sizes := make([]int64, len(layers))
	var done, total int64
	for i, layer := range layers {
		sizes[i], _ = layer.Size() // only for the progress bar
		total += sizes[i]
	}
	f := &flattener{builder: snapshot.NewBuilder(s, digest.Hash{})}
	for i, layer := range layers {
		progress(done, total)
		if err := f.layer(ctx, layer); err != nil {
			return digest.Hash{}, fmt.Errorf("layer %d: %w", i+1, err)
		}
		done += sizes[i]
	}
	return f.builder.Finish(ctx)
}

func (f *flattener) layer(ctx context.Context, layer v1.Layer) error {
	content, err := layer.Uncompressed()
	if err != nil {
		return err
	}
	defer content.Close()
	f.inLayer = map[string]bool{}
	archive := tar.NewReader(content)
	for {
		header, err := archive.Next()
		if errors.Is(err, io.EOF) {
			// A download is checked against its digest only at its very end.
			_, err := io.Copy(io.Discard, content)
			return err
		}
		if err != nil {
			return err
		}
		f.entries++
		f.bytes += header.Size
		if f.entries > maxEntries || f.bytes > maxBytes {
			return fmt.Errorf("the image holds more than %d GiB or %d files", maxBytes>>30, maxEntries)
		}
		if err := f.entry(ctx, header, archive); err != nil {
			return err
		}
	}
}

func inside(name string) string { return path.Clean("/" + name)[1:] }

func (f *flattener) entry(ctx context.Context, header *tar.Header, content io.Reader) error {
	name := inside(header.Name)
	dir, base := path.Split(name)
	switch {
	case name == "":
		return nil
	case base == opaque:
		return f.clear(ctx, inside(dir))
	case strings.HasPrefix(base, whiteout):
		return f.builder.Set(ctx, dir+strings.TrimPrefix(base, whiteout), snapshot.Entry{})
	}

	e, err := f.builder.FromTar(ctx, header, content)
	if err != nil || e.Kind == 0 {
		return err
	}
	for above := name; above != "." && !f.inLayer[above]; above = path.Dir(above) {
		f.inLayer[above] = true
	}
	return f.builder.Set(ctx, name, e)
}

// clear removes from a directory what lower layers put there.
func (f *flattener) clear(ctx context.Context, dir string) error {
	_, names, err := f.builder.Get(ctx, dir)
	for _, name := range names {
		if err != nil {
			break
		}
		if child := snapshot.Join(dir, name); f.inLayer[child] {
			err = f.clear(ctx, child)
		} else {
			err = f.builder.Set(ctx, child, snapshot.Entry{})
		}
	}
	return err
}
