package rpc

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"

	"github.com/belay/belay/internal/base/digest"
	"github.com/belay/belay/internal/config/home"
	"github.com/belay/belay/internal/files/source"
	"github.com/belay/belay/internal/store/objects"
	"github.com/belay/belay/internal/store/state"
	"github.com/belay/belay/starter"
)

// maxFetched is how many bytes of the server's objects are kept in memory.
const maxFetched = 128 << 20

// files compares and applies a server's runs on this machine. It does so in a mirror: a home with no
// server, which has what was uploaded from here and the records of those runs, and fetches any other object that it needs.
type files struct {
	connection *connection
	opts       starter.Options

	home   home.Dir
	mirror *starter.Client // nil until it is needed

	mu      sync.Mutex
	fetched map[digest.Hash][]byte
	size    int
}

func (f *files) open(ctx context.Context) (err error) {
	if f.mirror != nil {
		return nil
	}
	opts := f.opts
	opts.Home = filepath.Join(opts.Home, "servers", fmt.Sprintf("%.16s", digest.Of([]byte(f.connection.url))))
	if f.mirror, err = starter.Open(ctx, opts); err == nil {
		f.home, f.mirror.Store().Objects.Elsewhere = home.At(opts.Home), fetcher{f}
	}
	return err
}

// Close releases the mirror.
func (f *files) Close() error {
	if f.mirror == nil {
		return nil
	}
	return f.mirror.Close()
}

// A fetcher reads the server's objects.
type fetcher struct{ *files }

func (f fetcher) Get(ctx context.Context, h digest.Hash) ([]byte, error) {
	f.mu.Lock()
	data, known := f.fetched[h]
	f.mu.Unlock()
	if known {
		return data, nil
	}
	packed, err := getObject.call(ctx, f.connection, h)
	if err != nil {
		return nil, err
	}
	if data, err = objects.Unpack(packed); err != nil || digest.Of(data) != h {
		return nil, fmt.Errorf("the server has sent something else for object %.12s", h)
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.fetched == nil || f.size > maxFetched {
		f.fetched, f.size = map[digest.Hash][]byte{}, 0
	}
	f.fetched[h], f.size = data, f.size+len(data)
	return data, nil
}

// copyRun brings a run in the mirror up to date, and returns the point with the run's whole id.
func (f *files) copyRun(ctx context.Context, point starter.Point) (starter.Point, error) {
	got, err := getFiles.call(ctx, f.connection, point.Run)
	if err := cmp.Or(err, f.open(ctx)); err != nil {
		return point, err
	}
	if err := source.CheckGit(got.Spec.Git); err != nil {
		return point, err
	}
	if dir := f.dirOf(got.Spec.Repo); dir != "" {
		got.Spec.Repo, got.Spec.Path = "", dir
	}
	s := f.mirror.Store()
	ctx, release, err := s.Objects.Hold(ctx)
	if err != nil {
		return point, err
	}
	defer release()
	batch := s.Objects.NewBatch()
	settings, err := state.SaveSpec(ctx, batch, got.Spec)
	if err != nil {
		return point, err
	}
	point.Run, got.Record.Spec = got.Record.ID, settings.Spec
	return point, s.Mirror(ctx, got.Record, got.Checkpoints, batch)
}

// place names a directory of this machine's to the server.
func place(top string) string {
	host, _ := os.Hostname() // without it, two machines are only harder to tell apart
	return host + ":" + top
}

// dirOf returns the directory here that a run was uploaded from, or "". Anyone may claim a
// path, so it must be one that this machine has uploaded.
func (f *files) dirOf(runsSource string) string {
	_, top, isHere := strings.Cut(runsSource, "@"+place(""))
	if _, err := os.Stat(f.home.Source(top)); err != nil || !isHere || !strings.HasPrefix(runsSource, source.UploadPrefix) {
		return ""
	}
	return top
}

func (f *files) Diff(ctx context.Context, from, to starter.Point) (_ *starter.Diff, err error) {
	if from.Run != "" {
		from, err = f.copyRun(ctx, from)
	}
	if err == nil {
		to, err = f.copyRun(ctx, to)
	}
	if err != nil {
		return nil, err
	}
	return f.mirror.Diff(ctx, from, to)
}

func (f *files) Turn(ctx context.Context, point starter.Point) (starter.Turn, error) {
	said, err := turn.call(ctx, f.connection, point)
	if err == nil {
		point, err = f.copyRun(ctx, said.Point())
	}
	if err != nil {
		return said, err
	}
	mirrored, err := f.mirror.Turn(ctx, point)
	said.Changes = mirrored.Changes
	return said, err
}

func (f *files) Export(ctx context.Context, point starter.Point, dir string) error {
	point, err := f.copyRun(ctx, point)
	if err != nil {
		return err
	}
	return f.mirror.Export(ctx, point, dir)
}

func (f *files) Apply(ctx context.Context, point starter.Point, opts starter.ApplyOptions) (starter.Applied, error) {
	point, err := f.copyRun(ctx, point)
	if err != nil {
		return starter.Applied{}, err
	}
	return f.mirror.Apply(ctx, point, opts)
}

func (f *files) UndoApply(ctx context.Context, id, dir string) (starter.Applied, error) {
	point, err := f.copyRun(ctx, starter.Point{Run: id})
	if err != nil {
		return starter.Applied{}, err
	}
	return f.mirror.UndoApply(ctx, point.Run, dir)
}
