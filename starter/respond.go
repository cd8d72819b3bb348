package starter

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/access"
	"github.com/belay/belay/internal/base/text"
	"github.com/belay/belay/internal/run"
)

const maxAnswer = 64 << 10

// Approve lets a call run, or accepts a plan.
//
// Like [Client.Deny] and [Client.Answer], it answers one request: the one with
// the given id, or with "" the only one that is open. With an id, repeating it
// does nothing more.
func (c *Client) Approve(ctx context.Context, id, request string) (belay.Run, error) {
	return c.respond(ctx, id, belay.InputReceived{ID: request, Approved: true}, belay.Approval, belay.Plan)
}

// Deny refuses a call, rejects a plan or declines a question. The model is told the reason.
func (c *Client) Deny(ctx context.Context, id, request, reason string) (belay.Run, error) {
	return c.respond(ctx, id, belay.InputReceived{ID: request, Text: strings.TrimSpace(reason)}, belay.Approval, belay.Plan, belay.Question)
}

// Answer answers a question.
func (c *Client) Answer(ctx context.Context, id, request, answer string) (belay.Run, error) {
	answer = strings.TrimSpace(answer)
	if answer == "" {
		return belay.Run{}, belay.Invalid("the answer is empty")
	}
	return c.respond(ctx, id, belay.InputReceived{ID: request, Approved: true, Text: answer}, belay.Question)
}

func (c *Client) respond(ctx context.Context, id string, answer belay.InputReceived, fits ...belay.RequestKind) (belay.Run, error) {
	if len(answer.Text) > maxAnswer || !utf8.ValidString(answer.Text) {
		return belay.Run{}, belay.Invalid("an answer must be UTF-8 text of at most %d KiB; `belay send` takes more", maxAnswer>>10)
	}
	answer.By, answer.Via = c.caller.Name, c.caller.Via
	rec, err := c.findToDrive(ctx, id)
	if err != nil {
		return belay.Run{}, err
	}
	if answer.ID == "" && len(rec.Requests) == 1 {
		answer.ID = rec.Requests[0].ID
	}
	if i := slices.IndexFunc(rec.Requests, func(r belay.InputRequested) bool { return r.ID == answer.ID }); i >= 0 {
		if open := rec.Requests[i]; !slices.Contains(fits, open.Kind) {
			return belay.Run{}, run.WrongState("run %s waits for %s", rec.ID, awaited(rec.ID, open))
		}
		if answer.Approved {
			err = c.authorizeApproval(ctx, rec.Requests[i])
		}
		if err == nil {
			_, err = c.connect(ctx)
		}
		if err != nil {
			return belay.Run{}, err
		}
	} else if c.caller.Role != access.Admin && answer.Approved {
		// One that opens just now has not been checked, so only a repeat may pass.
		if given, err := c.store.Receipt(ctx, rec.ID, run.AnswerKey(answer.ID)); err != nil || given.IsZero() {
			return belay.Run{}, cmp.Or(err, notAsked(rec.Run, answer.ID))
		}
	}

	answered, err := c.store.Apply(ctx, rec.ID, run.Respond{Answer: answer}, nil)
	switch {
	case errors.Is(err, run.ErrRepeated):
		return c.repeatedOrder(ctx, rec.ID)
	case errors.Is(err, run.ErrNotAsked):
		return belay.Run{}, notAsked(rec.Run, answer.ID)
	case err != nil:
		return belay.Run{}, err
	}
	if t, err := c.connect(ctx); err == nil {
		c.nudge(ctx, t, answered)
	}
	return answered.Run, nil
}

func awaited(run string, r belay.InputRequested) string {
	if r.Kind == belay.Question {
		return fmt.Sprintf("an answer to %q: use `belay answer %s TEXT --request %s`", text.Line(r.Text, 100), run, r.ID)
	}
	return fmt.Sprintf("approval of %q: use `belay approve %s --request %s`, or `belay deny`", text.Line(r.Text, 100), run, r.ID)
}

func notAsked(rec belay.Run, request string) error {
	var open []string
	for _, r := range rec.Requests {
		if r.ID != request {
			open = append(open, awaited(rec.ID, r))
		}
	}
	switch {
	case len(open) == 0:
		return run.WrongState("run %s has asked nothing that is still open; it is %s. `belay send` gives it a message", rec.ID, rec.Status)
	case request == "":
		return run.WrongState("run %s waits for several things: %s", rec.ID, strings.Join(open, "; "))
	}
	return run.WrongState("run %s has no open request %.40q; it waits for %s", rec.ID, request, strings.Join(open, "; "))
}
