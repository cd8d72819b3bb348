package requests_test

import (
	"context"
	"errors"
	"testing"
	"time"

	"go.uber.org/zap"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/config/home"
	"github.com/belay/belay/internal/model"
	"github.com/belay/belay/internal/run"
	"github.com/belay/belay/internal/run/step"
	"github.com/belay/belay/internal/runtime/attempt"
	"github.com/belay/belay/internal/runtime/requests"
	"github.com/belay/belay/internal/runtime/session"
	"github.com/belay/belay/internal/runtime/telemetry"
	"github.com/belay/belay/internal/store"
	"github.com/belay/belay/internal/testkit"
)

func TestSend(t *testing.T) {
	tokens := belay.Usage{InputTokens: 100}
	for name, row := range map[string]struct {
		response requests.Response
		retry    time.Duration
		// The service fails three times. Limit is that of the failure which is returned, and -1 for none.
		tries, limit int
		unreported   int64
	}{
		"it is sent again until it works":        {requests.Response{Unreported: tokens}, time.Minute, 4, -1, 0},
		"but only if that is wanted":             {requests.Response{Unreported: tokens}, 0, 1, 0, 100},
		"and never after a part of an answer":    {requests.Response{Unreported: tokens, PassedOn: true}, time.Minute, 1, 0, 100},
		"tries that cost money have their limit": {requests.Response{Charged: true, PassedOn: true}, time.Minute, 1, run.MaxFailures, 0},
	} {
		t.Run(name, func(t *testing.T) {
			s, tries := testkit.Store(t), 0
			ctx, a := begin(t, s)
			_, err := requests.Send(ctx, a, requests.Request{RetryUntil: time.Now().Add(row.retry), Do: func(context.Context) (requests.Response, error) {
				tries++
				if tries > 3 {
					return requests.Response{}, nil
				}
				return row.response, &model.Fault{Class: model.Unavailable, RetryAfter: time.Millisecond}
			}})
			limit := -1
			if failure, ok := errors.AsType[*run.Failure](err); ok {
				limit = failure.Limit
			}
			rec, err := s.Run(ctx, "r")
			testkit.Check(t, err)
			testkit.Equal(t, "tries, their limit, and the estimate", [3]int{tries, limit, int(rec.Unreported.InputTokens)}, [3]int{row.tries, row.limit, int(row.unreported)})
		})
	}
}

func begin(t *testing.T, s *store.Store) (context.Context, *attempt.Attempt) {
	t.Helper()
	_, err := s.Create(t.Context(), run.Record{Run: belay.Run{ID: "r"}}, nil, nil)
	testkit.Check(t, err)
	rec, err := s.Apply(t.Context(), "r", run.Begin{Step: step.ID{Epoch: 1, Number: 1}}, nil)
	testkit.Check(t, err)
	traces, err := telemetry.New(t.Context(), s, nil, zap.NewNop())
	testkit.Check(t, err)
	return attempt.New(t.Context(), &attempt.Deps{Opener: session.NewOpener(home.Dir{}, s, nil), Telemetry: traces}, &session.Session{}, rec)
}
