// Package image brings an OCI image into the store, as a snapshot. From then on
// a run needs neither the registry nor the tarball, and no tag can move under it.
package image

import (
	"cmp"
	"context"
	"encoding/json"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"

	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/remote"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/base/disk"
	"github.com/belay/belay/internal/config/home"
	"github.com/belay/belay/internal/store/database"
	"github.com/belay/belay/internal/store/objects"
)

const defaultPath = "PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"

// An Image is an image in the store.
type Image struct {
	// Pinned is the image's name with its digest.
	Pinned string
	// Root is the snapshot of its files.
	Root string
	Env  []string
	User string
}

// Options say how to get an image.
type Options struct {
	// Arch is the processor that it must be built for. The default is this machine's.
	Arch     string
	Progress func(done, total int64)
	// Note is told of what may take long.
	Note func(string)
}

// Import stores the image that ref names: a Dockerfile or a tarball if there is such a file, the latter with
// or without ":TAG" after it, and otherwise one in a registry. The caller holds the store.
func Import(ctx context.Context, s *objects.Store, dir home.Dir, ref string, opts Options) (Image, error) {
	opts.Arch = cmp.Or(opts.Arch, runtime.GOARCH)
	imported, err := importImage(ctx, s, dir, ref, opts)
	if err != nil && !database.IsFull(err) {
		err = belay.Invalid("get the image %s: %w", ref, err)
	}
	return imported, err
}

func importImage(ctx context.Context, s *objects.Store, dir home.Dir, ref string, opts Options) (Image, error) {
	unpinned, _, _ := strings.Cut(ref, "@sha256:")
	if isDockerfile(unpinned) {
		temp, remove, err := dir.MakeTemp()
		if err != nil {
			return Image{}, err
		}
		defer remove()
		ref = filepath.Join(temp, "image.tar")
		if err := buildTarball(ctx, unpinned, ref, opts); err != nil {
			return Image{}, err
		}
	}
	img, err := open(ctx, ref, opts.Arch)
	if err != nil {
		return Image{}, err
	}
	config, err := img.ConfigFile()
	if err != nil {
		return Image{}, err
	}
	if config.Architecture != "" && config.Architecture != opts.Arch {
		return Image{}, belay.Invalid("it is built for %s, and this machine is %s", config.Architecture, opts.Arch)
	}
	digest, err := img.Digest()
	if err != nil {
		return Image{}, err
	}
	imported := Image{Pinned: unpinned + "@" + digest.String(), User: config.Config.User, Env: slices.Concat([]string{defaultPath}, config.Config.Env)}

	// What was stored of a digest is still there unless there has been a sweep.
	var known struct {
		Generation int64
		Root       string
	}
	generation, err := s.Generation(ctx)
	if err != nil {
		return Image{}, err
	}
	memo := filepath.Join(dir.Images(), digest.Hex+".json")
	if written, _ := os.ReadFile(memo); json.Unmarshal(written, &known) != nil || known.Generation != generation {
		root, err := flatten(ctx, s, img, opts.Progress)
		if err != nil {
			return Image{}, err
		}
		known.Generation, known.Root = generation, root.String()
		written, _ = json.Marshal(known)
		_ = disk.WriteCache(memo, written) // without it, the next run only takes longer
	}
	imported.Root = known.Root
	return imported, nil
}

// isPath reports whether ref names a file, and not an image in a registry.
func isPath(ref string) bool {
	file, _ := splitTag(ref)
	return isFile(file) || strings.HasSuffix(file, ".tar") || filepath.IsAbs(file) || strings.HasPrefix(file, ".")
}

func open(ctx context.Context, ref, arch string) (v1.Image, error) {
	if file, tag := splitTag(ref); isPath(ref) {
		if img, isLayout, err := openLayout(file, tag); isLayout {
			return img, err
		}
		return openSaved(file, tag)
	}
	parsed, err := name.ParseReference(ref)
	if err != nil {
		return nil, err
	}
	return remote.Image(parsed, remote.WithContext(ctx), remote.WithAuthFromKeychain(authn.DefaultKeychain),
		remote.WithPlatform(v1.Platform{OS: "linux", Architecture: arch}))
}
