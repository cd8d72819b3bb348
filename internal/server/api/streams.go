package api

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"maps"
	"net/http"
	"strings"

	"github.com/danielgtaylor/huma/v2"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/server/agui"
	"github.com/belay/belay/internal/server/auth"
	"github.com/belay/belay/internal/server/live"
)

type eventsInput struct {
	Target
	After       int64 `query:"after" minimum:"0" doc:"The seq of the event to start after"`
	LastEventID int64 `header:"Last-Event-ID" minimum:"0" doc:"The same, as a client sends it when it comes back"`
}

// An aguiInput is parsed by package agui, since that protocol allows fields of any name.
type aguiInput struct {
	RawBody []byte `contentType:"application/json"`
}

func (s *server) streamRoutes() {
	events := operation("follow-run", "GET /v1/runs/{id}/events", "Follow a run's events until it has ended")
	events.Description = "Each server-sent event has an Event as its data, and that one's seq as its id."
	stream(s, events, "text/event-stream", s.events)
	responses := s.OpenAPI().Paths[events.Path].Get.Responses
	responses["200"].Content["text/event-stream"].Schema = &huma.Schema{Type: "array", Items: schemaOf[belay.Event](s)}
	responses["204"] = &huma.Response{Description: "The run has ended, and no event is left"}

	talk := operation("ag-ui", "POST /v1/ag-ui", "Talk to a run over AG-UI, where a thread is a run")
	talk.SkipValidateBody = true
	stream(s, talk, "text/event-stream", s.agui)
	s.OpenAPI().Paths[talk.Path].Post.RequestBody.Content["application/json"].Schema = &huma.Schema{Type: "object", Description: "AG-UI's RunAgentInput"}
}

func (s *server) events(ctx context.Context, in *eventsInput) (writer, error) {
	run, err := auth.Client(ctx).Get(ctx, in.ID)
	after := cmp.Or(in.LastEventID, in.After)
	if err == nil && after > run.Seq {
		err = belay.Invalid("run %s has had only %d events", run.ID, run.Seq)
	}
	return func(w http.ResponseWriter, _ *http.Request) error {
		if run.Status.Ended() && after == run.Seq {
			w.WriteHeader(http.StatusNoContent) // which alone keeps an EventSource from coming back
			return nil
		}
		out, err := live.Open(w)
		if err != nil {
			return err
		}
		return s.hub.Watch(ctx, run, after, func(frames []live.Frame) error {
			events := make([][]byte, len(frames))
			for i, frame := range frames {
				events[i] = frame.SSE
			}
			return out.Send(events...)
		})
	}, err
}

func (s *server) agui(ctx context.Context, in *aguiInput) (writer, error) {
	exchange, err := agui.Begin(ctx, auth.Client(ctx), in.RawBody, func(task belay.Task, props json.RawMessage) (belay.Run, error) {
		// Frameworks forward props of their own, so Belay's have a key.
		var forwarded struct{ Belay json.RawMessage }
		t := Task{ID: task.ID, Prompt: task.Prompt, Images: task.Images}
		if json.Unmarshal(props, &forwarded) == nil && forwarded.Belay != nil {
			settings := json.NewDecoder(bytes.NewReader(forwarded.Belay))
			settings.DisallowUnknownFields()
			if err := settings.Decode(&t.Settings); err != nil {
				return belay.Run{}, belay.Invalid("read forwardedProps.belay: %w", err)
			}
		}
		t.Instructions = strings.TrimSpace(t.Instructions + "\n\n" + task.Profile.Instructions)
		t.Metadata = maps.Collect(maps.All(t.Metadata))
		maps.Copy(t.Metadata, task.Profile.Metadata)
		return s.start(ctx, t)
	})
	return func(w http.ResponseWriter, _ *http.Request) error {
		out, err := live.Open(w)
		if err != nil {
			return err
		}
		return exchange.Stream(ctx, s.hub, out)
	}, err
}
