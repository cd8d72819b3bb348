package rpc

import (
	"cmp"
	"context"
	"errors"
	"os"
	"slices"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/base/digest"
	"github.com/belay/belay/internal/base/text"
	"github.com/belay/belay/internal/config"
	"github.com/belay/belay/internal/config/home"
	"github.com/belay/belay/internal/config/profile"
	"github.com/belay/belay/internal/files/snapshot"
	"github.com/belay/belay/internal/files/source"
	"github.com/belay/belay/internal/store/objects"
	"github.com/belay/belay/starter"
)

// One call offers up to maxOffered hashes, or sends objects until they have batchSize bytes.
const (
	maxOffered = 50_000
	batchSize  = 8 << 20
)

// Start uploads a task's directory, if it has one, and starts it on the server.
func (f *files) Start(ctx context.Context, task belay.Task) (belay.Run, error) {
	task, err := f.readTask(task)
	if err == nil && task.Repo+task.Issue == "" && len(task.Repos)+len(task.Dirs) == 0 || err == nil && task.Dir != "" {
		task.Upload, err = f.upload(ctx, task.Dir)
		task.Dir = ""
	}
	if err != nil {
		return belay.Run{}, err
	}
	task.ID = cmp.Or(task.ID, text.NewID()) // which makes the call safe to repeat
	return start.call(ctx, f.connection, task)
}

func (f *files) StartBatch(ctx context.Context, task belay.Task) (string, error) {
	task, err := f.readRepeatedTask(task)
	if err != nil {
		return "", err
	}
	return startBatch.once(ctx, f.connection, task)
}

func (f *files) AddSchedule(ctx context.Context, s starter.Schedule) (_ starter.Schedule, err error) {
	if s.Task, err = f.readRepeatedTask(s.Task); err != nil {
		return s, err
	}
	return addSchedule.once(ctx, f.connection, s)
}

var errNeedsRepos = belay.Invalid("with BELAY_URL, a batch or a schedule takes only repositories; pass --repo, which may also be a path on the server")

func (f *files) readRepeatedTask(task belay.Task) (belay.Task, error) {
	task, err := f.readTask(task)
	if err == nil && (task.Dir != "" || task.Repo == "" && len(task.Repos) == 0) {
		err = errNeedsRepos
	}
	return task, err
}

// readTask reads the files of this machine's that a task names. A profile's name is left for the server.
func (f *files) readTask(task belay.Task) (_ belay.Task, err error) {
	if task.File != "" || profile.IsPath(task.Profile.Name) {
		task, err = profile.Library{Trust: f.opts.Trust, Remote: true}.Expand(task)
		task.File = ""
	}
	switch p := task.Profile; {
	case err != nil:
	case len(task.Dirs) > 0:
		err = errNeedsRepos
	case len(p.Skills)+len(p.Mounts)+len(p.SecretFiles) > 0 || slices.ContainsFunc(p.Files, func(f belay.File) bool { return f.From != "" }) || slices.ContainsFunc(p.Delegates, profile.IsPath):
		err = belay.Invalid("with BELAY_URL, a profile cannot name files of this machine's; put them in the repository, or use a profile of the server's")
	}
	return task, err
}

// upload sends what the server lacks of a directory, and returns the name of the upload.
func (f *files) upload(ctx context.Context, dir string) (string, error) {
	own := home.At(f.opts.Home)
	settings, err := config.Load(own.Config())
	if err := cmp.Or(err, f.open(ctx)); err != nil {
		return "", err
	}
	src, err := source.Open(dir, own)
	if err != nil {
		return "", err
	}
	store := f.mirror.Store().Objects
	ctx, release, err := store.Hold(ctx)
	if err != nil {
		return "", err
	}
	defer release()
	checkout, err := src.CachedIn(f.home).Read(ctx, store, int64(settings.MaxWorkspace), nil, source.Reporter{Note: f.opts.Note, Progress: f.opts.Progress})
	if err := cmp.Or(err, os.MkdirAll(f.home.Source(src.Top), 0o700)); err != nil {
		return "", err
	}
	checkout.Place, checkout.Origin = place(src.Top), source.OriginOf(ctx, src.Top)
	tree, err := checkout.Store(ctx, store)
	for kept, tries := false, 0; err == nil && !kept; tries++ {
		if tries == 3 {
			return "", errors.New("the server keeps losing the files that it is sent")
		}
		if err = f.sendObjects(ctx, store, tree); err == nil {
			kept, err = keepUpload.call(ctx, f.connection, tree)
		}
	}
	return source.CheckoutPrefix + tree.String(), err
}

func (f *files) sendObjects(ctx context.Context, store *objects.Store, tree digest.Hash) error {
	var all, missing []digest.Hash
	listed := map[digest.Hash]bool{}
	err := snapshot.Added(ctx, store, tree, nil, func(o snapshot.Object) error {
		if !listed[o.Hash] {
			listed[o.Hash], all = true, append(all, o.Hash)
		}
		return nil
	})
	for offered := range slices.Chunk(all, maxOffered) {
		if err == nil {
			offered, err = findMissing.call(ctx, f.connection, offered)
			missing = append(missing, slices.DeleteFunc(offered, func(h digest.Hash) bool { return !listed[h] })...) // and nothing else that is stored here
		}
	}
	var batch [][]byte
	for i, size := 0, 0; err == nil && i < len(missing); i++ {
		var data []byte
		data, err = store.Get(ctx, missing[i])
		batch, size = append(batch, objects.Pack(data)), size+len(data)+len(digest.Hash{})
		if err == nil && (size >= batchSize || i == len(missing)-1) {
			_, err = putObjects.call(ctx, f.connection, batch)
			batch, size = nil, 0
			f.opts.Progress(int64(i+1), int64(len(missing)))
		}
	}
	return err
}
