package api

import (
	"context"
	"errors"
	"time"

	"github.com/danielgtaylor/huma/v2"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/server/auth"
	"github.com/belay/belay/starter"
)

type startInput struct {
	Keyed
	Body Task
}

type listInput struct {
	Filter
	Limit int    `query:"limit" default:"50" minimum:"1" maximum:"1000"`
	After string `query:"after" doc:"The next of the page before"`
}

type getInput struct {
	Target
	Wait int `query:"wait" minimum:"0" maximum:"3600" doc:"Seconds to wait for the run to end or to need a person"`
}

type turnInput struct {
	Target
	Turn string `path:"turn" doc:"A turn's number, or a checkpoint's name"`
}

// TurnReport is what was said and done in a turn.
type TurnReport struct {
	starter.Turn
	Files []belay.FileChange `json:"changes"`
}

// A CheckpointList is those of one run, oldest first.
type CheckpointList struct {
	Checkpoints []starter.Checkpoint `json:"checkpoints"`
}

// An Inbox is the messages that a run's model has yet to get.
type Inbox struct {
	Messages []QueuedMessage `json:"messages"`
}

// A QueuedMessage has a name of its own, since the API's Message is the one to send.
type QueuedMessage belay.Message

func (s *server) runRoutes() {
	handle(s, creating(operation("start-run", "POST /v1/runs", "Start a run")), func(ctx context.Context, in *startInput) (belay.Run, error) {
		in.Body.ID = in.runID(in.Body.ID)
		return s.start(ctx, in.Body)
	})
	handle(s, operation("list-runs", "GET /v1/runs", "List runs, newest first"), func(ctx context.Context, in *listInput) (starter.Page, error) {
		query := in.query()
		query.Limit, query.After = in.Limit, in.After
		return auth.Client(ctx).List(ctx, query)
	})
	handle(s, operation("get-run", "GET /v1/runs/{id}", "Get a run"), func(ctx context.Context, in *getInput) (belay.Run, error) {
		if in.Wait > 0 {
			limited, cancel := context.WithTimeout(ctx, time.Duration(in.Wait)*time.Second)
			defer cancel()
			_, _ = auth.Client(ctx).Wait(limited, in.ID) // whatever ends it, the run is returned as it then is
		}
		return auth.Client(ctx).Get(ctx, in.ID)
	})
	huma.Register(s, operation("remove-run", "DELETE /v1/runs/{id}", "Remove a run that has ended"), func(ctx context.Context, in *Target) (*struct{}, error) {
		return nil, problem(auth.Client(ctx).Remove(ctx, in.ID))
	})
	handle(s, operation("list-checkpoints", "GET /v1/runs/{id}/checkpoints", "List a run's checkpoints, oldest first"), func(ctx context.Context, in *Target) (CheckpointList, error) {
		all, err := auth.Client(ctx).Checkpoints(ctx, in.ID)
		return CheckpointList{all}, err
	})
	handle(s, operation("get-inbox", "GET /v1/runs/{id}/inbox", "List the messages that are queued for a run's model"), func(ctx context.Context, in *Target) (Inbox, error) {
		messages, err := auth.Client(ctx).Inbox(ctx, in.ID)
		inbox := Inbox{make([]QueuedMessage, len(messages))}
		for i, m := range messages {
			inbox.Messages[i] = QueuedMessage(m)
		}
		return inbox, err
	})
	handle(s, operation("get-turn", "GET /v1/runs/{id}/turns/{turn}", "Get what was said and done in a turn"), func(ctx context.Context, in *turnInput) (TurnReport, error) {
		turn, err := auth.Client(ctx).Turn(ctx, starter.Point{Run: in.ID, Turn: in.Turn})
		if errors.Is(err, belay.ErrInvalid) {
			return TurnReport{}, huma.Error404NotFound(err.Error())
		} else if err != nil {
			return TurnReport{}, err
		}
		files, err := turn.Changes.Files(ctx)
		return TurnReport{turn, files}, err
	})
}
