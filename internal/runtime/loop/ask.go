package loop

import (
	"context"
	"errors"
	"fmt"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/config"
	"github.com/belay/belay/internal/model"
	"github.com/belay/belay/internal/model/repair"
	"github.com/belay/belay/internal/run"
	"github.com/belay/belay/internal/runtime/attempt"
	"github.com/belay/belay/internal/runtime/modelcall"
	"github.com/belay/belay/internal/runtime/requests"
)

// A question is a request, and the models that may answer it.
type question struct {
	model.Request
	requests.Chain
	a *attempt.Attempt
	// firstErr is set if the run's own model cannot be used, as was found in learning its facts.
	firstErr error
	// shown says that the answer goes to the log as it comes.
	shown bool
}

func newQuestion(ctx context.Context, a *attempt.Attempt) (question, error) {
	chain, err := requests.LoadChain(a)
	q := question{Request: model.Request{CacheKey: fmt.Sprintf("belay-%.32s", a.Spec.Base), Effort: a.Spec.Profile.Effort}, Chain: chain, a: a}
	if err == nil {
		q.Models[0], q.firstErr = chain.Learn(ctx, a, 0)
	}
	return q, err
}

// ask returns a reply. Every call tries the run's own model first, so the
// fallback serves only while it is needed.
func (q question) ask(ctx context.Context) (result modelcall.Result, err error) {
	a, own := q.a, q.Models[0]
	ctx, cancel := a.WithTimeLimit(ctx)
	defer cancel()
	hasRefused := a.Refusal.Model == own.ID
	switch {
	case hasRefused && len(q.Models) > 1: // it would refuse again, and charge again
		err = &run.Failure{Status: belay.Failed, Fault: &model.Fault{Class: model.Declined}, Reason: a.Refusal.Reason, UseFallback: true}
	case q.firstErr != nil:
		err = q.firstErr
	default:
		result, err = q.askModel(ctx, own)
	}
	first, ok := errors.AsType[*run.Failure](err)
	if !ok || len(q.Models) == 1 || ctx.Err() != nil || !first.UseFallback {
		return result, err
	}

	if !hasRefused {
		a.Stream.Emit(belay.StepDiscarded{Reason: first.Reason + "; trying " + q.Models[1].ID})
	}
	if run.HasFault(first, model.Declined) {
		a.Refusal = run.Refusal{Model: own.ID, Reason: a.Session.Mask.Hide(first.Reason)}
	}
	fallback, err := q.Learn(ctx, a, 1)
	if err == nil {
		result, err = q.askModel(ctx, fallback)
	}
	second, ok := errors.AsType[*run.Failure](err)
	if !ok || ctx.Err() != nil {
		return result, err
	}
	fitsIfShrunk := run.HasFault(second, model.TooLong) && a.Out.State.Context.Overflows < maxOverflows && planCompaction(a.Out).Shrinks()
	return result, requests.Both(first, second, fitsIfShrunk)
}

func (q question) askModel(ctx context.Context, m config.Model) (result modelcall.Result, _ error) {
	a, author := q.a, modelcall.Author(m)
	finish := a.Files.PrepareMeanwhile(ctx)
	defer func() { finish(len(result.Message.Calls()) > 0) }()
	r := &reply{question: q, model: m}
	// A run that waits for its service asks again and again, and that must not fill the log.
	if a.Record.WaitReason == "" {
		r.showQueued()
	}
	spent, err := requests.Send(ctx, a, requests.Request{Model: m, Do: func(ctx context.Context) (response requests.Response, err error) {
		result, response, err = r.receive(ctx)
		return response, err
	}})
	a.Out.Spent = a.Out.Spent.Plus(spent)
	if err != nil {
		return result, err
	}
	r.showQueued()
	if len(result.Repairs) > 0 {
		if a.Out.State.Repairs == nil {
			a.Out.State.Repairs = map[string]repair.List{}
		}
		a.Out.State.Repairs[author] = result.Repairs
	}
	return result, nil
}
