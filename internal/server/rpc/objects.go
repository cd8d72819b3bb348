package rpc

import (
	"cmp"
	"context"
	"errors"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/access"
	"github.com/belay/belay/internal/base/cas"
	"github.com/belay/belay/internal/base/digest"
	"github.com/belay/belay/internal/run"
	"github.com/belay/belay/internal/store/objects"
	"github.com/belay/belay/internal/store/state"
	"github.com/belay/belay/starter"
)

// This file has the server's side of moving files. Whoever knows an object's hash may read it, as they may
// read every run with its image. The one object with more in it is a run's spec, whose hash is never sent.

var findMissing = define("find-missing", func(c *starter.Client, ctx context.Context, offered []digest.Hash) (missing []digest.Hash, _ error) {
	err := c.Caller().Need(access.Member, "upload files")
	for _, h := range offered {
		if err != nil {
			return nil, err
		}
		var has bool
		if has, err = c.Store().Objects.Has(ctx, h); !has {
			missing = append(missing, h)
		}
	}
	return missing, err
})

// putObjects takes each in the form of [objects.Pack].
var putObjects = define("put-objects", func(c *starter.Client, ctx context.Context, packed [][]byte) (none, error) {
	if err := c.Caller().Need(access.Member, "upload files"); err != nil {
		return none{}, err
	}
	ctx, release, err := c.Store().Objects.Hold(ctx)
	if err != nil {
		return none{}, err
	}
	defer release()
	batch, left := c.Store().Objects.NewBatch(), 4*batchSize
	for _, one := range packed {
		data, err := objects.Unpack(one)
		left -= len(data)
		if err != nil || left < 0 {
			return none{}, belay.Invalid("the objects are malformed, or too large")
		}
		if _, err := batch.Put(ctx, data); err != nil {
			return none{}, err
		}
	}
	return none{}, batch.Flush(ctx)
})

// keepUpload reports false if an object is missing, as when gc has run since it was sent.
var keepUpload = define("keep-upload", func(c *starter.Client, ctx context.Context, tree digest.Hash) (kept bool, _ error) {
	err := c.KeepUpload(ctx, tree)
	if errors.Is(err, cas.ErrDamaged) {
		return false, nil
	}
	return err == nil, err
})

var getObject = define("get-object", func(c *starter.Client, ctx context.Context, h digest.Hash) ([]byte, error) {
	data, err := c.Store().Objects.Get(ctx, h)
	return objects.Pack(data), err
})

// runFiles is all that it takes to compare and apply a run's files, but for their objects.
type runFiles struct {
	Record      run.Record
	Spec        run.Spec
	Checkpoints []run.Checkpoint
}

var getFiles = define("get-files", func(c *starter.Client, ctx context.Context, id string) (runFiles, error) {
	rec, err := c.Store().Find(ctx, id)
	if err != nil {
		return runFiles{}, err
	}
	spec, specErr := state.Load[run.Spec](ctx, c.Store().Objects, rec.Spec)
	all, err := c.Store().Checkpoints(ctx, rec.ID)
	spec.Git.Programs = nil
	return runFiles{
		run.Record{Run: rec.Run, Verify: rec.Verify, ForkedAt: rec.ForkedAt, Synced: rec.Synced, Head: rec.Head},
		run.Spec{Repo: spec.Source(), Commit: spec.Commit, Git: spec.Git, WorkDir: spec.WorkDir, Base: spec.Base, Ignore: spec.Ignore, MaxBytes: spec.MaxBytes, Excludes: spec.Excludes},
		all,
	}, cmp.Or(specErr, err)
})
