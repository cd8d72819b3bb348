package api

import (
	"context"
	"errors"
	"net/http"
	"path/filepath"

	"github.com/danielgtaylor/huma/v2"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/server/auth"
	"github.com/belay/belay/starter"
)

// Undo names the directory that was applied to.
type Undo struct {
	Dir string `json:"dir,omitempty" doc:"An absolute path on the server. The default is the one that the run started from"`
}

// A Destination says where a run's changes go.
type Destination struct {
	Undo
	Turn        turnName `json:"turn,omitempty"`
	Branch      string   `json:"branch,omitempty" doc:"Commit to this branch, and leave the directory's files alone"`
	Squash      bool     `json:"squash,omitempty"`
	DiscardMine bool     `json:"discard_mine,omitempty" doc:"Also take the changes that throw away uncommitted work"`
}

// An ApplyResult is what applying or undoing has done.
type ApplyResult struct {
	starter.Applied
	Notes []string `json:"notes,omitempty"`
}

// A conflictError is a problem that also has the result.
type conflictError struct {
	huma.ErrorModel
	Result ApplyResult `json:"result"`
}

// A Publication says where a pull request is to go.
type Publication struct {
	Repo string `json:"repo,omitempty" doc:"The repository's URL at its forge. The default is the run's origin"`
}

// A NotedRun is a run, with what a person should know of what has just been done.
type NotedRun struct {
	belay.Run
	Notes []string `json:"notes,omitempty"`
}

// noting returns the caller's client, which adds its notes to a list.
func noting(ctx context.Context, notes *[]string) *starter.Client {
	c := auth.Client(ctx)
	return c.For(c.Caller(), func(note string) { *notes = append(*notes, note) })
}

func (s *server) resultRoutes() {
	handle(s, steering("apply", "Bring a run's changes to a directory on the server, or to a branch there"), func(ctx context.Context, in *steerInput[*Destination]) (ApplyResult, error) {
		to := orZero(in.Body)
		return changeDir(ctx, to.Dir, func(c *starter.Client) (starter.Applied, error) {
			return c.Apply(ctx, starter.Point{Run: in.ID, Turn: string(to.Turn)}, starter.ApplyOptions{Dir: to.Dir, Branch: to.Branch, Squash: to.Squash, DiscardMine: to.DiscardMine})
		})
	})
	handle(s, steering("undo", "Take back a run's latest apply to a directory"), func(ctx context.Context, in *steerInput[*Undo]) (ApplyResult, error) {
		dir := orZero(in.Body).Dir
		return changeDir(ctx, dir, func(c *starter.Client) (starter.Applied, error) { return c.UndoApply(ctx, in.ID, dir) })
	})
	handle(s, steering("publish", "Push a run's work, open a draft pull request, and follow it"), func(ctx context.Context, in *steerInput[*Publication]) (NotedRun, error) {
		var notes []string
		run, err := noting(ctx, &notes).Publish(ctx, in.ID, orZero(in.Body).Repo)
		return NotedRun{run, notes}, err
	})
	handle(s, steering("sync", "Bring new commits of its branch and its base into a run"), func(ctx context.Context, in *Target) (NotedRun, error) {
		run, synced, err := auth.Client(ctx).Sync(ctx, in.ID)
		if !synced {
			return NotedRun{run, []string{"the run has every commit already"}}, err
		}
		return NotedRun{Run: run}, err
	})
}

func changeDir(ctx context.Context, dir string, do func(*starter.Client) (starter.Applied, error)) (ApplyResult, error) {
	if dir != "" && !filepath.IsAbs(dir) {
		return ApplyResult{}, belay.Invalid("dir must be an absolute path on the server")
	}
	var notes []string
	applied, err := do(noting(ctx, &notes))
	result := ApplyResult{applied, notes}
	if errors.Is(err, starter.ErrConflict) {
		err = &conflictError{huma.ErrorModel{Title: http.StatusText(http.StatusConflict), Status: http.StatusConflict, Detail: err.Error()}, result}
	}
	return result, err
}
