package starter

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"time"

	"github.com/cenkalti/backoff/v5"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/access"
	"github.com/belay/belay/internal/base/crash"
	"github.com/belay/belay/internal/base/digest"
	"github.com/belay/belay/internal/base/text"
	"github.com/belay/belay/internal/config"
	"github.com/belay/belay/internal/files/snapshot"
	"github.com/belay/belay/internal/files/source"
	"github.com/belay/belay/internal/forge"
	"github.com/belay/belay/internal/model"
	"github.com/belay/belay/internal/run"
	"github.com/belay/belay/internal/run/step"
	"github.com/belay/belay/internal/temporal/job"
)

const (
	// maxOutput keeps a workflow's result within what Temporal takes.
	maxOutput = 256 << 10
	// cloneTries is how often a job tries to clone, since the network may be slow to come back after a night's sleep.
	cloneTries = 4
)

// Jobs is for package worker, which executes Belay's workflows with it.
func (c *Client) Jobs() job.Activities {
	return jobs{c.For(access.Operator("a Temporal workflow", "workflow"), nil)}
}

type jobs struct{ *Client }

func (j jobs) Start(ctx context.Context, s job.Start) (string, error) {
	ctx = crash.In(ctx, "job")
	if rec, err := j.store.Run(ctx, s.ID); err == nil && rec.Labels[job.BatchLabel] == s.Task.Labels[job.BatchLabel] && rec.OwnerID == s.Owner.ID {
		return rec.ID, nil
	}
	if s.Workflow != "" {
		started, err := j.startInput(ctx, s)
		return started.ID, err
	}
	owner, err := j.asOwner(ctx, s.Owner, "batch")
	if err != nil {
		return "", err
	}
	s.Task.ID = s.ID
	err = owner.authorizeTask(ctx, belay.Task{Repo: s.Task.Repo, Dir: s.Task.Dir, Queue: s.Task.Queue})
	if s.Task.Labels[job.ScheduleLabel] != "" {
		err = owner.caller.Need(access.Admin, "have a schedule")
	}
	if errors.Is(err, belay.ErrInvalid) {
		s.Refusal = err.Error()
	} else if err != nil {
		return "", err
	}
	if s.Refusal != "" {
		return s.ID, owner.recordFailure(ctx, s.Task, s.Refusal)
	}
	return s.ID, owner.startUnattended(ctx, s.Task, nil)
}

func (j jobs) startInput(ctx context.Context, s job.Start) (belay.Run, error) {
	task, err := j.library().ExpandJSON(s.Input)
	switch {
	case err != nil:
	case task.ID == s.Workflow:
		err = belay.Invalid("the run has a workflow of its own, so its id cannot be that of this one; leave it out")
	case task.Dir+task.Repo+task.Issue == "":
		task.Upload, err = j.Upload(ctx, http.NoBody)
	}
	if err != nil {
		return belay.Run{}, err
	}
	task.ID = cmp.Or(task.ID, s.ID)
	return j.start(ctx, task, nil)
}

// startUnattended starts a task that nobody is there to be told about. If it is refused, a failed run says why.
func (c *Client) startUnattended(ctx context.Context, task belay.Task, vouched *forge.Issue) error {
	_, err := backoff.Retry(ctx, func() (belay.Run, error) {
		started, err := c.start(ctx, task, vouched)
		if err != nil && !errors.Is(err, source.ErrClone) {
			err = backoff.Permanent(err)
		}
		return started, err
	}, backoff.WithMaxTries(cloneTries), backoff.WithBackOff(&backoff.ExponentialBackOff{InitialInterval: time.Second, Multiplier: 3, MaxInterval: time.Minute}))
	if errors.Is(err, belay.ErrInvalid) && !errors.Is(err, ErrIDTaken) && ctx.Err() == nil {
		return c.recordFailure(ctx, task, err.Error())
	}
	return err
}

// recordFailure gives a task that could not start a run, so that the report and the notices tell of it.
func (c *Client) recordFailure(ctx context.Context, task belay.Task, reason string) error {
	ctx, release, err := c.store.Objects.Hold(ctx)
	if err != nil {
		return err
	}
	defer release()
	empty, err := snapshot.NewBuilder(c.store.Objects, digest.Hash{}).Finish(ctx)
	if err != nil {
		return err
	}
	settings, _ := config.Load(c.home.Config()) // that may be the failure
	spec := run.Spec{Base: empty.String(), WorkDir: ".", NotStarted: true}
	spec.Profile = belay.Profile{Name: task.Profile.Name, Model: task.Profile.Model, Notify: settings.Notify}
	if c.caller.Role == access.Admin {
		spec.Profile.Notify = cmp.Or(task.Profile.Notify, settings.Notify)
	}
	words := cmp.Or(task.Prompt, task.Issue)
	rec := run.Record{
		Run:  belay.Run{ID: task.ID, Queue: cmp.Or(task.Queue, step.Queue), Task: text.Line(words, run.MaxSummary), Dir: cmp.Or(task.Repo, task.Dir), Labels: task.Labels},
		Head: step.Result{Next: step.End(0, belay.Failed, text.Line("it could not start: "+reason, 600))},
	}
	_, err = c.createFromPrompt(ctx, rec, spec, model.Say(words))
	return err
}

func (j jobs) Await(ctx context.Context, a job.Await) (result job.Result, _ error) {
	rec, err := j.awaitEnd(ctx, a.Run)
	if err != nil || !a.Whole {
		result.Usage = rec.Usage
		return result, err
	}
	children, childrenErr := j.Children(ctx, rec.ID)
	feedback, err := j.Feedback(ctx, rec.ID)
	rec.Output = text.Clip(rec.Output, maxOutput)
	for i, child := range children {
		children[i].Output = text.Clip(child.Output, maxOutput/len(children))
	}
	return job.Result{Run: rec.Run, Children: children, Feedback: feedback}, cmp.Or(childrenErr, err)
}

func (j jobs) Cancel(ctx context.Context, id string) error {
	_, err := j.Client.Cancel(ctx, id)
	if err == nil {
		_, err = j.awaitEnd(ctx, id)
	}
	return err
}

func (c *Client) awaitEnd(ctx context.Context, id string) (run.Record, error) {
	rec, err := c.store.Run(ctx, id)
	if err != nil {
		return rec, err
	}
	return c.store.Until(ctx, rec, func(rec run.Record) bool { return rec.Status.Ended() && !rec.AwaitsPublishing() })
}
