package runtime

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/cluster"
	"github.com/belay/belay/internal/compaction"
	"github.com/belay/belay/internal/config"
	"github.com/belay/belay/internal/model"
	"github.com/belay/belay/internal/telemetry"
)

const (
	defaultStallTimeout = 3 * time.Minute
	// longestWait is the longest that a service may have a run wait. Beyond it
	// the run stops, since a person may well prefer another model.
	longestWait = 6 * time.Hour
	// shortWait is the longest that is waited out when there is a fallback.
	shortWait = 10 * time.Second
)

// A question is a request, and the models that may answer it.
type question struct {
	model.Request
	settings config.Config
	// models holds the run's model, and then its fallback if it has one.
	models []config.Model
	// shown says that the answer goes to the log as it comes.
	shown bool
}

// newQuestion looks the models up for each call, so that the config file can
// change under a run.
func (w *work) newQuestion() (q question, err error) {
	if q.settings, err = config.Load(w.home.Config()); err == nil {
		q.models, err = q.settings.Chain(w.brief.Profile)
	}
	if err != nil {
		return q, waitFor(err.Error())
	}
	q.CacheKey = fmt.Sprintf("belay-%.32s", w.brief.Base)
	return q, nil
}

// author names who can read a reply's opaque parts: the same model, over the same format.
func author(m config.Model) string { return m.ID + " " + string(m.Provider.Format) }

// ask returns a reply and its author. Every call tries the run's own model
// first, so the fallback serves only while it is needed.
func (w *work) ask(ctx context.Context, q question) (model.Reply, string, error) {
	ctx, cancel := w.withTimeLimit(ctx)
	defer cancel()
	reply, err := w.askOne(ctx, q, q.models[0])
	first, ok := errors.AsType[*setback](err)
	if !ok || len(q.models) == 1 || ctx.Err() != nil || !w.worthFallingBack(first) {
		return reply, author(q.models[0]), err
	}

	fallback := q.models[1]
	w.stream.emit(belay.StepDiscarded{Reason: first.reason + "; trying " + fallback.ID})
	reply, err = w.askOne(ctx, q, fallback)
	second, ok := errors.AsType[*setback](err)
	if !ok || ctx.Err() != nil {
		return reply, author(fallback), err
	}
	// The run goes on if either model may come back, and as soon as one may.
	both := *first
	sooner := second.status == belay.Running && (first.status != belay.Running || first.after > max(shortWait, second.after))
	fitsIfShrunk := second.class == model.TooLong && w.state.Context.Overflows < maxOverflows && w.cut().Shrinks()
	if sooner || fitsIfShrunk {
		both = *second
	}
	both.reason = first.reason + "; " + second.reason
	return reply, author(fallback), &both
}

// worthFallingBack gives the run's own model a second try if that is cheap. A
// wrong key or request is not hidden behind the fallback.
func (w *work) worthFallingBack(s *setback) bool {
	return s.status == belay.Stopped || s.status == belay.Running && (w.run.Step.Tries > 1 || s.after > shortWait || s.stalled)
}

func (w *work) askOne(ctx context.Context, q question, m config.Model) (model.Reply, error) {
	endpoint, err := m.Endpoint()
	if err != nil {
		return model.Reply{}, misconfigured(err)
	}
	q.ID, q.Name, q.MaxOutput = author(m), m.Name, m.MaxOutput
	if q.shown {
		w.showQueued()
	}

	// A model that is only slow to think gets longer on later tries.
	patience := cmp.Or(q.settings.StallTimeout, defaultStallTimeout) << min(w.run.Step.Tries-1, 2)
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	stall := time.AfterFunc(patience, func() {
		cancel(&setback{status: belay.Running, stalled: true, reason: fmt.Sprintf("%s sent no content for %s", m.Service, patience)})
	})
	defer stall.Stop()

	w.seat.files.Unlock()
	defer w.seat.files.Lock()
	began := time.Now()
	var owed belay.Usage
	var streamed int64 // a rough count of tokens
	reply, err := w.dial(m.Provider.Format, endpoint).Stream(ctx, q.Request, func(delta model.Delta) {
		stall.Reset(patience)
		streamed += max(1, int64(len(delta.Text)+len(delta.Reasoning))/4)
		if limits := w.brief.Profile.Limits; owed.InputTokens == 0 && (limits.Tokens > 0 || limits.CostUSD > 0 || w.run.IsChild()) {
			owed = m.Priced(belay.Usage{InputTokens: compaction.Tokens(q.Messages) + compaction.Tokens([]model.Message{model.Say(q.System)})})
			if err := w.attempt.Owe(ctx, owed); err != nil {
				cancel(err)
			}
		}
		if q.shown && delta.Reasoning != "" {
			w.stream.emit(belay.ReasoningDelta{Text: delta.Reasoning})
		}
		if q.shown && delta.Text != "" {
			w.stream.emit(belay.TextDelta{Text: delta.Text})
		}
	})
	w.trace.Chat(telemetry.Chat{Began: began, Model: m, Usage: reply.Usage, Err: err, Sent: q.Messages, Reply: reply.Parts, Mask: w.seat.mask})
	if err == nil || reply.Usage != (belay.Usage{}) {
		w.stream.emit(m.Priced(reply.Usage))
	}
	if reply.Usage.InputTokens > 0 {
		owed = m.Priced(reply.Usage)
	}
	w.spent = w.spent.Plus(owed)
	// No service says how much output an answer had when it broke off.
	if lost := streamed - reply.Usage.OutputTokens; err != nil && lost > 0 {
		_ = w.attempt.Lose(context.WithoutCancel(ctx), m.Priced(belay.Usage{OutputTokens: lost})) // what stops this stops the abort too
	}

	if fault, ok := errors.AsType[*model.Fault](err); ok {
		return reply, setbackOf(m, fault)
	} else if err != nil {
		return reply, context.Cause(ctx)
	}
	return reply, nil
}

func setbackOf(m config.Model, fault *model.Fault) *setback {
	s := &setback{status: belay.Failed, class: fault.Class, after: fault.RetryAfter}
	words := m.Mask(fault.Words)
	switch fault.Class {
	case model.Unavailable:
		s.status, s.reason = belay.Running, m.Service+" did not answer: "+words
	case model.RateLimited:
		s.status, s.reason = belay.Running, "rate limited: "+words
	case model.Spent:
		s.status, s.reason = belay.Stopped, "the quota at "+m.Service+" is spent: "+words
	case model.TooLong:
		s.reason = m.Service + " refused the request as too long: " + words
	case model.Unauthorized:
		s.reason = fmt.Sprintf("%s refused the key: %s; check %s, and %s after changing it", m.Service, words, cmp.Or(m.Provider.KeyVariable, "its settings"), cluster.Restart())
	case model.Rejected:
		s.reason = m.Service + " refused the request: " + words
	}
	if s.status == belay.Running && s.after > longestWait {
		s.status, s.reason = belay.Stopped, fmt.Sprintf("%s says to retry after %s: %s", m.Service, time.Now().Add(s.after).Format("2006-01-02 15:04"), words)
	}
	return s
}
