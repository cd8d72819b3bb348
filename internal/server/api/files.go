package api

import (
	"bufio"
	"cmp"
	"compress/gzip"
	"context"
	"fmt"
	"io"
	"net/http"
	"time"

	"github.com/danielgtaylor/huma/v2"
	"github.com/danielgtaylor/huma/v2/adapters/humago"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/server/auth"
	"github.com/belay/belay/starter"
)

const (
	uploadsPath = "/v1/uploads"
	// maxUpload bounds an archive as it is sent. The limit of a workspace bounds its files.
	maxUpload = 16 << 30
	// uploadTimeout is how long an upload may stall, since it holds up gc.
	uploadTimeout = time.Minute
)

// AtTurn is a checkpoint in a route.
type AtTurn struct {
	Target
	Turn string `query:"turn" doc:"A turn's number, or a checkpoint's name. The default is the latest"`
}

func (p AtTurn) point() starter.Point { return starter.Point{Run: p.ID, Turn: p.Turn} }

// A Comparison is two checkpoints in a route.
type Comparison struct {
	AtTurn
	From    string `query:"from" doc:"The turn to compare with. The default is the files that the run started from"`
	FromRun string `query:"from_run" doc:"Another run to compare with, at its turn from, or else its latest"`
}

type changesInput struct {
	Comparison
	Renames bool `query:"renames" doc:"Give a file that has moved as one change"`
}

type historyInput struct {
	Target
	Path string `query:"path" required:"true" doc:"From the top of the workspace"`
}

// A FileHistory is the turns that have changed a file, without those that were undone.
type FileHistory struct {
	Turns []int `json:"turns"`
}

// An uploadInput keeps its body unread.
type uploadInput struct {
	body    io.Reader
	control *http.ResponseController
}

func (in *uploadInput) Read(p []byte) (int, error) {
	_ = in.control.SetReadDeadline(time.Now().Add(uploadTimeout)) // a connection that is gone fails below
	return in.body.Read(p)
}

func (in *uploadInput) Resolve(c huma.Context) []error {
	r, w := humago.Unwrap(c)
	if r.ContentLength > maxUpload {
		return []error{huma.NewError(http.StatusRequestEntityTooLarge, fmt.Sprintf("an upload can have %d GiB at most", maxUpload>>30))}
	}
	in.body, in.control = http.MaxBytesReader(w, r.Body, maxUpload), http.NewResponseController(w)
	return nil
}

// An Upload is files that tasks can start from, for a day.
type Upload struct {
	ID string `json:"id"`
}

// A ChangeList is the files that differ between two turns.
type ChangeList struct {
	Changes []belay.FileChange `json:"changes"`
}

func (s *server) fileRoutes() {
	stream(s, operation("get-diff", "GET /v1/runs/{id}/diff", "Get a run's changes as a patch"), "text/x-diff", func(ctx context.Context, in *Comparison) (writer, error) {
		diff, err := s.diff(ctx, in)
		return func(w http.ResponseWriter, _ *http.Request) error { return diff.WritePatch(ctx, w) }, err
	})
	handle(s, operation("list-changes", "GET /v1/runs/{id}/changes", "List the files that a run has changed"), s.changes)
	handle(s, operation("get-file-history", "GET /v1/runs/{id}/history", "List the turns that have changed a file"), func(ctx context.Context, in *historyInput) (FileHistory, error) {
		turns, err := auth.Client(ctx).TurnsThatChanged(ctx, in.ID, in.Path)
		return FileHistory{turns}, err
	})
	stream(s, operation("get-archive", "GET /v1/runs/{id}/archive", "Download the files of a checkpoint, as a .tar.gz"), "application/gzip", func(ctx context.Context, in *AtTurn) (writer, error) {
		at, err := auth.Client(ctx).Resolve(ctx, in.point())
		return func(w http.ResponseWriter, _ *http.Request) error {
			w.Header().Set("Content-Disposition", fmt.Sprintf(`attachment; filename="%s-%s.tar.gz"`, at.Run, at.Point().Turn))
			zipped, _ := gzip.NewWriterLevel(w, gzip.BestSpeed) // the level is valid
			if err := auth.Client(ctx).WriteArchive(ctx, at.Point(), zipped); err != nil {
				return err
			}
			return zipped.Close()
		}, err
	})

	upload := creating(operation("upload", "POST "+uploadsPath, "Upload a .tar or .tar.gz for runs to start from"))
	handle(s, upload, s.upload)
	// Described afterwards, or huma would read it all.
	s.OpenAPI().Paths[uploadsPath].Post.RequestBody = &huma.RequestBody{
		Required: true, Content: map[string]*huma.MediaType{"application/octet-stream": {Schema: &huma.Schema{Type: "string", Format: "binary"}}},
	}
}

func (s *server) diff(ctx context.Context, in *Comparison) (*starter.Diff, error) {
	var from starter.Point
	if in.From+in.FromRun != "" {
		from = starter.Point{Run: cmp.Or(in.FromRun, in.ID), Turn: in.From}
	}
	return auth.Client(ctx).Diff(ctx, from, in.point())
}

func (s *server) changes(ctx context.Context, in *changesInput) (list ChangeList, _ error) {
	diff, err := s.diff(ctx, &in.Comparison)
	if err != nil {
		return list, err
	}
	if !in.Renames {
		list.Changes, err = diff.Files(ctx)
		return list, err
	}
	files, err := diff.ByFile(ctx)
	list.Changes = make([]belay.FileChange, len(files))
	for i := 0; err == nil && i < len(files); i++ {
		list.Changes[i], err = files[i].Count(ctx)
	}
	return list, err
}

func (s *server) upload(ctx context.Context, in *uploadInput) (u Upload, err error) {
	body := bufio.NewReader(in)
	var archive io.Reader = body
	switch magic, _ := body.Peek(2); string(magic) {
	case "":
		return u, belay.Invalid("the body is empty; send a .tar or .tar.gz")
	case "\x1f\x8b":
		if archive, err = gzip.NewReader(body); err != nil {
			return u, belay.Invalid("read the archive: %w", err)
		}
	}
	u.ID, err = auth.Client(ctx).Upload(ctx, archive)
	return u, err
}
