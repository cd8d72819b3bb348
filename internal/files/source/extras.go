package source

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/base/digest"
	"github.com/belay/belay/internal/files/snapshot"
	"github.com/belay/belay/internal/store/objects"
)

// AddFiles returns a snapshot with a profile's files in it. The caller holds the store.
func AddFiles(ctx context.Context, objects *objects.Store, base string, files []belay.File, maxBytes int64) (string, error) {
	tree, err := digest.Parse(base)
	if err != nil || len(files) == 0 {
		return base, err
	}
	b := snapshot.NewBuilder(objects, tree)
	for _, f := range files {
		entry := snapshot.Entry{Mode: 0o644, ModTime: snapshot.Time{Sec: time.Now().Unix()}}
		if f.From == "" {
			entry, err = b.Content(ctx, entry, strings.NewReader(f.Content))
		} else {
			entry, err = storePath(ctx, objects, b, f.From, snapshot.Options{MaxBytes: maxBytes, Filter: filterRepos})
		}
		if err == nil {
			err = mergeEntry(ctx, objects, b, filepath.Clean(f.Path), entry)
		}
		if err != nil {
			return "", belay.Invalid("add the file %q: %w", f.Path, err)
		}
	}
	tree, err = b.Finish(ctx)
	return tree.String(), err
}

// mergeEntry sets an entry. A directory joins one that is there, and does not replace it.
func mergeEntry(ctx context.Context, objects *objects.Store, b *snapshot.Builder, path string, e snapshot.Entry) error {
	old, _, err := b.Get(ctx, path)
	if err != nil || old.Kind != snapshot.Directory {
		return cmp.Or(err, b.Set(ctx, path, e))
	}
	if e.Kind != snapshot.Directory {
		return errors.New("the workspace has a directory there; give the path of the file itself")
	}
	entries, err := snapshot.List(ctx, objects, e.Hash)
	for _, inner := range entries {
		err = cmp.Or(err, mergeEntry(ctx, objects, b, path+"/"+inner.Name, inner))
	}
	return err
}

// storePath stores a file or a directory.
func storePath(ctx context.Context, objects *objects.Store, b *snapshot.Builder, path string, opts snapshot.Options) (snapshot.Entry, error) {
	path, err := filepath.EvalSymlinks(path)
	if err != nil {
		return snapshot.Entry{}, err
	}
	info, err := os.Stat(path)
	if err != nil {
		return snapshot.Entry{}, err
	}
	e := snapshot.Entry{Kind: snapshot.Directory, Mode: uint32(info.Mode().Perm()), ModTime: snapshot.Time{Sec: info.ModTime().Unix()}}
	if info.IsDir() {
		e.Hash, err = storeDir(ctx, objects, path, opts)
		return e, err
	}
	if !info.Mode().IsRegular() || info.Size() > cmp.Or(opts.MaxBytes, snapshot.DefaultMaxBytes) {
		return e, fmt.Errorf("%s is not a regular file within the size limit of a workspace", path)
	}
	f, err := os.Open(path)
	if err != nil {
		return e, err
	}
	defer f.Close()
	return b.Content(ctx, e, f)
}

func storeDir(ctx context.Context, objects *objects.Store, path string, opts snapshot.Options) (digest.Hash, error) {
	taken, err := snapshot.Open(objects, path, opts).Snapshot(ctx)
	if err != nil {
		return digest.Hash{}, err
	}
	return digest.Parse(taken)
}
