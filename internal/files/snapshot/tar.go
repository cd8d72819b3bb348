package snapshot

import (
	"archive/tar"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/base/cas"
	"github.com/belay/belay/internal/base/digest"
)

// The limits on an archive's names. The first two are Linux's, and the third bounds memory.
const (
	maxName     = 255
	maxPath     = 4096
	maxAllNames = 256 << 20
)

// FromTar stores one member of an archive, and returns its entry. That is zero
// for a device, a pipe, and a hard link to nothing.
func (b *Builder) FromTar(ctx context.Context, header *tar.Header, content io.Reader) (e Entry, err error) {
	// One user owns the unpacked files, and must be able to use them all.
	e = Entry{Mode: uint32(header.Mode)&0o777 | 0o400, ModTime: Time{Sec: header.ModTime.Unix()}}
	switch header.Typeflag {
	case tar.TypeDir:
		e.Kind, e.Mode = Directory, e.Mode|0o700
	case tar.TypeSymlink:
		e.Kind, e.Target = Symlink, strings.Clone(header.Linkname) // or it would keep the whole header in memory
	case tar.TypeLink:
		e, _, err = b.Get(ctx, path.Clean("/"+header.Linkname))
		if e.Kind == Directory {
			return Entry{}, err
		}
	case tar.TypeReg, tar.TypeGNUSparse:
		return b.Content(ctx, e, content)
	default:
		return Entry{}, nil
	}
	return e, err
}

// ReadTar makes a snapshot of an archive. No file touches the disk, so no name or
// link in it can lead anywhere. MaxBytes is as in [Options]. The caller holds the store.
func ReadTar(ctx context.Context, s cas.Store, r io.Reader, maxBytes int64) (digest.Hash, error) {
	b, maxBytes := NewBuilder(s, digest.Hash{}), cmp.Or(maxBytes, DefaultMaxBytes)
	var entries, bytes, names int64
	previous := ""
	archive := tar.NewReader(uploadReader{r})
	for {
		header, err := archive.Next()
		if errors.Is(err, io.EOF) {
			// A compressed archive is checked only at its very end, after some padding.
			if _, err = io.CopyN(io.Discard, uploadReader{r}, 16<<20); err == nil || errors.Is(err, io.EOF) {
				return b.Finish(ctx)
			}
		}
		if err != nil {
			return digest.Hash{}, belay.Invalid("read the tar archive: %w", err)
		}
		name := strings.Clone(path.Clean(header.Name))
		if name == "." {
			continue
		}
		if problem := nameProblem(name, header); problem != "" {
			return digest.Hash{}, belay.Invalid("the archive's member %.200q %s", header.Name, problem)
		}
		names += int64(len(name) + len(header.Linkname))
		if names > maxAllNames {
			return digest.Hash{}, belay.Invalid("the archive holds more than %d MiB of names", maxAllNames>>20)
		}
		entries, previous = entries+newNames(previous, name), name
		bytes += min(max(header.Size, 0), maxBytes+1)
		if entries > MaxEntries || bytes > maxBytes {
			return digest.Hash{}, belay.Invalid("the archive holds more than %s or %d files", humanize.IBytes(uint64(maxBytes)), MaxEntries)
		}
		e, err := b.FromTar(ctx, header, uploadReader{archive})
		if err != nil {
			return digest.Hash{}, err
		}
		if header.Typeflag == tar.TypeLink {
			bytes += e.Size // each link becomes a copy
		}
		if e.Kind != 0 {
			if err := b.Set(ctx, name, e); err != nil {
				return digest.Hash{}, belay.Invalid("%w", err)
			}
		}
	}
}

// nameProblem says why a member could not be restored, or returns "".
func nameProblem(name string, header *tar.Header) string {
	switch {
	case !filepath.IsLocal(name):
		return "lies outside it"
	case max(len(name), len(header.Linkname)) >= maxPath:
		return fmt.Sprintf("has a path or a target of %d bytes or more", maxPath)
	case slices.ContainsFunc(strings.Split(name, "/"), func(part string) bool { return len(part) > maxName }):
		return fmt.Sprintf("has a name of more than %d bytes", maxName)
	case header.Typeflag == tar.TypeSymlink && header.Linkname == "":
		return "is a link with no target"
	}
	return ""
}

// newNames bounds how many entries a path adds, with the directories that it implies.
func newNames(previous, name string) int64 {
	was, now := strings.Split(previous, "/"), strings.Split(name, "/")
	for len(was) > 0 && len(now) > 1 && was[0] == now[0] {
		was, now = was[1:], now[1:]
	}
	return int64(len(now))
}

// uploadReader reports an unreadable or truncated archive as bad input.
type uploadReader struct{ io.Reader }

func (f uploadReader) Read(p []byte) (int, error) {
	n, err := f.Reader.Read(p)
	if err != nil && !errors.Is(err, io.EOF) {
		err = belay.Invalid("the archive is damaged or broke off: %s", err.Error())
	}
	return n, err
}

// WriteTar writes a snapshot as an archive.
func WriteTar(ctx context.Context, s cas.Reader, w io.Writer, tree digest.Hash) error {
	archive := tar.NewWriter(w)
	if err := writeMembers(ctx, s, archive, "", tree); err != nil {
		return err
	}
	return archive.Close()
}

func writeMembers(ctx context.Context, s cas.Reader, archive *tar.Writer, dir string, tree digest.Hash) error {
	entries, err := List(ctx, s, tree)
	for i := 0; err == nil && i < len(entries); i++ {
		e, name := entries[i], Join(dir, entries[i].Name)
		header := &tar.Header{Name: name, Mode: int64(e.Mode & 0o777), ModTime: time.Unix(e.ModTime.Sec, 0)}
		switch e.Kind {
		case Directory:
			header.Typeflag, header.Name = tar.TypeDir, name+"/"
			if err = archive.WriteHeader(header); err == nil {
				err = writeMembers(ctx, s, archive, name, e.Hash)
			}
		case Symlink:
			header.Typeflag, header.Linkname = tar.TypeSymlink, e.Target
			err = archive.WriteHeader(header)
		case File:
			header.Typeflag, header.Size = tar.TypeReg, e.Size
			if err = archive.WriteHeader(header); err == nil {
				err = Copy(ctx, s, archive, e)
			}
		}
	}
	return err
}
