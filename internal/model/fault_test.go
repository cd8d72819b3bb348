package model_test

import (
	"testing"
	"time"

	"github.com/belay/belay/internal/model"
	"github.com/belay/belay/internal/testkit"
)

func TestClassify(t *testing.T) {
	for _, c := range []struct {
		status int
		body   string
		class  model.Class
		after  time.Duration
	}{
		{400, `{"error": {"message": "prompt is too long: 210000 tokens > 200000 maximum"}}`, model.TooLong, 0},
		{0, `{"type": "error", "code": "context_length_exceeded", "message": "no"}`, model.TooLong, 0},
		{400, `[{"error": {"code": 400, "message": "The input token count exceeds the maximum number of tokens allowed"}}]`, model.TooLong, 0},
		{429, `{"error": {"message": "Request too large for m on tokens per min"}}`, model.TooLong, 0},
		{429, `{"error": {"message": "Too many tokens. Please try again in 1m30.5s."}}`, model.RateLimited, 90500 * time.Millisecond},
		{429, `{"error": {"message": "You exceeded your current quota. Please retry in 52s."}}`, model.RateLimited, 52 * time.Second},
		{429, `{"error": "Try again in 3 days"}`, model.RateLimited, 72 * time.Hour},
		{400, `{"error": {"message": "Your credit balance is too low"}}`, model.Spent, 0},
		{0, `{"error": {"code": 402, "message": "no"}}`, model.Spent, 0},
		{0, `{"error": {"code": 502, "message": "context deadline"}}`, model.Unavailable, 0},
		{0, `{"error": {"code": 1234, "message": "who knows"}}`, model.Unavailable, 0},
		{403, ``, model.Unauthorized, 0},
		{422, `{"detail": []}`, model.Rejected, 0},
	} {
		fault := model.Classify(c.status, []byte(c.body))
		testkit.Equal(t, "class of "+c.body, fault.Class, c.class)
		testkit.Equal(t, "delay of "+c.body, fault.RetryAfter, c.after)
	}
}
